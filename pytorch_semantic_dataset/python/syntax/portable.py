"""Use Python's own parser and docstring cleaner so that every version gives the same result."""

import ast
import inspect
import re
import warnings

from .cell_syntax import OLDEST_SYNTAX
from .strings_and_comments import STRING

_STRING = re.compile(rf"(?P<formatted>\b(?i:fr?|rf))?(?P<string>{STRING})", re.DOTALL)
_UNUSUAL_SPACE = re.compile(r"[^\S\n\t ]")


def parse_statements(code: str) -> list[ast.stmt]:
    """Return the statements of a line of code, or none if it is not valid in Python 3.11.

    An f-string is read as a raw string, because no setting holds its contents to that version.
    """
    try:
        # A string such as "\d" would cause a warning.
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(_STRING.sub(_unformatted, code), feature_version=OLDEST_SYNTAX).body
    # Code that is nested too deeply gives either of the last two.
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []


def clean_docstring(text: str) -> str:
    """Return a docstring without its margin, and with a space for any unusual white space."""
    # From Python 3.13 on, only spaces count as a margin.
    return inspect.cleandoc(_UNUSUAL_SPACE.sub(" ", text))


def _unformatted(string: re.Match[str]) -> str:
    prefix = string["formatted"]
    return "r".rjust(len(prefix)) + string["string"] if prefix else string[0]
