"""The engine that works on this machine: analysis in worker processes, and the rest in this one."""

from collections import Counter
from collections.abc import Collection, Generator, Iterable, Sequence
from contextlib import closing
from functools import partial
from itertools import groupby
from pathlib import Path

from ...embedding.embedder import Embedder
from ...files.outputs.staging import StagingArea
from ...options import Options
from ...progress import progress_bar
from ...rows.analysed_file import AnalysedFile
from ...rows.streams import streams_for
from ...sources.opener import Opened, Opener, Request, open_here
from ...store import vectors, writer
from ...store.manifest import VectorsEntry
from ..per_file import LOOKAHEAD, small_sources, tokenize_file, with_final_rows
from ..pipeline import Pipeline, embedding_options
from ..plan import Job, group_jobs
from .local_analysis import LocalAnalysis, SourceFiles

# Larger groups make fuller batches, but the first should start soon.
_FIRST_GROUP_TEXTS = 128


class LocalEngine:
    """An `Engine` that can also hand analysed files to this process, for rows that are not a store's."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self.analysis = LocalAnalysis(options)
        self.embedded = 0

    @property
    def analysed(self) -> int:
        return self.analysis.computed

    def open_sources(
        self, opener: Opener, requests: Iterable[Request]
    ) -> Generator[Opened, None, None]:
        return open_here(opener, requests)

    def write_tables(self, staging: StagingArea, pipeline: Pipeline) -> writer.WrittenTables:
        jobs = pipeline.plan.jobs
        batch_sizes = [len(batch) for batch in group_jobs(jobs, writer.BATCH_BYTES)]
        streams = [stream.name for stream in streams_for(self._options.alignment)]
        fields = self._options.description_fields
        with closing(self.run_jobs(pipeline, jobs)) as files:
            if pipeline.embedder:
                files = embedding_ahead(files, pipeline.embedder, streams, fields)
            written = writer.write_tables(staging, files, batch_sizes, self._options)
        licences: Counter[str] = Counter()
        for source, own_jobs in pipeline.plan.by_source.items():
            tree = pipeline.corpus.trees[source]
            licences.update(tree.count_licences(job.path for job in own_jobs))
        written.statistics.licences = dict(licences)
        return written

    def write_vectors(
        self, staging: StagingArea, descriptions: Sequence[Path], embedder: Embedder
    ) -> VectorsEntry:
        entry = vectors.write_vectors(staging, descriptions, embedder, self._options.vector_dtype)
        self.embedded = embedder.computed
        return entry

    def fill_caches(self, pipeline: Pipeline) -> Embedder:
        embedder, options = pipeline.embedder, self._options
        assert embedder
        with closing(self.run_jobs(pipeline, pipeline.plan.jobs)) as files:
            # Dense rows carry one stream.
            for _ in embedding_ahead(
                files, embedder, [options.alignment], options.description_fields
            ):
                pass
        if embedder.encoder.device_type == "cpu":
            return embedder
        # The processes of `num_proc` are forked, so they cannot share another device.
        same_vectors = {"embedding_precision": embedder.encoder.precision, "device": "cpu"}
        return Embedder(options.changed(embedding_options(embedder) | same_vectors))

    def run_jobs(
        self, pipeline: Pipeline, jobs: Collection[Job], lookahead: int = LOOKAHEAD
    ) -> Generator[AnalysedFile, None, None]:
        """Yield each job's file, tokenized and analysed, one source after another."""
        options, trees = self._options, pipeline.corpus.trees

        def with_files(source: str, own_jobs: list[Job]) -> SourceFiles:
            tree, tokenizer, length = trees[source], pipeline.tokenizer, options.max_length
            files = (tokenize_file(job, tree.layout, tokenizer, length) for job in own_jobs)
            return SourceFiles(tree, files, pipeline.plan.paths_of(source))

        by_source = partial(groupby, jobs, lambda job: job.source)
        sources = (with_files(source, list(own_jobs)) for source, own_jobs in by_source())
        small = small_sources((trees[source] for source, _ in by_source()), options.worker_count)
        files = self.analysis.run(sources, streams_for(options.alignment), small, lookahead)
        with progress_bar("Analysing", sum(job.size for job in jobs), "B") as bar, closing(files):
            for job, file in zip(jobs, files, strict=True):
                yield with_final_rows(file, options.max_length)
                bar.update(job.size)


def embedding_ahead(
    files: Iterable[AnalysedFile],
    embedder: Embedder,
    streams: Sequence[str],
    fields: Collection[str],
) -> Generator[AnalysedFile, None, None]:
    """Pass the files on, and cache the vectors of their descriptions while the workers go on.

    The groups span files, and follow from the files alone, so a build's vectors do not depend on
    timing. The last group is embedded when the files run out.
    """
    group: dict[str, None] = {}
    size = _FIRST_GROUP_TEXTS
    for file in files:
        for stream in streams:
            group |= dict.fromkeys(file.stream(stream, fields).descriptions)
        if len(group) >= size:
            _embed(list(group), embedder)
            group, size = {}, min(2 * size, vectors.TEXTS_AT_ONCE)
        yield file
    _embed(list(group), embedder)


def _embed(texts: list[str], embedder: Embedder) -> None:
    with progress_bar("Embedding", len(texts), " descriptions") as bar:
        embedder.embed(texts, bar.update)
