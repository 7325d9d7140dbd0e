"""Turn description ids into what a model reads: their vectors, and the candidates that they list."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..rows.candidates import Candidates
from ..rows.tokens import Ints, Tokenizer
from ..symbols.cursor_context import CursorContext
from .reader import Store

_LISTS = ["members", "completions", "parameters"]


class StreamInputs:
    """Looks ids up in one store.

    Args:
        store: The store.
        vectors: Whether to give `semantic_embeddings`, or leave the `description_ids` to the model.
        candidates: Whether to give `candidate_ids`. The lists of names are then held in memory.
    """

    def __init__(self, store: Store, *, vectors: bool = True, candidates: bool = False) -> None:
        self._vectors = store.vectors if vectors else None
        self._candidates: Candidates | None = None
        if candidates:
            made = store.provenance
            tokenizer = Tokenizer(made["tokenizer"], made["tokenizer_revision"])
            self._candidates = Candidates(tokenizer, made["description_fields"])
            self._lists = _ListedNames(store)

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
            contexts = list(map(self._lists.context, ids.tolist()))
            inputs["candidate_ids"] = self._candidates.of(tokens, contexts)
        return inputs


class _ListedNames:
    """The lists of names in the `outlooks` table, by description id.

    That table has a description once for each file that uses it, and is read piece by piece. Only the
    first row of each description is kept, and only if it lists a name.
    """

    def __init__(self, store: Store) -> None:
        count = sum(shard["rows"] for shard in store.manifest.tables["descriptions"])
        # Id 0 stands for no description, and row -1 for no list.
        self._row_of_id = np.full(count + 1, -1, dtype=np.int32)
        parts, row_count = [], 0
        lists_a_name = pc.field("members") != ""
        lists_a_name |= (pc.field("completions") != "") | (pc.field("parameters") != "")
        for group in store.row_groups("outlooks", columns=["description_id", *_LISTS]):
            listing = group.filter(lists_a_name)
            ids, firsts = np.unique(listing["description_id"].to_numpy(), return_index=True)
            is_new = self._row_of_id[ids] < 0
            new = listing.take(firsts[is_new])
            self._row_of_id[ids[is_new]] = row_count + np.arange(len(new))
            row_count += len(new)
            # Many descriptions share a list, such as the members of `str`.
            parts.append(pa.table({name: new[name].dictionary_encode() for name in _LISTS}))
        self._columns = pa.concat_tables(parts).columns if parts else []

    def context(self, description_id: int) -> CursorContext | None:
        """Return a context with just the lists of a description, or None if it has none."""
        row = int(self._row_of_id[description_id])
        if row < 0:
            return None
        members, completions, parameters = (column[row].as_py() for column in self._columns)
        return CursorContext(members=members, completions=completions, parameters=parameters)
