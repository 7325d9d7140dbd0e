"""Run analysis tasks in order: from the cache where possible, else on all workers."""

import hashlib
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import chain, islice

from ..cache.folder import Kind
from ..cache.tables import Table
from ..options import Options
from ..progress import logger
from ..python.analyzers.hints import NO_HINTS, Hints
from ..python.analyzers.registry import ANALYZERS, COMMON_PACKAGES
from ..python.project.project import Project
from ..python.reach.fingerprints import TaskFingerprints
from ..python.resolve.definition_index import DefinitionIndex
from ..python.resolve.task import Reach, Task
from .pool import WorkerLostError, WorkerPool

ANALYSIS = Kind("analysis", "what the analyzers found")
# The tasks come from the callers, so no import leads from here to their code.
ANALYSIS_CODE = ("analysis", "python.resolve", "python.causal", "python.inference")
# All sources share an analyzer's table, so each version of a source finds what the others have left.
_RESULTS = {
    name: Table(
        ANALYSIS, name, bytes, code=ANALYSIS_CODE, libraries=COMMON_PACKAGES + analyzer.packages
    )
    for name, analyzer in ANALYZERS.items()
}

# The `deadline` option is for a file of up to this size. A larger one gets more time in proportion.
_BYTES_PER_DEADLINE = 100 * 2**10
# While one thread reads or writes the cache, another has its task ready for the worker.
_THREADS_PER_WORKER = 2
_FROM_SYNTAX = "Its symbols are described from syntax alone"


class AnalysisRunner:
    """Runs the tasks of one source, and caches their results.

    Attributes:
        tree: The source.
        pool: The workers that the next run uses, if it is not to have its own.
        computed: The paths of the tasks so far whose results were not in the cache.
        lost: The paths of those whose worker was lost.
    """

    def __init__(
        self,
        tree: Project,
        options: Options,
        pool: WorkerPool | None,
        fingerprints: TaskFingerprints,
        hints: Hints = NO_HINTS,
    ) -> None:
        """Open the cache of this analyzer. No worker starts yet.

        A `pool` that is given stays open after a run, with all that its analyzers have read.
        Without one, each run has a pool of its own. The `fingerprints` must cover the `hints`, which are
        what `infer_hints` gives for the source.
        """
        self.tree = tree
        self.computed: set[str] = set()
        self.lost: set[str] = set()
        self._options = options
        self._hints = hints
        self.pool = pool
        self._fingerprints = fingerprints
        self._files = {file.path: file for file in tree.files}
        self._results = _RESULTS[options.analyzer].open()

    def run(
        self, tasks: Iterable[Task], lookahead: int, if_lost: str = _FROM_SYNTAX
    ) -> Generator[bytes, None, None]:
        """Yield each task's result, in order. Each worker runs at most `lookahead` tasks ahead.

        A task whose worker dies or passes its deadline gets a warning and a result from the syntax
        alone, which is not cached. The warning says `if_lost`. Closing the generator stops the run.
        """
        pool = self.pool or WorkerPool(self._options.analyzer, self._options.worker_count)
        workers = pool.size
        threads = ThreadPoolExecutor(workers * _THREADS_PER_WORKER)
        early_threads = ThreadPoolExecutor(workers * _THREADS_PER_WORKER)
        window = workers * lookahead
        pending: deque[tuple[Task, Future[bytes]]] = deque()
        try:
            for task, compute in self._with_head_start(iter(tasks), window, pool, early_threads):
                result = threads.submit(self._cached_or_computed, task, self._key(task), compute)
                pending.append((task, result))
                if len(pending) >= window:
                    yield self._wait_for(*pending.popleft(), if_lost)
            while pending:
                yield self._wait_for(*pending.popleft(), if_lost)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            early_threads.shutdown(wait=False, cancel_futures=True)
            if pool is not self.pool:
                pool.close()

    def _with_head_start(
        self, tasks: Iterator[Task], count: int, pool: WorkerPool, threads: ThreadPoolExecutor
    ) -> Iterator[tuple[Task, Callable[[], bytes]]]:
        """Return each task with the function that computes its result.

        The first key of a new source takes long, as it needs the imports of all its files. So up to
        `count` tasks that cannot be in the cache are started at once, to run meanwhile.
        """
        first: list[tuple[Task, Callable[[], bytes]]] = []
        for task in islice(tasks, count):
            compute = partial(self._compute, task, pool)
            needs_imports = task.reach is not Reach.OWN_TEXT and task.text is None
            if not (needs_imports and self._fingerprints.is_unread(task.path)):
                first.append((task, compute))
                break
            first.append((task, threads.submit(compute).result))
        return chain(first, ((task, partial(self._compute, task, pool)) for task in tasks))

    def _key(self, task: Task) -> bytes:
        """Return a digest of a task, and of all the code that can shape its result."""
        if task.reach is Reach.OWN_TEXT:
            digest = self._files[task.path].text_digest
        else:
            digest = self._fingerprints.of_task(task)
        return hashlib.sha256(f"{digest}{task!r}".encode()).digest()

    def _cached_or_computed(self, task: Task, key: bytes, compute: Callable[[], bytes]) -> bytes:
        if (cached := self._results.get(key)) is not None:
            return cached
        result = compute()
        self._results.put({key: result})
        self.computed.add(task.path)
        return result

    def _compute(self, task: Task, pool: WorkerPool) -> bytes:
        size = self._files[task.path].size_bytes if task.path in self._files else 0
        size_factor = max(1, size / _BYTES_PER_DEADLINE)
        seconds = self._options.deadline * size_factor
        return pool.run(task, self.tree.layout, seconds, self._hints)

    def _wait_for(self, task: Task, future: Future[bytes], if_lost: str) -> bytes:
        """Return a task's result. If its worker was lost, run it here without a resolver."""
        try:
            return future.result()
        except WorkerLostError as error:
            if self.pool and self.pool.is_closed:
                raise
            logger.warning(
                "The analysis of %r was cut short: %s. %s; run again to retry it.",
                task.path,
                error,
                if_lost,
            )
            self.lost.add(task.path)
            return task(self.tree.layout, None, DefinitionIndex(self.tree.layout))
