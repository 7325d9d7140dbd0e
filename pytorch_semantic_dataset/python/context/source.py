"""The files of one source, with what the analysis found in each."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import pyarrow as pa

from ..syntax.parsed_file import ParsedFile

# A syntax tree takes some thirty times the memory of its text.
_CACHED_PARSES = 32


class StoredFile(NamedTuple):
    """A row of the `files` table, with the file's rows of other tables by their names."""

    path: str
    text: str
    split: str
    cut_short: bool
    tables: dict[str, pa.Table]

    def rows(self, table: str) -> list[dict[str, Any]]:
        """Return its rows of a table, which are none if the store is too old to have that."""
        found = self.tables.get(table)
        return [] if found is None else list(found.to_pylist())


class StoredSource:
    """The files of one source that the store holds.

    Attributes:
        name: The source's name.
        files: Its files by path, in the store's order.
        parsed: Returns the syntax tree of the file at a path.
    """

    def __init__(self, name: str, files: Sequence[StoredFile]) -> None:
        self.name = name
        self.files = by_path = {file.path: file for file in files}
        self._given = given = dict[str, ParsedFile | None]()
        self.parsed = lru_cache(_CACHED_PARSES)(
            lambda path: given.get(path) or ParsedFile(by_path[path].text)
        )

    def replace(self, file: StoredFile, parsed: ParsedFile | None) -> None:
        """Take this for the file at its path from now on, with its syntax tree if that is at hand."""
        self.files[file.path] = file
        self._given.clear()
        self._given[file.path] = parsed
        self.parsed.cache_clear()
