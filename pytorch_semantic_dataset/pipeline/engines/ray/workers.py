"""What runs on the nodes: actors that infer, analyse and embed, and tasks that write their results as shards.

What they return is small, so Ray hands it over at once, and no node can lose it.
"""

import socket
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ....analysis.inference_rounds import hinted_fingerprints
from ....analysis.pool import WorkerPool
from ....analysis.results import ANALYSIS
from ....analysis.runner import AnalysisRunner
from ....embedding.embedder import Embedder
from ....embedding.encoder import VECTORS
from ....embedding.machine import gpu_count
from ....errors import EngineError
from ....files.outputs.staging import FileEntry, attach_staging_area
from ....python.reach.mentions import IMPORTS, SavedMentions
from ....rows.analysed_file import AnalysedFile
from ....rows.streams import streams_for
from ....rows.tokens import Ints, Tokenizer
from ....sources.tree import SourceTree
from ....store.manifest import VectorShard
from ....store.vectors import write_vector_shard
from ....store.writer import WrittenTables, write_batch
from ...per_file import analyse_files, open_runner, tokenize_file, with_final_rows
from ...plan import Job
from .cache_server import CacheServer, Handover
from .context import Context, SpillFile, caught_warnings
from .drivers_tables import DriversTables

# What a writing task has added to the staging area. It returns that after its result.
StagedFiles = dict[str, FileEntry]


class PlannedSource(NamedTuple):
    """A source as it lies in the driver's cache, and the paths of all its files that give rows."""

    tree: SourceTree
    paths: list[str]

    def local_tree(self, server: CacheServer) -> SourceTree:
        """Return the source as it lies on this node."""
        return replace(self.tree, layout=self.tree.layout.moved(server.local_copy))


class SourceJobs(NamedTuple):
    """Some jobs of one source. In place of a large source stands the key that a `PreparingActor` gave."""

    source: PlannedSource | str
    jobs: list[Job]


class Part(NamedTuple):
    """The work of one call to an `AnalysisActor`. All of it belongs to one batch of the tables."""

    batch: int
    sources: list[SourceJobs]


class AnalysedPart(NamedTuple):
    """What an `AnalysisActor` returns for a `Part`.

    Attributes:
        batch: That of the part.
        spilled: The distinct descriptions and the files. None if only the caches are being filled.
        descriptions_key: Where the driver finds those descriptions in the handover.
        size: The sum of the jobs' sizes.
        computed: How many of the files were not in the cache.
        licences: How many of them are under each licence. They are counted only for a store.
        warnings: What was logged meanwhile.
    """

    batch: int
    spilled: SpillFile | None
    descriptions_key: str
    size: int
    computed: int
    licences: Counter[str]
    warnings: list[str]


class EmbeddedBatch(NamedTuple):
    """What an `EmbeddingActor` returns for some texts.

    Attributes:
        spilled: The vectors. None if only the caches are being filled.
        texts: How many texts there were.
        computed: How many of them were not in the cache.
    """

    spilled: SpillFile | None
    texts: int
    computed: int


class PreparingActor:
    """Works out what needs the whole of a large source: its hints, and its files' fingerprints."""

    def __init__(self, context: Context, handover: Handover, cpus: int) -> None:
        context.check_node()
        self._context, self._handover = context, handover
        self._pool = WorkerPool(context.options.analyzer, size=cpus)

    def __call__(self, source: PlannedSource) -> tuple[str, list[str]]:
        """Return the key of the source and its fingerprints in the handover, and the warnings."""
        options, server = self._context.options, self._context.cache_server
        tree, tables = source.local_tree(server), DriversTables(server, ANALYSIS, IMPORTS)
        with (
            caught_warnings() as warnings,
            tables.in_use(),
            _asking_unless_new(tables, tree, source.paths),
        ):
            fingerprints = hinted_fingerprints(tree, options, self._pool, source.paths)
            to_send = fingerprints.only_of(source.paths)
        return self._handover.put((source, to_send)), warnings

    def close(self) -> None:
        self._pool.close()


