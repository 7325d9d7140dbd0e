"""The tasks that turn stashed results into a store's shards."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..outputs.draft import open_draft
from ..pipeline.records import AnalysedFile
from ..rows.tokens import Ints
from ..store.tables import Written, write_batch
from ..store.vectors import write_vector_shard
from .context import Context
from .stash import Stash, unstash

Files = dict[str, dict[str, Any]]  # as in a draft


def write_stashed_batch(
    context: Context, index: int, parts: list[tuple[Stash, Ints]]
) -> tuple[Written, Files]:
    """Each part comes with the ids of its distinct descriptions."""
    context.check_node()
    location = context.draft
    assert location
    id_of: dict[str, int] = {}

    def files() -> Iterator[AnalysedFile]:
        for handle, ids in parts:
            texts, analysed = unstash(handle, location)
            id_of.clear()
            id_of.update(zip(texts, ids.tolist(), strict=True))
            yield from analysed

    def number(texts: list[str]) -> Ints:
        return np.array([0, *map(id_of.__getitem__, texts)], dtype=np.int32)

    with open_draft(location) as draft:
        return write_batch(draft, index, files(), number, context.options), draft.files


def write_stashed_vectors(
    context: Context, index: int, ids: range, chunks: list[Stash], width: int
) -> tuple[dict[str, Any], Files]:
    context.check_node()
    location = context.draft
    assert location
    blocks = (unstash(handle, location) for handle in chunks)
    with open_draft(location) as draft:
        shard = write_vector_shard(draft, index, ids, blocks, width, context.options.vector_dtype)
        return shard, draft.files
