"""Find the strings and comments of Python code without parsing it, so also in broken code."""

import re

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


def line_at(text: str, offset: int) -> int:
    """Return the number of the line that holds a character, from 1."""
    return text.count("\n", 0, offset) + 1
