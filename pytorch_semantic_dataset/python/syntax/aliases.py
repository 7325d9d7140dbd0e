"""Tell from its syntax whether an assignment gives another name to a type or to a definition."""

import re

from tree_sitter import Node

from .excerpts import whole_line
from .parsed_file import ParsedFile
from .tree import Position, parts_of

_DOTTED_NAME = re.compile(r"\w+(?:\.\w+)*")
_BUILT_IN_TYPES = frozenset({
    "None", "bool", "bytes", "complex", "dict", "float", "frozenset", "int", "list", "object", "set",
    "str", "tuple", "type",
})  # fmt: skip
# With a subscript, these can only be types.
_GENERICS = _BUILT_IN_TYPES | {
    "Annotated", "AsyncIterable", "AsyncIterator", "Awaitable", "Callable", "Collection", "Coroutine",
    "DefaultDict", "Dict", "FrozenSet", "Generator", "Iterable", "Iterator", "List", "Literal",
    "Mapping", "MutableMapping", "MutableSequence", "Optional", "Sequence", "Set", "Tuple", "Type",
    "Union",
}  # fmt: skip
# A longer value is a table, and is not read.
_MAX_VALUE_BYTES = 4000


def aliased_type(file: ParsedFile, assignment: Node) -> str | None:
    """Return the type that an assignment or a `type` statement is an alias of, if it surely is one."""
    value = _value(assignment)
    if value is None:
        return None
    if assignment.type == "type_alias_statement":
        is_alias = True
    elif annotation := file.field(assignment, "type"):
        is_alias = _is_type_alias_annotation(annotation)
    else:
        is_alias = _is_surely_a_type(file, value)
    return whole_line(file, value.start_byte, value.end_byte) if is_alias else None


def aliased_name(file: ParsedFile, assignment: Node) -> str | None:
    """Return the `other.name` of an assignment like `alias = other.name`, and None for any other.

    With an annotation it declares a variable, whose first value says little.
    """
    value = _value(assignment)
    if value is None or value.type not in ("identifier", "attribute"):
        return None
    annotation = file.field(assignment, "type")
    if annotation and not _is_type_alias_annotation(annotation):
        return None
    name = file.source(value)
    return name if _DOTTED_NAME.fullmatch(name) else None


def assigned_value(file: ParsedFile, position: Position) -> str | None:
    """Return the value that the name at a position is given, unless it is declared as a variable."""
    name = file.node_at(*position)
    assignment = name.parent if name else None
    if assignment is None or assignment.type != "assignment":
        return None
    annotation, value = file.field(assignment, "type"), _value(assignment)
    if value is None or (annotation and not _is_type_alias_annotation(annotation)):
        return None
    return whole_line(file, value.start_byte, value.end_byte)


def _value(assignment: Node) -> Node | None:
    """Return the value at the end of `a = b = value`, without any brackets around it."""
    value = assignment.child_by_field_name("right")
    while value and value.type in ("assignment", "parenthesized_expression"):
        inner = parts_of(value)
        value = inner[-1] if inner else None
    return value if value and value.end_byte - value.start_byte <= _MAX_VALUE_BYTES else None


def _is_type_alias_annotation(annotation: str) -> bool:
    return annotation.strip("'\"").rpartition(".")[2].lstrip("_") == "TypeAlias"


def _is_surely_a_type(file: ParsedFile, value: Node) -> bool:
    """Return whether a value is like `Optional[Box]`, or a union with a part that must be a type."""
    if value.type == "subscript":
        generic = file.source(value.children[0])
        module, _, name = generic.rpartition(".")
        # `row.list[0]` is somebody's attribute, and `list[0]` somebody's variable.
        is_index = value.named_children[-1].type in ("integer", "slice", "unary_operator")
        is_typing = name[:1].isupper() and name in _GENERICS
        return is_typing or (name in _BUILT_IN_TYPES and not module and not is_index)
    while value.type == "binary_operator" and file.field(value, "operator") == "|":
        value, last = value.children[0], value.children[-1]
        for part in (last, value):
            if part.type == "subscript" and _is_surely_a_type(file, part):
                return True
            if part.type in ("identifier", "none") and file.source(part) in _BUILT_IN_TYPES:
                return True
    return False
