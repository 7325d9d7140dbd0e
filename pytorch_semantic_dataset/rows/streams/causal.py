"""The `causal` stream: each token carries what an editor knows with the cursor just after it."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa

from ...python.causal.tasks import CausalTask
from ...symbols.cursor_context import NO_CONTEXT, CursorContext, CursorContexts
from ..align import by_row, cursors_after
from ..chunk import Row, TokenizedFile
from ..tokens import Ints


class CausalStream:
    """Its table has a row for each distinct cursor context of a file, with the tokens that carry it."""

    name = "causal"
    id_column = "causal_description_ids"
    table = "outlooks"
    schema = pa.schema({
        "name": pa.string(), "kind": pa.string(), "type": pa.string(),
        "members": pa.string(), "completions": pa.string(), "parameters": pa.string(),
        "description_id": pa.int32(), "tokens": pa.list_(pa.int32()),
    })  # fmt: skip
    relative_cost = 3

    def task(self, file: TokenizedFile) -> CausalTask:
        cursors = tuple(cursor for row in file.rows for cursor in cursors_after(row.tokens))
        return CausalTask(file.path, cursors, file.unsaved_text)

    def decode(self, data: bytes) -> CursorContexts:
        return CursorContexts.from_bytes(data)

    def describe(self, result: CursorContexts, fields: Collection[str]) -> list[str]:
        return [context.describe(fields) for context in result.distinct]

    def align(self, result: CursorContexts, rows: list[Row]) -> list[Ints]:
        # NO_CONTEXT is -1, so it becomes 0.
        numbers = np.array(result.indexes, dtype=np.int32) + 1
        return by_row(numbers, [row.tokens for row in rows])

    def to_columns(
        self, result: CursorContexts, descriptions: list[str], ids: Ints
    ) -> dict[str, Any]:
        # Sorting the tokens by their context gathers each context's tokens, in their own order.
        indexes = np.array(result.indexes, dtype=np.int32)
        tokens = np.argsort(indexes, kind="stable").astype(np.int32)
        offsets = np.searchsorted(indexes[tokens], np.arange(len(result.distinct) + 1))
        columns: dict[str, Any] = {
            "description_id": ids,
            "tokens": pa.ListArray.from_arrays(offsets.astype(np.int32), tokens),
        }
        for field in CursorContext._fields:
            columns[field] = [getattr(context, field) for context in result.distinct]
        return columns

    def from_table(self, table: pa.Table, rows: list[Row]) -> CursorContexts:
        indexes = np.full(sum(len(row.tokens) for row in rows), NO_CONTEXT)
        distinct = []
        for index, record in enumerate(table.to_pylist()):
            indexes[record["tokens"]] = index
            distinct.append(CursorContext(*(record[field] for field in CursorContext._fields)))
        return CursorContexts(indexes.tolist(), distinct)
