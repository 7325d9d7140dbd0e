"""What the tasks have in common: each finds the places of a file that give a row."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import pyarrow as pa

from ..python.context import IMPORT_COLUMNS, ContextWriter
from ..python.context.source import StoredFile, StoredSource

# What stands in a prompt for the text that is to be predicted.
FILL = "<FILL>"
# A definition or an excerpt of more characters than this gives no row.
LONGEST_PROMPT = 16_000

# The reasons for giving no row that several tasks share.
SYNTAX_ERROR = "syntax error"
TOO_LONG = "too long"
OVERLOAD = "overload"
HOLDS_MARKER = "holds the marker"
NO_BODY = "no body"
NO_DOCSTRING = "no docstring"


class Place(NamedTuple):
    """A place that gives a row.

    Attributes:
        line: Its line, from 1.
        column: Its column, in characters from 0.
        make_row: Returns the prompt, the target and the task's own columns. Most of the work waits
            for this call, so that a place which is not sampled costs little.
    """

    line: int
    column: int
    make_row: Callable[[], dict[str, Any]]


class PlaceFinder(ABC):
    """Finds the places of one task in the files of one source.

    Attributes:
        columns: The type of each column that the task's rows have besides the common ones.
        reads: The columns that it needs of the store's tables, by the tables' names. A context
            needs the imports.
        per_file: The most rows that a file gives by default, or None for no limit.
    """

    columns: ClassVar[Mapping[str, pa.DataType]]
    reads: ClassVar[Mapping[str, Sequence[str]]] = {"imports": IMPORT_COLUMNS}
    per_file: ClassVar[int | None] = None

    def __init__(self, source: StoredSource, contexts: ContextWriter) -> None:
        self._source, self._contexts = source, contexts

    @abstractmethod
    def places(self, file: StoredFile) -> Iterator[Place | str]:
        """Yield each place of a file, and the reason for each candidate that gives no row."""
