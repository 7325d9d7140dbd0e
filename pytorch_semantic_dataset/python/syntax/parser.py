"""Parse Python with tree-sitter, around the gaps in its grammar.

Some valid code is misread, so the parser is given a repaired copy of it. A repair keeps every byte
offset, row and column. The tree therefore fits the original text, from which all code must be read.
"""

import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise

import tree_sitter_python
from tree_sitter import Language, Node, Parser, Query, QueryCursor, Range

from .strings_and_comments import STRING

_PYTHON = Language(tree_sitter_python.language())
# `type(self).count = 0` would be read as a `type` statement, in which a name follows the keyword.
# And `print >> file` would be a statement of Python 2. Each gets another last letter.
_TYPE_AS_NAME, _PRINT_AS_NAME = (
    re.compile(rb"type(?=[ \t]*[(\[])"),
    re.compile(rb"print(?=[ \t]*>>)"),
)
# In `return a, *(b or c)`, the grammar wants a name after the star.
_STAR_BEFORE_VALUE = re.compile(rb"((?:[,=\[]|\b(?:return|yield|in))\s*)\*(?= *[(\[{'\"])")
# `match [v]:` and a `case [a]: ...` below it would be read as one annotated assignment to `match[v]`.
_BRACKET_AFTER_MATCH = re.compile(rb"match(?:[ \t]|\\\n)*(?=[(\[])")
_FIRST_CASE = re.compile(rb"case\b")
_TOKEN = re.compile(
    STRING.encode()
    + rb"|\\\n"
    # A line break, with the comments before it and the blank lines and indentation after it.
    + rb"|(?P<gap>(?:(?:\#[^\n]*)?\n(?P<indent>[ \t\f]*))+)|\#[^\n]*"
    + rb"|(?P<type_parameters>\b(?:def|class|type)[ \t]+\w+[ \t]*\[)"
    + rb"|(?P<opener>[(\[{])|(?P<closer>[)\]}])|(?P<equals>=)",
    re.DOTALL,
)


def parse(data: bytes) -> Node:
    """Return the `module` node of UTF-8 code. Code with errors is parsed as far as it can be."""
    data = _PRINT_AS_NAME.sub(b"prin_", _TYPE_AS_NAME.sub(b"typ_", data))
    root = Parser(_PYTHON).parse(data).root_node
    if brackets := list(_misread_subjects(data, root)):
        # Before a brace, `match` can only be the keyword.
        braced = bytearray(data)
        for opener, closer in brackets:
            braced[opener], braced[closer] = b"{}"
        data = bytes(braced)
        root = Parser(_PYTHON).parse(data).root_node
    if not root.has_error:
        return root
    misread = list(_misread_tokens(data))
    repaired = bytearray(_STAR_BEFORE_VALUE.sub(rb"\1 ", data))
    if not misread and repaired == data:
        return root
    for token in misread:
        # A type parameter's default passes for its bound, and two lines become one.
        replacement = b":" if token["equals"] else b" " * len(token[0])
        repaired[token.start() : token.end()] = replacement
    ranges = _true_ranges(data, [token.end() for token in misread])
    return Parser(_PYTHON, included_ranges=ranges).parse(bytes(repaired)).root_node


def captures(patterns: str, root: Node) -> dict[str, list[Node]]:
    """Return the nodes that a query in tree-sitter's language captures, by the names of the captures."""
    return QueryCursor(_query(patterns)).captures(root)


def _misread_subjects(data: bytes, root: Node) -> Iterator[tuple[int, int]]:
    """Yield the offsets of the first pair of brackets after each keyword `match` that passed for a name."""
    for keyword in _BRACKET_AFTER_MATCH.finditer(data):
        start = keyword.start()
        if data[data.rfind(b"\n", 0, start) + 1 : start].strip():
            continue
        node = root.descendant_for_byte_range(start, start + 1)
        if node is None or node.type != "identifier":
            continue
        depth, closer = 0, None
        for token in _TOKEN.finditer(data, keyword.end()):
            kind = token.lastgroup
            depth += (kind == "opener") - (kind == "closer")
            if depth == 0 and closer is None:
                closer = token.start()
            if depth < 0 or (depth == 0 and kind == "gap"):
                has_colon = data[start : token.start()].rstrip().endswith(b":")
                if closer and has_colon and _FIRST_CASE.match(data, token.end()):
                    yield keyword.end(), closer
                break


def _misread_tokens(data: bytes) -> Iterator[re.Match[bytes]]:
    """Yield the valid tokens that the grammar takes for errors, all of which are between brackets.

    They are the `=` before a type parameter's default, and the break before a line that is indented
    less than its statement. Brackets that never close are a real error, and are left as they are.
    """
    opened: list[str] = []
    pending: list[re.Match[bytes]] = []
    statement_indent = 0
    for token in _TOKEN.finditer(data):
        kind = token.lastgroup
        if kind in ("opener", "type_parameters"):
            opened.append(kind)
        elif kind == "closer" and opened:
            opened.pop()
            if not opened:
                yield from pending
                pending = []
        elif kind == "equals" and opened == ["type_parameters"]:
            pending.append(token)
        elif kind == "gap" and not opened:
            statement_indent = len(token["indent"].expandtabs())
        elif kind == "gap" and _least_indent(token[0]) < statement_indent:
            pending.append(token)


def _least_indent(gap: bytes) -> int:
    """Return the least indentation of the comments in a gap and of the code after it."""
    *between, last = gap.expandtabs().split(b"\n")[1:]
    comments = [line for line in between if line.strip()]
    return min(len(line) - len(line.lstrip()) for line in [*comments, last])


def _true_ranges(data: bytes, offsets: list[int]) -> list[Range]:
    """Return the text as ranges that meet at these offsets, each with its true row and column.

    The parser takes a range's position on trust, so it counts the line breaks that it is not shown.
    """
    ranges = []
    start_point = (0, 0)
    for start, end in pairwise([0, *offsets, len(data)]):
        row = start_point[0] + data.count(b"\n", start, end)
        end_point = row, end - data.rfind(b"\n", 0, end) - 1
        ranges.append(Range(start_point, end_point, start, end))
        start_point = end_point
    return ranges


@cache
def _query(patterns: str) -> Query:
    return Query(_PYTHON, patterns)
