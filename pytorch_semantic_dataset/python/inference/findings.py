"""What a framework tells the inference. `python/frameworks/` has one `Framework` for each."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..syntax.tree import Position
from .outline import CallSite, Expression, ParameterOutline, Span
from .program import ClassNode, FunctionNode, Program
from .types import Type, Types


class Supplied(NamedTuple):
    """The framework calls a function, and gives one parameter values of these types."""

    function: FunctionNode
    parameter: ParameterOutline
    types: Types


class Expected(NamedTuple):
    """By the framework's custom a parameter has this type. That counts as one more clue."""

    function: FunctionNode
    parameter: ParameterOutline
    type: Type
    is_strong: bool = True


class Narrowed(NamedTuple):
    """A parameter gets only values of these types, which say more than its annotation if it has one."""

    function: FunctionNode
    parameter: ParameterOutline
    types: Types


class Visible(NamedTuple):
    """The file at `path` gets values from the `other`, so it may name its classes without an import."""

    path: str
    other: str


class Invoked(NamedTuple):
    """The framework makes a call that the file at `path` does not spell out.

    If the function was handed to it in a call, `by` is the callee of that.
    """

    path: str
    call: CallSite
    by: Expression | None = None


class Explained(NamedTuple):
    """Other findings tell all that the functions get which are handed to the call of this callee."""

    path: str
    by: Expression


class Attribute(NamedTuple):
    """An attribute that the framework makes. `position` is where the code names it, if it does.

    That is in the file of its finding, unless it has a `path`.
    """

    name: str
    types: Types
    position: Position | None
    path: str | None = None


class Declared(NamedTuple):
    """A class has an attribute, whatever its code assigns. Without types it is left to the analyzer."""

    cls: ClassNode
    attribute: Attribute


class Specialised(NamedTuple):
    """A class gives a type argument to one of its generic bases, although its code does not say so."""

    cls: ClassNode
    base: Expression
    argument: Types


class Cast(NamedTuple):
    """An expression has these types.

    With `attributes`, it is one instance that has those as well, or a tuple that begins with one.
    """

    path: str
    span: Span
    types: Types
    attributes: Sequence[Attribute] = ()


Finding = (
    Supplied | Expected | Narrowed | Visible | Invoked | Explained | Declared | Specialised | Cast
)


@dataclass(frozen=True)
class Framework:
    """All that is known of a library which calls its users' code, or makes attributes for them.

    Attributes:
        overlays: Code to lay over some of its modules, by their names. See `overlays.py`.
        only_with: If the overlays suit only some releases, a module that only those have.
        only_without: A module in whose presence the overlays are wrong.
        stub_packages: Installed stub packages, each by the import name of the library that it types.
            A library's own stubs come first, if the source has them.
        calls: The names of the calls and decorators that `find` reads. Only these have a `context`,
            literals and items, and the functions that they decorate have their signatures observed.
            A name after an `@` is read only as a decorator, and one before a dot has the members that
            are read from it in the outlines' `reads`.
        find: Yields the findings of one round. It must check a callee's type, since a name alone
            may be anybody's.
        members: The members by which a value of one of its classes can be told, by the class.
        absorbing: Its classes whose operators give the same class, whatever the other operand.
    """

    overlays: Mapping[str, str] = field(default_factory=dict)
    only_with: str | None = None
    only_without: str | None = None
    stub_packages: Mapping[str, str] = field(default_factory=dict)
    calls: Sequence[str] = ()
    find: Callable[[Program], Iterable[Finding]] = lambda program: ()
    members: Mapping[str, frozenset[str]] = field(default_factory=dict)
    absorbing: Sequence[str] = ()
