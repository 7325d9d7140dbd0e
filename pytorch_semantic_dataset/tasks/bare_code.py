"""A definition's code without its docstrings and comments, and with chosen parts replaced.

Docstrings and comments go whole, because either can repeat what a task hides in any wording. Blank
lines go too, so that nothing shows how long the hidden text was.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tree_sitter import Node

from ..python.syntax.headers import Header
from ..python.syntax.parsed_file import ParsedFile
from ..python.syntax.parser import captures

_PATTERNS = """
(comment) @comment
(string) @string
(expression_statement . [(string) (concatenated_string)] .) @docstring
(expression_statement . (parenthesized_expression [(string) (concatenated_string)]) .) @docstring
(expression_statement
  [(assignment left: (_) @_left) (augmented_assignment left: (_) @_left)]
  (#match? @_left "(^|[.])__doc__$")) @docstring
"""
# This stands for a line break inside a string while lines are dedented. No source holds it.
_HELD_BREAK = "\0"
_EMPTY_STATEMENTS = ("pass", "...")


class Edit(NamedTuple):
    """Text that takes the place of a range of bytes."""

    start: int
    end: int
    text: str


class BareCode:
    """Gives the bare code of any statement of one file. Its further `edits` apply to all of them."""

    def __init__(self, file: ParsedFile, edits: Iterable[Edit] = ()) -> None:
        self._file = file
        found = captures(_PATTERNS, file.root)
        self._docstrings = {node.id for node in found.get("docstring", ())}
        self._edits = sorted([*self._removals(found), *edits])

    def of(self, statement: Node, edits: Sequence[Edit] = ()) -> str:
        """Return a statement's code, dedented. Among edits that overlap, the outermost applies.

        One of `edits` wins over an edit of the file that has the same range.
        """
        file, start, end = self._file, statement.start_byte, statement.end_byte
        inside = self._edits[bisect_left(self._edits, (start,)) : bisect_left(self._edits, (end,))]
        pieces, done = [], start
        for edit in sorted([*edits, *inside], key=lambda edit: (edit.start, -edit.end)):
            if edit.start >= done:
                pieces += [file.between(done, edit.start), edit.text.replace("\n", _HELD_BREAK)]
                done = edit.end
        pieces.append(file.between(done, end))
        margin = file.between(start - statement.start_point.column, start)
        lines = [line.removeprefix(margin).rstrip() for line in "".join(pieces).split("\n")]
        return "\n".join(filter(None, lines)).replace(_HELD_BREAK, "\n")

    def has_body(self, header: Header) -> bool:
        """Return whether a definition holds more than its docstring, `pass` and `...`."""
        return any(
            statement.end_byte - statement.start_byte > len("pass")
            or self._file.source(statement) not in _EMPTY_STATEMENTS
            for statement in self._code_in(header.body)
        )

    def _code_in(self, block: Node | None) -> Iterator[Node]:
        for child in block.named_children if block else ():
            if not child.is_extra and child.id not in self._docstrings:
                yield child

    def _removals(self, found: dict[str, list[Node]]) -> Iterator[Edit]:
        for comment in found.get("comment", ()):
            yield Edit(comment.start_byte, comment.end_byte, "")
        docstrings = found.get("docstring", [])
        for docstring in docstrings:
            text = "..." if self._needs_stand_in(docstring) else ""
            yield Edit(docstring.start_byte, docstring.end_byte, text)
        starts = {docstring.start_byte for docstring in docstrings}
        for string in found.get("string", ()):
            if string.start_point.row != string.end_point.row and string.start_byte not in starts:
                # This edit changes nothing, but keeps the string's lines as they are.
                yield Edit(string.start_byte, string.end_byte, self._file.source(string))

    def _needs_stand_in(self, docstring: Node) -> bool:
        """Return whether the code would be invalid if nothing stood where a docstring was."""
        following = docstring.next_sibling
        if following and following.type == ";":
            return True
        is_last = following is None or following.is_extra
        return is_last and next(self._code_in(docstring.parent), None) is None
