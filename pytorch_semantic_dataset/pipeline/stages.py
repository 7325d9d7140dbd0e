"""Source to aligned rows. The builder and the store both consume this stream."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property
from importlib.metadata import version
from itertools import tee
from typing import TYPE_CHECKING, Any

from ..analysis.annotate import Annotate
from ..analysis.causal.outlook import Outlooks
from ..analysis.causal.task import Foresee
from ..analysis.runner import AnalysisRunner, analyzer_versions
from ..analysis.symbols import FileAnalysis
from ..analysis.worker import Task
from ..options import Options
from ..progress import progress_bar
from ..rows.align import cursors_after
from ..rows.chunk import Row, split_rows
from ..rows.tokens import Tokenizer
from ..sources.select import select_files
from ..sources.tree import open_source
from ..version import __version__
from .estimate import warn_if_slow
from .plan import Job, plan_jobs
from .records import AnalysedFile

if TYPE_CHECKING:
    from ..embedding.embedder import Embedder


class Pipeline:
    """Making one checks and loads all that a build needs, so mistakes show before the long work."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.tree = open_source(options.source)
        self.selection = select_files(self.tree, options)
        self.tokenizer = Tokenizer(options.tokenizer, options.tokenizer_revision)
        self.embedder = load_embedder(options)
        self.runner = AnalysisRunner(self.tree, options)

    @cached_property
    def jobs(self) -> list[Job]:
        jobs = plan_jobs(
            self.selection, self.options, lambda path: self._rows(self.tree.layout.read(path))
        )
        warn_if_slow(
            sum(job.size for job in jobs),
            self.options,
            self.embedder.encoder if self.embedder else None,
        )
        return jobs

    def run(self, jobs: Sequence[Job], lookahead: int) -> Iterator[AnalysedFile]:
        ahead, behind = tee(map(self._tokenize, jobs))
        results = self.runner.run(
            (task for file in ahead for task in self._tasks(*file)), lookahead
        )
        with closing(results), progress_bar("Building", sum(job.size for job in jobs), "B") as bar:
            for job, text, rows in behind:
                analysis = FileAnalysis.from_bytes(next(results))
                is_causal = self.options.alignment == "causal"
                outlooks = Outlooks.from_bytes(next(results)) if is_causal else None
                yield AnalysedFile(
                    self.tree.name, job.path, job.split, text, analysis, rows, outlooks
                )
                bar.update(job.size)

    def recipe(self) -> dict[str, Any]:
        """Everything that decides the rows, with names pinned to exact revisions."""
        options = self.options.shaping_data() | {"source": self.tree.spec}
        options |= {"tokenizer": self.tokenizer.name, "tokenizer_revision": self.tokenizer.revision}
        return {
            "options": options | embedding_options(self.embedder),
            "sources": [
                {"name": self.tree.name, "version": self.tree.version, "digest": self.tree.digest}
            ],
            "tools": {"pytorch-semantic-dataset": __version__, "tokenizers": version("tokenizers")}
            | analyzer_versions(self.options.analyzer)
            | embedding_tools(self.embedder),
        }

    def _tokenize(self, job: Job) -> tuple[Job, str, list[Row]]:
        text = self.tree.layout.read(job.path)
        rows = self._rows(text)
        return job, text, rows if job.row_indexes is None else [rows[i] for i in job.row_indexes]

    def _tasks(self, job: Job, text: str, rows: list[Row]) -> Iterator[Task]:
        yield Annotate(job.path, job.spans)
        if self.options.alignment == "causal":
            yield Foresee(job.path, tuple(at for row in rows for at in cursors_after(row.tokens)))

    def _rows(self, text: str) -> list[Row]:
        return split_rows(text, self.tokenizer.encode(text), self.options.max_length)


def load_embedder(options: Options) -> "Embedder | None":
    if options.embedding_model is None:
        return None
    from ..embedding.embedder import Embedder  # torch is slow to import

    return Embedder(options)


def embedding_options(embedder: "Embedder | None") -> dict[str, str | None]:
    return {
        "embedding_model": embedder.encoder.name if embedder else None,
        "embedding_revision": embedder.encoder.revision if embedder else None,
    }


def embedding_tools(embedder: "Embedder | None") -> dict[str, str]:
    packages = ("sentence-transformers", "transformers", "torch") if embedder else ()
    return {package: version(package) for package in packages}
