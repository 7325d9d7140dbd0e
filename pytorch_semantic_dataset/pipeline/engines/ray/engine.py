"""The driver's side of a build on Ray.

The driver plans, gives the descriptions their ids, and commits. Rows and vectors do not pass through
it: they go from the actors to the writing tasks as spill files in the store's staging area.
"""

import math
from collections import Counter
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

from ....embedding.embedder import Embedder
from ....files.outputs.staging import StagingArea
from ....options import Options
from ....processes.batching import batched
from ....progress import progress_bar
from ....sources.opener import Opened, Opener, Request
from ....store import vectors, writer
from ....store.interner import Interner
from ....store.manifest import VectorsEntry
from ...pipeline import Pipeline, embedding_options
from .analysis import analyse_on_cluster
from .cache_server import CacheServer
from .connection import explaining_failures
from .context import SPILL_FOLDER, Context, SpillFile, installed_software
from .opening import open_on_cluster
from .pool import TaskGroup, map_on_actors
from .resources import (
    EmbeddingResources,
    analysis_actor_count,
    embedding_gpu_count,
    embedding_resources,
)
from .workers import (
    EmbeddedBatch,
    EmbeddingActor,
    write_spilled_batch,
    write_spilled_vectors,
)


class RayEngine:
    """The `Engine` for a cluster that this process is connected to."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._actor_count = analysis_actor_count(options)
        # So that a wrong device is refused now, and not after the analysis.
        embedding_gpu_count(options)
        self._cache_server = CacheServer()
        self.analysed = 0
        self.embedded = 0

    def open_sources(
        self, opener: Opener, requests: Iterable[Request]
    ) -> Generator[Opened, None, None]:
        context = self._context(None, self._options)
        with explaining_failures():
            yield from open_on_cluster(context, self._actor_count, opener, requests)

    @explaining_failures()
    def write_tables(self, staging: StagingArea, pipeline: Pipeline) -> writer.WrittenTables:
        context, licences = self._context(staging, self._options), Counter[str]()
        with (
            closing(TaskGroup()) as writers,
            closing(Interner(staging)) as interner,
            closing(analyse_on_cluster(context, self._actor_count, pipeline)) as results,
        ):
            for index, batch in groupby(results, lambda result: result[0].batch):
                parts = []
                for part, descriptions in batch:
                    parts.append((part.spilled, interner.intern(descriptions)))
                    licences.update(part.licences)
                    self.analysed += part.computed
                # The task may wait for a CPU until the analysis ends, so its ids wait on the disk.
                writers.start(write_spilled_batch, context, index, context.spill(parts))
            description_shards = interner.finish()
            written = writer.join_batches(_collect(writers, staging), description_shards)
        written.statistics.licences = dict(licences)
        return written

    @explaining_failures()
    def write_vectors(
        self, staging: StagingArea, descriptions: Sequence[Path], embedder: Embedder
    ) -> VectorsEntry:
        resources = embedding_resources(self._options)
        context = self._context(staging, self._options_for(embedder, resources))
        id_ranges, size = vectors.shard_id_ranges(descriptions), resources.texts_at_once
        texts = vectors.read_descriptions(descriptions)
        # No batch crosses the end of a shard.
        batches = chain.from_iterable(batched(islice(texts, len(ids)), size) for ids in id_ranges)
        with (
            closing(TaskGroup()) as writers,
            closing(self._embed(context, resources, batches, sum(map(len, id_ranges)))) as results,
        ):
            for index, ids in enumerate(id_ranges):
                spilled = list(islice(results, math.ceil(len(ids) / size)))
                writers.start(write_spilled_vectors, context, index, ids, spilled, embedder.width)
            shards = _collect(writers, staging)
        return VectorsEntry(
            width=embedder.width,
            dtype=self._options.vector_dtype,
            precision=resources.precision,
            shards=shards,
        )

    @explaining_failures()
    def fill_caches(self, pipeline: Pipeline) -> Embedder:
        assert pipeline.embedder
        resources = embedding_resources(self._options)
        options = self._options_for(pipeline.embedder, resources)
        context = self._context(None, options)
        distinct: dict[str, None] = {}
        with closing(analyse_on_cluster(context, self._actor_count, pipeline)) as results:
            for part, descriptions in results:
                distinct |= dict.fromkeys(descriptions)
                self.analysed += part.computed
        batches = batched(distinct, resources.texts_at_once)
        for _ in self._embed(context, resources, batches, len(distinct)):
            pass
        # It has the cluster's precision, so it finds every vector and never loads its weights.
        return Embedder(replace(options, device="cpu"))

    def _context(self, staging: StagingArea | None, options: Options) -> Context:
        location = staging.location if staging else None
        # Actors have no use for the list of sources, which can be long and hold passwords.
        options = replace(options, source=Options.source, decontaminate=())
        context = Context(options, self._cache_server, location, installed_software(options))
        context.leave_marker()
        return context

    def _options_for(self, embedder: Embedder, resources: EmbeddingResources) -> Options:
        """Return options with which every actor loads the same model in the same precision."""
        chosen = {"device": resources.device, "embedding_precision": resources.precision}
        return self._options.changed(embedding_options(embedder) | chosen)

    def _embed(
        self,
        context: Context,
        resources: EmbeddingResources,
        batches: Iterable[list[str]],
        total: int,
    ) -> Generator[SpillFile | None, None, None]:
        """Yield each batch's spilled vectors, in order. `total` counts the texts of all batches."""

        def on_finish(result: EmbeddedBatch) -> None:
            self.embedded += result.computed
            bar.update(result.texts)

        make_actor = partial(EmbeddingActor, context, resources.threads)
        results = map_on_actors(
            make_actor,
            batches,
            resources.actors,
            on_finish,
            num_cpus=resources.cpus,
            num_gpus=resources.gpus,
        )
        with progress_bar("Embedding", total, " descriptions") as bar, closing(results):
            for result in results:
                yield result.spilled


def _collect(writers: TaskGroup, staging: StagingArea) -> list[Any]:
    """Wait for the writing tasks, record the files that they staged, and return their results."""
    results = []
    for result, files in writers.results():
        results.append(result)
        staging.files |= files
    staging.discard(SPILL_FOLDER)
    return results
