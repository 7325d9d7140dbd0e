"""Find a file's classes and functions, and take the header of each apart."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tree_sitter import Node

from .definitions import definition_kind
from .excerpts import exact_line
from .parsed_file import ParsedFile
from .scopes import Binding

_OVERLOAD = re.compile(r"^[\w.]*overload(?:_method)?$")
_STARRED = {"list_splat_pattern": "var_positional", "dictionary_splat_pattern": "var_keyword"}
_STARS = {"var_positional": "*", "var_keyword": "**"}


class Parameter(NamedTuple):
    """A parameter as it is written.

    Attributes:
        name: Its name, without stars.
        kind: As in `inspect`: "positional_only", "positional_or_keyword", "var_positional",
            "keyword_only" or "var_keyword".
        annotation: Its annotation on one line, if it has one.
        default: Its default on one line, if it has one.
    """

    name: str
    kind: str
    annotation: str | None
    default: str | None


class Header(NamedTuple):
    """A class or function in a syntax tree.

    Attributes:
        node: Its `class_definition` or `function_definition`.
        statement: That node with its decorators, if it has any.
        names: The names of the classes and functions around it, outermost first, and then its own.
        kind: "class", "function", "method" or "property".
        decorators: The code of each decorator, on one line and without the `@`.
    """

    node: Node
    statement: Node
    names: tuple[str, ...]
    kind: str
    decorators: list[str]

    @property
    def name(self) -> str:
        return self.names[-1]

    @property
    def name_node(self) -> Node:
        return self.node.child_by_field_name("name") or self.node

    @property
    def body(self) -> Node | None:
        return self.node.child_by_field_name("body")

    @property
    def is_overload(self) -> bool:
        return any(_OVERLOAD.search(decorator) for decorator in self.decorators)


def headers(file: ParsedFile) -> Iterator[Header]:
    """Yield every class and function of a file, at any depth, in the order of the text."""
    for binding in file.scopes.bindings():
        if binding.body:
            yield header_of(file, binding, file.scopes.syntax(binding).binder)


def parameters_of(file: ParsedFile, function: Node) -> list[Parameter]:
    """Return the parameters of a function or lambda. A class has none."""
    listed = function.child_by_field_name("parameters")
    parameters: list[Parameter] = []
    kind = "positional_or_keyword"
    for node in listed.named_children if listed else ():
        if node.type == "positional_separator":
            parameters = [earlier._replace(kind="positional_only") for earlier in parameters]
        elif node.type == "keyword_separator":
            kind = "keyword_only"
        elif name := parameter_name(node):
            starred = _STARRED.get(node.type) or _STARRED.get(
                name.parent.type if name.parent else ""
            )
            annotation, default = field_line(file, node, "type"), field_line(file, node, "value")
            parameters.append(Parameter(file.source(name), starred or kind, annotation, default))
            if starred:
                kind = "keyword_only"
    return parameters


def signature_of(file: ParsedFile, function: Node) -> str:
    """Return all that follows a function's name in its header, on one line and in the usual style."""
    type_parameters = field_line(file, function, "type_parameters") or ""
    return_type = field_line(file, function, "return_type")
    return type_parameters + written_signature(parameters_of(file, function), return_type)


def signature_span(function: Node) -> tuple[int, int]:
    """Return the bytes from the start of a function's parameters to the end of its return type."""
    parameters = function.child_by_field_name("parameters") or function
    return parameters.start_byte, (
        function.child_by_field_name("return_type") or parameters
    ).end_byte


def written_signature(parameters: Sequence[Parameter], return_type: str | None) -> str:
    """Return a signature in the usual style, such as `(a, /, b: int = 1, *, c=2) -> bool`."""
    parts = []
    for parameter, earlier_kind in zip(
        parameters, [None, *(p.kind for p in parameters)], strict=False
    ):
        name, kind, annotation, default = parameter
        if earlier_kind == "positional_only" and kind != earlier_kind:
            parts.append("/")
        if kind == "keyword_only" and earlier_kind not in (kind, "var_positional"):
            parts.append("*")
        text = _STARS.get(kind, "") + name
        if annotation:
            text += f": {annotation}"
        if default:
            text += f" = {default}" if annotation else f"={default}"
        parts.append(text)
    if parameters and parameters[-1].kind == "positional_only":
        parts.append("/")
    return f"({', '.join(parts)})" + (f" -> {return_type}" if return_type else "")


def parameter_name(parameter: Node) -> Node | None:
    """Return the identifier of a child of a parameter list. A comment or a separator has none."""
    node: Node | None = parameter
    while node and node.type != "identifier":
        node = node.named_children[0] if node.named_child_count else None
    return node


def bases_of(class_node: Node) -> list[Node]:
    """Return the base classes of a class, without keywords such as `metaclass`."""
    listed = class_node.child_by_field_name("superclasses")
    others = ("keyword_argument", "dictionary_splat", "comment", "line_continuation")
    return [base for base in listed.named_children if base.type not in others] if listed else []


def field_line(file: ParsedFile, node: Node, field: str) -> str | None:
    """Return the code that fills a node's field as one line, or None if it is empty."""
    child = node.child_by_field_name(field)
    return exact_line(file.source(child)) if child else None


def last_line(node: Node) -> int:
    """Return the last line of a statement's code. The parser counts comments after it as its own."""
    while children := [child for child in node.children if not child.is_extra]:
        node = children[-1]
    return node.end_point.row + 1


def header_of(file: ParsedFile, binding: Binding, node: Node) -> Header:
    """Return the header of a class or function, given its binding and its node."""
    parent = node.parent
    statement = parent if parent and parent.type == "decorated_definition" else node
    decorators = [
        exact_line(file.source(child.named_children[0]))
        for child in statement.children
        if child.type == "decorator" and child.named_child_count
    ]
    is_in_class = binding.scope.kind == "class"
    return Header(
        node=node,
        statement=statement,
        names=(*binding.scope.names, binding.name),
        kind=definition_kind(node, [f"@{code}" for code in decorators], is_in_class=is_in_class),
        decorators=decorators,
    )
