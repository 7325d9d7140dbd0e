"""Embed descriptions into the cache while the analysis workers go on with later files."""

from collections.abc import Collection, Generator, Iterable, Sequence

from ...embedding.embedder import Embedder
from ...progress import progress_bar
from ...rows.analysed_file import AnalysedFile
from ...store.vectors import TEXTS_AT_ONCE

# Larger groups share more prefixes and make fuller batches, but the first should start soon.
_FIRST_GROUP_TEXTS = 128


def embedding_ahead(
    files: Iterable[AnalysedFile],
    embedder: Embedder,
    streams: Sequence[str],
    fields: Collection[str],
) -> Generator[AnalysedFile, None, None]:
    """Pass the files on, and cache the vectors of their descriptions, in groups that span files.

    The groups follow from the files alone, so a build's vectors do not depend on timing. The last
    group is embedded when the files run out.
    """
    group: dict[str, None] = {}
    size = _FIRST_GROUP_TEXTS
    for file in files:
        for stream in streams:
            group |= dict.fromkeys(file.stream(stream, fields).descriptions)
        if len(group) >= size:
            _embed(list(group), embedder)
            group, size = {}, min(2 * size, TEXTS_AT_ONCE)
        yield file
    _embed(list(group), embedder)


def _embed(texts: list[str], embedder: Embedder) -> None:
    with progress_bar("Embedding", len(texts), " descriptions") as bar:
        embedder.embed(texts, bar.update)
