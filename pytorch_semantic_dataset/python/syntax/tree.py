"""A text and its tree-sitter tree.

tree-sitter counts in bytes, and its rows start at 0. This module turns those into the positions
that the rest of the package uses: lines from 1, and columns and offsets in characters.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate

from tree_sitter import Node

from .parser import captures, parse

# A line, from 1, and a column in characters, from 0.
Position = tuple[int, int]

# The types of the nodes that define a function or class, and of those that import.
DEFINITIONS = ("function_definition", "class_definition")
IMPORTS = ("import_statement", "import_from_statement", "future_import_statement")


class SyntaxTree:
    """A text and its syntax tree. A text with syntax errors is parsed as far as it can be.

    Attributes:
        text: The text, whose lines end in line feeds.
        lines: Its lines, without their ends.
        data: The text in UTF-8, which is what nodes count in.
        root: The tree's `module` node.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        # `splitlines` would also split at form feeds.
        self.lines = text.split("\n")
        self.data = text.encode()
        self.root = parse(self.data)
        # In most files a byte is a character, and nothing has to be converted.
        self._is_ascii = text.isascii()

    @cached_property
    def line_starts(self) -> list[int]:
        """The character offset at which each line begins."""
        return [0, *accumulate(len(line) + 1 for line in self.lines[:-1])]

    def position(self, node: Node) -> Position:
        """Return the position at which a node begins."""
        row, column = node.start_point
        return row + 1, column if self._is_ascii else self._column(node.start_byte, row, column)

    def end_position(self, node: Node) -> Position:
        """Return the position just after a node."""
        row, column = node.end_point
        return row + 1, column if self._is_ascii else self._column(node.end_byte, row, column)

    def span(self, node: Node) -> tuple[int, int]:
        """Return the character offsets at which a node begins and ends."""
        (first, start), (last, end) = self.position(node), self.end_position(node)
        return self.line_starts[first - 1] + start, self.line_starts[last - 1] + end

    def _column(self, byte: int, row: int, byte_column: int) -> int:
        if self.lines[row].isascii():
            return byte_column
        return len(self.between(byte - byte_column, byte))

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
        if self._is_ascii:
            return self.text[node.start_byte : node.end_byte]
        return self.between(node.start_byte, node.end_byte)

    def between(self, start_byte: int, end_byte: int) -> str:
        """Return the code between two byte offsets."""
        return self.data[start_byte:end_byte].decode(errors="replace")

    def field(self, node: Node, name: str) -> str | None:
        """Return the code of the child that fills a node's field, or None if there is none."""
        child = node.child_by_field_name(name)
        return self.source(child) if child else None

    def import_statements(self) -> list[Node]:
        """Return the import statements at any depth, in no fixed order."""
        patterns = " ".join(f"({kind}) @import" for kind in IMPORTS)
        return captures(patterns, self.root).get("import", [])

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


def undecorated(statement: Node) -> Node:
    """Return the function or class of a decorated definition, and any other statement as it is."""
    return statement.child_by_field_name("definition") or statement


def ancestors(node: Node) -> Iterator[Node]:
    """Yield the nodes around a node, from its parent outwards."""
    parent = node.parent
    while parent:
        yield parent
        parent = parent.parent


def parts_of(node: Node | None) -> list[Node]:
    """Return a node's named children, without comments."""
    return [child for child in node.named_children if not child.is_extra] if node else []


def pattern_parts(case: Node) -> Iterator[Node]:
    """Yield every node of a `case` clause's pattern, each before those inside it."""
    pending = [child for child in reversed(case.children) if child.type == "case_pattern"]
    while pending:
        part = pending.pop()
        yield part
        pending += reversed(part.children)


def alias_parts(statement: Node) -> tuple[Node, Node | None]:
    """Return the name that a `type` statement binds, and its list of type parameters if it has one."""
    left = statement.named_children[0].children[0]
    return (left.children[0], left.children[-1]) if left.type == "generic_type" else (left, None)


def header_colon(node: Node) -> Node | None:
    """Return the colon before the block of a statement or clause, if it has one."""
    return next((child for child in node.children if child.type == ":"), None)


def right_side(assignment: Node) -> Node | None:
    """Return the value at the end of `a = b = value`, or None if there is only an annotation."""
    value = assignment.child_by_field_name("right")
    while value and value.type == "assignment":
        value = value.child_by_field_name("right")
    return value
