"""The code of a store, one source at a time, with what the analysis found in each file."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa

from ..analysis.python.syntax import ParsedFile
from ..store.file_cursor import FileCursor
from ..store.reader import Store

# A syntax tree takes some thirty times the memory of its text.
_CACHED_PARSES = 32


class StoredFile(NamedTuple):
    """A row of the `files` table, with the file's rows of other tables by their names."""

    path: str
    text: str
    split: str
    cut_short: bool
    tables: dict[str, pa.Table]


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
        self.parsed = lru_cache(_CACHED_PARSES)(lambda path: ParsedFile(by_path[path].text))


def stored_sources(store: Store, columns: Mapping[str, Sequence[str]]) -> Iterator[StoredSource]:
    """Yield the sources of a store in order. Each file gets these columns of these tables."""
    cursors = {table: FileCursor(store, table, columns=names) for table, names in columns.items()}
    records = (record for group in store.row_groups("files") for record in group.to_pylist())
    for name, own_records in groupby(records, lambda record: record["source"]):
        files = [
            StoredFile(
                path=record["file_path"],
                text=record["text"],
                split=record["split"],
                cut_short=record["cut_short"],
                tables={table: cursor.take(record) for table, cursor in cursors.items()},
            )
            for record in own_records
        ]
        yield StoredSource(name, files)
