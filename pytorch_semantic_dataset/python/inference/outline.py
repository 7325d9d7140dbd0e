"""The outline of a file: its functions and classes, and each place where a value is used or handed on.

It is read from the syntax alone. It names expressions by position, so that the analyzer can be asked
for their types.
"""

from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Literal, NamedTuple

from ..syntax.tree import Position

# Where some code begins and ends.
Span = tuple[Position, Position]
# No framework needs more of a table of data than this.
MAX_ITEMS = 64


class Expression(NamedTuple):
    """An expression whose type is wanted.

    Attributes:
        position: Where the analyzer gives the type of the whole expression. None if there is no
            such place.
        variable: If it is a parameter or a local variable, the position of the binding that it means.
        own_attribute: If it is `self.name`, that name.
        name: The name that it ends in, if it is a name or an attribute.
        known_type: Its qualified type, if the syntax tells.
        span: Its place, if it is an operation, a base class or a call that a framework reads.
        literal: Among the arguments of such a call, a string's content or another constant's code.
        items: Among those too, the items of a list, tuple or dict that is written out.
        imported: Among those and their callees, the dotted name of what is imported, with any
            leading dots: `click.Path` for `c.Path` after `import click as c`.
    """

    position: Position | None
    variable: Position | None = None
    own_attribute: str | None = None
    name: str | None = None
    known_type: str | None = None
    span: Span | None = None
    literal: str | None = None
    items: tuple["Item", ...] = ()
    imported: str | None = None

    @property
    def is_cut_short(self) -> bool:
        """Whether it may have more items than those that were read."""
        return len(self.items) == MAX_ITEMS


class Item(NamedTuple):
    """An item of a list or tuple, or of a dict with the string that is its `key` at `position`."""

    key: str
    value: Expression
    position: Position


class Insertion(NamedTuple):
    """Where a statement can be put in, with the text that must go before and after it."""

    position: Position
    before: str
    after: str


class Use(StrEnum):
    """Something that code does with a variable or an attribute, other than use a member."""

    ASSIGNED = auto()
    # One of its items is assigned.
    CHANGED = auto()
    RETURNED = auto()
    COMPARED_WITH_NONE = auto()
    # As in `if name:` or `name or other`.
    TRUTH_TESTED = auto()
    # One of its members is used without a call.
    FIELD_READ = auto()
    # By `isinstance` and its like, against a sentinel, or in a `try`.
    TYPE_TESTED = auto()


@dataclass(slots=True)
class Usage:
    """What code does with a value. Its `members` include those that syntax calls, like `__iter__`."""

    members: set[str] = field(default_factory=set)
    uses: set[Use] = field(default_factory=set)


@dataclass(slots=True)
class VariableOutline:
    """One binding of a variable.

    Attributes:
        position: The position of its name.
        after: The first place at which it holds.
        shares_with: If it is made under `global` or `nonlocal`, the position of the outer binding.
    """

    name: str
    position: Position
    after: Insertion
    usage: Usage = field(default_factory=Usage)
    shares_with: Position | None = None


@dataclass(kw_only=True, slots=True)
class ParameterOutline(VariableOutline):
    """A parameter of a function.

    Attributes:
        kind: How it takes its argument. The last two are `*args` and `**kwargs`.
        annotation_name: The name that its annotation ends in, if that is no more than a name.
        documented: The type that the function's docstring gives it, as it is written there.
    """

    kind: Literal["positional", "keyword", "*", "**"]
    is_annotated: bool
    annotation_name: str | None = None
    default: Expression | None = None
    documented: str | None = None

    @property
    def is_starred(self) -> bool:
        return self.kind in ("*", "**")


@dataclass(slots=True)
class FunctionOutline:
    """A function, a method or a lambda.

    Attributes:
        name: Its dotted name within the file, like `Engine.start`. A lambda's ends in `lambda`.
        position: The position of its own name.
        owner: The dotted name of its class, if it is a method.
        decorators: The last name of each decorator, like `setter` for `@size.setter`.
        parameters: Its parameters, including any `self`.
        body: The start of its body.
        is_resumable: Whether it is a generator or a coroutine.
        returns_only_parameters: Whether each of its `return`s gives back a parameter as it came.
        lambda_ends: For a lambda, the end of its parameters and the end of its body.
        is_argument: Whether it is a lambda that stands in the arguments of a call.
        results: What it returns or yields, if a framework reads one of its calls or decorators.
        result_annotation: In that case, its annotation after `->`.
    """

    name: str
    position: Position
    owner: str | None
    decorators: list[str]
    parameters: list[ParameterOutline]
    body: Insertion
    has_return_annotation: bool = False
    is_resumable: bool = False
    returns_only_parameters: bool = True
    lambda_ends: Span | None = None
    is_argument: bool = False
    results: list[Expression] = field(default_factory=list)
    result_annotation: Expression | None = None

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
        return [one for one in parameters if not one.is_annotated]


