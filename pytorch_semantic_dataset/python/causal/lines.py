"""A logical line as the scanner sees it, and the place for its probes."""

from dataclasses import dataclass, field
from typing import NamedTuple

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


def is_directly_in_class(blocks: list[Line]) -> bool:
    """Return whether the last of some lines, each inside the one before, has a class as its block."""
    return len(blocks) > 1 and blocks[-2].first == "class"
