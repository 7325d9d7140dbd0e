"""A store's split as a sequence of dense rows."""

import operator
import os
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq

from ..digests import value_digest
from ..options.provenance import Provenance, as_description
from ..rows.dense import DenseRow, dense_features, dense_row, rows_per_batch
from .files import StoreFiles
from .vectors import VectorTable

if TYPE_CHECKING:
    import datasets

_OPEN_SHARDS = 16
_KEPT_GROUPS = 8


class StoreRows:
    """What `Store.dataset` returns: rows of the seven fields, as NumPy arrays, in any order.

    It is a map-style dataset for a DataLoader, and works in its worker processes.

    Attributes:
        provenance: How the rows were made.
    """

    def __init__(
        self,
        store: StoreFiles,
        shards: list[str],
        id_column: str,
        vectors: VectorTable,
        provenance: Provenance,
    ) -> None:
        self.provenance = provenance
        self._store, self._shards, self._vectors = store, shards, vectors
        self._id_column = id_column
        paths = [store.checked_path(shard) for shard in shards]
        self._reader = _GroupReader(paths, ["input_ids", id_column, "file_path", "chunk_info"])
        group_sizes = {
            (shard, group): metadata.row_group(group).num_rows
            for shard, metadata in enumerate(map(pq.read_metadata, paths))
            for group in range(metadata.num_row_groups)
        }
        self._groups = list(group_sizes)
        self._first_rows = [0, *accumulate(group_sizes.values())]

    def __len__(self) -> int:
        return self._first_rows[-1]

    def __getitem__(self, index: int) -> DenseRow:
        index = operator.index(index)
        if not -len(self) <= index < len(self):
            raise IndexError(f"There is no row {index} among {len(self)}.")
        index %= len(self)
        group = bisect_right(self._first_rows, index) - 1
        offset = index - self._first_rows[group]
        tokens, ids, path, chunk_info = (column[offset] for column in self._read_group(group))
        description_ids = ids.values.to_numpy()
        return dense_row(
            tokens.values.to_numpy(),
            self._vectors.lookup(description_ids),
            description_ids > 0,
            path.as_py(),
            chunk_info.as_py(),
        )

    def __iter__(self) -> Iterator[DenseRow]:
        for index in range(len(self)):
            yield self[index]

    def to_dataset(self) -> "datasets.Dataset":
        """Write every row out with its vectors, into the cache of `datasets`.

        Returns:
            A `datasets.Dataset` like the one that `load` gives. It is far larger than the store.
        """
        import datasets  # slow to import

        manifest, width = self._store.manifest, self._vectors.width
        identity = value_digest(manifest.files, self._shards, self._id_column)
        dataset = datasets.Dataset.from_generator(
            _generate_rows,
            gen_kwargs={"rows": self, "identity": identity},
            features=dense_features(width),
            writer_batch_size=rows_per_batch(manifest.options["max_length"], width),
        )
        dataset.info.description = as_description(self.provenance)
        return dataset

    def _read_group(self, position: int) -> list[pa.ChunkedArray]:
        shard, group = self._groups[position]
        try:
            return self._reader.read(shard, group)
        except FileNotFoundError:
            # This says why the file has gone, or fetches it from its URL again.
            self._store.checked_path(self._shards[shard])
            return self._reader.read(shard, group)


def _generate_rows(rows: StoreRows, identity: str) -> Iterator[DenseRow]:
    """Yield the rows. `identity` changes with the store, and so keeps `datasets` from reusing old ones."""
    yield from rows


class _GroupReader:
    """Reads row groups at random, and keeps the latest. It can be pickled, and used after a fork."""

    def __init__(self, paths: Sequence[Path], columns: list[str]) -> None:
        self._paths, self._columns = paths, columns
        self._reset()

    def __reduce__(self) -> tuple[Any, ...]:
        return _GroupReader, (self._paths, self._columns)

    def read(self, shard: int, group: int) -> list[pa.ChunkedArray]:
        """Return a row group's columns, in the order in which they were asked for."""
        if self._process_id != os.getpid():
            # An open file would share its position with the parent's.
            self._reset()
        return self._read(shard, group)

    def _reset(self) -> None:
        self._process_id = os.getpid()
        self._open = lru_cache(_OPEN_SHARDS)(pq.ParquetFile)
        self._read = lru_cache(_KEPT_GROUPS)(self._read_uncached)

    def _read_uncached(self, shard: int, group: int) -> list[pa.ChunkedArray]:
        file = self._open(self._paths[shard])
        table = file.read_row_group(group, self._columns, use_threads=False)
        return [table[column] for column in self._columns]