@dataclass(slots=True)
class ClassOutline:
    """A class.

    Attributes:
        name: Its dotted name within the file.
        position: The position of its own name.
        body: The start of its body.
        is_importable: Whether it stands outside all functions.
        declared: The members whose types need no inference: annotated ones, methods and classes.
        has_fields: Whether its body annotates names, as that of a dataclass does.
        usages: What its methods do with each attribute of `self`.
    """

    name: str
    position: Position
    bases: list[Expression]
    body: Insertion
    is_importable: bool
    declared: set[str] = field(default_factory=set)
    has_fields: bool = False
    usages: dict[str, Usage] = field(default_factory=dict)


class CallSite(NamedTuple):
    """A call, or the use of a decorator.

    Attributes:
        name: The name that the callee ends in, if it ends in one.
        is_member: Whether that name follows a dot.
        arguments: Each argument with its keyword. That is "" for a positional one, and "*" or "**"
            for one that is unpacked.
        owner: The dotted name of the class whose `self` is in scope, if any.
        is_imported: Whether the callee is an imported name, or a member of one at any depth.
        context: More about it, if a framework reads calls of its name.
        start: Where it begins. A decorator's use has no place.
        end: Where it ends, which is its `position` as an expression.
        assigned: The position of the variable that it is the value of, if any.
    """

    callee: Expression
    name: str | None
    is_member: bool
    arguments: list[tuple[str, Expression]]
    owner: str | None
    is_imported: bool = False
    context: "CallContext | None" = None
    start: Position | None = None
    end: Position | None = None
    assigned: Position | None = None

    @property
    def positional(self) -> list[Expression]:
        return [value for keyword, value in self.arguments if not keyword]

    def keyword(self, name: str) -> Expression | None:
        return next((value for keyword, value in self.arguments if keyword == name), None)


class CallContext(NamedTuple):
    """The surroundings of a call that a framework reads.

    Attributes:
        span: Its place.
        receiver: What stands before the last dot of its callee, if there is one.
        decorates: If it is a decorator, the position of that function's or class's name.
        within: The position of the name of the function that it stands in, if any.
        target: If it is the value of an assignment, the name or attribute that gets it.
    """

    span: Span
    receiver: Expression | None
    decorates: Position | None
    within: Position | None
    target: Expression | None


class Operation(NamedTuple):
    """Two values that an operator joins, or that stand in for each other as in `a or b`.

    Attributes:
        operator: The operator, without the `=` of an augmented assignment. It is "or" for stand-ins,
            "[]" for an index, ":" for a bound of a slice, "[]=" for an item that is put into a
            container, and "=" if the result is just `left`.
        result: The expression that can be cast to give it a type, if there is one.
        owner: The dotted name of the class whose `self` is in scope, if any.
    """

    left: Expression
    operator: str
    right: Expression
    result: Expression | None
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


@dataclass(slots=True)
class Outline:
    """All that the inference needs from one file, in the order of the text.

    Its `imports` are the names that its top level imports, each with the dotted name of what that is.
    A star stands for the name in both. Its `exports` are the names in `__all__`. Its `reads` are
    the members that are read from the names which a framework asks about, each with its receiver.
    """

    imports: list[tuple[str, str]] = field(default_factory=list)
    functions: list[FunctionOutline] = field(default_factory=list)
    classes: list[ClassOutline] = field(default_factory=list)
    variables: list[VariableOutline] = field(default_factory=list)
    calls: list[CallSite] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)
    stores: list[AttributeStore] = field(default_factory=list)
    reads: list[tuple[Expression, str]] = field(default_factory=list)
    exports: set[str] = field(default_factory=set)

    @property
    def packages(self) -> set[str]:
        """The top-level packages that its `imports` come from."""
        return {dotted.partition(".")[0] for _, dotted in self.imports}
