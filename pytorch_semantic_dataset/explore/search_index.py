"""The vectors by which a store's definitions are found.

Classes and functions are found by passages of their text, which are embedded on first use. Other
kinds have no body, and are found by the vectors of their descriptions, which the store holds.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..embedding.encoder import Vectors
from ..errors import StoreError
from ..options import Options
from ..processes.gc_threshold import collecting_seldom
from ..progress import progress_bar, quiet_libraries
from ..store.reader import Store
from ..store.schemas import SCHEMAS
from .passages import cut_files

if TYPE_CHECKING:
    from ..embedding.embedder import Embedder

KINDS_WITH_BODIES = ("class", "function", "method", "property")
DESCRIBED_KINDS = ("attribute", "variable", "parameter", "module")

# The columns of the symbols table that an entry's fields come from.
_ENTRY_COLUMNS = ("source", "defined_in", "defined_line", "name", "definition", "docstring")
_VECTORS_AT_ONCE = 2**12


class Entry(NamedTuple):
    """A definition that can be found. `SearchResult` describes the fields."""

    source: str
    file_path: str
    line: int
    name: str
    signature: str
    docstring: str | None


@dataclass(frozen=True)
class SearchIndex:
    """Vectors of a store's definitions, with the model for queries.

    Attributes:
        embedder: Embeds the queries.
        vectors: One for each passage or description.
        entries: The definition that each vector belongs to.
    """

    embedder: "Embedder"
    vectors: Vectors
    entries: list[Entry]

    @classmethod
    def load(cls, store: Store, kinds: tuple[str, ...]) -> Self:
        """Return the index of a store's definitions of these kinds."""
        # This comes before the model, because it raises an error if the store has no vectors.
        stored = store.vectors
        embedder = _load_embedder(store)
        with collecting_seldom():
            entries, passages = _passages_of(store, set(kinds) & set(KINDS_WITH_BODIES))
            described, ids = _descriptions_of(store, set(kinds) & set(DESCRIBED_KINDS))

        vectors = np.empty((len(passages) + len(ids), stored.width), dtype=np.float32)
        of_passages, of_descriptions = np.split(vectors, [len(passages)])
        with quiet_libraries(), progress_bar("Indexing", len(passages), " passages") as bar:
            for part in _parts(len(passages)):
                of_passages[part] = embedder.embed(passages[part], bar.update)
        for part in _parts(len(ids)):
            of_descriptions[part] = stored.lookup(np.array(ids[part]))
        return cls(embedder, vectors, entries + described)

    def nearest(self, query: str, top: int) -> list[tuple[Entry, float]]:
        """Return the `top` definitions, each with the highest cosine among its vectors."""
        scores = self.vectors @ self.embedder.embed_query(query)
        found: dict[tuple[object, ...], tuple[Entry, float]] = {}
        for index in np.argsort(-scores, kind="stable"):
            entry = self.entries[index]
            # A module has an entry for each name that it is imported under.
            key = (entry.source, entry.file_path, entry.line, entry.signature)
            found.setdefault(key, (entry, float(scores[index])))
            if len(found) == top:
                break
        return list(found.values())


def _parts(count: int) -> list[slice]:
    return [slice(start, start + _VECTORS_AT_ONCE) for start in range(0, count, _VECTORS_AT_ONCE)]


def _load_embedder(store: Store) -> "Embedder":
    """Return an embedder with the very model that made the store's vectors."""
    # Imported here, so that a mistake in the arguments is reported without waiting for torch.
    from ..embedding.embedder import Embedder

    embedder = Embedder(Options().changed(store.manifest.options))
    if embedder.encoder.revision != store.manifest.options["embedding_revision"]:
        raise StoreError(
            f"{embedder.encoder.name} has changed since it made these vectors. Run `embed` again."
        )
    return embedder


def _passages_of(store: Store, kinds: set[str]) -> tuple[list[Entry], list[str]]:
    """Return the definition that each passage of these kinds belongs to, and then the passages."""
    entries: list[Entry] = []
    passages: list[str] = []
    if not kinds:
        return entries, passages
    with progress_bar("Reading definitions", store.stats["files"], " files") as bar:
        for group in store.row_groups("files", columns=["source", "file_path", "text"]):
            sources, paths, texts = (column.to_pylist() for column in group.columns)
            for source, path, definitions in zip(sources, paths, cut_files(texts), strict=True):
                for one in definitions:
                    if one.kind in kinds:
                        entry = Entry(
                            source, path, one.line, one.name, one.signature, one.docstring
                        )
                        entries += [entry for _ in one.passages]
                        passages += one.passages
            bar.update(len(group))
    return entries, passages


def _descriptions_of(store: Store, kinds: set[str]) -> tuple[list[Entry], list[int]]:
    """Return the definition that each description of these kinds belongs to, and then their ids.

    Only definitions that lie in one of the store's files count.
    """
    if not kinds:
        return [], []
    columns = [*_ENTRY_COLUMNS, "description_id"]
    parts = [SCHEMAS["symbols"].empty_table().select(columns)]
    for symbols in store.row_groups("symbols", columns=[*columns, "kind"]):
        parts.append(_distinct(symbols.filter(pc.field("kind").isin(kinds)), columns))
    in_the_store = _distinct(pa.concat_tables(parts), columns).join(
        store.table("files", ["source", "file_path"]),
        keys=["source", "defined_in"],
        right_keys=["source", "file_path"],
        join_type="left semi",
    )
    found = in_the_store.sort_by([(column, "ascending") for column in columns])
    fields = [found[column].to_pylist() for column in _ENTRY_COLUMNS]
    return list(map(Entry, *fields)), found["description_id"].to_pylist()


def _distinct(table: pa.Table, columns: list[str]) -> pa.Table:
    return table.group_by(columns).aggregate([])
