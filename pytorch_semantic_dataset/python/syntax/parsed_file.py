"""A parsed file, with its scope table and its identifiers."""

import re
from copy import copy
from functools import cached_property
from typing import Literal, NamedTuple

from tree_sitter import Node

from ..target import KEYWORDS
from .scope_table import ScopeTable
from .scopes import Binding, Scope
from .tree import Position, SyntaxTree

Role = Literal["name", "binding", "member", "keyword", "dotted", "outer", "callee", "called"]

# An identifier's role by its parent's type, and by the field that it fills there. Which ones are
# bindings is for the scope table to say.
_ROLES: dict[tuple[str, str | None], Role] = {
    ("attribute", "attribute"): "member",
    ("member_type", None): "member",
    # In `case Dot(x=0)`, the `x` is an attribute of the class.
    ("keyword_pattern", None): "member",
    ("keyword_argument", "name"): "keyword",
    ("dotted_name", None): "dotted",
    ("aliased_import", "alias"): "dotted",
    ("global_statement", None): "outer",
    ("nonlocal_statement", None): "outer",
}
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
            Two more stand only in questions to pyrefly. For a "callee" they are about the signature
            of its call, and for a "called" one about the object itself.
        scope: A number that is equal for identifiers that look names up in the same scopes. It is
            the number of the first scope in the file's table that may have the name.
        owner: The name of the class around it, if any.
    """

    name: str
    start: int
    line: int
    column: int
    role: Role
    scope: int
    owner: str | None

    @property
    def end(self) -> int:
        return self.start + len(self.name)

    @property
    def position(self) -> Position:
        return self.line, self.column


class ParsedFile(SyntaxTree):
    """A syntax tree, and what is read from it on demand. `is_stub` tells that it is a `.pyi` file's."""

    def __init__(self, text: str, *, is_stub: bool = False) -> None:
        super().__init__(text)
        self.is_stub = is_stub
        # The tables get a copy, since a cycle would keep the tree in memory until the collector runs.
        self._bare_tree: SyntaxTree = copy(self)
        self._partial_tables: dict[Node, ScopeTable[Binding]] = {}

    @cached_property
    def scopes(self) -> ScopeTable[Binding]:
        return ScopeTable(self._bare_tree, Scope("module"), Binding)

    def scopes_around(self, position: Position) -> ScopeTable[Binding]:
        """Return a table with at least the module's statement that holds a position.

        That is enough to tell the scope of a name there, and spares reading all of a long stub.
        """
        # Where the whole table has been built, it costs nothing.
        if "scopes" in vars(self):
            return self.scopes
        node = self.node_at(*position)
        statement = self.root.child_with_descendant(node) if node and node != self.root else None
        if statement is None:
            return self.scopes
        if statement not in self._partial_tables:
            table = ScopeTable(self._bare_tree, Scope("module"), Binding, statement)
            self._partial_tables[statement] = table
        return self._partial_tables[statement]

    @cached_property
    def overloaded_names(self) -> set[str]:
        """The names of the functions that are decorated with `overload`."""
        return set(_OVERLOADED.findall(self.text))

    def identifiers(self) -> list[Identifier]:
        """Return every identifier, in the order of the text."""
        # To get over a syntax error, the parser may take a keyword for a name.
        if self.root.has_error:
            return [one for one in self._identifiers if not self._is_keyword(one)]
        return list(self._identifiers)

    @cached_property
    def _identifiers(self) -> list[Identifier]:
        bindings = {
            binding.position: binding
            for binding in self.scopes.bindings()
            if binding.kind != "import"
        }
        found = []
        # The walk is a loop, because recursion overflows on a long expression.
        cursor, parents = self.root.walk(), [""]
        while True:
            node = cursor.node
            assert node is not None
            node_type = node.type
            if node_type == "identifier":
                # The parser makes up a missing identifier to get over a syntax error.
                if not node.is_missing:
                    role = _ROLES.get((parents[-1], cursor.field_name), "name")
                    if role == "dotted" and parents[-2].endswith("_pattern"):
                        role = "member" if node.prev_sibling else "name"
                    found.append(self._identifier(node, role, bindings))
            elif cursor.goto_first_child():
                parents.append(node_type)
                continue
            while not cursor.goto_next_sibling():
                if not cursor.goto_parent():
                    return found
                parents.pop()

    def _identifier(self, node: Node, role: Role, bindings: dict[Position, Binding]) -> Identifier:
        name, position = self.source(node), self.position(node)
        if binding := bindings.get(position):
            role, scope = "binding", binding.holder
        else:
            scope = self.scopes.scope_at(position)
            # Most names in a comprehension mean what they do around it, unless that is a class.
            while scope.kind == "comprehension" and scope.outer and scope.outer.kind != "class":
                if role == "name" and scope.latest(name, position):
                    break
                scope = scope.outer
        line, column = position
        start = self.line_starts[line - 1] + column
        owner = scope.enclosing_class
        return Identifier(
            name, start, line, column, role, scope.number, owner.names[-1] if owner else None
        )

    def _is_keyword(self, identifier: Identifier) -> bool:
        if identifier.name in ("match", "case"):
            header = _SOFT_KEYWORD.match(self.lines[identifier.line - 1])
            return header is not None and header.start("keyword") == identifier.column
        return identifier.name in KEYWORDS
