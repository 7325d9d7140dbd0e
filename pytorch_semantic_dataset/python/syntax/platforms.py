"""Tell which branches of a file the target Python on Linux does not take."""

import re
from itertools import pairwise

from tree_sitter import Node

from ..target import TARGET_PYTHON
from .tree import SyntaxTree, parts_of

_VERSION_TEST = re.compile(r"sys\.version_info(?:\[:2\])? (>=|<) \(3, (\d+)[\d, ]*\)")
_PLATFORM_TEST = re.compile(r"""sys\.platform (==|!=) ["'](\w+)["']""")
# A larger test is generated, and would overflow the stack.
_MAX_TEST_NODES = 200
_MINOR_VERSION = int(TARGET_PYTHON.partition(".")[2])


def is_for_other_python(file: SyntaxTree, lineage: list[Node]) -> bool:
    """Return whether a node surely lies in such a branch. `lineage` is the node and its ancestors."""
    for part, around in pairwise(lineage):
        if around.type != "if_statement" or "sys." not in (file.field(around, "condition") or ""):
            continue
        for clause in [around, *around.children_by_field_name("alternative")]:
            test = clause.child_by_field_name("condition")
            holds = _holds(file, test) if test else True
            is_own = clause == (around if part.type == "block" else part)
            if holds is (not is_own):
                return True
            if is_own:
                break
    return False


def _holds(file: SyntaxTree, test: Node) -> bool | None:
    """Return whether a test is true, or None if the version and the platform do not decide it."""
    if test.descendant_count > _MAX_TEST_NODES:
        return None
    if test.type in ("boolean_operator", "parenthesized_expression"):
        parts = {_holds(file, part) for part in parts_of(test)}
        decisive = file.field(test, "operator") == "or"
        return decisive if decisive in parts else None if None in parts else not decisive
    if match := _VERSION_TEST.fullmatch(file.source(test)):
        return (int(match[2]) <= _MINOR_VERSION) == (match[1] == ">=")
    if match := _PLATFORM_TEST.fullmatch(file.source(test)):
        return (match[2] == "linux") == (match[1] == "==")
    return None
