"""A child process that runs a function of this package, and exchanges pickled messages with its parent.

It is a plain subprocess: multiprocessing would import the user's main script again, and cannot start
children from the processes of `num_proc` or a DataLoader.
"""

import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from multiprocessing.connection import wait
from typing import IO, Any, TypeVar

from ..cache.scratch import scratch_folder
from ..errors import SemanticDatasetError
from .watchdog import Watchdog, python_command

T = TypeVar("T")

# Less source code than this is worked on without `call_in_child`.
BYTES_WORTH_A_PROCESS = 2**22


class PeerGoneError(Exception):
    """The process at the other end of a channel has ended."""


class Channel:
    """One end of the pipes between a parent and its child. Either method may raise a PeerGoneError."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming, self._outgoing = incoming, outgoing

    def send(self, message: object) -> None:
        data = pickle.dumps(message)
        try:
            self._outgoing.write(data)
            self._outgoing.flush()
        except (OSError, ValueError) as error:
            raise PeerGoneError from error

    def receive(self) -> Any:
        try:
            return pickle.load(self._incoming)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError) as error:
            raise PeerGoneError from error


class Child(Channel):
    """A process that calls `serve()` in a module. It and its own children end with this process.

    Attributes:
        scratch: A temporary folder for it, which goes when it does.
    """

    def __init__(self, module: str) -> None:
        with ExitStack() as resources:
            self.scratch = resources.enter_context(scratch_folder())
            watchdog = resources.enter_context(closing(Watchdog(self.scratch)))
            # In a session of its own, it gets no Ctrl-C, and can be killed with its children.
            self._process = subprocess.Popen(
                python_command(module, "serve()"),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | {"PYTHONHASHSEED": "0"},
                start_new_session=True,
            )
            watchdog.watch([-self._process.pid])
            self._resources = resources.pop_all()
        assert self._process.stdin and self._process.stdout
        super().__init__(self._process.stdout, self._process.stdin)
        self._lock = threading.Lock()

    def has_ended(self) -> bool:
        """Return whether the process is gone. Ask only while it owes no reply."""
        # Its pipe tells, whereas polling would free its id, by which `close` finds its children.
        with self._lock:
            return self._incoming.closed or bool(wait([self._incoming.fileno()], timeout=0))

    def close(self) -> None:
        """Kill the process and its children, and remove its folder. Any thread may call this."""
        with self._lock:
            if self._process.returncode is not None:
                return
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            # Leaving a `Popen` context closes its pipes and waits for the process.
            with suppress(OSError), self._process:
                pass
            self._resources.close()


def channel_to_parent() -> Channel:
    """Return a child's end of its pipes. A stray print now goes to standard error, and not there."""
    outgoing = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    return Channel(sys.stdin.buffer, outgoing)


def call_in_child(function: Callable[[], T]) -> T:
    """Return what a function gives in a new process, so that all the memory it used is freed.

    It and its result must be fit for pickling. If the process dies, this raises a SemanticDatasetError.
    """
    try:
        with closing(Child(__name__)) as child:
            child.send(function)
            result: T = child.receive()
    except PeerGoneError as error:
        raise SemanticDatasetError(
            "A process that reads the source has died. If memory ran out, choose fewer files with "
            "`include`, fewer `workers`, or the analyzer ty."
        ) from error
    return result


def serve() -> None:
    """Be the process of `call_in_child`."""
    # Nothing needs collecting in a process that ends with its one job.
    gc.disable()
    parent = channel_to_parent()
    with suppress(PeerGoneError):
        parent.send(parent.receive()())
