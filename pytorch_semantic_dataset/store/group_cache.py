"""Read row groups of Parquet files at random."""

import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq


class GroupCache:
    """Keeps the latest groups and files at hand. It can be pickled, and used after a fork."""

    def __init__(self, paths: Sequence[Path], columns: list[str]) -> None:
        self._paths, self._columns = paths, columns
        self._start()

    def __reduce__(self) -> tuple[Any, ...]:
        return GroupCache, (self._paths, self._columns)

    def read(self, shard: int, group: int) -> list[pa.ChunkedArray]:
        """The columns, in the order in which they were asked for."""
        if self._process != os.getpid():
            self._start()
        return self._read(shard, group)

    def _start(self) -> None:
        self._process = os.getpid()
        self._open = lru_cache(16)(lambda shard: pq.ParquetFile(self._paths[shard]))
        self._read = lru_cache(8)(self._read_uncached)

    def _read_uncached(self, shard: int, group: int) -> list[pa.ChunkedArray]:
        table = self._open(shard).read_row_group(group, self._columns, use_threads=False)
        return [table[column] for column in self._columns]
