"""Worker processes that may die or hang without taking the build with them."""

import copy
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import Empty, LifoQueue

from ..errors import SemanticDatasetError
from ..processes.child import Child, PeerGoneError
from ..python.analyzers.hints import NO_HINTS, Hints
from ..python.project.layout import Layout
from ..python.resolve.task import OpenSource, Task

_START_SECONDS = 300
_WORKER_DIED = "its worker died"


class WorkerLostError(Exception):
    """A task's worker died, failed or passed its deadline. The message says which."""


class WorkerPool:
    """Lends a worker to each thread that calls `run`. Workers start when they are first needed.

    A worker serves one source after another, and keeps what it has read of the standard library.
    """

    def __init__(self, analyzer: str, size: int) -> None:
        self.size = size
        self._analyzer = analyzer
        # None stands for a worker that is yet to be started. The latest one to come back is lent
        # first, so no more are started than are needed.
        self._idle: LifoQueue[_Worker | None] = LifoQueue()
        for _ in range(size):
            self._idle.put(None)
        self._workers: set[_Worker] = set()
        self._closed = threading.Event()
        self._lock = threading.Lock()

    def run(self, task: Task, layout: Layout, seconds: float, hints: Hints = NO_HINTS) -> bytes:
        """Wait for a free worker, and return the result of a task on a source. It may take `seconds`.

        Raises:
            WorkerLostError: The task's worker was lost. A later task gets a new one.
            SemanticDatasetError: No task on this source can succeed, as when the analyzer does not
                start.
        """
        worker = self._idle.get()
        try:
            # One that was killed while it had no task, as for want of memory, costs no file.
            if worker and worker.has_ended():
                worker.close()
                worker = None
            if worker is None:
                worker = self._start_worker()
            if layout != worker.layout:
                self._open_source(worker, layout)
            new_hints = None if hints is worker.hints else hints
            worker.hints = hints
            return worker.ask((task, new_hints), seconds)
        except (WorkerLostError, SemanticDatasetError):
            worker = None
            raise
        finally:
            self._idle.put(worker)

    @contextmanager
    def one_worker(self) -> Iterator["WorkerPool"]:
        """Wait for a free worker, and yield a pool of it alone, so that only it opens some source."""
        alone = copy.copy(self)
        alone.size, alone._idle = 1, LifoQueue()
        alone._idle.put(self._idle.get())
        try:
            yield alone
        finally:
            worker = alone._idle.get()
            self._idle.put(worker)
            # After an error, threads may still be waiting for it. They must not wait for ever.
            alone._closed = threading.Event()
            alone._closed.set()
            alone._idle.put(None)

    def stop_idle_workers(self) -> None:
        """Give back the memory of the workers that have no task. Later tasks start new ones."""
        idle = []
        with suppress(Empty):
            while True:
                idle.append(self._idle.get_nowait())
        for worker in idle:
            if worker:
                worker.close()
            self._idle.put(None)

    @property
    def is_closed(self) -> bool:
        return self._closed.is_set()

    def close(self) -> None:
        """Kill every worker, also those that are busy."""
        with self._lock:
            self._closed.set()
            for worker in self._workers:
                worker.close()

    def _start_worker(self) -> "_Worker":
        with self._lock:
            if self.is_closed:
                raise WorkerLostError("the build has stopped")
            worker = _Worker()
            self._workers.add(worker)
        return worker

    def _open_source(self, worker: "_Worker", layout: Layout) -> None:
        try:
            worker.ask(OpenSource(self._analyzer, layout, worker.scratch), _START_SECONDS)
        except WorkerLostError as error:
            # A worker can be killed at any time, which says nothing about the analyzer.
            if str(error) == _WORKER_DIED:
                raise
            raise SemanticDatasetError(
                f"The analyzer {self._analyzer} does not start: {error}. "
                "Install it again, or choose another analyzer."
            ) from error
        worker.layout, worker.hints = layout, NO_HINTS


class _Worker(Child):
    """A process that runs `worker.serve`, with the source and the hints that it was last given."""

    def __init__(self) -> None:
        super().__init__(f"{__package__}.worker")
        self.layout: Layout | None = None
        self.hints = NO_HINTS

    def ask(self, request: object, seconds: float) -> bytes:
        """Return the result of a request. If there is none within `seconds`, close and raise."""
        deadline = time.monotonic() + seconds
        # Killing the worker is what ends the wait for its reply.
        timer = threading.Timer(seconds, self.close)
        timer.daemon = True
        timer.start()
        try:
            self.send(request)
            reply = self.receive()
        except PeerGoneError:
            is_late = time.monotonic() >= deadline
            reply = f"it passed its deadline of {seconds:.0f} seconds" if is_late else _WORKER_DIED
        finally:
            timer.cancel()
        if isinstance(reply, bytes):
            return reply
        self.close()
        raise reply if isinstance(reply, SemanticDatasetError) else WorkerLostError(reply)
