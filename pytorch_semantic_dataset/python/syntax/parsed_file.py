"""A file parsed with tree-sitter, and its identifiers.

tree-sitter counts in bytes, and its rows start at 0. This module turns those into the positions
that the rest of the package uses: lines from 1, and columns and offsets in characters.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from tree_sitter import Node

from ..target import KEYWORDS
from .parser import parse
from .roles import IRREGULAR, ROLES, Role, alias_parts, roles_within, type_parameter_names

# A line, from 1, and a column in characters, from 0.
Position = tuple[int, int]

# The types of the nodes that define a function or class, and of all that open a scope.
DEFINITIONS = ("function_definition", "class_definition")
COMPREHENSIONS = frozenset({
    "generator_expression", "list_comprehension", "set_comprehension", "dictionary_comprehension",
})  # fmt: skip
SCOPES = frozenset({*DEFINITIONS, "lambda", *COMPREHENSIONS})

# The nodes in which names are looked up in other scopes than around them.
_OWN_LOOKUP = frozenset({*SCOPES, "lambda_parameters", "type_alias_statement"})
# `match` and `case` are keywords before a name or a literal, or on a line that ends in a colon.
_SOFT_KEYWORD = re.compile(
    r"\s*(?P<keyword>match|case)\b(?: +(?!(?:and|or|if|in|is|not|for)\b)[\w'\"{]|[^=]*: *(?:#|$))"
)
_OVERLOADED = re.compile(r"overload\b.*\n(?:[ \t]*(?:[@#].*)?\n)*[ \t]*(?:async +)?def +(\w+)")


class Identifier(NamedTuple):
    """One occurrence of a name.

    Attributes:
        name: The name.
        start: Its offset in the text, in characters.
        line: Its line, from 1.
        column: Its column, in characters from 0.
        role: What the syntax does with it. A "binding" gives it a value, a "member" follows a dot
            or is a keyword in a class pattern, a "keyword" names an argument, a "dotted" one is in
            an import, and an "outer" one follows `global` or `nonlocal`. Any other is a plain "name".
        scope: A number that is equal for identifiers that look names up in the same scopes. It is
            the id of a node around the identifier, such as its function's body.
        owner: The name of the class around it, if any.
        bound_at: If it is a use of a name that a comprehension around it binds, where that happens.
    """

    name: str
    start: int
    line: int
    column: int
    role: Role
    scope: int
    owner: str | None
    bound_at: Position | None = None

    @property
    def end(self) -> int:
        return self.start + len(self.name)

    @property
    def position(self) -> Position:
        return self.line, self.column


class _Context(NamedTuple):
    """What the children of a node have in common."""

    parent: Node
    parent_type: str
    scope: int
    owner: str | None
    # The number of identifiers before the node.
    first_index: int


class _Loop(NamedTuple):
    """Where a comprehension's `for` clause begins, where its target ends, and where it ends."""

    start: Position
    target_end: Position
    end: Position


class Scopes(NamedTuple):
    """How the scopes of a file's identifiers nest.

    Attributes:
        outer: The scope around each one but the module's.
        class_bodies: Those that are the body of a class.
    """

    outer: dict[int, int]
    class_bodies: set[int]

    def lineage(self, scope: int) -> list[int]:
        """Return a scope and all around it, from the inside out."""
        found = [scope]
        while found[-1] in self.outer:
            found.append(self.outer[found[-1]])
        return found

    def class_around(self, scope: int) -> int | None:
        """Return the body of the innermost class that holds a scope, if one does."""
        return next((one for one in self.lineage(scope) if one in self.class_bodies), None)


