"""Choose the files that give rows, and the split of each."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from ..cache.spilled import SpilledDict
from ..errors import OptionError
from ..options import Options
from ..python.project.project import SourceFile
from ..python.project.python_files import is_stub
from .tree import SourceTree

COPY = "copy of another file"
# Reasons for which the plan of a build leaves out a file that was selected.
NEAR_COPY = "near copy of a training file"
NOT_DRAWN = "not drawn under max_sequences"
EMPTY = "empty"


class SkippedFile(NamedTuple):
    """A file that gives no rows, or a folder that is not entered.

    For a copy or a near copy, the last two fields name the file that it repeats.
    """

    source: str
    file_path: str
    reason: str
    original_source: str | None = None
    original_path: str | None = None


@dataclass(frozen=True)
class Selection:
    """The files of one source that give rows, and those that are left out.

    `private_paths` are those that were not included or were withheld, though the analyzer sees them.
    """

    files: tuple[SourceFile, ...]
    skipped_files: tuple[SkippedFile, ...]
    private_paths: frozenset[str]


def select_files(
    tree: SourceTree,
    options: Options,
    *,
    originals: dict[str, tuple[str, str]] | SpilledDict[tuple[str, str]] | None = None,
) -> Selection:
    """Choose the files of a source that give rows.

    Args:
        tree: The source.
        options: Its `include`, `exclude`, `min_bytes` and `max_bytes` decide.
        originals: The source and path of each file that has been chosen, by the digest of its text.
            Their copies are left out, and this source's files are added. Without it, copies stay.

    Raises:
        OptionError: A glob cannot be read.
    """
    is_included = path_matcher("include", options.include or ("*",))
    is_excluded = path_matcher("exclude", options.exclude)

    def is_private(file: SourceFile) -> bool:
        # A stub never gives rows, and `include` is seldom written with stubs in mind.
        if is_stub(file.path):
            return not (is_included(file.path) or is_included(file.path[:-1]))
        return file.path in tree.withheld or not is_included(file.path)

    def reason_to_skip(file: SourceFile) -> str | None:
        if is_stub(file.path):
            return "stub"
        if file.is_named_by(is_excluded) or not is_included(file.path):
            return "not included"
        if file.path in tree.withheld:
            return tree.withheld[file.path]
        if file.size_bytes < options.min_bytes:
            return "too small"
        if file.size_bytes > options.max_bytes:
            return "too large"
        return None

    chosen = []
    skipped = [SkippedFile(tree.name, skip.path, skip.reason) for skip in tree.skipped]
    # Ignored files are among the tree's skips already.
    files = [file for file in tree.files if not file.is_ignored]
    # Of a module and a script with one text, such as a link to it, the module is the original.
    for file in sorted(files, key=lambda file: not file.path.endswith(".py")):
        if reason := reason_to_skip(file):
            skipped.append(SkippedFile(tree.name, file.path, reason))
        elif originals is not None and (original := originals.get(file.text_digest)):
            skipped.append(SkippedFile(tree.name, file.path, COPY, *original))
        else:
            chosen.append(file)
            if originals is not None:
                originals[file.text_digest] = tree.name, file.path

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
def path_matcher(option: str, globs: tuple[str, ...]) -> Callable[[str], bool]:
    """Return a test of paths against globs, which are read as the lines of a .gitignore are."""
    try:
        return GitIgnoreSpec.from_lines(glob.removeprefix("./") for glob in globs).match_file
    except ValueError as error:
        raise OptionError(f"{option} holds a glob that cannot be read: {error}.") from error
