"""Open sources on the nodes, and on the driver those that no node could open as the driver would.

No credential is sent to a node, and neither is a local folder's code before it has been screened.
"""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ....credentials import without_credentials
from ....options import OWN_ENVIRONMENT
from ....policy.overlap import Benchmark
from ....policy.scanning import SCANS
from ....processes.batching import batched_by_size
from ....progress import announce, counted, progress_bar
from ....python.packages.index import WHEELS, Index
from ....sources.fetch import address_of
from ....sources.opener import Opened, Opener, Request, open_here
from ....sources.select import select_files
from ....sources.tree import Dependency, SourceTree
from .cache_server import Handover
from .context import Context, caught_warnings, repeat_warnings
from .drivers_tables import DriversTables
from .pool import map_on_actors

# How much goes into one call to an actor. A source that must be fetched is a call of its own.
_BATCH_BYTES = 2**21


class _Batch(NamedTuple):
    """Some requests, and the driver's `Index.public_settings` if they need the package index."""

    requests: list[Request]
    index_settings: dict[str, str] | None


class _Outcome(NamedTuple):
    """What came of a batch: its trees or, if the node could not open them all, its requests."""

    opened: list[Opened]
    handed_back: list[Request]
    warnings: list[str]


def open_on_cluster(
    context: Context, actor_count: int, opener: Opener, requests: Iterable[Request]
) -> Generator[Opened, None, None]:
    """Be an `OpenSources`. What fails on a node is tried again here, so every error is the driver's."""
    options, index = context.options, Index()
    has_environment = options.environment not in (None, OWN_ENVIRONMENT)
    if has_environment or (options.dependencies and not index.public_settings):
        yield from open_here(opener, requests)
        return
    for_driver, handed_back = list[Request](), 0

    def for_nodes() -> Iterator[Request]:
        for request in requests:
            if isinstance(request.source, str) and not _is_public(request.source, index):
                for_driver.append(request)
            else:
                yield request

    def batches() -> Iterator[_Batch]:
        for batch in batched_by_size(for_nodes(), _weight, _BATCH_BYTES):
            needs_index = options.dependencies or any(_is_wheel(one.source) for one in batch)
            yield _Batch(batch, index.public_settings if needs_index else None)

    with (
        context.cache_server.handover() as handover,
        progress_bar("Fetching", None, " sources") as bar,
    ):
        actor = partial(OpeningActor, context, handover, opener.pins, opener.screen.benchmark)
        with closing(map_on_actors(actor, batches(), actor_count, num_cpus=1)) as keys:
            for key in keys:
                outcome: _Outcome = handover.get(key)
                repeat_warnings(outcome.warnings)
                yield from outcome.opened
                handed_back += len(outcome.handed_back)
                for_driver += [one for one in outcome.handed_back if isinstance(one.source, str)]
                # Repositories hold their code, so they cannot wait.
                held = [one for one in outcome.handed_back if not isinstance(one.source, str)]
                yield from open_here(opener, held)
                bar.update(len(outcome.opened))
    if handed_back:
        announce(
            f"Ray's nodes left {counted(handed_back, 'source')} to this machine: they could not "
            "fetch them, or have another package index."
        )
    yield from open_here(opener, for_driver)


def _is_public(source: str, index: Index) -> bool:
    """Return whether a source means the same on any machine, and holds no credentials."""
    if without_credentials(source) != source:
        return False
    if _is_wheel(source):
        return bool(index.public_settings)
    return source.startswith("git+") and not address_of(source).startswith("git+file:")


def _is_wheel(source: object) -> bool:
    return isinstance(source, str) and source.startswith("pip:")


def _weight(request: Request) -> int:
    return _BATCH_BYTES if isinstance(request.source, str) else request.weight


class OpeningActor:
    """Opens batches in its node's cache, and sends the screened copies to the driver's."""

    def __init__(
        self,
        context: Context,
        handover: Handover,
        pins: Mapping[str, Sequence[Dependency]],
        benchmark: Benchmark | None,
    ) -> None:
        context.check_node()
        self._server, self._options, self._handover = (
            context.cache_server,
            context.options,
            handover,
        )
        self._opener, self._index = Opener(context.options, pins, benchmark), Index()
        self._tables = DriversTables(context.cache_server, SCANS, WHEELS)
        self._sent_libraries: set[Path] = set()

    def __call__(self, batch: _Batch) -> str:
        """Return the key of an `_Outcome`."""
        return self._handover.put(self._open(batch) or _Outcome([], batch.requests, []))

    def _open(self, batch: _Batch) -> _Outcome | None:
        # Another index could give other code under the same name, and would learn the name.
        if batch.index_settings and batch.index_settings != self._index.public_settings:
            return None
        with caught_warnings() as warnings, self._tables.in_use():
            opened = self._opener(batch.requests)
        trees = {place: tree for place, tree in opened if isinstance(tree, SourceTree)}
        if len(trees) < len(opened):
            return None
        self._cache_signatures(trees.values())

        libraries = {base for tree in trees.values() for base in tree.layout.library_bases}
        own = {tree.layout.base for tree in trees.values() if tree.files}
        self._server.send_copies(own | (libraries - self._sent_libraries))
        self._sent_libraries |= libraries
        moved = [
            Opened(place, replace(tree, layout=tree.layout.moved(self._server.drivers_copy)))
            for place, tree in trees.items()
        ]
        return _Outcome(moved, [], warnings)

    def _cache_signatures(self, trees: Iterable[SourceTree]) -> None:
        """Spare the driver's plan the reading of every file."""
        options = self._options
        if options.max_similarity == 1 or options.test_size in (0, 1):
            return
        from ...dedup import SIGNATURES, Text, cache_signatures  # datasketch is slow to import

        with DriversTables(self._server, SIGNATURES).in_use():
            cache_signatures(
                Text(file.text_digest, partial(tree.layout.read, file.path))
                for tree in trees
                for file in select_files(tree, options).files
            )