class ParsedFile:
    """A text and its syntax tree. A text with syntax errors is parsed as far as it can be.

    Attributes:
        text: The text, whose lines end in line feeds.
        lines: Its lines, without their ends.
        root: The tree's `module` node.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        # `splitlines` would also split at form feeds.
        self.lines = text.split("\n")
        self._data = text.encode()
        self.root = parse(self._data)

    def identifiers(self) -> list[Identifier]:
        """Return every identifier, in the order of the text."""
        found, _ = self._walked
        # To get over a syntax error, the parser may take a keyword for a name.
        if self.root.has_error:
            return [identifier for identifier in found if not self._is_keyword(identifier)]
        return list(found)

    @property
    def scopes(self) -> Scopes:
        return self._walked[1]

    @cached_property
    def _walked(self) -> tuple[list[Identifier], Scopes]:
        return _IdentifierWalk(self).run()

    def _is_keyword(self, identifier: Identifier) -> bool:
        if identifier.name in ("match", "case"):
            header = _SOFT_KEYWORD.match(self.lines[identifier.line - 1])
            return header is not None and header.start("keyword") == identifier.column
        return identifier.name in KEYWORDS

    @cached_property
    def line_starts(self) -> list[int]:
        """The character offset at which each line begins."""
        return [0, *accumulate(len(line) + 1 for line in self.lines[:-1])]

    @cached_property
    def overloaded_names(self) -> set[str]:
        """The names of the functions that are decorated with `overload`."""
        return set(_OVERLOADED.findall(self.text))

    def line_of(self, character: int) -> int:
        """Return the line, from 1, that holds a character offset."""
        return bisect_right(self.line_starts, character)

    def position(self, node: Node) -> Position:
        """Return the position at which a node begins."""
        return self._position(node.start_byte, *node.start_point)

    def end_position(self, node: Node) -> Position:
        """Return the position just after a node."""
        return self._position(node.end_byte, *node.end_point)

    def _position(self, byte: int, row: int, byte_column: int) -> Position:
        if self.lines[row].isascii():
            return row + 1, byte_column
        return row + 1, len(self.between(byte - byte_column, byte))

    def node_at(self, line: int, column: int) -> Node | None:
        """Return the smallest node that holds the character at a position."""
        if line > len(self.lines):
            return None
        byte_column = len(self.lines[line - 1][:column].encode())
        return self.root.descendant_for_point_range(
            (line - 1, byte_column), (line - 1, byte_column + 1)
        )

    def lineage(self, node: Node) -> list[Node]:
        """Return a node and all that are around it, from the inside out.

        This is quicker than asking for one parent after another, as each is found from the root.
        """
        found = [self.root]
        while found[-1] != node and (child := found[-1].child_with_descendant(node)):
            found.append(child)
        return found[::-1]

    def source(self, node: Node) -> str:
        """Return a node's code."""
        return self.between(node.start_byte, node.end_byte)

    def between(self, start_byte: int, end_byte: int) -> str:
        """Return the code between two byte offsets."""
        return self._data[start_byte:end_byte].decode(errors="replace")

    def field(self, node: Node, name: str) -> str | None:
        """Return the code of the child that fills a node's field, or None if there is none."""
        child = node.child_by_field_name(name)
        return self.source(child) if child else None

    def statements(self) -> Iterator[Node]:
        """Yield every statement and clause, at any depth and in no fixed order."""
        pending = [self.root]
        while pending:
            node = pending.pop()
            for child in node.named_children:
                if node.type in ("module", "block") or child.type.endswith("_clause"):
                    yield child
                    pending.append(child)
                elif child.type in ("block", *DEFINITIONS):
                    pending.append(child)


