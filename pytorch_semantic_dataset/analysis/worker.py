"""The analysis worker: a process that owns one resolver and runs one task at a time.

`pool` is the other end of its pipes.
"""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from ..cache.scratch import require_room
from ..errors import AnalyzerDiedError, SemanticDatasetError
from ..processes.child import Channel, PeerGoneError, channel_to_parent
from ..python.analyzers.hints import NO_HINTS
from ..python.analyzers.registry import ANALYZERS
from ..python.analyzers.resolver import InferringResolver
from ..python.project.layout import Layout
from ..python.resolve.annotate import AnnotateTask
from ..python.resolve.definition_index import DefinitionIndex
from ..python.resolve.task import OpenSource, Reach, Task

_RESTARTS = 2
# A language server keeps all that it has worked out, of which later files need little.
_BYTES_PER_RESOLVER = 2**21
# The free space that the scratch folder must keep: more than the largest stub that ty unpacks.
_ROOM_BYTES = 2**19


class ResolverState:
    """What a worker keeps from task to task: a running resolver and a definition index.

    Both serve one search path, and are made anew when a task's file needs another. On a large source
    the resolver is also made anew from time to time, to give its memory back.

    Attributes:
        hints: The hints for the tasks that take them.
    """

    def __init__(self, analyzer: str, layout: Layout, scratch: Path) -> None:
        """Start the analyzer that the registry has under this name."""
        self.hints = NO_HINTS
        self._analyzer = ANALYZERS[analyzer]
        self._source_layout = layout
        self._scratch = scratch
        self._start(replace(layout, own_roots={}))

    def run(self, task: Task) -> bytes:
        """Return a task's result. If the analyzer dies, start it again and retry, a few times."""
        layout = self._source_layout.for_file(task.path)
        if layout != self._layout:
            self._resolver.close()
            self._start(layout)
        if isinstance(task, AnnotateTask) and task.text is None:
            self._make_room_for(layout.root / task.path)
        for _ in range(_RESTARTS):
            try:
                return self._run_once(task)
            except AnalyzerDiedError:
                self._resolver.close()
                self._start(layout)
        return self._run_once(task)

    def close(self) -> None:
        self._resolver.close()

    def _run_once(self, task: Task) -> bytes:
        if isinstance(self._resolver, InferringResolver):
            fits = task.reach is Reach.CODE and task.text is None
            self._resolver.use_hints(self.hints if fits else None)
        return task(self._layout, self._resolver, self._definition_index)

    def _make_room_for(self, file: Path) -> None:
        """Count a file against the resolver's limit, and first start a new one if it would pass that."""
        size = file.stat().st_size
        if self._bytes_analysed and self._bytes_analysed + size > _BYTES_PER_RESOLVER:
            self._resolver.close()
            self._start_resolver()
        self._bytes_analysed += size

    def _start(self, layout: Layout) -> None:
        self._layout = layout
        self._definition_index = DefinitionIndex(layout)
        self._start_resolver()

    def _start_resolver(self) -> None:
        self._resolver = self._analyzer.start(self._layout, self._scratch)
        self._bytes_analysed = 0


def serve() -> None:
    """Be a worker: answer each of the parent's requests.

    The reply to an `OpenSource`, which the first request must be, is empty bytes. Any other request
    is a task, with the hints if they have changed, and its reply is the task's result. If
    anything goes wrong, the last reply is a SemanticDatasetError if the build must stop, and else a
    string that says what happened.
    """
    # Analysis makes millions of long-lived objects, which the default would scan again and again.
    gc.set_threshold(100_000, 20, 20)
    # A language server inherits this, and its threads then work off many requests before they switch.
    if sys.platform == "linux":
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    parent = channel_to_parent()
    with suppress(PeerGoneError):
        for reply in _answer(parent):
            parent.send(reply)


def _answer(parent: Channel) -> Iterator[bytes | str | SemanticDatasetError]:
    """Yield the reply to each request, and stop after the first that reports an error."""
    state = None
    while True:
        request = parent.receive()
        try:
            if isinstance(request, OpenSource):
                scratch, reply = request.scratch, b""
                # No analyzer may find the settings in the user's working directory.
                os.chdir(scratch)
                if state:
                    state.close()
                with _checking_room(scratch):
                    state = ResolverState(*request)
            else:
                assert state
                task, new_hints = request
                state.hints = new_hints or state.hints
                with _checking_room(scratch):
                    reply = state.run(task)
        except Exception as error:
            yield error if isinstance(error, SemanticDatasetError) else repr(error)
            return
        yield reply


@contextmanager
def _checking_room(scratch: Path) -> Iterator[None]:
    """Raise a SemanticDatasetError if the scratch folder is full after the block, however it ended.

    An analyzer that cannot write to its folder fails obscurely, or just leaves answers out.
    """
    try:
        yield
    finally:
        require_room(scratch, _ROOM_BYTES)
