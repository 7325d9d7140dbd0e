"""Find the strings and comments of Python code without parsing it, so also in broken code."""

import re
from bisect import bisect

# Use it with `re.DOTALL`. It leaves out a prefix such as `rb`.
STRING = (
    r"'''(?:\\.|[^\\])*?'''"
    r'|"""(?:\\.|[^\\])*?"""'
    r"|'(?:\\.|[^'\\\n])*'"
    r'|"(?:\\.|[^"\\\n])*"'
)
STRING_OR_COMMENT = re.compile(rf"{STRING}|#[^\n]*", re.DOTALL)

_HEADER = re.compile(rf"(?:\s+|#[^\n]*|[rRuU]?(?:{STRING}))*+", re.DOTALL)
# A licence's whole text fits, and a long docstring is not read to its end.
_HEADER_LENGTH = 2**14


def header_of(code: str) -> str:
    """Return the comments and the docstring that stand before a file's first statement."""
    match = _HEADER.match(code, 0, _HEADER_LENGTH)
    return match[0] if match else ""


class Literals:
    """The strings and comments of some code."""

    def __init__(self, code: str) -> None:
        self._edges = [edge for found in STRING_OR_COMMENT.finditer(code) for edge in found.span()]

    def start_of(self, offset: int) -> int | None:
        """Return where the string or comment that holds a character begins, or None if none does."""
        index = bisect(self._edges, offset)
        return self._edges[index - 1] if index % 2 else None


def line_at(text: str, offset: int) -> int:
    """Return the number of the line that holds a character, from 1."""
    return text.count("\n", 0, offset) + 1
