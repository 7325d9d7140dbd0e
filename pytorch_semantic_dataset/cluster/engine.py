"""The driver's side of a build on Ray.

It plans, numbers the descriptions and commits. Rows and vectors go from the actors to the tasks that
write them by way of the store's draft.
"""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson
import ray

from ..cache import cache_folder, local_cache
from ..options import Options
from ..pipeline.plan import Job, runs_of
from ..pipeline.stages import Pipeline, embedding_options
from ..progress import logger, progress_bar
from ..sources.tree import SourceTree
from ..store import tables, vectors
from ..store.drafting import StoreDraft
from ..store.numbering import Numbering
from ..store.place import Place
from .actors import DESCRIPTIONS, Analyst, EmbeddingWorker
from .context import Context, installed_software
from .keeper import Keeper
from .pool import RETRIES, map_on_actors
from .resources import analyst_count, embedding_resources
from .stash import STASHES, Stash
from .writers import write_stashed_batch, write_stashed_vectors

if TYPE_CHECKING:
    from ..embedding.embedder import Embedder

# Small parts keep all actors busy to the end; large ones cost the driver less.
_PARTS_PER_ACTOR = 32
_LEAST_PART_BYTES, _MOST_PART_BYTES = 2**16, 2**21


class RayEngine:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._analysts = analyst_count(options)
        self._embedding = embedding_resources(options)
        self._keeper = Keeper()
        self.analysed = self.embedded = 0

    def write_tables(self, draft: StoreDraft, pipeline: Pipeline) -> tables.Written:
        context = self._context(draft.store, self._options)
        batches = [
            self._parts(batch, pipeline)
            for batch in runs_of(pipeline.plan.jobs, tables.BATCH_BYTES)
        ]
        parts = [part for batch in batches for part in batch]
        writing = []
        with closing(Numbering(draft)) as numbering:
            results = self._analyse(context, pipeline, parts)
            for index, batch in enumerate(batches):
                own = [
                    (files, numbering.number(texts)[1:])
                    for files, texts in islice(results, len(batch))
                ]
                writing.append(_start(write_stashed_batch, context, index, own))
            _exhaust(results)
            descriptions = numbering.finish()
        return tables.join_batches(_collect(writing, draft), descriptions)

    def write_vectors(
        self, draft: StoreDraft, descriptions: Sequence[Path], embedder: "Embedder", dtype: str
    ) -> dict[str, Any]:
        context = self._context(draft.store, self._options_for(embedder))
        ranges, texts = vectors.shard_ranges(descriptions), vectors.read_descriptions(descriptions)
        size = self._embedding.texts_at_once
        chunks = (c for ids in ranges for c in vectors.in_chunks(islice(texts, len(ids)), size))
        results = self._embed(context, chunks, sum(map(len, ranges)))
        writing = []
        for index, ids in enumerate(ranges):
            own = list(islice(results, len(ids[::size])))
            writing.append(_start(write_stashed_vectors, context, index, ids, own, embedder.width))
        _exhaust(results)
        return {"width": embedder.width, "dtype": dtype, "shards": _collect(writing, draft)}

    def fill_caches(self, pipeline: Pipeline) -> Options:
        """Do the costly work for dense rows. With the options returned, this machine finds it all done."""
        assert pipeline.embedder
        options = self._options_for(pipeline.embedder)
        context = self._context(None, options)
        results = self._analyse(context, pipeline, self._parts(pipeline.plan.jobs, pipeline))
        distinct = dict.fromkeys(text for _, texts in results for text in texts)
        chunks = vectors.in_chunks(iter(distinct), self._embedding.texts_at_once)
        _exhaust(self._embed(context, chunks, len(distinct)))
        return options

    def _context(self, store: Place | None, options: Options) -> Context:
        # Actors have no use for the list of sources, which can be long.
        options = replace(options, source=Options.source)
        return Context(options, self._keeper, store, installed_software(options))

    def _options_for(self, embedder: "Embedder") -> Options:
        """So that every actor loads the same model in the same precision."""
        chosen = {
            "device": self._embedding.device,
            "embedding_precision": self._embedding.precision,
        }
        return self._options.changed(embedding_options(embedder) | chosen)

    def _parts(self, jobs: list[Job], pipeline: Pipeline) -> list[list[Job]]:
        share = sum(job.size for job in pipeline.plan.jobs) // (self._analysts * _PARTS_PER_ACTOR)
        size = min(max(share, _LEAST_PART_BYTES), _MOST_PART_BYTES)
        return [
            part for _, own in groupby(jobs, lambda job: job.source) for part in runs_of(own, size)
        ]

    def _analyse(
        self, context: Context, pipeline: Pipeline, parts: list[list[Job]]
    ) -> Iterator[tuple[Stash | None, list[str]]]:
        """Each part's files, and their distinct descriptions."""
        sizes = [sum(job.size for job in part) for part in parts]
        with (
            tempfile.TemporaryDirectory(
                dir=cache_folder("scratch"), ignore_cleanup_errors=True
            ) as home,
            progress_bar("Building", sum(sizes), "B") as bar,
        ):
            scratch = f"scratch/{Path(home).name}"
            analyst = partial(Analyst, context, pipeline.tokenizer.bare(), scratch)
            items = ((_slim(pipeline.corpus.trees[part[0].source], part), part) for part in parts)
            results = map_on_actors(analyst, items, min(self._analysts, len(parts)), num_cpus=1)
            for size, result in zip(sizes, results, strict=True):
                for message in result.warnings:
                    logger.warning("%s", message)
                self.analysed += result.computed
                (listed,) = (
                    local_cache(scratch, DESCRIPTIONS).get([result.descriptions_key]).values()
                )
                yield result.files, orjson.loads(listed)
                bar.update(size)

    def _embed(
        self, context: Context, chunks: Iterable[list[str]], total: int
    ) -> Iterator[Stash | None]:
        need = self._embedding
        count = min(need.actors, -(-total // need.texts_at_once))
        worker = partial(EmbeddingWorker, context, need.threads)
        with progress_bar("Embedding", total, " descriptions") as bar:
            for result in map_on_actors(
                worker, chunks, count, num_cpus=need.cpus, num_gpus=need.gpus
            ):
                self.embedded += result.computed
                yield result.vectors
                bar.update(result.texts)


def _slim(tree: SourceTree, jobs: list[Job]) -> SourceTree:
    """A tree with no more than the analysis of these jobs reads."""
    paths = {job.path for job in jobs}
    files = tuple(file for file in tree.files if file.path in paths)
    return replace(tree, files=files, skipped=(), licences={})


def _start(task: Any, *arguments: object) -> Any:
    return ray.remote(task).options(max_retries=RETRIES).remote(*arguments)


def _collect(writing: list[Any], draft: StoreDraft) -> list[Any]:
    results = []
    for result, files in ray.get(writing):
        results.append(result)
        draft.files |= files
    draft.discard(STASHES)
    return results


def _exhaust(results: Iterator[object]) -> None:
    for _ in results:
        pass
