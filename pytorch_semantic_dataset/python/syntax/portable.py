"""Use Python's own parser and docstring cleaner so that every version gives the same result."""

import ast
import inspect
import re
import threading
import warnings
from collections.abc import Iterator

import tree_sitter_python
from tree_sitter import Language, Node, Parser

from .strings_and_comments import STRING

_STRING = re.compile(rf"(?P<formatted>\b(?i:fr?|rf))?(?P<string>{STRING})", re.DOTALL)
_UNUSUAL_SPACE = re.compile(r"[^\S\n\t ]")

# The oldest Python that runs this package, whose syntax all later ones can be held to.
OLDEST_SYNTAX = (3, 11)
# Python's syntax tree takes hundreds of times the memory of the code. A longer cell is a table of data.
_LONGEST_CHECKED = 2**20
# What the newer Pythons or Python 2 spell in their own way, and plain code that can stand there.
_PLAIN_FORMS = {
    "string": b" ''", "integer": b"0", "<>": b"!=",
    "type_alias_statement": b"pass", "print_statement": b"pass", "exec_statement": b"pass",
    "raise_statement": b"pass",
}  # fmt: skip
# tree-sitter's grammar lacks their defaults, so they go first. Their brackets may nest three deep.
_TYPE_PARAMETERS = re.compile(
    r"(\b(?:def|class|type) +\w+ *)\[(?:[^][]|\[(?:[^][]|\[[^][]*+\])*+\])*+\]"
)
# The filters of warnings belong to the whole process, and sources are opened in threads.
_WARNINGS_LOCK = threading.Lock()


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


# The validity of a notebook's cell. Nothing is run.


def is_valid_python(code: str) -> bool:
    """Return whether IPython would run this code, under Python 2 or any Python 3."""
    return len(code) > _LONGEST_CHECKED or _compiles(code) or _compiles(_in_plain_syntax(code))


def _compiles(code: str) -> bool:
    try:
        # A string such as "\d" would cause a warning.
        with _WARNINGS_LOCK, warnings.catch_warnings(action="ignore"):
            # Only this second step finds a stray `return`. IPython takes it for each statement alone.
            for statement in ast.parse(code, feature_version=OLDEST_SYNTAX).body:
                module = ast.Module([statement], [])
                compile(module, "cell", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except (SyntaxError, ValueError):
        return False
    except (RecursionError, MemoryError):
        # It is only nested deeply.
        return True
    return True


def _in_plain_syntax(code: str) -> str:
    """Return code without the forms that only some Pythons have. Its errors stay."""
    data = _TYPE_PARAMETERS.sub(r"\1", code).encode()
    root = Parser(Language(tree_sitter_python.language())).parse(data).root_node
    pieces, position = [], 0
    for node, plain in _special_forms(root):
        before = data[position : node.start_byte]
        pieces += [before, plain if before[-1:].isalnum() else plain.lstrip()]
        position = node.end_byte
    return b"".join([*pieces, data[position:]]).decode()


def _special_forms(root: Node) -> Iterator[tuple[Node, bytes]]:
    """Yield the nodes to replace in the order of the text, each with its plain form."""
    pending = [(root, "")]
    while pending:
        node, parent_type = pending.pop()
        if node.type in _PLAIN_FORMS and not node.has_error:
            yield node, _PLAIN_FORMS[node.type]
        elif (parent_type, node.type) == ("except_clause", ","):
            yield node, b" or "
        else:
            pending += [(child, node.type) for child in reversed(node.children)]
