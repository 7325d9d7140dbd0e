"""Analyse a text that is still growing, with the same code that made the stored causal stream."""

import json
from functools import lru_cache

from ..analysis.causal.cursor_context import NO_CONTEXT, CursorContext, CursorContexts
from ..analysis.causal.tasks import CausalTask, CompletionTask
from ..analysis.pool import WorkerLostError, WorkerPool
from ..analysis.task import Task
from ..errors import SemanticDatasetError
from ..options import Options
from ..sources.layout import Layout


class LiveAnalysis:
    """One analysis worker for a project. Close it when done.

    Each question names a file of the project, and gives the text to use in place of the saved one.
    """

    def __init__(self, analyzer: str, layout: Layout) -> None:
        self._pool = WorkerPool(analyzer, size=1)
        self._layout = layout
        # Constrained decoding asks about the same dot for each token that it tries.
        self.offers = lru_cache(64)(self._offers)

    def cursor_contexts(
        self, path: str, text: str, cursors: tuple[int, ...]
    ) -> list[CursorContext | None]:
        """Return what is known at each character offset, or None where nothing is described."""
        found = CursorContexts.from_bytes(self.run(CausalTask(path, cursors, text)))
        return [None if index == NO_CONTEXT else found.distinct[index] for index in found.indexes]

    def run(self, task: Task) -> bytes:
        """Return the encoded result of any task, or raise an error if the worker dies or hangs."""
        try:
            return self._pool.run(task, self._layout, Options.deadline)
        except WorkerLostError as error:
            raise SemanticDatasetError(f"The analysis of {task.path} failed: {error}.") from error

    def close(self) -> None:
        self._pool.close()

    def _offers(self, path: str, text: str) -> list[str]:
        """Return the names that may follow the dot that ends the text, or none unless all are known."""
        names: list[str] = json.loads(self.run(CompletionTask(path, text)))
        return names
