"""The outline of a file: its functions and classes, and each place where a value is handed on.

It is read from the syntax alone. It names expressions by position, so that the analyzer can be asked
for their types.
"""

from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Literal, NamedTuple

from ..syntax.tree import Position


class Expression(NamedTuple):
    """An expression whose type is wanted.

    Attributes:
        position: Where the analyzer gives the type of the whole expression. None if there is no
            such place.
        parameter: If it is just a parameter that is never assigned to, that parameter's position.
        own_attribute: If it is `self.name`, that name.
        name: The name that it ends in, if it is a name or an attribute.
        known_type: Its qualified type, if it has no position and the syntax tells.
    """

    position: Position | None
    parameter: Position | None = None
    own_attribute: str | None = None
    name: str | None = None
    known_type: str | None = None


class BlockStart(NamedTuple):
    """Where a block's first statement begins, and what must follow a statement put in before it."""

    position: Position
    separator: str


class ParameterUse(StrEnum):
    """Something that a function does with a parameter."""

    ASSIGNED = auto()
    CALLED = auto()
    RETURNED = auto()
    COMPARED_WITH_NONE = auto()
    # It stands before a dot.
    DEREFERENCED = auto()
    # By `isinstance` and its like.
    TYPE_TESTED = auto()


@dataclass
class ParameterOutline:
    """A parameter of a function.

    Attributes:
        name: Its name, without stars.
        position: The position of that name.
        kind: How it takes its argument. A "star" is `*args` or `**kwargs`.
        documented: The type that the function's docstring gives it, as it is written there.
    """

    name: str
    position: Position
    kind: Literal["positional", "keyword", "star"]
    is_annotated: bool
    default: Expression | None = None
    documented: str | None = None
    uses: set[ParameterUse] = field(default_factory=set)


@dataclass
class FunctionOutline:
    """A function or method.

    Attributes:
        name: Its dotted name within the file, like `Engine.start`.
        position: The position of its own name.
        owner: The dotted name of its class, if it is a method.
        decorators: The last name of each decorator, like `setter` for `@size.setter`.
        parameters: Its parameters, including any `self`.
        is_resumable: Whether it is a generator or a coroutine.
        returns_only_parameters: Whether each of its `return`s gives back a parameter as it came.
    """

    name: str
    position: Position
    owner: str | None
    decorators: list[str]
    parameters: list[ParameterOutline]
    body: BlockStart
    has_return_annotation: bool
    is_resumable: bool
    returns_only_parameters: bool = True

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def has_receiver(self) -> bool:
        """Whether its first parameter is a `self` or a `cls`."""
        return self.owner is not None and "staticmethod" not in self.decorators

    @property
    def open_parameters(self) -> list[ParameterOutline]:
        """The parameters whose types are neither written nor plain from their place."""
        parameters = self.parameters[1:] if self.has_receiver else self.parameters
        return [one for one in parameters if not one.is_annotated and one.kind != "star"]


@dataclass
class ClassOutline:
    """A class.

    Attributes:
        name: Its dotted name within the file.
        is_importable: Whether it stands outside all functions.
        declared: The members whose types need no inference: annotated ones, methods and classes.
        has_fields: Whether its body annotates names, as that of a dataclass does.
    """

    name: str
    bases: list[Expression]
    body: BlockStart
    is_importable: bool
    declared: set[str] = field(default_factory=set)
    has_fields: bool = False


class CallSite(NamedTuple):
    """A call, or the use of a decorator.

    Attributes:
        name: The name that the callee ends in, if it ends in one.
        is_member: Whether that name follows a dot.
        arguments: Each argument with its keyword. That is "" for a positional one, and "*" or "**"
            for one that is unpacked.
        owner: The dotted name of the class whose `self` is in scope, if any.
    """

    callee: Expression
    name: str | None
    is_member: bool
    arguments: list[tuple[str, Expression]]
    owner: str | None


class AttributeStore(NamedTuple):
    """An assignment to an attribute, or of an item to the container that an attribute holds.

    Attributes:
        name: The attribute.
        position: The position of that name.
        receiver: What has the attribute. None for the class `owner` or its `self`.
        owner: The dotted name of the class whose `self` is in scope, if any.
        into: "item" for `self.name.append(value)` and its like, "key" for the key of
            `self.name[key] = ...`, and else "attribute".
    """

    name: str
    position: Position
    receiver: Expression | None
    value: Expression
    owner: str | None
    into: Literal["attribute", "item", "key"] = "attribute"


@dataclass
class Outline:
    """All that the inference needs from one file, in the order of the text."""

    functions: list[FunctionOutline] = field(default_factory=list)
    classes: list[ClassOutline] = field(default_factory=list)
    calls: list[CallSite] = field(default_factory=list)
    stores: list[AttributeStore] = field(default_factory=list)
