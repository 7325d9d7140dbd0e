"""How the source uses each name after a dot, which decides the members that a context has room for."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property

from .source import StoredFile

_MEMBER = re.compile(r"\.(\w+)")

# Gives a name's place in the order of likelihood, the likeliest lowest.
Rank = Callable[[str], tuple[bool, int]]


class Usage:
    """Counts the files that have each name after a dot. It reads only their text."""

    def __init__(self, files: Iterable[StoredFile]) -> None:
        self._files = files
        self._latest: tuple[str, dict[str, int]] = ("", {})

    def rank_at(self, file: StoredFile, cursor: int) -> Rank:
        """Rank the names that a file has used before a character first, and then by the other files.

        For a training file, only training files count.
        """
        if self._latest[0] != file.path:
            uses = reversed(list(_MEMBER.finditer(file.text)))
            self._latest = file.path, {use[1]: use.end() for use in uses}
        first_ends, counts = self._latest[1], self._counts_by_split[file.split]

        def rank(name: str) -> tuple[bool, int]:
            end = first_ends.get(name)
            in_other_files = counts.get(name, 0) - (end is not None)
            return end is None or end >= cursor, -in_other_files

        return rank

    def replace(self, old: StoredFile | None, new: StoredFile) -> None:
        """Count a test file in place of its earlier text. Call this before the files are changed."""
        counts = self._counts_by_split["test"]
        counts.subtract(set(_MEMBER.findall(old.text if old else "")))
        counts.update(set(_MEMBER.findall(new.text)))
        self._latest = ("", {})

    @cached_property
    def _counts_by_split(self) -> dict[str, Counter[str]]:
        counts: dict[str, Counter[str]] = {"train": Counter(), "test": Counter()}
        for file in self._files:
            counts[file.split].update(set(_MEMBER.findall(file.text)))
        return {"train": counts["train"], "test": counts["train"] + counts["test"]}
