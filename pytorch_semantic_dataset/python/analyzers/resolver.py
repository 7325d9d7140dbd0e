"""What the analysis needs from an analyzer."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, runtime_checkable

from ...errors import Failure
from ..syntax.parsed_file import Identifier
from ..syntax.tree import Position
from .hints import Hints

# The type of a name in code that an analyzer takes to be unreachable.
NO_VALUE = "Never"
# ty cuts a list of members at this length.
LONGEST_MEMBER_LIST = 1000


class DefinitionLocation(NamedTuple):
    """Where an analyzer says that something is defined.

    Attributes:
        file: The file. None for a module that exists only compiled, or as a namespace package.
        line: The line of the defined name, from 1. It is 0 for the module as a whole.
        column: The column of that name, in characters from 0.
        module: The dotted name of the module.
    """

    file: Path | None
    line: int
    column: int
    module: str

    @classmethod
    def of_module(cls, file: Path | None, module: str) -> "DefinitionLocation":
        """Return the location of a module as a whole."""
        return cls(file, 0, 0, module)

    def at(self, position: Position) -> "DefinitionLocation":
        """Return another location in the same file. The position (0, 0) is the module as a whole."""
        return DefinitionLocation(self.file, *position, self.module)

    @property
    def is_module(self) -> bool:
        return self.line == 0

    @property
    def position(self) -> Position:
        return self.line, self.column


class Resolver(Protocol):
    """A running analyzer for one source, which answers questions about one open file at a time.

    Each question takes many identifiers, so that an analyzer in another process can be kept busy,
    and returns one answer for each, in order. An error for one identifier is answered with
    `Failure.FAILED`. If the analyzer itself is gone, the question raises `AnalyzerDiedError`.

    Imports are resolved as the resolver's `Layout` says: on its search path, and then in the fallback
    folders of the importing file. The cache relies on no other file of the source being read.

    Results are cached and shared out among workers, so an answer must not depend on which files
    were open before, or on what is installed on the host. The analysed code must never be run.

    Attributes:
        infers_returns: Whether the type of a call can depend on the callee's body. If not, the
            causal stream may hide the bodies of named functions from the analyzer.
        gives_return_types: Whether the type of a function ends in the result that was inferred for it.
    """

    infers_returns: bool
    gives_return_types: bool

    def open(self, file: Path, text: str) -> None:
        """Make this the file that the questions are about. `text` may differ from the saved one."""

    def locate(self, identifiers: Sequence[Identifier]) -> list[list[DefinitionLocation] | Failure]:
        """Return the candidate definitions of each identifier, imports followed, in any order."""

    def infer(self, identifiers: Sequence[Identifier]) -> list[str | Failure | None]:
        """Return the type of each identifier where it stands, in a form that `normalise_type` reads."""

    def members(
        self, identifiers: Sequence[Identifier], receivers: Sequence[Identifier]
    ) -> list[list[str] | Failure]:
        """Return, for each identifier after a dot, the names that could stand there instead.

        `receivers` holds, for each, a name that has the value before that dot.
        """

    def parameters(self, positions: Sequence[Identifier]) -> list[list[str] | Failure]:
        """Return, for each position inside a call's brackets, the callee's parameters.

        They are names, with their stars if they have any. Those of overloads are `names_in_any`.
        """

    def close(self) -> None:
        """Stop the analyzer, and free what it holds."""


@runtime_checkable
class CallResolver(Protocol):
    """A resolver that can tell which overload a call takes."""

    def overloads_taken(
        self, callees: Sequence[Identifier], deciding: Sequence[Sequence[Position | None]]
    ) -> list[str | None]:
        """Return the signature of the overload that each call takes, or None unless that is certain.

        `deciding` holds, for each, the `position_of_value` of the arguments whose types it rests on.
        """


@runtime_checkable
class InferringResolver(Resolver, Protocol):
    """A resolver that takes hints, and answers the questions by which they are inferred."""

    def use_hints(self, hints: Hints | None) -> None:
        """Answer with these hints from now on, or without any. They fit only the saved texts."""

    def qualified_types(self, positions: Sequence[Position]) -> list[str | None]:
        """Return the type of the expression at each position, in the form that `parse_types` reads."""

    def value_types(self, positions: Sequence[Position]) -> list[str | None]:
        """Return the same types in a form that `normalise_type` reads."""

    def methods_run(
        self, callees: Sequence[Identifier]
    ) -> list[list[DefinitionLocation] | Failure]:
        """Return the methods that may run when each of some objects is called, such as `forward`."""

    def parameter_types(self, parameters: Sequence[tuple[str, Position]]) -> list[str | None]:
        """Return what the hints say of some parameters, each given by its file and its position."""
