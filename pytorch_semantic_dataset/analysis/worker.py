"""The analysis worker: a process that owns one resolver and analyses one file at a time."""

import gc
import os
import pickle
import sys
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from ..sources.tree import Layout
from .catalogue import Catalogue
from .resolver import AnalyzerDiedError, Resolver, start_resolver

_RESTARTS = 2


class Task(Protocol):
    """Work on one file. Its `repr` is its key in the cache."""

    @property
    def path(self) -> str: ...

    def __call__(self, layout: Layout, resolver: Resolver | None, catalogue: Catalogue) -> bytes:
        """Without a resolver, give the best that syntax allows and mark it as cut short."""


class Workbench:
    """A resolver that is started again if it dies."""

    def __init__(self, analyzer: str, layout: Layout, scratch: Path) -> None:
        self._analyzer, self._layout, self._scratch = analyzer, layout, scratch
        self._catalogue = Catalogue(layout)
        self._resolver = start_resolver(analyzer, layout, scratch)

    def run(self, task: Task) -> bytes:
        for _ in range(_RESTARTS):
            with suppress(AnalyzerDiedError):
                return task(self._layout, self._resolver, self._catalogue)
            self._resolver.close()
            self._resolver = start_resolver(self._analyzer, self._layout, self._scratch)
        return task(self._layout, self._resolver, self._catalogue)

    def close(self) -> None:
        self._resolver.close()


def serve() -> None:
    """Answer each pickled task with its result, or with a string that says what went wrong."""
    # Analysis makes millions of long-lived objects, which the default would scan again and again.
    gc.set_threshold(100_000, 20, 20)
    requests = sys.stdin.buffer
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a stray print must not end up among the replies

    def reply(result: bytes | str) -> None:
        pickle.dump(result, replies)
        replies.flush()

    with suppress(EOFError, BrokenPipeError):  # the build is over
        arguments = pickle.load(requests)
        try:
            workbench = Workbench(*arguments)
        except Exception as error:
            return reply(repr(error))
        reply(b"")
        while True:
            task = pickle.load(requests)
            try:
                result = workbench.run(task)
            except Exception as error:
                return reply(repr(error))
            reply(result)
