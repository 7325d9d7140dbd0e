"""The two controls, which show what a model gains by training alone, and by vectors that say nothing.

Under "none" a model gets no stream. Under "shuffled" it gets vectors on the same tokens as under
"causal", but each is that of a random token of the split.
"""

import zlib
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..options import NONE, SHUFFLED
from ..rows.tokens import Ints
from ..store.reader import Store
from ..store.stream_inputs import StreamInputs

# How many ids of each row group the shuffled stream draws from.
_POOL_PER_GROUP = 2**14


class ShuffledInputs(StreamInputs):
    """Inputs that are drawn at random from a stream. The same tokens always get the same ones."""

    def __init__(self, store: Store, split: str, alignment: str, *, candidates: bool) -> None:
        super().__init__(store, candidates=candidates)
        column, draw = store.id_column(alignment), np.random.default_rng(0)
        samples = []
        for group in store.row_groups("data", split, columns=[column]):
            ids = pc.list_flatten(group[column]).to_numpy()
            samples.append(draw.permutation(ids[ids > 0])[:_POOL_PER_GROUP])
        self._pool = np.concatenate(samples)

    def of(self, tokens: Ints, description_ids: NDArray[Any]) -> dict[str, NDArray[Any]]:
        draw = np.random.default_rng(zlib.crc32(tokens.astype(np.int32).tobytes()))
        shuffled, is_described = description_ids.copy(), description_ids > 0
        shuffled[is_described] = draw.choice(self._pool, is_described.sum())
        return super().of(tokens, shuffled)


def inputs_for(
    store: Store, split: str, alignment: str, *, candidates: bool
) -> StreamInputs | None:
    """Return what makes the inputs of an alignment or a control, or None if it has none."""
    if alignment == NONE:
        return None
    if alignment == SHUFFLED:
        return ShuffledInputs(store, split, "causal", candidates=candidates)
    return StreamInputs(store, candidates=candidates)
