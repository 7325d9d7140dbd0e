"""List the names that the body of a module or class binds, with no help from an analyzer."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from .parsed_file import DEFINITIONS, ParsedFile, Position, undecorated

IMPORTS = ("import_statement", "import_from_statement", "future_import_statement")

# The statements and clauses whose blocks bind names in the scope around them.
_COMPOUND = (
    "block", "if_statement", "elif_clause", "else_clause", "try_statement", "except_clause",
    "finally_clause", "with_statement",
)  # fmt: skip
_TYPE_CHECKING = re.compile(r"(?P<negated>not )?(?:\w+\.)?(?:TYPE_CHECKING|MYPY)")


class Import(NamedTuple):
    """What an import binds: a module, perhaps with leading dots, or else one of its names."""

    module: str
    name: str | None = None


class Binding(NamedTuple):
    """One binding of a name.

    Attributes:
        position: Where the name stands.
        imported: What it is bound to, if it is in an import.
        is_stand_in: Whether it only applies when a `try` fails, or when no types are checked.
    """

    position: Position
    imported: Import | None
    is_stand_in: bool


class Namespace:
    """The definitions, plain assignments and imports of a body, those under `if` and `try` included.

    It keeps no part of the syntax tree, and so takes little memory.

    Attributes:
        star_imports: The line and the module of each `from ... import *`, in order.
        exports: The strings in `__all__`, or None unless one plain list of strings gives them all.
    """

    def __init__(self, file: ParsedFile, body: Node) -> None:
        self.star_imports: list[tuple[int, str]] = []
        self.exports: frozenset[str] | None = None
        self._bindings: dict[str, list[Binding]] = defaultdict(list)
        for statement, is_stand_in in _simple_statements(file, body, is_stand_in=False):
            if statement.type in IMPORTS and statement.children[-1].type == "wildcard_import":
                module = file.field(statement, "module_name") or ""
                self.star_imports.append((statement.start_point.row + 1, module))
            for name in _bound_names(statement):
                imported = imported_by(file, name, statement) if statement.type in IMPORTS else None
                binding = Binding(file.position(name), imported, is_stand_in)
                self._bindings[file.source(name)].append(binding)
                if file.source(name) == "__all__" and file.text.count("__all__") == 1:
                    self.exports = _strings(file, statement.children[0].children[-1])

    def binding(self, name: str, above: int | None = None) -> Binding | None:
        """Return the binding of a name that holds at the body's end, or above a line of it."""
        bindings = [
            binding
            for binding in self._bindings.get(name, ())
            if above is None or binding.position[0] < above
        ]
        return max(bindings, key=lambda it: (not it.is_stand_in, it.position), default=None)


def class_body_at(file: ParsedFile, line: int, column: int) -> Node | None:
    """Return the body of the class whose name is at a position, or None if no class's name is."""
    name = file.node_at(line, column)
    if name is None or name.parent is None or name.parent.type != "class_definition":
        return None
    return name.parent.child_by_field_name("body")


def imported_by(file: ParsedFile, name: Node, statement: Node) -> Import:
    """Return what a name in an import statement stands for."""
    module = statement.child_by_field_name("module_name")
    if module and name.start_byte < module.end_byte:
        return Import(file.between(module.start_byte, name.end_byte))
    item = name.parent or name
    if item.type == "aliased_import":
        imported = file.field(item, "name") or ""
    else:
        imported = file.between(item.start_byte, name.end_byte)
    if statement.type == "import_statement":
        return Import(imported)
    return Import(file.source(module) if module else "__future__", imported)


def is_hidden_from_type_checkers(file: ParsedFile, branch: Node, statement: Node) -> bool:
    """Return whether a branch is under `if not TYPE_CHECKING`, or after `if TYPE_CHECKING`."""
    if statement.type != "if_statement":
        return False
    condition = _TYPE_CHECKING.fullmatch(file.field(statement, "condition") or "")
    return condition is not None and (branch.type == "block") == bool(condition["negated"])


def _simple_statements(
    file: ParsedFile, node: Node, is_stand_in: bool
) -> Iterator[tuple[Node, bool]]:
    """Yield the statements of one scope in order, each with whether its bindings are stand-ins."""
    for child in node.named_children:
        if child.type in _COMPOUND:
            is_hidden = is_hidden_from_type_checkers(file, child, node)
            stands_in = is_stand_in or is_hidden or child.type == "except_clause"
            yield from _simple_statements(file, child, stands_in)
        else:
            yield undecorated(child), is_stand_in


def _bound_names(statement: Node) -> Iterator[Node]:
    if statement.type in DEFINITIONS:
        yield from statement.children_by_field_name("name")
    elif statement.type in IMPORTS:
        for item in statement.children_by_field_name("name"):
            yield item.child_by_field_name("alias") or item.children[0]
    elif statement.type == "expression_statement":
        assignment: Node | None = statement.children[0]
        while assignment and assignment.type == "assignment":
            if assignment.children[0].type == "identifier":
                yield assignment.children[0]
            assignment = assignment.child_by_field_name("right")


def _strings(file: ParsedFile, value: Node) -> frozenset[str] | None:
    """Return the items of a list or tuple that holds only strings, and None for any other value."""
    items = [item for item in value.named_children if not item.is_extra]
    if value.type not in ("list", "tuple") or any(item.type != "string" for item in items):
        return None
    return frozenset(file.source(item).strip("'\"") for item in items)
