"""Who does the costly work of a store: this machine, or a Ray cluster."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from ..options import Options
from ..outputs.draft import Draft
from ..pipeline.plan import runs_of
from ..pipeline.stages import Pipeline
from . import tables, vectors

if TYPE_CHECKING:
    from ..embedding.embedder import Embedder


class Engine(Protocol):
    # What was not in the caches.
    analysed: int
    embedded: int

    def write_tables(self, draft: Draft, pipeline: Pipeline) -> tables.Written: ...

    def write_vectors(
        self, draft: Draft, descriptions: Sequence[Path], embedder: "Embedder", dtype: str
    ) -> dict[str, Any]: ...


class LocalEngine:
    analysed = embedded = 0

    def write_tables(self, draft: Draft, pipeline: Pipeline) -> tables.Written:
        jobs = pipeline.plan.jobs
        with closing(pipeline.run(jobs, lookahead=32)) as files:
            sizes = map(len, runs_of(jobs, tables.BATCH_BYTES))
            written = tables.write_tables(draft, files, sizes, pipeline.options)
        self.analysed = pipeline.analysed
        return written

    def write_vectors(
        self, draft: Draft, descriptions: Sequence[Path], embedder: "Embedder", dtype: str
    ) -> dict[str, Any]:
        entry = vectors.write_vectors(draft, descriptions, embedder, dtype)
        self.embedded = embedder.computed
        return entry


@contextmanager
def open_engine(options: Options) -> Iterator[Engine]:
    if options.engine == "local":
        yield LocalEngine()
    else:
        from ..cluster import open_ray_engine

        with open_ray_engine(options) as engine:
            yield engine
