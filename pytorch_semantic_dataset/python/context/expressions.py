"""The part of an expression that decides what it refers to, kept without its syntax tree.

None stands for any expression about which nothing can be said.
"""

from dataclasses import dataclass
from functools import lru_cache

from tree_sitter import Node

from ..syntax.parsed_file import ParsedFile
from ..syntax.tree import parts_of

# Whatever is nested deeper is unknown, so that a long chain of calls overflows nothing.
_MAX_DEPTH = 16
# Only of these calls do the arguments decide the result.
_CALLS_ON_ARGUMENTS = frozenset({
    "cast", "enumerate", "iter", "list", "next", "reversed", "set", "sorted", "tuple", "zip",
})  # fmt: skip
# In `[*a.b]` the parser gives the star to `a` or to `a.b`, depending on what follows.
_TRANSPARENT = ("await", "parenthesized_expression", "list_splat", "dictionary_splat")
_LISTS = ("list", "set", "list_comprehension", "set_comprehension")


@dataclass(frozen=True, slots=True)
class Name:
    name: str


@dataclass(frozen=True, slots=True)
class Attribute:
    owner: "Expression"
    name: str


@dataclass(frozen=True, slots=True)
class Call:
    callee: "Expression"
    arguments: tuple["Expression", ...] = ()


@dataclass(frozen=True, slots=True)
class Subscript:
    """`owner[arguments]`, which is an item in code and a generic type in an annotation."""

    owner: "Expression"
    arguments: tuple["Expression", ...]


@dataclass(frozen=True, slots=True)
class Either:
    """`first or second`, `first if ... else second`, or the union `first | second`."""

    first: "Expression"
    second: "Expression"


@dataclass(frozen=True, slots=True)
class ListOf:
    item: "Expression"


@dataclass(frozen=True, slots=True)
class LoopItem:
    """What a `for` loop takes from `items`."""

    items: "Expression"


@dataclass(frozen=True, slots=True)
class Unpacked:
    """One of the values in `a, b = whole`."""

    whole: "Expression"
    index: int


@dataclass(frozen=True, slots=True)
class Entered:
    """What `with manager as name` binds."""

    manager: "Expression"


Expression = (
    Name | Attribute | Call | Subscript | Either | ListOf | LoopItem | Unpacked | Entered | None
)


def read_expression(file: ParsedFile, node: Node | None) -> Expression:
    """Return the expression that a node of code stands for."""
    return _read(file, node, _MAX_DEPTH, is_annotation=False)


@lru_cache(maxsize=2**14)
def read_annotation(code: str) -> Expression:
    """Return the expression of an annotation, in which a string stands for the code inside it."""
    # In brackets, the parser gives an annotation the same nodes as any other code.
    file = ParsedFile(f"({code})")
    if file.root.has_error or not file.root.children:
        return None
    return _read(file, file.root.children[0].children[0], _MAX_DEPTH, is_annotation=True)


def last_name(expression: Expression) -> str | None:
    """Return `b` for both `b` and `a.b`."""
    return expression.name if isinstance(expression, Name | Attribute) else None


def _read(file: ParsedFile, node: Node | None, depth: int, *, is_annotation: bool) -> Expression:
    if node is None or depth == 0:
        return None
    kind = node.type
    if kind == "identifier":
        return Name(file.source(node))

    def read(child: Node | None) -> Expression:
        return _read(file, child, depth - 1, is_annotation=is_annotation)

    field = node.child_by_field_name
    if kind == "attribute":
        owner = read(field("object"))
        return Attribute(owner, file.field(node, "attribute") or "") if owner else None
    if kind == "call":
        callee = read(field("function"))
        listed = field("arguments") if last_name(callee) in _CALLS_ON_ARGUMENTS else None
        return Call(callee, tuple(map(read, parts_of(listed)))) if callee else None
    if kind == "subscript":
        indexes = node.children_by_field_name("subscript")
        if indexes and indexes[0].type == "slice":
            return read(field("value"))
        return Subscript(read(field("value")), tuple(map(read, indexes)))
    if kind == "boolean_operator" or (
        kind == "binary_operator" and file.field(node, "operator") == "|"
    ):
        return Either(read(field("left")), read(field("right")))
    if kind == "string" and is_annotation:
        return read_annotation(file.source(node).strip("'\""))
    if kind in ("conditional_expression", *_TRANSPARENT, *_LISTS) and (parts := parts_of(node)):
        if kind == "conditional_expression":
            return Either(read(parts[0]), read(parts[-1]))
        if kind in _TRANSPARENT or parts[0].type == "list_splat":
            return read(parts[0])
        return ListOf(read(parts[0]))
    return None
