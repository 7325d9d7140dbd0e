"""Open sources: fetch and copy each, give it its libraries, and screen it.

Every engine does that with an `Opener`, and only chooses the machine. Nothing here depends on the other
sources of the corpus.
"""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..cache.folder import cache_threads
from ..errors import SourceError
from ..options import OWN_ENVIRONMENT, Options
from ..policy.overlap import Benchmark
from ..processes.batching import batched_by_size
from ..progress import logger, progress_bar
from .libraries.dependencies import Libraries
from .libraries.environment import Environment
from .own_environment import OwnEnvironments
from .repositories.repository import Repository
from .screening import Screen
from .tree import Dependency, SourceTree, open_source

_FETCHES_AT_ONCE = 8
# A scan for secrets may start slowly, so sources are opened in batches.
_BATCH_BYTES = 2**23
# A source counts as this much more than its code, whose size is known only for a repository.
_BYTES_PER_SOURCE = 2**15

# A source's position in the list, and a repository's among those of its table.
Place = tuple[int, int]


@dataclass(frozen=True)
class Pins:
    """The dependencies that an earlier build chose, by a source's spec or by a repository's name."""

    of_sources: Mapping[str, Sequence[Dependency]] = field(default_factory=dict)
    of_repositories: Mapping[str, Sequence[Dependency]] = field(default_factory=dict)


class Request(NamedTuple):
    """A source to open.

    Attributes:
        source: A source as it was given, with any credentials, or a repository of a table.
        pins: Those of a repository. Any other source's spec is known only when it has been fetched.
    """

    place: Place
    source: str | Repository
    pins: Sequence[Dependency] = ()

    @property
    def weight(self) -> int:
        """A measure of the work and the memory that it takes, in bytes."""
        return _BYTES_PER_SOURCE + (0 if isinstance(self.source, str) else self.source.size_bytes)


class Opened(NamedTuple):
    """The answer to a `Request`."""

    place: Place
    result: SourceTree | SourceError


class Opener:
    """Opens sources into this machine's cache.

    Attributes:
        pins: The `Pins.of_sources`.
        screen: The data policy.
    """

    def __init__(
        self,
        options: Options,
        pins: Mapping[str, Sequence[Dependency]],
        benchmark: Benchmark | None = None,
    ) -> None:
        """Check the policy and the environment, or raise an OptionError. `Screen` explains `benchmark`."""
        self.pins, self.screen = pins, Screen(options, benchmark)
        self._libraries = libraries_for(options)
        self._gitignore = options.gitignore

    def __call__(self, batch: Sequence[Request]) -> list[Opened]:
        """Return each source as the analyzers may see it, or its error, in any order."""
        results = list(self._copy_all(batch))
        trees = {place: tree for place, tree in results if isinstance(tree, SourceTree)}
        screened = dict(zip(trees, self.screen.apply(list(trees.values())), strict=True))
        return [Opened(place, screened.get(place, result)) for place, result in results]

    def _copy_all(self, batch: Sequence[Request]) -> Iterator[Opened]:
        if to_fetch := [request for request in batch if isinstance(request.source, str)]:
            with (
                cache_threads(_FETCHES_AT_ONCE) as threads,
                progress_bar("Fetching", len(to_fetch), " sources") as bar,
            ):
                for opened in threads.map(self._copy, to_fetch):
                    yield opened
                    bar.update()
        # These wait for no network, and only this thread can be interrupted.
        yield from (self._copy(one) for one in batch if isinstance(one.source, Repository))

    def _copy(self, request: Request) -> Opened:
        try:
            if isinstance(request.source, Repository):
                tree, pins = request.source.open(), request.pins
            else:
                tree = open_source(request.source, gitignore=self._gitignore)
                pins = self.pins.get(tree.spec, ())
            if self._libraries and tree.files:
                tree = self._libraries.attach(tree, pins)
        except SourceError as error:
            return Opened(request.place, error)
        # Nothing else reads these, and lock files are large and may hold passwords.
        return Opened(request.place, replace(tree, project_files={}))


# Answers each request, in any order. The copies of the trees are then in this machine's cache.
OpenSources = Callable[[Opener, Iterable[Request]], Generator[Opened, None, None]]


def open_here(opener: Opener, requests: Iterable[Request]) -> Generator[Opened, None, None]:
    """The `OpenSources` that does all in this process."""
    for batch in batched_by_size(requests, lambda request: request.weight, _BATCH_BYTES):
        yield from opener(batch)


def libraries_for(options: Options) -> Environment | OwnEnvironments | Libraries | None:
    """Return what gives each source the packages that it imports, if anything does.

    What the user has asked for comes before what is merely found.
    """
    if options.environment not in (None, OWN_ENVIRONMENT):
        if options.dependencies:
            logger.warning("dependencies has no effect: the environment is read instead.")
        return Environment(options)
    if options.dependencies:
        return Libraries()
    return OwnEnvironments(options) if options.environment else None
