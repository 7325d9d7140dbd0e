"""The driver's side of the analysis: cut the plan into parts, and have actors work on them.

Most sources go whole to one actor, which infers their types too. A large one is first *prepared* by an
actor with several CPUs: its types are inferred and its files' fingerprints worked out. Then any actor
can analyse a part of it.
"""

import math
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain, groupby

from ....processes.batching import batched_by_size
from ....progress import progress_bar
from ....store import writer
from ...pipeline import Pipeline
from ...plan import Job, group_jobs
from .cache_server import Handover
from .context import Context, repeat_warnings
from .pool import map_on_actors
from .resources import most_cpus_of_an_actor
from .workers import AnalysedPart, AnalysisActor, Part, PlannedSource, PreparingActor, SourceJobs

# A part is the jobs of one call to an actor. Small parts keep all actors busy to the end, and large
# ones cost the driver less.
_PARTS_PER_ACTOR = 32
_LEAST_PART_BYTES = 2**16
_MOST_PART_BYTES = 2**20
# Each actor that shares in a source must read it anew, so one of up to this many parts stays whole.
_PARTS_KEPT_WHOLE = 4


def analyse_on_cluster(
    context: Context, actor_count: int, pipeline: Pipeline
) -> Generator[tuple[AnalysedPart, list[str]], None, None]:
    """Yield the result of each part of the plan, and its distinct descriptions, in order."""
    plan = pipeline.plan
    share = plan.size // (actor_count * _PARTS_PER_ACTOR)
    part_size = min(max(share, _LEAST_PART_BYTES), _MOST_PART_BYTES)
    most_whole = max(_PARTS_KEPT_WHOLE * min(share, _MOST_PART_BYTES), _LEAST_PART_BYTES)
    large = _large_sources(pipeline, most_whole)

    def on_finish(result: AnalysedPart) -> None:
        repeat_warnings(result.warnings)
        bar.update(result.size)

    with context.cache_server.handover() as handover:
        prepared = _prepare(context, actor_count, pipeline, large, handover)
        actor = partial(AnalysisActor, context, handover, pipeline.tokenizer)
        parts = _parts(pipeline, part_size, prepared)
        with (
            progress_bar("Analysing", plan.size, "B") as bar,
            closing(map_on_actors(actor, parts, actor_count, on_finish, num_cpus=1)) as results,
        ):
            for result in results:
                yield result, handover.get(result.descriptions_key)


def _large_sources(pipeline: Pipeline, limit: int) -> dict[str, int]:
    """Return the size of each source that has jobs and more code than `limit`, the largest first."""
    sizes = {}
    for name in pipeline.plan.by_source:
        size = sum(file.size_bytes for file in pipeline.corpus.trees[name].files)
        if size > limit:
            sizes[name] = size
    return dict(sorted(sizes.items(), key=lambda item: -item[1]))


def _prepare(
    context: Context,
    actor_count: int,
    pipeline: Pipeline,
    sizes: Mapping[str, int],
    handover: Handover,
) -> dict[str, str]:
    """Have the sources of these sizes prepared, and return the key of each in the handover."""
    if not sizes:
        return {}

    def on_finish(result: tuple[str, list[str]]) -> None:
        repeat_warnings(result[1])
        bar.update()

    # With so many, the largest source takes no longer than all the others on the other actors.
    wanted = math.ceil(actor_count * max(sizes.values()) / sum(sizes.values()))
    cpus = min(wanted, most_cpus_of_an_actor())
    actor = partial(PreparingActor, context, handover, cpus)
    sources = (_planned(pipeline, name) for name in sizes)
    results = map_on_actors(actor, sources, actor_count // cpus, on_finish, num_cpus=cpus)
    with progress_bar("Preparing", len(sizes), " large sources") as bar, closing(results):
        return {name: key for name, (key, _) in zip(sizes, results, strict=True)}


def _parts(pipeline: Pipeline, size: int, prepared: Mapping[str, str]) -> Iterator[Part]:
    """Cut the plan into parts of about `size`. Only the store's batches cut a source that is not prepared."""

    def uncut(batch: list[Job]) -> Iterator[list[Job]]:
        for source, jobs in _by_source(batch):
            yield from ([job] for job in jobs) if source in prepared else [jobs]

    for index, batch in enumerate(group_jobs(pipeline.plan.jobs, writer.BATCH_BYTES)):
        for units in batched_by_size(
            uncut(batch), lambda unit: sum(job.size for job in unit), size
        ):
            sources = [
                SourceJobs(prepared.get(source) or _planned(pipeline, source), jobs)
                for source, jobs in _by_source(chain(*units))
            ]
            yield Part(index, sources)


def _by_source(jobs: Iterable[Job]) -> Iterator[tuple[str, list[Job]]]:
    return ((source, list(own)) for source, own in groupby(jobs, lambda job: job.source))


def _planned(pipeline: Pipeline, source: str) -> PlannedSource:
    tree = replace(pipeline.corpus.trees[source], skipped=(), withheld={})
    return PlannedSource(tree, pipeline.plan.paths_of(source))
