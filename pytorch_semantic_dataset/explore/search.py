"""Find definitions by meaning, by comparing a query's vector with those of their text."""

import os
from collections.abc import Sequence
from functools import lru_cache
from typing import TypedDict

from ..digests import value_digest
from ..errors import OptionError
from ..files.location import Location
from ..options import check_choice, check_integer
from ..store.reader import Store, as_store
from .search_index import DESCRIBED_KINDS, KINDS_WITH_BODIES, SearchIndex


class SearchResult(TypedDict):
    """A definition that `search` found.

    Attributes:
        source: The name of its source.
        file_path: The path of the file that defines it.
        line: Its line in that file, counted from 1.
        name: Its name.
        signature: Its signature or defining statement, on one line.
        docstring: The start of its docstring, if it has one.
        score: The cosine between the query and the nearest passage of its text.
    """

    source: str
    file_path: str
    line: int
    name: str
    signature: str
    docstring: str | None
    score: float


def search(
    store: Store | str | os.PathLike[str],
    query: str,
    top: int = 5,
    kinds: Sequence[str] = KINDS_WITH_BODIES,
) -> list[SearchResult]:
    """Return the definitions that are nearest in meaning to the query, the best first.

    A class or function is found by any part of its docstring and body. The first search embeds those
    with the model that made the store's vectors, and keeps the result in the cache. The index also
    stays in memory, so further queries of the same store and kinds are quick.

    Args:
        store: A store that has vectors, or its path or URL.
        query: What the code does, in plain words.
        top: The greatest number of results.
        kinds: The kinds of definition to consider. Besides the four defaults there are "attribute",
            "variable", "parameter" and "module", which are found by their descriptions.

    Returns:
        A dict for each definition, with its `source`, `file_path`, `line`, `name`, `signature`,
        `docstring` and `score`, which is a cosine. No definition appears twice.

    Raises:
        OptionError: The query is empty, `top` is below 1, or a kind is unknown.
        StoreError: The store is missing or damaged, has no vectors, or its model has changed.
        ModelError: The embedding model cannot be loaded.

    Example:
        >>> (best,) = psd.search("store", "turn on and spin up", top=1)
        >>> best["file_path"], best["line"], best["signature"]
        ('garage/core.py', 10, 'def start(self, speed: int = 1) -> bool')
    """
    store = as_store(store)
    kinds = (kinds,) if isinstance(kinds, str) else tuple(kinds)
    check_integer("top", top, 1)
    for kind in kinds:
        check_choice("kind", kind, (*KINDS_WITH_BODIES, *DESCRIBED_KINDS))
    if not query.strip():
        raise OptionError("The query is empty. Say what the code does.")
    index = _cached_index(store.path, value_digest(store.manifest.files), kinds)
    return [
        SearchResult(
            source=entry.source,
            file_path=entry.file_path,
            line=entry.line,
            name=entry.name,
            signature=entry.signature,
            docstring=entry.docstring,
            score=round(cosine, 4),
        )
        for entry, cosine in index.nearest(query, top)
    ]


@lru_cache(maxsize=1)
def _cached_index(location: Location, files_digest: str, kinds: tuple[str, ...]) -> SearchIndex:
    """Return the index, and keep it for the next query.

    `files_digest` is only part of the cache's key, so that a store that was rebuilt is read again.
    """
    return SearchIndex.load(Store(location), kinds)