class AnalysisActor:
    """Tokenizes and analyses files. Its worker stays up from one call to the next."""

    def __init__(self, context: Context, handover: Handover, tokenizer: Tokenizer) -> None:
        context.check_node()
        self._context, self._handover, self._tokenizer = context, handover, tokenizer
        self._options = context.options
        self._pool = WorkerPool(context.options.analyzer, size=1)
        self._tables = DriversTables(context.cache_server, ANALYSIS, IMPORTS)
        # The latest prepared source, by its key. The next part is likely to be of that one too.
        self._prepared: dict[str, tuple[SourceTree, AnalysisRunner]] = {}

    def __call__(self, part: Part) -> AnalysedPart:
        files, computed, licences = [], 0, Counter[str]()
        with caught_warnings() as warnings, self._tables.in_use():
            for source, jobs in part.sources:
                with self._opened(source) as (tree, runner):
                    runner.computed.clear()
                    files += self._analyse(jobs, runner)
                computed += len(runner.computed)
                if self._context.staging:
                    licences.update(tree.count_licences(job.path for job in jobs))

        descriptions = self._distinct_descriptions(files)
        key, spilled = self._handover.put(descriptions), self._context.spill((descriptions, files))
        size = sum(job.size for source in part.sources for job in source.jobs)
        return AnalysedPart(part.batch, spilled, key, size, computed, licences, warnings)

    def close(self) -> None:
        self._pool.close()

    @contextmanager
    def _opened(self, source: PlannedSource | str) -> Iterator[tuple[SourceTree, AnalysisRunner]]:
        options, server = self._options, self._context.cache_server
        if isinstance(source, PlannedSource):
            tree = source.local_tree(server)
            with _asking_unless_new(self._tables, tree, source.paths):
                yield tree, open_runner(tree, options, self._pool, source.paths)
            return
        if source not in self._prepared:
            planned, fingerprints = self._handover.get(source)
            tree = planned.local_tree(server)
            self._prepared = {
                source: (tree, AnalysisRunner(tree, options, self._pool, fingerprints))
            }
        yield self._prepared[source]

    def _analyse(self, jobs: list[Job], runner: AnalysisRunner) -> list[AnalysedFile]:
        options, layout = self._options, runner.tree.layout
        tokenized = (
            tokenize_file(job, layout, self._tokenizer, options.max_length) for job in jobs
        )
        with closing(analyse_files(tokenized, streams_for(options.alignment), runner)) as analysed:
            return [with_final_rows(file, options.max_length) for file in analysed]

    def _distinct_descriptions(self, files: list[AnalysedFile]) -> list[str]:
        """Return the texts to embed, in the order in which a store gives them their ids.

        This also aligns the files here, where there are many cores. They keep the result.
        """
        options = self._options
        if self._context.staging:
            names = [stream.name for stream in streams_for(options.alignment)]
        else:
            # Dense rows carry one stream.
            names = [options.alignment]
        texts = []
        for file in files:
            for name in names:
                texts += file.stream(name, options.description_fields).descriptions
        return list(dict.fromkeys(texts))


class EmbeddingActor:
    """Embeds batches of descriptions with its own copy of the model."""

    def __init__(self, context: Context, threads: int) -> None:
        context.check_node()
        self._context, self._threads, options = context, threads, context.options
        if options.device == "cuda" and not gpu_count():
            raise EngineError(
                f"PyTorch cannot use the GPU of the Ray node {socket.gethostname()}. "
                "Install a CUDA build there, or give the device cpu."
            )
        self._tables = DriversTables(context.cache_server, VECTORS)
        self._embedder = Embedder(options)
        if self._embedder.encoder.revision != options.embedding_revision:
            raise EngineError(
                f"{options.embedding_model} is another model on a Ray node than on this machine. "
                "Copy it to every node again."
            )

    def __call__(self, texts: list[str]) -> EmbeddedBatch:
        embedder, context = self._embedder, self._context
        computed_before = embedder.computed
        with self._tables.in_use():
            vectors = embedder.embed(texts, before_encoding=self._set_threads)
        spilled = context.spill(vectors.astype(context.options.vector_dtype))
        return EmbeddedBatch(spilled, len(texts), embedder.computed - computed_before)

    def _set_threads(self) -> None:
        import torch  # slow to import, and of no use while the vectors are in the cache

        torch.set_num_threads(self._threads)


def _asking_unless_new(
    tables: DriversTables, tree: SourceTree, paths: list[str]
) -> AbstractContextManager[None]:
    """Keep the tables from asking the driver about a source that it cannot have results for.

    A result's key needs the imports of its file, so a file whose imports were never read has none.
    """
    is_new = all(map(SavedMentions(tree).lacks, paths))
    return tables.without_asking() if is_new else nullcontext()


def write_spilled_batch(
    context: Context, index: int, listing: SpillFile
) -> tuple[WrittenTables, StagedFiles]:
    """Write one batch of the tables. `listing` has its parts, each with the ids of its descriptions."""
    context.check_node()
    assert context.staging
    # Those of the part that is being written, so that one part is in memory at a time.
    id_by_text: dict[str, int] = {}

    def files() -> Iterator[AnalysedFile]:
        for spilled, ids in context.read_spill(listing):
            texts, analysed = context.read_spill(spilled)
            id_by_text.clear()
            id_by_text.update(zip(texts, ids.tolist(), strict=True))
            yield from analysed

    def look_up(texts: list[str]) -> Ints:
        return np.array([id_by_text[text] for text in texts], dtype=np.int32)

    with attach_staging_area(context.staging) as staging:
        written = write_batch(staging, index, files(), look_up, context.options)
        return written, staging.files


def write_spilled_vectors(
    context: Context, index: int, ids: range, batches: list[SpillFile], width: int
) -> tuple[VectorShard, StagedFiles]:
    """Write one shard of vectors, from the batches that cover its ids."""
    context.check_node()
    assert context.staging
    blocks = map(context.read_spill, batches)
    with attach_staging_area(context.staging) as staging:
        shard = write_vector_shard(staging, index, ids, blocks, width, context.options.vector_dtype)
        return shard, staging.files
