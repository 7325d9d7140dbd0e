"""Turn description ids into what a model reads: their vectors, and the candidates that they list."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..rows.candidates import Candidates
from ..rows.tokens import Ints, Tokenizer
from .reader import Store


class StreamInputs:
    """Looks ids up in one store.

    Args:
        store: The store.
        vectors: Whether to give `semantic_embeddings`, or leave the `description_ids` to the model.
        candidates: Whether to give `candidate_ids`. The descriptions' texts are then held in memory.
    """

    def __init__(self, store: Store, *, vectors: bool = True, candidates: bool = False) -> None:
        self._vectors = store.vectors if vectors else None
        self._candidates: Candidates | None = None
        if candidates:
            made = store.provenance
            self._candidates = Candidates(Tokenizer(made["tokenizer"], made["tokenizer_revision"]))
            texts = store.table("descriptions", ["description"])["description"]
            # Id 0 stands for no description.
            self._descriptions = pa.chunked_array([pa.nulls(1, texts.type), *texts.chunks])

    def of(self, tokens: Ints, description_ids: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """Return the model's keyword arguments for consecutive tokens, without a batch dimension."""
        ids = description_ids.astype(np.int64)
        inputs: dict[str, NDArray[Any]]
        if self._vectors is None:
            inputs = {"description_ids": ids}
        else:
            inputs = {"semantic_embeddings": self._vectors.lookup(ids)}
        inputs["semantic_positions"] = (ids > 0).astype(np.int64)
        if self._candidates:
            # Unlike `take`, indexing does not join the chunks first.
            descriptions = [self._descriptions[id_].as_py() for id_ in ids.tolist()]
            inputs["candidate_ids"] = self._candidates.of(tokens, descriptions)
        return inputs
