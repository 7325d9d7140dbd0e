"""Build a store from source, or give one new vectors.

Both costly stages are cached as they go, so resuming, or adding a source, is simply building again.
"""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from ..errors import OptionError, StoreError
from ..options import EMBEDDING_OPTIONS, ENGINE_OPTIONS, Options, resolve_options
from ..pipeline.stages import Pipeline, embedding_options, embedding_tools, load_embedder
from ..pipeline.statistics import Statistics
from ..progress import report
from ..sources.corpus import Corpus, Pins, not_fetched, open_corpus
from ..sources.fetch import address_of, name_of
from .card import write_card
from .drafting import StoreDraft, drafting, replaceable
from .engines import Engine, open_engine
from .manifest import Manifest
from .place import Place, locate
from .reader import Store
from .replay import replay_files
from .tables import Written, write_tables

if TYPE_CHECKING:
    from ..embedding.embedder import Embedder


def build(path: str | os.PathLike[str], preset: str = "default", **options: Any) -> Store:
    """Build a store in a folder or at an fsspec URL, or carry on with one whose build was stopped.

    If some sources cannot be fetched, the store is finished without them, and then an error names them.
    """
    return build_at(locate(path), resolve_options(preset, options))


def build_at(place: Place, options: Options, pins: Pins | None = None) -> Store:
    old = replaceable(place)
    with open_engine(options) as engine:
        corpus = open_corpus(options, old.pins if old else pins)
        if old:
            _check_nothing_is_lost(old, corpus, place)
        pipeline = Pipeline(corpus, options)
        skipped = corpus.skipped | pipeline.plan.dropped
        with drafting(place) as draft:
            written = engine.write_tables(draft, pipeline)
            written.statistics.skipped = skipped
            written.statistics.failed_sources = list(map(name_of, corpus.failures))
            licences = {f"licences/{name}": text for name, text in corpus.notices().items()}
            _finish(draft, engine, written, pipeline.recipe(), pipeline.embedder, licences)
    corpus.require_all(f"{place} holds the others. Run the same command again to add these.")
    return Store(place)


def embed(
    path: str | os.PathLike[str], embedding_model: str | os.PathLike[str], **options: Any
) -> Store:
    """Add or replace a store's vectors. Nothing is analysed, and the source is not needed."""
    allowed = (*EMBEDDING_OPTIONS, *ENGINE_OPTIONS)
    for name in options.keys() - allowed:
        raise OptionError(f"embed takes {', '.join(allowed)}. For {name}, build again.")
    store = Store(path)
    old = store.manifest
    model: dict[str, Any] = {"embedding_model": embedding_model}
    if _is_another_model(old.options["embedding_model"], os.fspath(embedding_model)):
        model |= {"embedding_revision": None, "embedding_dim": None}
    settings = Options().changed(old.options | model | options)
    with open_engine(settings) as engine:
        embedder = load_embedder(settings)
        recipe = {
            "options": settings.shaping_data() | embedding_options(embedder),
            "sources": old.sources,
            "tools": old.tools | embedding_tools(embedder),
        }
        with drafting(store.path) as draft:
            if Manifest.read(store.path) != old:
                raise StoreError(f"Another build has just changed {store.path}. Run this again.")
            tables = old.tables
            if list(settings.description_fields) != old.options["description_fields"]:
                batch_sizes = [shard["rows"] for shard in tables["files"]]
                tables, _ = write_tables(draft, replay_files(store), batch_sizes, settings)
            written = Written(tables, Statistics.from_stats(old.stats))
            _finish(draft, engine, written, recipe, embedder, store.licences(), store)
    return Store(store.path)


def _check_nothing_is_lost(old: Manifest, corpus: Corpus, place: Place) -> None:
    # A source that fails cannot always be matched with the store's, so any that has gone counts.
    gone = Counter(map(address_of, old.specs)) - Counter(
        address_of(t.spec) for t in corpus.trees.values()
    )
    if gone and corpus.failures:
        raise not_fetched(
            corpus.failures.values(),
            f"{place} would lose the rows of {', '.join(map(name_of, gone))}, so it is left as it is. "
            "Mend these, or take them off the list.",
        )


def _is_another_model(old: str | None, new: str) -> bool:
    return old not in (None, new, os.path.realpath(os.path.expanduser(new)))


def _finish(
    draft: StoreDraft,
    engine: Engine,
    written: Written,
    recipe: dict[str, Any],
    embedder: "Embedder | None",
    licences: Mapping[str, str],
    old: Store | None = None,
) -> None:
    """Add the vectors and the card, and commit. Shards that are not in the draft are `old`'s."""
    tables, statistics = written
    names = {table: [shard["path"] for shard in shards] for table, shards in tables.items()}
    kept = {
        name: old.manifest.files[name]
        for table in names.values()
        for name in table
        if old and name not in draft.files
    }
    vectors = None
    if embedder:
        descriptions = [
            old.checked_path(name) if old and name in kept else draft.folder / name
            for name in names["descriptions"]
        ]
        dtype = recipe["options"]["vector_dtype"]
        vectors = engine.write_vectors(draft, descriptions, embedder, dtype)
    for name, text in licences.items():
        draft.add_text(name, text)
    stats = asdict(statistics) | {"descriptions": sum(s["rows"] for s in tables["descriptions"])}
    write_card(draft, tables, recipe, stats)
    files = dict(sorted((kept | draft.files).items()))
    draft.commit(Manifest(**recipe, tables=tables, vectors=vectors, files=files, stats=stats))
    report(statistics.summary())
    report(
        f"This run analysed {engine.analysed:,} files and embedded {engine.embedded:,} descriptions."
    )
