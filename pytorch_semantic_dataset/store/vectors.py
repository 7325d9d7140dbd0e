"""Write and read the vectors of a store: .npy shards, each for a range of description ids."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import ArrayLike, NDArray

from ..embedding.embedder import Embedder
from ..files.outputs.staging import StagingArea
from ..processes.batching import batched
from ..progress import progress_bar
from .manifest import VectorsEntry, VectorShard

IDS_PER_SHARD = 2**16
# Enough texts to find batches of equal length among them.
TEXTS_AT_ONCE = 2**12


def write_vectors(
    staging: StagingArea, descriptions: Sequence[Path], embedder: Embedder, dtype: str
) -> VectorsEntry:
    """Embed the shards of a `descriptions` table on this machine, and write their vectors."""
    id_ranges, texts = shard_id_ranges(descriptions), read_descriptions(descriptions)
    shards = []
    with progress_bar("Embedding", sum(map(len, id_ranges)), " descriptions") as bar:
        for index, ids in enumerate(id_ranges):
            batches = batched(islice(texts, len(ids)), TEXTS_AT_ONCE)
            blocks = (embedder.embed(batch, bar.update) for batch in batches)
            shards.append(write_vector_shard(staging, index, ids, blocks, embedder.width, dtype))
    precision = embedder.encoder.precision
    return VectorsEntry(width=embedder.width, dtype=dtype, precision=precision, shards=shards)


def write_vector_shard(
    staging: StagingArea,
    index: int,
    ids: range,
    blocks: Iterable[NDArray[Any]],
    width: int,
    dtype: str,
) -> VectorShard:
    """Write the vectors of a range of ids, which arrive in order as blocks of rows."""
    path = staging.new_file(f"vectors/part-{index:05}.npy")
    header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": (len(ids), width)}
    # Through a memory map, a full disk would end the process with a signal.
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for block in blocks:
            file.write(block.astype(dtype).tobytes())
    return VectorShard(path=staging.add(path), first_id=ids.start, count=len(ids))


def shard_id_ranges(descriptions: Iterable[Path]) -> list[range]:
    """Return the ids that each vector shard holds, given the shards of the `descriptions` table."""
    count = sum(pq.read_metadata(path).num_rows for path in descriptions)
    ids = range(1, count + 1)
    return [ids[start : start + IDS_PER_SHARD] for start in range(0, count, IDS_PER_SHARD)]


def read_descriptions(paths: Iterable[Path]) -> Iterator[str]:
    """Yield the texts of the `descriptions` table, in the order of their ids."""
    for path in paths:
        with pq.ParquetFile(path) as file:
            for group in range(file.num_row_groups):
                yield from file.read_row_group(group, ["description"])[0].to_pylist()


class VectorTable:
    """Looks vectors up by description id. Shards are memory-mapped when they are first needed.

    `checked_path` must remember what it has checked. All shards are checked here, in the process that
    opens the table, so that DataLoader workers do not each hash them again in every epoch.

    Attributes:
        width: How many numbers a vector has.
    """

    def __init__(self, entry: VectorsEntry, checked_path: Callable[[str], Path]) -> None:
        self.width = entry["width"]
        self._shards = entry["shards"]
        self._first_ids = np.array([shard["first_id"] for shard in self._shards], dtype=np.int64)
        self._checked_path = checked_path
        self._mapped: dict[int, NDArray[Any]] = {}
        for shard in self._shards:
            checked_path(shard["path"])

    def __len__(self) -> int:
        """Return one more than the highest id, since id 0 is the zero vector."""
        return 1 + sum(shard["count"] for shard in self._shards)

    def __getstate__(self) -> dict[str, Any]:
        # Pickling a memory map would copy all of it.
        return self.__dict__ | {"_mapped": {}}

    def lookup(self, ids: ArrayLike) -> NDArray[np.float32]:
        """Look up the vectors of some description ids.

        Args:
            ids: An array of any shape. Id 0 gives zeros.

        Returns:
            A float32 array with one more axis than `ids`.

        Raises:
            IndexError: An id is negative, or higher than any in the store.
        """
        ids = np.asarray(ids, dtype=np.int64)
        distinct, inverse = np.unique(ids, return_inverse=True)
        if len(distinct) and not 0 <= distinct[0] <= distinct[-1] < len(self):
            raise IndexError(f"Description ids run from 0 to {len(self) - 1}.")
        vectors = np.zeros((len(distinct), self.width), dtype=np.float32)
        # Id 0 lies before the first shard, so it gets -1 here and keeps its zeros.
        shard_indexes = np.searchsorted(self._first_ids, distinct, side="right") - 1
        for shard in np.unique(shard_indexes[shard_indexes >= 0]).tolist():
            is_in_shard = shard_indexes == shard
            offsets = distinct[is_in_shard] - self._first_ids[shard]
            vectors[is_in_shard] = self._shard(shard)[offsets]
        return vectors[inverse.reshape(ids.shape)]

    def blocks(self) -> Iterator[NDArray[Any]]:
        """Yield the stored arrays in order. The first one's first row is the vector of id 1."""
        return map(self._shard, range(len(self._shards)))

    def _shard(self, index: int) -> NDArray[Any]:
        if index not in self._mapped:
            path = self._checked_path(self._shards[index]["path"])
            self._mapped[index] = np.asarray(np.load(path, mmap_mode="r"))
        return self._mapped[index]
