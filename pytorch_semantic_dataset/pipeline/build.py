"""`build` and `update`: from source code to a store.

Both costly stages are cached as they go, so resuming, or adding a source, is simply building again.
"""

import os
from collections import Counter
from typing import Unpack, cast

from ..errors import SourceError
from ..files.location import Location, locate
from ..options import BuildOptions, Options, changed_options, resolve_options
from ..processes.gc_threshold import collecting_seldom
from ..progress import announce, counted
from ..rows.statistics import Statistics
from ..sources.corpus import Corpus, open_corpus
from ..sources.fetch import name_of
from ..sources.opener import Pins
from ..sources.seen import Seen
from ..sources.select import count_reasons
from ..sources.source_records import manifest_records
from ..store.manifest import Manifest, StoreCounts, Tables
from ..store.package_commit import package_origin
from ..store.reader import Store
from ..store.schemas import LICENCES, SCHEMAS
from ..store.source_table import stored_pins, write_sources
from ..store.transaction import StoreOutput
from ..store.writer import write_skipped
from .engines import Engine, open_engine
from .pipeline import Pipeline
from .rebuild import check_forgotten_options, refuse_to_lose_a_file, refuse_to_lose_a_source


def build(
    path: str | os.PathLike[str], preset: str = "default", **options: Unpack[BuildOptions]
) -> Store:
    """Build a compact store from Python code, or carry on with one whose build was stopped.

    A store that is there already is replaced all at once, and stays whole if the build fails. The call
    must name `source`, `alignment` or `embedding_model` if it would drop what that store has of them,
    and likewise `exclude`, `clean`, `licences` or `decontaminate`.

    Args:
        path: A new or empty folder, an earlier store, or an fsspec URL such as `s3://bucket/store`.
        preset: `default`, `small` or `full`. It gives the options that are not named here.
        **options: `source`, `analyzer`, `alignment` and the others that docs/options.md lists.

    Returns:
        The finished store.

    Raises:
        OptionError: An option is unknown, or its value cannot be used, or a store at `path` would lose
            something for want of one.
        SourceError: A source cannot be fetched, or gives no rows. If other sources can be fetched,
            the store is first finished with those.
        ModelError: The tokenizer or the embedding model cannot be loaded.
        StoreError: `path` holds something else, another build is writing to it, or a write fails.
        EngineError: Ray is not installed, or its cluster cannot do the work.

    Example:
        >>> store = psd.build("my_store", "small", source="my_project/")
        >>> store.stats["rows"]
        {'train': 8, 'test': 1}
    """
    location, settings = locate(path), resolve_options(preset, options)
    if old := StoreOutput(location).old_manifest():
        check_forgotten_options(old, settings, _named_in(options), location)
    return build_store(location, settings)


def update(store: Store | str | os.PathLike[str], **options: Unpack[BuildOptions]) -> Store:
    """Build a store again with the options that it records, from its sources as they are now.

    Models, packages and git repositories stay at the revisions that the store pins.

    Args:
        store: A `Store`, or its folder or URL.
        **options: The options to change, or those that a store does not record, such as `workers`.
            Another tokenizer or embedding model drops the revision and the width of the old one.

    Returns:
        The new store.

    Raises:
        StoreError: There is no store, another build is writing to it, or a write fails.
        SemanticDatasetError: Any other error of `build`.

    Example:
        >>> psd.update("store", alignment="causal").alignments
        ('span', 'causal')
    """
    location = store.path if isinstance(store, Store) else locate(store)
    old = Store.unchecked(location).manifest
    if (missing := old.stats["failed_sources"]) and "source" not in _named_in(options):
        raise SourceError(
            f"{location} still lacks {', '.join(missing)}, and does not record where to fetch that. "
            "Give all of its sources again, with --source or --sources."
        )
    return build_store(location, changed_options(old.chosen_options(), options))


def build_store(location: Location, options: Options, pins: Pins | None = None) -> Store:
    """Run a whole build. `pins` are the dependencies to use, unless a store there has its own."""
    output = StoreOutput(location)
    old = output.old_manifest()
    with collecting_seldom(), open_engine(options) as engine:
        # Fetch the code, and make every check that needs no model.
        pins = stored_pins(location, old) if old else pins
        corpus = open_corpus(options, pins, open_sources=engine.open_sources)
        if old:
            refuse_to_lose_a_source(old, corpus, location)
            refuse_to_lose_a_file(corpus, location)
        output.reserve([*SCHEMAS, "vectors"], _notices(corpus))
        statistics = write_store(output, Pipeline(corpus, options), engine)
        announce_summary(statistics, engine, corpus.seen(options))
    corpus.require_all(f"{location} holds the others. Run the same command again to add these.")
    return Store(location)


def write_store(output: StoreOutput, pipeline: Pipeline, engine: Engine) -> Statistics:
    """Make all that a store holds, commit it, and return its counts."""
    # Plan the rows, and then check the embedding model.
    skipped, origin = count_reasons(pipeline.skipped_files()), package_origin()
    sources = manifest_records(pipeline.corpus.trees.values(), with_git=True)
    with output.transaction() as staging:
        pipeline.prepare()
        for name, text in _notices(pipeline.corpus).items():
            staging.add_text(name, text)

        # Tokenize, analyse and align each file, and give each distinct description an id.
        tables, statistics, sample = engine.write_tables(staging, pipeline)
        tables["skipped"] = write_skipped(staging, pipeline.skipped_files())
        tables["sources"] = write_sources(staging, pipeline.corpus.trees.values())
        statistics.licences = dict(Counter(statistics.licences).most_common())
        statistics.replaced = pipeline.corpus.replaced
        statistics.skipped = skipped
        statistics.other_languages = pipeline.corpus.other_languages
        statistics.failed_sources = [name_of(source) for source in pipeline.corpus.failures]

        # Embed each description once.
        vectors = None
        if pipeline.embedder:
            descriptions = [staging.folder / shard["path"] for shard in tables["descriptions"]]
            vectors = engine.write_vectors(staging, descriptions, pipeline.embedder)

        config, counts = pipeline.resolved_config(), store_counts(statistics, tables)
        config["sources"] = sources
        manifest = Manifest(
            **config,
            tables=tables,
            vectors=vectors,
            files={},
            stats=counts,
            origin=origin,
            sample=sample,
        )
        output.commit(staging, manifest)
    return statistics


def store_counts(statistics: Statistics, tables: Tables) -> StoreCounts:
    """Return a manifest's `stats`."""
    descriptions = sum(shard["rows"] for shard in tables["descriptions"])
    return cast(StoreCounts, statistics.to_stats() | {"descriptions": descriptions})


def announce_summary(statistics: Statistics, engine: Engine, seen: Seen) -> None:
    """Tell the user what the store holds, and how much of the work was not in the caches."""
    announce(statistics.summary(seen))
    analysed, embedded = counted(engine.analysed, "file"), counted(engine.embedded, "description")
    announce(f"This run analysed {analysed} and embedded {embedded}.")


def _named_in(options: BuildOptions) -> set[str]:
    """Return the options that a call sets. `sources` sets `source`, and None sets neither."""
    has_source = any(options.get(name) is not None for name in ("source", "sources"))
    return {*options, "source"} if has_source else set(options) - {"source"}


def _notices(corpus: Corpus) -> dict[str, str]:
    return {LICENCES + name: text for name, text in corpus.notices.items()}
