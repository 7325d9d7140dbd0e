"""Turn a store's tables back into the analysed files that they were written from."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from ..options import SPLITS
from ..rows.analysed_file import AnalysedFile
from ..rows.chunk import Row
from ..rows.streams import SPAN, STREAMS, Stream
from ..rows.tokens import Ints, Tokens
from .file_cursor import FileCursor, FileRecord
from .reader import Store
from .schemas import FILE_KEY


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
