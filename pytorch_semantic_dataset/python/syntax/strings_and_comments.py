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

_FORMATTED = re.compile(r"\b(?:r?[ft]|[ft]r)\Z", re.IGNORECASE)
_DOUBLED_BRACE = re.compile(r"\{\{|\}\}")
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
        self._code = code
        self._edges = [edge for found in STRING_OR_COMMENT.finditer(code) for edge in found.span()]

    def start_of(self, offset: int) -> int | None:
        """Return where the string or comment that holds a character begins, or None if none does."""
        index = bisect(self._edges, offset)
        return self._edges[index - 1] if index % 2 else None

    def is_text(self, start: int, end: int) -> bool:
        """Return whether a range is all text of one string or comment, with no code of an f-string."""
        code, opening = self._code, self.start_of(start)
        if opening is None or opening != self.start_of(end - 1):
            return False
        if code[opening] == "#" or not _FORMATTED.search(code, max(0, opening - 2), opening):
            return True
        braces = _DOUBLED_BRACE.sub("", code[opening:start])
        inside = _DOUBLED_BRACE.sub("", code[start:end])
        return braces.count("{") == braces.count("}") and not ({"{", "}"} & set(inside))


def line_at(text: str, offset: int) -> int:
    """Return the number of the line that holds a character, from 1."""
    return text.count("\n", 0, offset) + 1
