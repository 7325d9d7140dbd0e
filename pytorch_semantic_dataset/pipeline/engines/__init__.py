"""Who does the costly work of a build: this machine, or a Ray cluster."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from ...embedding.embedder import Embedder
from ...errors import EngineError, first_line
from ...files.outputs.staging import StagingArea
from ...options import Options
from ...sources.opener import Opened, Opener, Request
from ...store.manifest import VectorsEntry
from ...store.writer import WrittenTables
from ..pipeline import Pipeline
from .local import LocalEngine


class Engine(Protocol):
    """Opens, analyses and embeds. Every engine gives the same tables, and vectors up to rounding."""

    @property
    def analysed(self) -> int:
        """How many files were not in the cache."""

    @property
    def embedded(self) -> int:
        """How many descriptions were not in the cache."""

    def open_sources(
        self, opener: Opener, requests: Iterable[Request]
    ) -> Generator[Opened, None, None]:
        """Be the `OpenSources` of `open_corpus`."""

    def write_tables(self, staging: StagingArea, pipeline: Pipeline) -> WrittenTables:
        """Tokenize and analyse the planned files, and write them into a store's tables.

        Their licences are counted too, in order of appearance. Vectors may be cached meanwhile.
        """

    def write_vectors(
        self, staging: StagingArea, descriptions: Sequence[Path], embedder: Embedder
    ) -> VectorsEntry:
        """Embed the shards of a `descriptions` table, and write their vectors."""

    def fill_caches(self, pipeline: Pipeline) -> Embedder:
        """Analyse and embed for dense rows, so that whoever writes them finds all in the caches.

        Return an embedder that finds those vectors, has their precision, and needs no GPU.
        """


@contextmanager
def open_engine(options: Options) -> Iterator[Engine]:
    """Yield the engine that the options name. Ray is optional, so it is imported only here."""
    if options.engine == "local":
        yield LocalEngine(options)
        return
    try:
        import ray  # noqa: F401
    except ImportError as error:
        raise EngineError(
            f"The engine ray needs Ray ({first_line(error)}). Install this package's extra for it: "
            'pip install ".[ray]" in its clone.'
        ) from error
    from .ray.connection import connected
    from .ray.engine import RayEngine

    with_gpus = options.embedding_model is not None or options.device == "cuda"
    with connected(options.ray_address, with_gpus=with_gpus):
        yield RayEngine(options)
