"""Analyse a text that is still growing, with the same code that made the stored causal stream."""

import json
from functools import lru_cache

from ..analysis.pool import WorkerLostError, WorkerPool
from ..errors import SemanticDatasetError
from ..options import Options
from ..progress import logger
from ..python.causal.tasks import CausalTask
from ..python.offers.task import OffersTask
from ..python.project.layout import Layout
from ..python.resolve.annotate import AnnotateTask, Spans
from ..python.resolve.task import Task
from ..symbols.cursor_context import NO_CONTEXT, CursorContext, CursorContexts
from ..symbols.symbol import FileAnalysis


class LiveAnalysis:
    """The analysis of one project, in a worker process. Close it when done.

    Each question names a file of the project, and gives the text to use in place of the saved one.
    If the worker dies or hangs, there is a warning, and no question has an answer until `recover`.

    Attributes:
        layout: The project.
        has_failed: Whether the worker has been lost.
    """

    def __init__(self, analyzer: str, layout: Layout) -> None:
        self._pool = WorkerPool(analyzer, size=1)
        # The stream needs the analyzer that a model was trained with, and offers need the best one.
        self._offers_pool = self._pool if analyzer == "auto" else WorkerPool("auto", size=1)
        self.layout = layout
        self.has_failed = self._has_warned = False
        # Constrained decoding asks about the same dot at each token of the name.
        self.offers = lru_cache(64)(self._offers)

    def cursor_contexts(
        self, path: str, text: str, cursors: tuple[int, ...]
    ) -> list[CursorContext | None]:
        """Return what is known at each character offset, or None where nothing is described."""
        result = self._run(self._pool, CausalTask(path, cursors, text))
        if result is None:
            return [None] * len(cursors)
        found = CursorContexts.from_bytes(result)
        return [None if index == NO_CONTEXT else found.distinct[index] for index in found.indexes]

    def analysis(self, path: str, text: str, spans: Spans | None = None) -> FileAnalysis | None:
        """Return what is known of a whole text's identifiers, or of those within `spans`."""
        result = self._run(self._pool, AnnotateTask(path, spans, text))
        return None if result is None else FileAnalysis.from_bytes(result)

    def move_to(self, layout: Layout) -> None:
        """Answer for another project, or another state of this one."""
        self.layout = layout
        self.offers.cache_clear()

    def recover(self) -> None:
        """Let the next question start a new worker, if the last one was lost."""
        if self.has_failed:
            self.has_failed = False
            self.offers.cache_clear()

    def close(self) -> None:
        self._pool.close()
        self._offers_pool.close()

    def _offers(self, path: str, text: str, suffix: str | None = None) -> list[str]:
        """Return the names that may follow the dot that ends the text, or none if any may."""
        result = self._run(self._offers_pool, OffersTask(path, text, suffix))
        names, unseen = json.loads(result) if result else ([], None)
        if unseen and not self._has_warned:
            self._has_warned = True
            logger.warning(
                "The constraint does not apply to what comes from %s, or from other packages that the "
                "analyzer cannot see. Install them in the project's environment, or give "
                "--dependencies or --environment.",
                unseen,
            )
        return list(names)

    def _run(self, pool: WorkerPool, task: Task) -> bytes | None:
        if self.has_failed:
            return None
        try:
            return pool.run(task, self.layout, Options.deadline)
        except (WorkerLostError, SemanticDatasetError) as error:
            # The offers are asked for in another thread, which may have said so already.
            had_failed, self.has_failed = self.has_failed, True
            if not had_failed:
                reason = str(error).rstrip(".")
                logger.warning(
                    "The analysis of %s failed: %s. Going on without it.", task.path, reason
                )
            return None
