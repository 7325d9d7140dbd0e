"""The `span` stream: every token of an identifier carries that identifier's description."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa

from ...python.resolve.annotate import AnnotateTask
from ...symbols.symbol import FileAnalysis, SymbolInfo
from ..align import identifiers_by_token
from ..chunk import Row, TokenizedFile
from ..tokens import Ints


class SpanStream:
    """Its table has a row for each identifier."""

    name = "span"
    id_column = "description_ids"
    table = "symbols"
    schema = pa.schema({
        "line": pa.int32(), "column": pa.int32(), "start": pa.int32(),
        "name": pa.string(), "kind": pa.string(), "type": pa.string(),
        "definition": pa.string(), "docstring": pa.string(), "module": pa.string(),
        "defined_in": pa.string(), "defined_line": pa.int32(), "scope": pa.string(),
        "description": pa.string(), "description_id": pa.int32(), "type_origin": pa.string(),
    })  # fmt: skip
    relative_cost = 1

    def task(self, file: TokenizedFile) -> AnnotateTask:
        return AnnotateTask(file.path, file.spans, file.unsaved_text)

    def decode(self, data: bytes) -> FileAnalysis:
        return FileAnalysis.from_bytes(data)

    def describe(self, result: FileAnalysis, fields: Collection[str]) -> list[str]:
        return [info.describe(fields) for info in result.symbol_infos]

    def align(self, result: FileAnalysis, rows: list[Row]) -> list[Ints]:
        # NO_SYMBOL is -1, so it finds the 0 at the end.
        numbers = np.append(np.array(result.info_indexes, dtype=np.int32) + 1, np.int32(0))
        identifiers = identifiers_by_token(result, [row.tokens for row in rows])
        return [numbers[row] for row in identifiers]

    def to_columns(
        self, result: FileAnalysis, descriptions: list[str], ids: Ints
    ) -> dict[str, Any]:
        by_info: dict[str, Any] = {"description": descriptions, "description_id": ids}
        for position, field in enumerate(SymbolInfo._fields):
            by_info[field] = [info[position] for info in result.symbol_infos]
        # Many identifiers share one symbol info, whose values are repeated for each of them.
        indexes = pa.array(np.array(result.info_indexes, dtype=np.int32))
        columns = {
            name: pa.array(values, self.schema.field(name).type).take(indexes)
            for name, values in by_info.items()
        }
        return columns | {"line": result.lines, "column": result.columns, "start": result.starts}

    def from_table(self, table: pa.Table, rows: list[Row]) -> FileAnalysis:
        fields = [table[field].to_pylist() for field in SymbolInfo._fields]
        index_of: dict[SymbolInfo, int] = {}
        info_indexes = [
            index_of.setdefault(SymbolInfo(*values), len(index_of))
            for values in zip(*fields, strict=True)
        ]
        return FileAnalysis(
            starts=table["start"].to_pylist(),
            lines=table["line"].to_pylist(),
            columns=table["column"].to_pylist(),
            info_indexes=info_indexes,
            symbol_infos=list(index_of),
        )
