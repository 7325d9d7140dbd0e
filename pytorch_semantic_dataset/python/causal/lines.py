"""A logical line as the scanner sees it, what it assigns to, and the place for its probes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

OPENERS = ("(", "[", "{")
CLOSERS = (")", "]", "}")
# The lexemes with which a statement binds a name.
_BINDER = re.compile(r"[-+*/%&|^@]?=|as|for|import")
# After `name.attribute`, these show that the attribute is only read.
_GOES_ON = (".", "[", "(")
_LOOP_STARTS = ("for", "while", "async")


class InsertionPoint(NamedTuple):
    """Where a probe can be put in as a statement: just before the statement that is being typed.

    Insertion points sort by line.

    Attributes:
        line: The line, from 1, before which the probe goes.
        indent: The indentation that the probe needs.
        owner: The name of the class around it, if any.
        open_tries: The indentation of each `try` around it that has no handler yet.
        batch: The number of its probe batch. The points of a batch can be asked about in one text,
            because no line between them changes what is known about the lines above.
        edition: A number that grows with each line that may give a class a member, other than by
            defining a method.
        scope: The line of the innermost function or class around it, or 0.
        outermost: The line of the outermost function around it. Failing that, it equals `scope`.
    """

    line: int
    indent: str
    owner: str | None
    open_tries: tuple[str, ...]
    batch: int
    edition: int
    scope: int
    outermost: int


@dataclass
class Line:
    """A logical line as far as it has been scanned. It may be the header of a block."""

    point: InsertionPoint
    indent: str
    # The line of the text on which it begins, from 1.
    number: int
    # Without white space and comments, and with every string emptied.
    lexemes: list[str] = field(default_factory=list)
    # Whether it is the first line after the body of a function.
    follows_function: bool = False

    @property
    def first(self) -> str:
        return self.lexemes[0] if self.lexemes else ""

    @property
    def last(self) -> str:
        return self.lexemes[-1] if self.lexemes else ""

    @property
    def starts_function(self) -> bool:
        return "def" in self.lexemes[:2]

    @property
    def starts_definition(self) -> bool:
        return self.starts_function or self.first == "class"

    @property
    def first_parameter(self) -> str | None:
        """What follows the opening bracket, if this is the header of a function."""
        if not self.starts_function or "(" not in self.lexemes[:-1]:
            return None
        return self.lexemes[self.lexemes.index("(") + 1]

    @property
    def imports_star(self) -> bool:
        return self.lexemes[-2:] == ["import", "*"]

    @property
    def may_start_loop(self) -> bool:
        return self.first in _LOOP_STARTS and not self.starts_function

    def outside_brackets(self) -> list[str]:
        return [self.lexemes[index] for index in _outside_brackets(self.lexemes)]

    def binds_a_name(self) -> bool:
        return ":=" in self.lexemes or any(map(_BINDER.fullmatch, self.outside_brackets()))

    def plain_targets(self) -> list[str]:
        """Return the names that a line like `a, b = value` or `for a, b in values:` binds.

        Return none if it may bind anything else, or if it also reads one of them.
        """
        lexemes = self.lexemes
        if ":=" in lexemes or ";" in lexemes:
            return []
        if lexemes[0] == "for" and lexemes[-1] == ":" and "in" in lexemes:
            start, end = 1, lexemes.index("in")
        elif len(signs := _equals_signs(lexemes)) == 1:
            start, end = 0, signs[0]
        else:
            return []
        names = lexemes[start:end:2]
        is_plain = all(map(str.isidentifier, names)) and set(lexemes[start + 1 : end : 2]) <= {","}
        return names if is_plain and set(names).isdisjoint(lexemes[end:]) else []

    def receivers_of_targets(self) -> Iterator[str]:
        """Yield what stands before the dot of each attribute that the line may assign or declare."""
        lexemes = self.lexemes
        if "." not in lexemes:
            return
        if lexemes[1:2] == ["."] and lexemes[3:4] == [":"]:
            yield lexemes[0]
        # The targets stand to the left of the last `=`, or anywhere in a `for` or `with` statement.
        end = max(_equals_signs(lexemes), default=0)
        start = 1
        if "as" in lexemes:
            start, end = (1 if end else lexemes.index("as")), len(lexemes)
        elif "for" in lexemes[:2] and "in" in lexemes:
            end = max(end, lexemes.index("in"))
        for index in range(start, min(end, len(lexemes) - 2)):
            if lexemes[index] == "." and lexemes[index + 2] not in _GOES_ON:
                yield lexemes[index - 1]


def is_directly_in_class(blocks: list[Line]) -> bool:
    """Return whether the last of some lines, each inside the one before, has a class as its block."""
    return len(blocks) > 1 and blocks[-2].first == "class"


def _equals_signs(lexemes: list[str]) -> list[int]:
    """Return the index of each `=` outside brackets."""
    if "=" not in lexemes:
        return []
    return [index for index in _outside_brackets(lexemes) if lexemes[index] == "="]


def _outside_brackets(lexemes: list[str]) -> Iterator[int]:
    depth = 0
    for index, lexeme in enumerate(lexemes):
        if lexeme in OPENERS:
            depth += 1
        elif lexeme in CLOSERS:
            depth -= 1
        if depth == 0:
            yield index
