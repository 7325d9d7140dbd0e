"""Read a store's tables one file at a time, and turn them back into the analysed files."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..options import SPLITS
from ..rows.analysed_file import AnalysedFile
from ..rows.chunk import Row
from ..rows.streams import SPAN, STREAMS, Stream
from ..rows.tokens import Ints, Tokens
from .reader import Store
from .schemas import FILE_KEY, SCHEMAS

# A row of the `files` table.
FileRecord = Mapping[str, Any]


class FileCursor:
    """Hands out a table's rows one file at a time, in the order of the `files` table.

    A file's rows are always together in one row group.
    """

    def __init__(
        self,
        store: Store,
        table: str,
        split: str | None = None,
        columns: Sequence[str] | None = None,
    ) -> None:
        wanted = None if columns is None else [*FILE_KEY.names, *columns]
        self._groups = store.row_groups(table, split, wanted)
        self._rest = SCHEMAS[table].empty_table()

    def take(self, record: FileRecord) -> pa.Table:
        """Return the file's rows, of which there may be none."""
        if not len(self._rest):
            self._rest = next(self._groups, self._rest)
        is_own = pc.and_(*(pc.equal(self._rest[name], record[name]) for name in FILE_KEY.names))
        count = pc.sum(is_own, min_count=0).as_py()
        own, self._rest = self._rest[:count], self._rest[count:]
        return own


def replay_files(store: Store, split: str | None = None) -> Iterator[AnalysedFile]:
    """Yield the files of a store or of one split, in order, with all the store's streams."""
    for file, _ in _replay(store, split, _streams_of(store)):
        yield file


def replay_with_ids(
    store: Store, split: str, alignment: str
) -> Iterator[tuple[AnalysedFile, list[Ints]]]:
    """Yield each file of a split, and for each of its rows the stored description ids of a stream.

    The files have their symbols, but no other stream's results.
    """
    column = store.id_column(alignment)
    for file, data in _replay(store, split, [SPAN]):
        yield file, _arrays(data, column) if file.rows else []


def replay_file(store: Store, record: FileRecord) -> AnalysedFile:
    """Return the one file that a row of the `files` table stands for."""
    streams = _streams_of(store)
    key = {name: record[name] for name in FILE_KEY.names}
    names = ["data", *(stream.table for stream in streams)]
    return _analysed_file(record, {name: store.table(name, **key) for name in names}, streams)


def _streams_of(store: Store) -> list[Stream[Any]]:
    return [STREAMS[name] for name in store.alignments]


def _replay(
    store: Store, split: str | None, streams: Sequence[Stream[Any]]
) -> Iterator[tuple[AnalysedFile, pa.Table]]:
    """Yield each file with its rows of `data`. Every table is read once, from start to end."""
    stream_tables = {stream.table: FileCursor(store, stream.table) for stream in streams}
    data = {name: FileCursor(store, "data", name) for name in SPLITS}
    for group in store.row_groups("files"):
        for record in group.to_pylist():
            # These tables hold both splits, so their cursors must pass every file.
            parts = {name: cursor.take(record) for name, cursor in stream_tables.items()}
            if split in (None, record["split"]):
                parts["data"] = data[record["split"]].take(record)
                yield _analysed_file(record, parts, streams), parts["data"]


def _analysed_file(
    record: FileRecord, parts: Mapping[str, pa.Table], streams: Sequence[Stream[Any]]
) -> AnalysedFile:
    rows = _rows(parts["data"])
    return AnalysedFile(
        source=record["source"],
        path=record["file_path"],
        split=record["split"],
        text=record["text"],
        rows=rows,
        results={stream.name: stream.from_table(parts[stream.table], rows) for stream in streams},
        failures=record["analyzer_failures"],
        cut_short=record["cut_short"],
    )


def _rows(data: pa.Table) -> list[Row]:
    ids, starts, ends = (
        _arrays(data, name) for name in ("input_ids", "token_starts", "token_ends")
    )
    indexes, chunk_infos = data["row_index"].to_pylist(), data["chunk_info"].to_pylist()
    return list(map(Row, indexes, map(Tokens, ids, starts, ends), chunk_infos))


def _arrays(table: pa.Table, column: str) -> list[Ints]:
    return [cell.values.to_numpy() for cell in table[column]]
