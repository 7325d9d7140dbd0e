"""Run Kingfisher, MongoDB's scanner, which knows the form of several hundred services' keys."""

import subprocess
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import orjson
from kingfisher import get_binary_path

from ..cache import cache_folder
from ..errors import SemanticDatasetError
from ..scratch import scratch_folder, unusable_temporary_folder

_FLAGS = (
    # Without these two it would try each key on its service, and look for a newer release.
    "--no-validate",
    "--no-update-check",
    # A comment in the code must not hide a key.
    "--no-ignore",
    # What it would find in decoded text cannot be pointed to in the file.
    "--no-base64",
    "--no-dedup",
    "--no-extract-archives",
    "--git-history=none",
    "--format=jsonl",
    "--quiet",
)
# The second status means that there are findings.
_GOOD_STATUSES = (0, 200)


class Hit(NamedTuple):
    """A secret that a rule matched.

    Attributes:
        text_index: Which of the texts it is in.
        line: The line on which it starts, from 1.
        value: The secret itself.
        rule: The rule's name, like `github-pat`.
    """

    text_index: int
    line: int
    value: str
    rule: str


def run_kingfisher(texts: Sequence[str]) -> Iterator[Hit]:
    """Yield the secrets in some Python texts. A call takes half a second, so give it many.

    Raises:
        SemanticDatasetError: The scanner cannot be run.
    """
    with scratch_folder() as home:
        folder, report = home / "texts", home / "report.jsonl"
        try:
            folder.mkdir()
            # Its rules pass over some paths, such as those of vendored code. These names are neutral.
            for index, text in enumerate(texts):
                (folder / f"{index}.py").write_bytes(text.encode())
        except OSError as error:
            raise unusable_temporary_folder(error) from error
        rules = f"--rule-cache-dir={cache_folder('rules')}"
        # A home of its own and a bare environment keep the host's settings and tokens out.
        result = subprocess.run(
            [get_binary_path(), "scan", folder.name, *_FLAGS, rules, f"--output={report}"],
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
        lines = report.read_bytes().splitlines()
    for record in map(orjson.loads, lines):
        if found := record.get("finding"):
            index = int(found["path"].rpartition("/")[2].removesuffix(".py"))
            yield Hit(
                index, found["line"], found["snippet"], record["rule"]["id"].partition(".")[2]
            )
