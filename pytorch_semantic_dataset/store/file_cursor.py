"""Read a table of a store one file at a time."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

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