class _IdentifierWalk:
    """One pass over a tree, which gives each identifier its role and scope."""

    def __init__(self, file: ParsedFile) -> None:
        self._file = file
        # In most files a byte is a character, and nothing has to be converted.
        self._is_ascii = file.text.isascii()
        self._found: list[Identifier] = []
        # For the scope of a header, the scope in which its bindings take effect.
        self._binding_scopes: dict[int, int] = {}
        self._outer_scopes: dict[int, int] = {}
        self._class_bodies: set[int] = set()
        # The roles and scopes that do not follow from an identifier's parent, by its node's id.
        self._roles: dict[int, Role] = {}
        self._scopes: dict[int, int] = {}

    def run(self) -> tuple[list[Identifier], Scopes]:
        root = self._file.root
        contexts = [_Context(root, parent_type="", scope=root.id, owner=None, first_index=0)]
        # The walk is a loop, because recursion overflows on a long expression.
        cursor = root.walk()
        while True:
            node = cursor.node
            assert node is not None
            if node.type == "identifier":
                # The parser makes up a missing identifier to get over a syntax error.
                if not node.is_missing:
                    self._found.append(self._identifier(node, cursor.field_name, contexts[-1]))
            elif cursor.goto_first_child():
                contexts.append(self._enter(node, contexts[-1]))
                continue
            while not cursor.goto_next_sibling():
                if not cursor.goto_parent():
                    return self._found, Scopes(self._outer_scopes, self._class_bodies)
                finished = contexts.pop()
                if finished.parent_type in COMPREHENSIONS:
                    self._leave_comprehension(finished, contexts[-1])

    def _identifier(self, node: Node, field: str | None, context: _Context) -> Identifier:
        file = self._file
        role = self._roles.get(node.id) or ROLES.get((context.parent_type, field), "name")
        scope = context.scope
        if role == "binding":
            scope = self._scopes.get(node.id) or self._binding_scopes.get(scope, scope)
        if self._is_ascii:
            start, (row, column) = node.start_byte, node.start_point
            line, name = row + 1, file.text[start : node.end_byte]
        else:
            line, column = file.position(node)
            start, name = file.line_starts[line - 1] + column, file.source(node)
        return Identifier(name, start, line, column, role, scope, context.owner)

    def _enter(self, node: Node, outer: _Context) -> _Context:
        """Return the context inside a node."""
        node_type, scope, owner = node.type, outer.scope, outer.owner
        # A header is a scope apart from its body, because defaults do not see the parameters.
        if outer.parent_type in DEFINITIONS:
            scope = node.id
            if node_type == "parameters" and (body := outer.parent.child_by_field_name("body")):
                self._binding_scopes[scope] = body.id
            elif node_type == "type_parameter":
                self._declare(type_parameter_names(node), outer.parent.id)
            elif node_type == "block" and outer.parent_type == "class_definition":
                self._class_bodies.add(scope)
                owner = self._file.field(outer.parent, "name")
        elif node_type in IRREGULAR:
            self._roles.update((name.id, role) for name, role in roles_within(node))
        elif node_type in _OWN_LOOKUP:
            scope = node.id
            # A definition binds its name around itself, and a lambda its parameters in its body.
            if node_type in DEFINITIONS or node_type == "lambda_parameters":
                self._binding_scopes[scope] = outer.scope
            elif node_type == "type_alias_statement":
                name, parameters = alias_parts(node)
                self._declare([name], outer.scope)
                self._declare(type_parameter_names(parameters) if parameters else [], scope)
        if scope != outer.scope:
            self._outer_scopes[scope] = outer.scope
        return _Context(node, node_type, scope, owner, len(self._found))

    def _declare(self, names: Iterable[Node], scope: int) -> None:
        for name in names:
            self._roles[name.id], self._scopes[name.id] = "binding", scope

    def _leave_comprehension(self, context: _Context, outer: _Context) -> None:
        """Tie the names in a comprehension to its variables, or else to the scope around it."""
        file = self._file
        loops = [
            _Loop(file.position(clause), file.end_position(target), file.end_position(clause))
            for clause in context.parent.children
            if clause.type == "for_in_clause" and (target := clause.child_by_field_name("left"))
        ]
        if not loops:
            return
        first = loops[0]
        own = {
            index: identifier
            for index, identifier in enumerate(
                self._found[context.first_index :], context.first_index
            )
            if identifier.scope == context.scope
        }
        # The element is written first, but evaluated after all the clauses.
        in_order = sorted(own.items(), key=lambda item: item[1].position < first.start)
        # Each variable's bindings, with the position from which they hold.
        bindings: dict[str, list[tuple[Position, Position]]] = defaultdict(list)
        for index, identifier in in_order:
            position = identifier.position
            is_element = position < first.start
            loop = next((loop for loop in loops if loop.start < position < loop.target_end), None)
            if identifier.role == "binding":
                # An assignment expression binds outside the comprehension.
                if loop is None:
                    self._found[index] = identifier._replace(scope=outer.scope)
                if not is_element:
                    bindings[identifier.name].append((loop.end if loop else position, position))
                continue
            earlier = [
                bound_at
                for start, bound_at in bindings.get(identifier.name, ())
                if is_element or start <= position
            ]
            # A class's names are seen by the first iterable alone.
            sees_outer = outer.scope not in self._class_bodies or first.start < position < first.end
            if earlier and identifier.role == "name":
                self._found[index] = identifier._replace(bound_at=earlier[-1])
            elif sees_outer:
                self._found[index] = identifier._replace(scope=outer.scope)


def undecorated(statement: Node) -> Node:
    """Return the function or class of a decorated definition, and any other statement as it is."""
    return statement.child_by_field_name("definition") or statement


def ancestors(node: Node) -> Iterator[Node]:
    """Yield the nodes around a node, from its parent outwards."""
    parent = node.parent
    while parent:
        yield parent
        parent = parent.parent
