"""The driver's side of a build on Ray.

The driver plans, gives the descriptions their ids, and commits. Rows and vectors do not pass through
it: they go from the actors to the writing tasks as spill files in the store's staging area.
"""

import math
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

from ....analysis.inference_rounds import hinted_fingerprints
from ....analysis.pool import WorkerPool
from ....analysis.runner import SourceFingerprints
from ....cache.scratch import SCRATCH, scratch_folder
from ....cache.tables import OpenTable
from ....embedding.embedder import Embedder
from ....files.outputs.staging import StagingArea
from ....options import Options, usable_cores
from ....processes.batching import batched, batched_by_size
from ....progress import logger, progress_bar
from ....sources.tree import SourceTree
from ....store import vectors, writer
from ....store.interner import Interner
from ....store.manifest import VectorsEntry
from ...per_file import small_sources
from ...pipeline import Pipeline, embedding_options
from ...plan import Job, group_jobs
from .cache_server import CacheServer
from .connection import explaining_failures
from .context import SPILL_FOLDER, Context, SpillFile, installed_software
from .pool import TaskGroup, map_on_actors
from .resources import (
    EmbeddingResources,
    analysis_actor_count,
    embedding_gpu_count,
    embedding_resources,
)
from .workers import (
    AnalysedPart,
    AnalysisActor,
    EmbeddedBatch,
    EmbeddingActor,
    SourceJobs,
    write_spilled_batch,
    write_spilled_vectors,
)

# A part is the jobs of one call to an actor. Small parts keep all actors busy to the end, and large
# ones cost the driver less.
_PARTS_PER_ACTOR = 32
_LEAST_PART_BYTES = 2**16
_MOST_PART_BYTES = 2**21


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

    @explaining_failures()
    def write_tables(self, staging: StagingArea, pipeline: Pipeline) -> writer.WrittenTables:
        context, jobs = self._context(staging, self._options), pipeline.plan.jobs
        part_size, small = self._part_size(jobs), self._small_sources(pipeline)
        batches = [
            _parts(batch, part_size, small) for batch in group_jobs(jobs, writer.BATCH_BYTES)
        ]
        with (
            closing(TaskGroup()) as writers,
            closing(Interner(staging)) as interner,
            closing(self._analyse(context, pipeline, list(chain(*batches)))) as results,
        ):
            for index, batch in enumerate(batches):
                parts = [
                    (spilled, interner.intern(descriptions))
                    for spilled, descriptions in islice(results, len(batch))
                ]
                writers.start(write_spilled_batch, context, index, parts)
            description_shards = interner.finish()
            return writer.join_batches(_collect(writers, staging), description_shards)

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
        resources, jobs = embedding_resources(self._options), pipeline.plan.jobs
        options = self._options_for(pipeline.embedder, resources)
        context = self._context(None, options)
        parts = _parts(jobs, self._part_size(jobs), self._small_sources(pipeline))
        with closing(self._analyse(context, pipeline, parts)) as results:
            distinct = dict.fromkeys(text for _, descriptions in results for text in descriptions)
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

    def _small_sources(self, pipeline: Pipeline) -> set[str]:
        return small_sources(pipeline.trees_of(pipeline.plan.jobs), self._actor_count)

    def _part_size(self, jobs: list[Job]) -> int:
        share = sum(job.size for job in jobs) // (self._actor_count * _PARTS_PER_ACTOR)
        return min(max(share, _LEAST_PART_BYTES), _MOST_PART_BYTES)

    def _analyse(
        self, context: Context, pipeline: Pipeline, parts: list[list[Job]]
    ) -> Generator[tuple[SpillFile | None, list[str]], None, None]:
        """Yield each part's spilled files and its distinct descriptions, in order."""

        def on_finish(result: AnalysedPart) -> None:
            for message in result.warnings:
                logger.warning("%s", message)
            self.analysed += result.computed
            bar.update(result.size)

        items = _to_send(pipeline.corpus.trees, parts, self._small_sources(pipeline), self._options)
        count = min(self._actor_count, len(parts))
        with (
            scratch_folder(SCRATCH.folder()) as scratch,
            progress_bar("Analysing", sum(job.size for job in chain(*parts)), "B") as bar,
        ):
            # A large result would stay in Ray's object store, and be lost with its node.
            storage = self._cache_server.open_storage(str(scratch / "descriptions.sqlite"))
            descriptions: OpenTable[list[str]] = OpenTable(storage, list[str])
            make_actor = partial(AnalysisActor, context, pipeline.tokenizer, descriptions)
            with closing(map_on_actors(make_actor, items, on_finish, count, num_cpus=1)) as results:
                for result in results:
                    key = result.descriptions_key
                    yield result.spilled, descriptions.get_many([key])[key]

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

        count = min(resources.actors, math.ceil(total / resources.texts_at_once))
        make_actor = partial(EmbeddingActor, context, resources.threads)
        results = map_on_actors(
            make_actor, batches, on_finish, count, num_cpus=resources.cpus, num_gpus=resources.gpus
        )
        with progress_bar("Embedding", total, " descriptions") as bar, closing(results):
            for result in results:
                yield result.spilled


def _parts(jobs: list[Job], size: int, small: Collection[str]) -> list[list[Job]]:
    """Cut jobs into parts of about `size`, but not within one of the `small` sources."""
    units: list[list[Job]] = []
    for source, group in groupby(jobs, lambda job: job.source):
        own_jobs = list(group)
        units += [own_jobs] if source in small else [[job] for job in own_jobs]
    parts = batched_by_size(units, lambda unit: sum(job.size for job in unit), size)
    return [list(chain(*part)) for part in parts]


def _to_send(
    trees: Mapping[str, SourceTree],
    parts: list[list[Job]],
    small: Collection[str],
    options: Options,
) -> Iterator[list[SourceJobs]]:
    """Yield each part, with what must be worked out from the whole of each large source."""

    @lru_cache(1)
    def fingerprints_of(source: str) -> SourceFingerprints:
        # `workers` counts the cluster's actors, and this runs on the driver's own cores.
        with closing(WorkerPool(options.analyzer, usable_cores())) as pool:
            return hinted_fingerprints(trees[source], options, pool)

    def source_jobs(source: str, jobs: list[Job]) -> SourceJobs:
        tree = replace(trees[source], skipped=(), licences={}, withheld={})
        if source in small:
            return SourceJobs(tree, jobs)
        paths = {job.path for job in jobs}
        tree = replace(tree, files=tuple(file for file in tree.files if file.path in paths))
        return SourceJobs(tree, jobs, fingerprints_of(source).only_of(paths))

    for part in parts:
        by_source = groupby(part, lambda job: job.source)
        yield [source_jobs(source, list(jobs)) for source, jobs in by_source]


def _collect(writers: TaskGroup, staging: StagingArea) -> list[Any]:
    """Wait for the writing tasks, record the files that they staged, and return their results."""
    results = []
    for result, files in writers.results():
        results.append(result)
        staging.files |= files
    staging.discard(SPILL_FOLDER)
    return results
