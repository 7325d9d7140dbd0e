"""What runs on the nodes: actors that analyse and embed, and tasks that write their results as shards.

What they return is small, so Ray hands it over at once, and no node can lose it.
"""

import logging
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ....analysis.pool import WorkerPool
from ....analysis.runner import ANALYSIS, AnalysisRunner, SentFingerprints
from ....cache.tables import OpenTable, kept_elsewhere
from ....digests import value_digest
from ....embedding.embedder import Embedder
from ....embedding.encoder import VECTORS
from ....embedding.machine import gpu_count
from ....errors import EngineError
from ....files.outputs.staging import FileEntry, attach_staging_area
from ....progress import logger
from ....rows.analysed_file import AnalysedFile
from ....rows.streams import streams_for
from ....rows.tokens import Ints, Tokenizer
from ....sources.tree import SourceTree
from ....store.manifest import VectorShard
from ....store.vectors import write_vector_shard
from ....store.writer import WrittenTables, write_batch
from ...per_file import analyse_files, open_runner, tokenize_file, with_final_rows
from ...plan import Job
from .context import Context, SpillFile

# What a writing task has added to the staging area. It returns that after its result.
StagedFiles = dict[str, FileEntry]


class SourceJobs(NamedTuple):
    """Some jobs of one source, as an `AnalysisActor` is given them.

    Attributes:
        tree: The source. With `fingerprints`, it lists only the files of these jobs.
        jobs: The jobs.
        fingerprints: Those of the jobs' files. For a small source, the actor works them out itself.
    """

    tree: SourceTree
    jobs: list[Job]
    fingerprints: SentFingerprints | None = None


class AnalysedPart(NamedTuple):
    """What an `AnalysisActor` returns for some jobs.

    Attributes:
        spilled: The distinct descriptions and the files. None if only the caches are being filled.
        descriptions_key: Where the driver finds those descriptions in their temporary table.
        size: The sum of the jobs' sizes.
        computed: How many of the files were not in the cache.
        warnings: What was logged meanwhile.
    """

    spilled: SpillFile | None
    descriptions_key: str
    size: int
    computed: int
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


class AnalysisActor:
    """Tokenizes and analyses files. Its worker stays up from one call to the next."""

    def __init__(
        self, context: Context, tokenizer: Tokenizer, descriptions: OpenTable[list[str]]
    ) -> None:
        context.check_node()
        self._context, self._tokenizer = context, tokenizer
        self._options = context.options
        self._descriptions = descriptions
        self._pool = WorkerPool(context.options.analyzer, size=1)

    def __call__(self, part: list[SourceJobs]) -> AnalysedPart:
        files, computed = [], 0
        server = self._context.cache_server
        with _caught_warnings() as warnings, kept_elsewhere(ANALYSIS, server.open_storage):
            for source in part:
                runner = self._runner_for(source)
                files += self._analyse(source.jobs, runner)
                computed += len(runner.computed)

        descriptions = self._distinct_descriptions(files)
        key = value_digest(descriptions)
        self._descriptions.put({key: descriptions})
        spilled = self._context.spill((descriptions, files))
        size = sum(job.size for source in part for job in source.jobs)
        return AnalysedPart(spilled, key, size, computed, warnings)

    def close(self) -> None:
        self._pool.close()

    def _runner_for(self, source: SourceJobs) -> AnalysisRunner:
        options, server = self._options, self._context.cache_server
        tree = replace(source.tree, layout=source.tree.layout.moved(server.local_copy))
        if source.fingerprints is None:
            return open_runner(tree, options, self._pool)
        return AnalysisRunner(tree, options, self._pool, source.fingerprints)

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
        self._embedder = Embedder(options)
        if self._embedder.encoder.revision != options.embedding_revision:
            raise EngineError(
                f"{options.embedding_model} is another model on a Ray node than on this machine. "
                "Copy it to every node again."
            )

    def __call__(self, texts: list[str]) -> EmbeddedBatch:
        embedder, context = self._embedder, self._context
        computed_before = embedder.computed
        with kept_elsewhere(VECTORS, context.cache_server.open_storage):
            vectors = embedder.embed(texts, before_encoding=self._set_threads)
        spilled = context.spill(vectors.astype(context.options.vector_dtype))
        return EmbeddedBatch(spilled, len(texts), embedder.computed - computed_before)

    def _set_threads(self) -> None:
        import torch  # slow to import, and of no use while the vectors are in the cache

        torch.set_num_threads(self._threads)


def write_spilled_batch(
    context: Context, index: int, parts: list[tuple[SpillFile, Ints]]
) -> tuple[WrittenTables, StagedFiles]:
    """Write one batch of the tables. Each part comes with the ids of its distinct descriptions."""
    context.check_node()
    assert context.staging
    # Those of the part that is being written, so that one part is in memory at a time.
    id_by_text: dict[str, int] = {}

    def files() -> Iterator[AnalysedFile]:
        for spilled, ids in parts:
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


@contextmanager
def _caught_warnings() -> Iterator[list[str]]:
    """Collect this package's warnings, to go back with a result. Nobody reads a node's log."""
    messages: list[str] = []

    def catch(record: logging.LogRecord) -> bool:
        messages.append(record.getMessage())
        return False

    logger.addFilter(catch)
    try:
        yield messages
    finally:
        logger.removeFilter(catch)
