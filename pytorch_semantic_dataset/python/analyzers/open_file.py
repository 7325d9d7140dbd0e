"""Ask an analyzer about a file, in another text wherever it would be slow or wrong on the file's own.

Wide expressions: to find a position, an analyzer passes over all the items of a list, call or sum, so
asking about each item takes quadratic time. The answer for an item does not depend on its neighbours,
though. So it is asked about in a copy that leaves most of them out, and keeps every line and column.

Keywords of class patterns: analyzers take the `x` in `case Dot(x=0)` for a variable or a parameter. It
is an attribute of an instance, so it is asked about as `Dot().x`, on a line that is added at the end.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, TypeVar

from tree_sitter import Node

from ..syntax.parsed_file import Identifier, ParsedFile
from ..syntax.tree import Position, parts_of, pattern_parts
from .resolver import Resolver

T = TypeVar("T")

# An expression with more items than the first number is cut into parts of the second.
_WIDE_ITEMS = 2000
_ITEMS_AT_ONCE = 500
_SEQUENCES = ("list", "tuple", "set", "dictionary", "argument_list", "expression_list")

_MAY_HAVE_PATTERNS = re.compile(r"\n[ \t]+case\b")


class _Part(NamedTuple):
    """The items of a wide expression from `start` to `end`, and the bounds of the whole.

    All four are character offsets, each at the end of an item.
    """

    first_item_end: int
    start: int
    end: int
    last_item_end: int


class OpenFile:
    """A file that is open in a resolver, which is shown the right part of it for each question."""

    def __init__(self, resolver: Resolver, file: Path, parsed: ParsedFile) -> None:
        self._resolver = resolver
        self._file = file
        self._text = parsed.text
        self._parts = sorted(_parts(parsed))
        self._probes = keyword_probes(parsed)
        self._shown = parsed.text
        resolver.open(file, parsed.text)

    def ask(
        self, question: Callable[[Sequence[Identifier]], list[T]], identifiers: list[Identifier]
    ) -> dict[Identifier, T]:
        """Return the answer for each identifier to a `question`, which is a method of the resolver."""
        by_part: dict[_Part | None, list[Identifier]] = defaultdict(list)
        keywords: dict[Identifier, Identifier] = {}
        for identifier in identifiers:
            if stand_in := self._probes.stand_ins.get(identifier.position):
                keywords[identifier] = stand_in
            else:
                by_part[self._part_at(identifier.start)].append(identifier)
        answers: dict[Identifier, T] = {}
        for part, in_part in by_part.items():
            self._show(self._text_for(part))
            answers.update(zip(in_part, question(in_part), strict=True))
        if keywords:
            self._show(self._probes.text)
            answers.update(zip(keywords, question(list(keywords.values())), strict=True))
        return answers

    def _show(self, text: str) -> None:
        if text != self._shown:
            self._resolver.open(self._file, text)
            self._shown = text

    def _part_at(self, offset: int) -> _Part | None:
        """Return the part that holds a character offset, or None outside all wide expressions."""
        index = bisect_right(self._parts, offset, key=lambda part: part.start) - 1
        return self._parts[index] if index >= 0 and offset < self._parts[index].end else None

    def _text_for(self, part: _Part | None) -> str:
        """Return the text with the other parts of this part's expression blanked.

        The first item always stays, since a statement may begin with it.
        """
        text = self._text
        if part is None:
            return text
        return (
            text[: part.first_item_end]
            + _blanked(text[part.first_item_end : part.start])
            + text[part.start : part.end]
            + _blanked(text[part.end : part.last_item_end])
            + text[part.last_item_end :]
        )


def _blanked(code: str) -> str:
    """Return white space that ends at the same line and column as `code`, and does not end the statement."""
    return "\\\n" * code.count("\n") + " " * len(code.rpartition("\n")[2])


def _parts(parsed: ParsedFile) -> Iterator[_Part]:
    """Yield the parts of each wide expression that does not stand inside another."""

    def end_of(node: Node) -> int:
        line, column = parsed.end_position(node)
        return parsed.line_starts[line - 1] + column

    pending = [parsed.root]
    while pending:
        node = pending.pop()
        items = _items(node)
        # With an assignment expression, one item can bind a name for a later one.
        if len(items) > _WIDE_ITEMS and not node.has_error and ":=" not in parsed.source(node):
            boundary_items = [*items[:-1:_ITEMS_AT_ONCE], items[-1]]
            ends = [end_of(item) for item in boundary_items]
            for start, end in pairwise(ends):
                yield _Part(ends[0], start, end, ends[-1])
        else:
            children = items or node.children
            pending += [child for child in children if child.descendant_count > _WIDE_ITEMS]


def _items(node: Node) -> list[Node]:
    """Return the items of a sequence, the operands of a chain of arithmetic, or else nothing."""
    if node.type in _SEQUENCES:
        return parts_of(node)
    operands: list[Node] = []
    while node.type == "binary_operator":
        operands.append(node.children[-1])
        node = node.children[0]
    return [node, *reversed(operands)] if operands else []


# Keywords of class patterns.


class KeywordProbes(NamedTuple):
    """A text with the added lines, and the identifier there for each keyword's position."""

    text: str
    stand_ins: dict[Position, Identifier]


def keyword_probes(parsed: ParsedFile) -> KeywordProbes:
    """Return the probes for all keywords of a file's class patterns."""
    text, line = parsed.text, len(parsed.lines)
    probes: dict[tuple[str, str], Identifier] = {}
    stand_ins = {}
    for position, class_name, name in sorted(_keywords(parsed)):
        if (class_name, name) not in probes:
            receiver = f"{class_name}()."
            text += f"\n{receiver}{name}"
            line += 1
            start = len(text) - len(name)
            probes[class_name, name] = Identifier(
                name, start, line, len(receiver), role="member", scope=line, owner=None
            )
        stand_ins[position] = probes[class_name, name]
    return KeywordProbes(f"{text}\n", stand_ins)


def _keywords(parsed: ParsedFile) -> Iterator[tuple[Position, str, str]]:
    """Yield the position, the dotted name of the class and the name of each keyword."""
    if not _MAY_HAVE_PATTERNS.search(parsed.text):
        return
    cases = [statement for statement in parsed.statements() if statement.type == "case_clause"]
    patterns = [part for case in cases for part in pattern_parts(case)]
    for pattern in (part for part in patterns if part.type == "class_pattern"):
        class_name, *arguments = pattern.named_children
        for argument in arguments:
            # In `x=0 as y`, the keyword lies further in.
            while argument.type in ("case_pattern", "as_pattern", "union_pattern"):
                argument = argument.children[0]
            if argument.type == "keyword_pattern":
                name = argument.children[0]
                dotted_name = "".join(map(parsed.source, class_name.children))
                yield parsed.position(name), dotted_name, parsed.source(name)
