"""A store's tables as the stream of files that they were written from."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..analysis.symbols import FileAnalysis, Meaning
from ..options import SPLITS
from ..pipeline.records import AnalysedFile
from ..rows.chunk import Row
from ..rows.tokens import Tokens
from .reader import Store


def replay_files(store: Store) -> Iterator[AnalysedFile]:
    symbols = _ByFile(store.row_groups("symbols"))
    data = {split: _ByFile(store.row_groups("data", split)) for split in SPLITS}
    for group in store.row_groups("files"):
        for file in group.to_pylist():
            yield analysed_file(file, symbols.take(file), data[file["split"]].take(file))


def analysed_file(
    file: dict[str, Any], symbols: pa.Table | None, data: pa.Table | None
) -> AnalysedFile:
    def column(name: str) -> list[Any]:
        return symbols[name].to_pylist() if symbols else []

    indexes: dict[Meaning, int] = {}
    meanings = map(Meaning._make, zip(*map(column, Meaning._fields), strict=True))
    analysis = FileAnalysis(
        starts=column("start"),
        lines=column("line"),
        columns=column("column"),
        meaning_indexes=[indexes.setdefault(meaning, len(indexes)) for meaning in meanings],
        meanings=list(indexes),
        failures=file["analyzer_failures"],
        cut_short=file["cut_short"],
    )
    rows = [_row(row) for row in data.to_pylist()] if data else []
    return AnalysedFile(
        file["source"], file["file_path"], file["split"], file["text"], analysis, rows
    )


def _row(row: dict[str, Any]) -> Row:
    columns = (
        np.array(row[name], np.int32) for name in ("input_ids", "token_starts", "token_ends")
    )
    return Row(row["row_index"], Tokens(*columns), row["chunk_info"])


class _ByFile:
    """Hands out a table's rows one file at a time. A file's rows are always in one row group."""

    def __init__(self, groups: Iterable[pa.Table]) -> None:
        self._groups = iter(groups)
        self._rest: pa.Table | None = None

    def take(self, file: dict[str, Any]) -> pa.Table | None:
        self._rest = rest = self._rest or next(self._groups, None)
        if rest is None:
            return None
        same = [pc.equal(rest[name], file[name]) for name in ("source", "file_path")]
        count = pc.sum(pc.and_(*same)).as_py()
        self._rest = rest[count:]
        return rest[:count]
