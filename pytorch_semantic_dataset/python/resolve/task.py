"""The unit of work of the analysis."""

from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple, Protocol

from ..analyzers.resolver import Resolver
from ..project.layout import Layout
from .definition_index import DefinitionIndex


class Reach(Enum):
    """What a task's result can depend on, and so when it must be computed again."""

    # Only the text of its own file.
    OWN_TEXT = auto()
    # All the code that its file can lead an analyzer to, with the hints that were inferred for it.
    CODE = auto()
    # That code without hints, which rest on later lines, and which files each package has.
    CODE_AND_LISTINGS = auto()


class OpenSource(NamedTuple):
    """The request that turns a worker to a source, for the tasks that follow."""

    analyzer: str
    layout: Layout
    scratch: Path


class Task(Protocol):
    """Work on one file. A task can be pickled, and its `repr` is part of its key in the cache."""

    @property
    def path(self) -> str:
        """The file, relative to the source."""

    @property
    def text(self) -> str | None:
        """What to analyse in place of the file's saved text, if anything."""

    @property
    def reach(self) -> Reach: ...

    def __call__(
        self, layout: Layout, resolver: Resolver | None, definition_index: DefinitionIndex
    ) -> bytes:
        """Return the result. Without a resolver, give what the syntax allows, marked as cut short."""
