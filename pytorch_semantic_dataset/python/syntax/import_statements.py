"""Find the import statements of a text without parsing it, which would take ten times as long.

This is the one reader of imports for code that has no syntax tree. None is missed, even in a text
with syntax errors. But a line of a long string that looks like an import statement is taken for one.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

_SPACE = r"(?:[ \t\f]|\\\n)"
# The keyword and the names after it. A pattern that begins with plain letters is searched quickly.
_KEYWORD_AND_NAMES = re.compile(
    rf"import\b{_SPACE}*+(\((?:[^)#]|#.*)*+|(?:[\w.,*]|{_SPACE}|[^\0-\x7f])*+)"
)
_BEFORE_KEYWORD = re.compile(
    rf"(?:^|[;:]){_SPACE}*+(?:from\b((?:[\w.]|{_SPACE}|[^\0-\x7f])++))?\Z", re.MULTILINE
)
_COMMENT_OR_BRACKET = re.compile(r"#.*|[(\\]")


class Import(NamedTuple):
    """One name that a statement imports.

    Attributes:
        level: How many dots a relative import begins with. It is 0 for an absolute one.
        parts: The dotted name. `import a.b` and `from a import b` both give `("a", "b")`, and
            `from a import *` gives `("a", "*")`.
        bound: The name that the statement binds.
        is_renamed: Whether that name follows `as`.
    """

    level: int
    parts: tuple[str, ...]
    bound: str
    is_renamed: bool


class ImportStatement(NamedTuple):
    """One `import` or `from ... import` statement.

    Attributes:
        imports: What it imports.
        origin: What follows `from`, with its leading dots. It is empty for a plain `import`.
        start: The character offset of its line, or of the `;` or `:` before it on that line.
        end: The offset after its last name.
    """

    imports: list[Import]
    origin: str
    start: int
    end: int


def import_statements(text: str) -> Iterator[ImportStatement]:
    """Yield the import statements of a text in order, at any depth."""
    position = 0
    while names := _KEYWORD_AND_NAMES.search(text, position):
        keyword = names.start()
        line_start = _logical_line_start(text, keyword)
        # The hints put hundreds of statements on one line.
        start = max(line_start, text.rfind(";", line_start, keyword))
        before = _BEFORE_KEYWORD.search(text, start, keyword)
        position = keyword + 1
        if before:
            origin = "".join((before[1] or "").replace("\\", " ").split())
            yield ImportStatement(_imports(origin, names[1]), origin, before.start(), names.end())


def imports_in(text: str) -> set[Import]:
    """Return all that a text imports."""
    return {found for statement in import_statements(text) for found in statement.imports}


def _logical_line_start(text: str, offset: int) -> int:
    """Return where a line begins, with the lines that backslashes join to it."""
    start = text.rfind("\n", 0, offset) + 1
    while text.endswith("\\\n", 0, start):
        start = text.rfind("\n", 0, start - 1) + 1
    return start


def _imports(origin: str, names: str) -> list[Import]:
    """Return the imports of `from ORIGIN import NAMES`, or without an origin of `import NAMES`."""
    level = len(origin) - len(origin.lstrip("."))
    package = tuple(filter(None, origin.split(".")))
    imports = []
    for item in _COMMENT_OR_BRACKET.sub(" ", names).split(","):
        words = item.replace(".", " ").split()
        is_renamed = len(words) > 2 and words[-2] == "as"
        parts = words[:-2] if is_renamed else words
        if parts:
            bound = words[-1] if is_renamed else words[0]
            imports.append(Import(level, (*package, *parts), bound, is_renamed))
    # An unfinished statement still names its module.
    if origin and not imports:
        imports.append(Import(level, package, "", is_renamed=False))
    return [found for found in imports if found.level or found.parts]
