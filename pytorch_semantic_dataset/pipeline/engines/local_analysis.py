"""Analyse the files of many sources in order, on one pool of this machine's workers."""

from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import groupby
from typing import Any, NamedTuple

from ...analysis.pool import WorkerPool
from ...analysis.runner import AnalysisRunner
from ...cache.folder import cache_threads
from ...options import Options
from ...processes.batching import look_ahead
from ...rows.analysed_file import AnalysedFile
from ...rows.chunk import TokenizedFile
from ...rows.streams import Stream
from ...sources.tree import SourceTree
from ..per_file import LOOKAHEAD, analyse_files, open_runner

# How many small sources may wait for each worker, or be done before the one that is due.
_SOURCES_AHEAD = 8


class SourceFiles(NamedTuple):
    """Some `files` of a source. `chosen` are the paths of all that the build takes from it."""

    tree: SourceTree
    files: Iterable[TokenizedFile]
    chosen: Collection[str] | None = None


# Some files, and how many of them were not in the cache.
_Done = tuple[list[AnalysedFile], int]


class LocalAnalysis:
    """The analysis of one build.

    Attributes:
        computed: How many files so far were not in the cache.
    """

    def __init__(self, options: Options) -> None:
        self.computed = 0
        self._options = options
        self._latest_runner: AnalysisRunner | None = None

    def run(
        self,
        sources: Iterable[SourceFiles],
        streams: Sequence[Stream[Any]],
        small: Collection[str] = (),
        lookahead: int = LOOKAHEAD,
    ) -> Generator[AnalysedFile, None, None]:
        """Yield the files in order, each with the result of every stream.

        The sources that are named in `small` are analysed side by side, each by one worker. Any other
        has all the workers to itself. Closing the generator ends them.
        """
        with closing(WorkerPool(self._options.analyzer, self._options.worker_count)) as pool:
            for is_small, group in groupby(sources, lambda source: source.tree.name in small):
                if is_small:
                    yield from self._side_by_side(group, streams, pool, lookahead)
                else:
                    for source in group:
                        yield from self._on_all_workers(source, streams, pool, lookahead)

    def _on_all_workers(
        self,
        source: SourceFiles,
        streams: Sequence[Stream[Any]],
        pool: WorkerPool,
        lookahead: int,
    ) -> Iterator[AnalysedFile]:
        tree, files, chosen = source
        # A new runner would take seconds to walk a large source's import graph again.
        if self._latest_runner is None or self._latest_runner.tree is not tree:
            self._latest_runner = open_runner(tree, self._options, pool, chosen)
        runner = self._latest_runner
        runner.pool = pool
        runner.computed.clear()
        with closing(analyse_files(files, streams, runner, lookahead)) as analysed:
            for file in analysed:
                self.computed += file.path in runner.computed
                yield file

    def _side_by_side(
        self,
        sources: Iterable[SourceFiles],
        streams: Sequence[Stream[Any]],
        pool: WorkerPool,
        lookahead: int,
    ) -> Iterator[AnalysedFile]:
        def analyse(tree: SourceTree, files: list[TokenizedFile]) -> _Done:
            with pool.one_worker() as worker:
                # A small source is read whole, whatever is chosen.
                runner = open_runner(tree, self._options, worker)
                return list(analyse_files(files, streams, runner)), len(runner.computed)

        threads = cache_threads(pool.size)
        submitted = (threads.submit(analyse, tree, list(files)) for tree, files, _ in sources)
        try:
            for done in look_ahead(submitted, pool.size * min(lookahead, _SOURCES_AHEAD)):
                files, computed = done.result()
                self.computed += computed
                yield from files
        finally:
            # Those that are running end when the pool is closed.
            threads.shutdown(wait=False, cancel_futures=True)
