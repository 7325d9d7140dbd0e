"""The engine that works on this machine: analysis in worker processes, and the rest in this one."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import Any

from ...analysis.runner import AnalysisRunner
from ...embedding.embedder import Embedder
from ...options import Options
from ...outputs.staging import StagingArea
from ...progress import progress_bar
from ...rows.analysed_file import AnalysedFile
from ...rows.chunk import TokenizedFile
from ...rows.streams import Stream, streams_for
from ...sources.tree import SourceTree
from ...store import vectors, writer
from ...store.manifest import VectorsEntry
from ..files import LOOKAHEAD, analyse_files, open_runner, tokenize_file, with_final_rows
from ..plan import Job, group_jobs
from ..stages import Pipeline, embedding_options
from .embed_ahead import embedding_ahead


class LocalEngine:
    """An `Engine` that can also hand analysed files to this process, for rows that are not a store's."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._latest_runner: AnalysisRunner | None = None
        self.analysed = 0
        self.embedded = 0

    def write_tables(self, staging: StagingArea, pipeline: Pipeline) -> writer.WrittenTables:
        jobs = pipeline.plan.jobs
        batch_sizes = [len(batch) for batch in group_jobs(jobs, writer.BATCH_BYTES)]
        streams = [stream.name for stream in streams_for(self._options.alignment)]
        fields = self._options.description_fields
        with closing(self.run_jobs(pipeline, jobs)) as files:
            if pipeline.embedder:
                files = embedding_ahead(files, pipeline.embedder, streams, fields)
            return writer.write_tables(staging, files, batch_sizes, self._options)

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
        self, pipeline: Pipeline, jobs: Sequence[Job], lookahead: int = LOOKAHEAD
    ) -> Generator[AnalysedFile, None, None]:
        """Yield each job's file, tokenized and analysed, one source after another."""
        streams, max_length = streams_for(self._options.alignment), self._options.max_length
        with progress_bar("Analysing", sum(job.size for job in jobs), "B") as bar:
            for source, group in groupby(jobs, lambda job: job.source):
                tree, own_jobs = pipeline.corpus.trees[source], list(group)
                tokenized = (
                    tokenize_file(job, tree.layout, pipeline.tokenizer, max_length)
                    for job in own_jobs
                )
                with closing(self.analyse(tree, tokenized, streams, lookahead)) as files:
                    for job, file in zip(own_jobs, files, strict=True):
                        yield with_final_rows(file, max_length)
                        bar.update(job.size)

    def analyse(
        self,
        tree: SourceTree,
        files: Iterable[TokenizedFile],
        streams: Sequence[Stream[Any]],
        lookahead: int = LOOKAHEAD,
    ) -> Generator[AnalysedFile, None, None]:
        """Yield files of one source in order, each with the result of every stream."""
        # A new runner would take seconds to walk a large source's import graph again.
        if self._latest_runner is None or self._latest_runner.tree is not tree:
            self._latest_runner = open_runner(tree, self._options)
        runner = self._latest_runner
        runner.computed.clear()
        with closing(analyse_files(files, streams, runner, lookahead)) as analysed:
            for file in analysed:
                if file.path in runner.computed:
                    self.analysed += 1
                yield file
