"""Find the names and attributes whose type a test or an assignment may change from there on."""

from collections.abc import Iterator

from tree_sitter import Node

from .parsed_file import ParsedFile
from .parser import captures
from .tree import Position, parts_of

_PATTERNS = """
(if_statement condition: (_) @test)
(elif_clause condition: (_) @test)
(while_statement condition: (_) @test)
(assert_statement (_) @test)
(conditional_expression "if" (_) @test "else")
(if_clause (_) @test)
(match_statement subject: (_) @test)
(boolean_operator left: (_) @test)
(assignment right: [
    (comparison_operator) (not_operator) (boolean_operator) (parenthesized_expression)
] @test)
(assignment left: (identifier) right: (call)) @saved_call
(delete_statement (_) @deleted)
"""
# A test or a deletion of one of these is one of each of its parts.
_GROUPS = frozenset({
    "boolean_operator", "not_operator", "comparison_operator", "parenthesized_expression",
    "named_expression", "conditional_expression", "keyword_argument", "tuple", "list", "list_splat",
    "expression_list",
})  # fmt: skip
# A name in one of these is about more than its truth.
_NOT_FOR_TRUTH = ("comparison_operator", "argument_list", "subscript")


def find_narrowed(file: ParsedFile) -> tuple[set[Position], set[Position]]:
    """Return where the names and attributes end that a file tests, and those it assigns or deletes.

    That is all that a checker may narrow, and some more. A plain `name = value` is not among them,
    as that is a binding.
    """
    found = captures(_PATTERNS, file.root)
    tested = list(_subjects(found.get("test", [])))
    # After `is_whole = isinstance(size, int)`, a test of `is_whole` is one of `size`.
    flags = {
        file.source(node)
        for node in tested
        if node.parent and node.parent.type not in _NOT_FOR_TRUTH
    }
    for assignment in found.get("saved_call", []):
        if file.field(assignment, "left") in flags:
            tested += _subjects(assignment.children[-1:])
    assigned = [*_targets(file), *_subjects(found.get("deleted", []))]
    return set(map(file.end_position, tested)), set(map(file.end_position, assigned))


def _targets(file: ParsedFile) -> Iterator[Node]:
    """Yield the names and attributes that are given a value, other than by a plain `name = value`."""
    table = file.scopes
    stores = (store for scope in table.scopes() for store in scope.stores)
    for binding in (*table.bindings(), *stores):
        target, binder, _ = table.syntax(binding)
        is_plain = binding.kind == "variable" and binder.children[0] == target
        if binding.name and binding.kind in ("variable", "attribute", "update") and not is_plain:
            yield target


def _subjects(expressions: list[Node]) -> Iterator[Node]:
    """Yield the names and attributes that some tests or deletions are about."""
    pending = list(expressions)
    while pending:
        node = pending.pop()
        if node.type in ("identifier", "attribute"):
            yield node
        elif node.type in _GROUPS:
            pending += node.named_children
        elif node.type == "subscript":
            pending.append(node.children[0])
        elif node.type == "call":
            # Any function may be a type guard, which tells about its first argument.
            pending += parts_of(node.children[-1])[:1]
