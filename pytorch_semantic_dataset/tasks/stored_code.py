"""The code of a store, one source at a time, with what the analysis found in each file."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from ..python.context.source import StoredFile, StoredSource
from ..store.file_cursor import FileCursor
from ..store.reader import Store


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
