"""The vectors of a store: .npy shards, each a range of description ids."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import ArrayLike, NDArray

from ..progress import progress_bar
from .draft import Draft

if TYPE_CHECKING:
    from ..embedding.embedder import Embedder

_IDS_PER_SHARD = 2**16
_TEXTS_AT_ONCE = 2**12  # enough to find batches of equal length among them


def write_vectors(
    draft: Draft, description_shards: list[dict[str, Any]], embedder: "Embedder", dtype: str
) -> dict[str, Any]:
    total = sum(shard["rows"] for shard in description_shards)
    texts = _texts(draft.folder / shard["path"] for shard in description_shards)
    shards = []
    with progress_bar("Embedding", total, " descriptions") as bar:
        for first in range(0, total, _IDS_PER_SHARD):
            count = min(_IDS_PER_SHARD, total - first)
            path = draft.new_file(f"vectors/part-{first // _IDS_PER_SHARD:05}.npy")
            # Plain writes: through a memory map, a full disk would end the process with a signal.
            with path.open("wb") as file:
                header = {"descr": np.dtype(dtype).str, "fortran_order": False}
                np.lib.format.write_array_header_1_0(
                    file, header | {"shape": (count, embedder.width)}
                )
                for done in range(0, count, _TEXTS_AT_ONCE):
                    batch = [next(texts) for _ in range(min(_TEXTS_AT_ONCE, count - done))]
                    file.write(embedder.embed(batch, bar.update).astype(dtype).tobytes())
            shards.append({"path": draft.add(path), "first_id": first + 1, "count": count})
    return {"width": embedder.width, "dtype": dtype, "shards": shards}


def _texts(paths: Iterable[Path]) -> Iterator[str]:
    for path in paths:
        for batch in pq.ParquetFile(path).iter_batches(_TEXTS_AT_ONCE, columns=["description"]):
            yield from batch[0].to_pylist()


class VectorTable:
    """Looks vectors up by description id. Shards are memory-mapped when first needed."""

    def __init__(self, entry: dict[str, Any], checked_path: Callable[[str], Path]) -> None:
        self.width: int = entry["width"]
        self._shards: list[dict[str, Any]] = entry["shards"]
        self._first_ids = np.array([shard["first_id"] for shard in self._shards], dtype=np.int64)
        self._checked_path = checked_path
        self._mapped: dict[int, NDArray[Any]] = {}

    def __len__(self) -> int:
        """One more than the highest id: id 0 is the zero vector."""
        return 1 + sum(int(shard["count"]) for shard in self._shards)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_mapped": {}}  # pickling a map would copy all of it

    def lookup(self, ids: ArrayLike) -> NDArray[np.float32]:
        """float32 vectors, with one more axis than `ids`."""
        ids = np.asarray(ids, dtype=np.int64)
        distinct, inverse = np.unique(ids, return_inverse=True)
        if len(distinct) and not 0 <= distinct[0] <= distinct[-1] < len(self):
            raise IndexError(f"Description ids run from 0 to {len(self) - 1}.")
        vectors = np.zeros((len(distinct), self.width), dtype=np.float32)
        homes = np.searchsorted(self._first_ids, distinct, side="right") - 1
        for home in np.unique(homes[homes >= 0]).tolist():
            vectors[homes == home] = self._shard(home)[
                distinct[homes == home] - self._first_ids[home]
            ]
        return vectors[inverse.reshape(ids.shape)]

    def blocks(self) -> Iterator[NDArray[Any]]:
        """The stored arrays in order, from id 1."""
        return map(self._shard, range(len(self._shards)))

    def _shard(self, index: int) -> NDArray[Any]:
        if index not in self._mapped:
            path = self._checked_path(self._shards[index]["path"])
            self._mapped[index] = np.asarray(np.load(path, mmap_mode="r"))
        return self._mapped[index]
