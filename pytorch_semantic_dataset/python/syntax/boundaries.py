"""The lines at which statements and definitions part, and so a row may best end."""

from ...symbols.symbol import Boundaries
from .parsed_file import ParsedFile
from .tree import DEFINITIONS

_WHOLE_DEFINITIONS = frozenset({*DEFINITIONS, "decorated_definition"})


def find_boundaries(file: ParsedFile) -> Boundaries:
    lines = file.lines
    statements, definitions = set(), set()
    for statement in file.statements():
        kind = statement.type
        if kind == "comment":
            continue
        first = statement.start_point[0]
        while first and lines[first - 1].lstrip().startswith("#"):
            first -= 1
        if kind in _WHOLE_DEFINITIONS:
            definitions.add(first)
            below = range(statement.end_point[0] + 1, len(lines))
            if below:
                definitions.add(next((line for line in below if lines[line].strip()), below[0]))
        else:
            statements.add(first)
    return Boundaries(sorted(statements), sorted(definitions))
