"""Share the files of a store among processes, and take their results in the store's order."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from enum import Enum, auto
from itertools import chain, cycle
from queue import Queue
from typing import Any, NamedTuple, TypeVar

from ..errors import SemanticDatasetError
from ..processes.child import Child, PeerGoneError, channel_to_parent
from ..processes.gc_threshold import collecting_seldom

Result = TypeVar("Result")

# How many results a process may be ahead, so that it need not wait for another's long file.
_MOST_WAITING = 256


class Share(NamedTuple):
    """The files of one process: every `step`th of the store, from the `first` on."""

    first: int
    step: int

    def has(self, file_number: int) -> bool:
        return file_number % self.step == self.first


class _End(Enum):
    OF_FILE = auto()
    OF_WORK = auto()


def in_workers(work: Callable[[Share], Iterable[Iterable[Result]]], count: int) -> Iterator[Result]:
    """Yield the results of all files in order.

    Args:
        work: Gives the results of each file of a share. It and they must be fit for pickling.
        count: The number of processes. With 1, the work is done in this one.
    """
    if count == 1:
        with collecting_seldom():
            yield from chain.from_iterable(work(Share(0, 1)))
        return
    with ExitStack() as running:
        workers = [
            running.enter_context(closing(_Receiver(work, Share(first, count))))
            for first in range(count)
        ]
        for worker in cycle(workers):
            while (message := worker.receive()) is not _End.OF_FILE:
                if message is _End.OF_WORK:
                    return
                yield message


class _Receiver:
    """A thread that reads ahead what one process sends."""

    def __init__(self, work: Callable[[Share], object], share: Share) -> None:
        self._child = Child(__name__)
        self._messages: Queue[Any] = Queue(_MOST_WAITING)
        self._thread = threading.Thread(target=self._exchange, args=(work, share), daemon=True)
        self._thread.start()

    def receive(self) -> Any:
        """Return the next message, or raise the error that has ended the work."""
        message = self._messages.get()
        if isinstance(message, Exception):
            raise message
        return message

    def close(self) -> None:
        self._child.close()
        while self._thread.is_alive():
            # The thread may be waiting for room.
            while not self._messages.empty():
                self._messages.get()
            self._thread.join(0.01)

    def _exchange(self, work: Callable[[Share], object], share: Share) -> None:
        try:
            self._child.send((work, share))
            while True:
                self._messages.put(self._child.receive())
        except PeerGoneError:
            lost = "A process that makes rows has died. If memory ran out, give fewer `workers`."
            self._messages.put(SemanticDatasetError(lost))
        except Exception as error:
            self._messages.put(error)


def serve() -> None:
    """Be a worker: do the work that the parent sends, and send it the results."""
    parent = channel_to_parent()
    with suppress(PeerGoneError), collecting_seldom():
        work, share = parent.receive()
        try:
            for results in work(share):
                for result in results:
                    parent.send(result)
                parent.send(_End.OF_FILE)
            parent.send(_End.OF_WORK)
        except SemanticDatasetError as error:
            parent.send(error)
