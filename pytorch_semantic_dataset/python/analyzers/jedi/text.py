"""Rewrite the statements that Jedi cannot parse as ones that it can, with every name in its place.

A `match` becomes `with`, `if` and `elif`, and its patterns become expressions:

    match shape:                               with  shape:
        case Dot(x=0) as dot if dot.y:             if   Dot(x=ǂ) or ǂot or ǂot.y:
        case first, *_:                            elif ǂirst|  _:

Nothing binds the captured names then. They are renamed from there to the end of their scope, so that
Jedi knows nothing of them instead of taking them for other variables.
"""

import re
from collections.abc import Iterator

from tree_sitter import Node

from ...project.notebooks import UNBOUND
from ...syntax.parsed_file import ParsedFile
from ...syntax.scope_table import captured_names
from ...syntax.tree import DEFINITIONS, Position, alias_parts, ancestors, pattern_parts

_MAY_NEED_REWRITING = re.compile(r"^[ \t]*(?:case\b.*[:(\[{\\]|type \w+ *[=\[])", re.MULTILINE)
# Jedi would skip the cases that it thinks are decided by a constant.
_CONSTANTS = ("string", "concatenated_string", "integer", "float", "true", "false", "none")

# A position, and the characters that overwrite those from there on.
_Edit = tuple[Position, str]


def text_for_jedi(text: str) -> str:
    """Return the text with its `match` and `type` statements rewritten."""
    if not _MAY_NEED_REWRITING.search(text):
        return text
    parsed = ParsedFile(text)
    edits: list[_Edit] = []
    cases = []
    for statement in parsed.statements():
        if statement.type == "type_alias_statement":
            edits += _alias_edits(parsed, statement)
        elif statement.type == "match_statement":
            edits.append((parsed.position(statement), "with "))
        elif statement.type == "case_clause":
            edits += _case_edits(parsed, statement)
            cases.append(statement)
    edits += _capture_edits(parsed, cases)

    characters = list(text)
    for (line, column), replacement in edits:
        start = parsed.line_starts[line - 1] + column
        characters[start : start + len(replacement)] = replacement
    return "".join(characters)


def _alias_edits(parsed: ParsedFile, statement: Node) -> Iterator[_Edit]:
    """Turn `type Pair[T] = value` into `0;   Pair    = value`."""
    yield parsed.position(statement), "0;  "
    _, parameters = alias_parts(statement)
    if parameters and "\n" not in (code := parsed.source(parameters)):
        yield parsed.position(parameters), " " * len(code)


def _case_edits(parsed: ParsedFile, case: Node) -> Iterator[_Edit]:
    """Turn the header of a `case` into that of an `if` or `elif`."""
    earlier = case.prev_named_sibling
    while earlier and earlier.is_extra:
        earlier = earlier.prev_named_sibling
    yield parsed.position(case), "elif" if earlier else "if  "
    for child in case.children:
        if child.type == "if_clause":
            yield parsed.position(child), "or"
        # A sequence without brackets is no condition, so it becomes a union.
        elif child.type == ",":
            is_last = child.next_sibling is None or child.next_sibling.type != "case_pattern"
            yield parsed.position(child), " " if is_last else "|"
        elif child.type == "case_pattern" and child.children[0].type == "splat_pattern":
            yield parsed.position(child), " "
    for part in pattern_parts(case):
        if part.type == "as":
            yield parsed.position(part), "or"
        elif part.type in _CONSTANTS and "\n" not in (code := parsed.source(part)):
            is_piece = part.parent is not None and part.parent.type == "concatenated_string"
            if not is_piece:
                yield parsed.position(part), UNBOUND.rjust(len(code))


def _capture_edits(parsed: ParsedFile, cases: list[Node]) -> Iterator[_Edit]:
    """Rename each captured name, from its pattern to the end of the function or class around it."""
    reaches: dict[str, list[tuple[Position, Position]]] = {}
    for case in cases:
        scope = next((node for node in ancestors(case) if node.type in DEFINITIONS), parsed.root)
        for name in captured_names(case):
            reach = parsed.position(name), parsed.end_position(scope)
            reaches.setdefault(parsed.source(name), []).append(reach)
    starts = {start for spans in reaches.values() for start, _ in spans}
    found = [each for each in parsed.identifiers() if each.name in reaches] if reaches else []
    # An inner scope's own variable of the same name keeps it, since a signature may show it.
    shadowing = {(each.scope, each.name) for each in found if each.role == "binding"}
    shadowing -= {(each.scope, each.name) for each in found if each.position in starts}
    for identifier in found:
        is_variable = identifier.role in ("name", "binding", "outer")
        is_in_reach = any(
            start <= identifier.position < end for start, end in reaches[identifier.name]
        )
        if is_variable and is_in_reach and (identifier.scope, identifier.name) not in shadowing:
            yield identifier.position, UNBOUND
