"""Choose the files that give rows, and the split of each."""

import hashlib
from collections import Counter
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from ..errors import OptionError
from ..options import Options
from .copying import SourceFile
from .entries import Skip
from .python_files import is_stub
from .tree import SourceTree

# Reasons for which the plan of a build leaves out a file that was selected.
NEAR_COPY = "near copy of a training file"
NOT_DRAWN = "not drawn under max_sequences"
EMPTY = "empty"


class SkippedFile(NamedTuple):
    """A file that gives no rows, or a folder that is not entered."""

    source: str
    file_path: str
    reason: str


@dataclass(frozen=True)
class Selection:
    """The files of one source that give rows, and those that are left out.

    `private_paths` are those that were excluded, ignored or withheld, though the analyzer sees them.
    """

    files: tuple[SourceFile, ...]
    skipped_files: tuple[SkippedFile, ...]
    private_paths: frozenset[str]

    @property
    def skipped(self) -> dict[str, int]:
        return count_reasons(self.skipped_files)


def select_files(
    tree: SourceTree,
    options: Options,
    *,
    keep_copies: bool = False,
    chosen_before: Container[str] = (),
) -> Selection:
    """Choose the files of a source that give rows.

    Args:
        tree: The source.
        options: Its `include`, `exclude`, `min_bytes` and `max_bytes` decide.
        keep_copies: Whether to choose a file even if one with the same text has been chosen.
        chosen_before: The text digests of the files that were chosen from other sources.

    Raises:
        OptionError: A glob cannot be read.
    """
    is_included = _matcher("include", options.include or ("*",))
    is_excluded = _matcher("exclude", options.exclude)
    chosen_texts: set[str] = set()

    def is_chosen_by_name(path: str) -> bool:
        return is_included(path) and not is_excluded(path)

    def is_private(file: SourceFile) -> bool:
        # A stub never gives rows, and `include` is seldom written with stubs in mind.
        if is_stub(file.path):
            is_included_as_module = is_included(file.path) or is_included(file.path[:-1])
            return file.is_ignored or is_excluded(file.path) or not is_included_as_module
        return file.is_ignored or file.path in tree.withheld or not is_chosen_by_name(file.path)

    def reason_to_skip(file: SourceFile) -> str | None:
        if is_stub(file.path):
            return "stub"
        if not is_chosen_by_name(file.path):
            return "not included"
        if file.path in tree.withheld:
            return tree.withheld[file.path]
        if file.size_bytes < options.min_bytes:
            return "too small"
        if file.size_bytes > options.max_bytes:
            return "too large"
        is_copy = file.text_digest in chosen_texts or file.text_digest in chosen_before
        if is_copy and not keep_copies:
            return "copy of another file"
        return None

    chosen = []
    skips = list(tree.skipped)
    # Ignored files are among the tree's skips already.
    files = [file for file in tree.files if not file.is_ignored]
    # Of a module and a script with one text, such as a link to it, the module is the original.
    for file in sorted(files, key=lambda file: not file.path.endswith(".py")):
        if reason := reason_to_skip(file):
            skips.append(Skip(file.path, reason))
        else:
            chosen.append(file)
            chosen_texts.add(file.text_digest)

    skipped = (SkippedFile(tree.name, skip.path, skip.reason) for skip in skips)
    private_paths = frozenset(file.path for file in tree.files if is_private(file))
    return Selection(
        tuple(sorted(chosen, key=lambda file: file.path)), tuple(skipped), private_paths
    )


def count_reasons(skipped: Iterable[SkippedFile]) -> dict[str, int]:
    """Return how many files were left out for each reason, sorted by reason."""
    return dict(sorted(Counter(file.reason for file in skipped).items()))


def split_of(name: str, seed: int, test_size: float) -> str:
    """Return "test" for a share `test_size` of all names, and "train" for the others.

    The draw depends only on the name and the seed, so adding a file or a source moves no other.
    """
    draw = int.from_bytes(hashlib.sha256(f"{seed}:{name}".encode()).digest()[:6]) / 2**48
    return "test" if draw < test_size else "train"


def list_counts(counts: dict[str, int]) -> str:
    """Return counts as text for a message, like "2 stub, 1 too large", or "none"."""
    return ", ".join(f"{count:,} {reason}" for reason, count in counts.items()) or "none"


@lru_cache(maxsize=8)
def _matcher(option: str, globs: tuple[str, ...]) -> Callable[[str], bool]:
    """Return a test of paths against globs, which are read as the lines of a .gitignore are."""
    try:
        return GitIgnoreSpec.from_lines(glob.removeprefix("./") for glob in globs).match_file
    except ValueError as error:
        raise OptionError(f"{option} holds a glob that cannot be read: {error}.") from error
