"""Run Kingfisher, MongoDB's scanner, which knows the form of several hundred services' keys.

It takes ten seconds to compile all of its rules, and most code has no key. So it is shown only the
lines around words that look generated, and is run only with the rules whose patterns match there.
"""

import re
import subprocess
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import orjson
import re2
from kingfisher import get_binary_path

from ..cache.scratch import scratch_folder, unusable_temporary_folder
from ..errors import SemanticDatasetError
from .matches import SECRET_PLACEHOLDER, Match, secret_in_pieces
from .randomness import looks_generated

_SCAN_FLAGS = (
    # Without this it would try each key on its service.
    "--no-validate",
    # A comment in the code must not hide a key.
    "--no-ignore",
    # What it would find in decoded text cannot be pointed to in the file.
    "--no-base64",
    "--no-dedup",
    "--no-extract-archives",
    "--no-rule-cache",
    "--git-history=none",
    "--format=jsonl",
)
# The second status means that there are findings.
_GOOD_STATUSES = (0, 200)
# RE2 counts only to 1,000. Without the upper bound, a pattern matches all that it did.
_LARGE_BOUND = re.compile(r"(?<=\d,)\d{4,}(?=\})")
_LONG_WORD = re.compile(r"[\w-]{16,}", re.ASCII)
# A private key's first line, or the other half of a credential, is no further than this from one.
_CONTEXT_LINES = 4
# A value with one of these spans more than one piece of code or of a string, as a PEM block does.
_SYNTAX = re.compile(r"""[\s"'\\{}]""")
_ESCAPE_OR_PIECE = re.compile(r"\\.|([A-Za-z0-9+/=]{16,})")
_ESCAPE_OR_WORD = re.compile(r"\\[nrt]|([\w-]{20,200})", re.ASCII)


def known_keys(texts: Sequence[str]) -> list[list[Match]]:
    """Return the keys in each of some texts. A call may take a second, so give it many.

    Raises:
        SemanticDatasetError: The scanner cannot be run.
    """
    found: list[list[Match]] = [[] for _ in texts]
    excerpts, rules = {}, set()
    for index, text in enumerate(texts):
        if (excerpt := _excerpt(text)) and (own_rules := _rules_that_may_match(excerpt)):
            excerpts[index] = excerpt
            rules.update(own_rules)
    for index, value, rule in _scan(excerpts, rules) if excerpts else ():
        pieces = _replaceable_pieces(value)
        if pieces and SECRET_PLACEHOLDER not in value:
            for place in re.finditer(re.escape(value), texts[index]):
                ranges = [(place.start() + start, place.start() + end) for start, end in pieces]
                found[index].append(secret_in_pieces(ranges, rule))
    return found


def _excerpt(text: str) -> bytes:
    """Return the lines around the words that look generated, and then those words alone, in quotes.

    Many rules want a quote or a space on either side, which a key in a URL or at the end of a
    sentence does not have.
    """
    words = set(filter(looks_generated, set(_LONG_WORD.findall(text))))
    if not words:
        return b""
    lines = text.split("\n")
    numbers = [n for n, line in enumerate(lines) if not words.isdisjoint(_LONG_WORD.findall(line))]
    near = {n + step for n in numbers for step in range(-_CONTEXT_LINES, _CONTEXT_LINES + 1)}
    shown = "\n".join(line if number in near else "" for number, line in enumerate(lines))
    loose = filter(looks_generated, dict.fromkeys(_ESCAPE_OR_WORD.findall(shown)))
    return "\n".join([shown, *(f'"{word}"' for word in loose)]).encode()


def _replaceable_pieces(value: str) -> list[tuple[int, int]]:
    """Return the ranges of a key that can give way to a plain word, and leave valid code."""
    if not _SYNTAX.search(value):
        return [(0, len(value))]
    return [piece.span() for piece in _ESCAPE_OR_PIECE.finditer(value) if piece[1]]


def _rules_that_may_match(excerpt: bytes) -> list[str]:
    ids, patterns = _rules()
    return [ids[index] for index in patterns.Match(excerpt) or ()]


@cache
def _rules() -> tuple[list[str], re2.Set]:
    """Return the ids of the rules that report findings, and their patterns in the same order."""
    with scratch_folder() as home:
        listed = orjson.loads(_run(home, "rules", "list", "--format=json"))
    rules = [rule for rule in listed if rule["visible"]]
    options = re2.Options()
    options.max_mem, options.log_errors = 2**26, False
    options.encoding = re2.Options.Encoding.LATIN1
    patterns = re2.Set.SearchSet(options)
    for rule in rules:
        try:
            patterns.Add(_LARGE_BOUND.sub("", rule["pattern"].removeprefix("(?x)")).encode())
        except re2.error:
            # A rule that cannot be tried here is always run.
            patterns.Add(b"")
    patterns.Compile()
    return [rule["id"] for rule in rules], patterns


def _scan(excerpts: dict[int, bytes], rules: set[str]) -> Iterator[tuple[int, str, str]]:
    """Yield the excerpt's number, the value and the rule's name of each finding."""
    with scratch_folder() as home:
        folder = home / "texts"
        try:
            folder.mkdir()
            # Its rules pass over some paths, such as those of vendored code. These names are neutral.
            for index, excerpt in excerpts.items():
                (folder / f"{index}.py").write_bytes(excerpt)
        except OSError as error:
            raise unusable_temporary_folder(error) from error
        chosen = [f"--rule={rule}" for rule in sorted(rules)]
        report = _run(home, "scan", folder.name, *_SCAN_FLAGS, *chosen)
    for record in map(orjson.loads, report.splitlines()):
        if found := record.get("finding"):
            index = int(Path(found["path"]).stem)
            yield index, found["snippet"], record["rule"]["id"].partition(".")[2]


def _run(home: Path, *arguments: str) -> bytes:
    """Run a command of the scanner in an empty folder, and return its report."""
    report = home / "report"
    # A home of its own and a bare environment keep the host's settings and tokens out.
    result = subprocess.run(
        [get_binary_path(), *arguments, "--no-update-check", "--quiet", f"--output={report}"],
        cwd=home,
        env=dict.fromkeys(("HOME", "TMPDIR"), str(home)),
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    if result.returncode not in _GOOD_STATUSES:
        raise SemanticDatasetError(
            f"The scan for secrets failed with the status {result.returncode}. "
            "Check that the temporary folder has room, and install kingfisher-bin again."
        )
    return report.read_bytes()
