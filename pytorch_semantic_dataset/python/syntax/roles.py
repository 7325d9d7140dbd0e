"""What the syntax does with an identifier: its role."""

from collections.abc import Iterator
from typing import Literal

from tree_sitter import Node

Role = Literal["name", "binding", "member", "keyword", "dotted", "outer"]

# These tables know an identifier by its parent's type, and by the field that it fills there.
_BINDINGS = (
    ("function_definition", "name"), ("class_definition", "name"),
    ("parameters", None), ("lambda_parameters", None), ("typed_parameter", None),
    ("default_parameter", "name"), ("typed_default_parameter", "name"),
    ("list_splat_pattern", None), ("dictionary_splat_pattern", None),
    ("assignment", "left"), ("for_statement", "left"), ("for_in_clause", "left"),
    ("pattern_list", None), ("tuple_pattern", None), ("list_pattern", None),
    ("named_expression", "name"),
)  # fmt: skip
ROLES: dict[tuple[str, str | None], Role] = {
    ("attribute", "attribute"): "member",
    ("member_type", None): "member",
    ("keyword_argument", "name"): "keyword",
    ("dotted_name", None): "dotted",
    ("aliased_import", "alias"): "dotted",
    ("global_statement", None): "outer",
    ("nonlocal_statement", None): "outer",
    **dict.fromkeys(_BINDINGS, "binding"),
}
# In these nodes, the parent alone does not give an identifier's role. `roles_within` does.
IRREGULAR = frozenset({"case_clause", "as_pattern_target", "interpolation"})

_TARGET_GROUPS = ("as_pattern_target", "tuple", "list", "list_splat", "parenthesized_expression")


def roles_within(node: Node) -> Iterator[tuple[Node, Role]]:
    """Yield the identifiers that `ROLES` has wrong in one of the IRREGULAR nodes, with their roles."""
    if node.type == "case_clause":
        for part in pattern_parts(node):
            yield from _roles_in_pattern(part)
    elif node.type == "as_pattern_target":
        yield from ((target, "binding") for target in _targets(node))
    else:
        # In `f"{x:=10}"`, the `=10` is a format. An assignment expression would need brackets.
        expression = node.child_by_field_name("expression")
        if expression and expression.type == "named_expression":
            yield expression.children[0], "name"


def pattern_parts(case: Node) -> Iterator[Node]:
    """Yield every node of a `case` clause's pattern, in no fixed order."""
    pending = [child for child in case.children if child.type == "case_pattern"]
    while pending:
        part = pending.pop()
        yield part
        pending += part.children


def type_parameter_names(parameters: Node) -> Iterator[Node]:
    """Yield the names that a list of type parameters like `[T: int, *Ts]` declares."""
    for name in parameters.named_children:
        while name.named_child_count:
            name = name.named_children[0]
        if name.type == "identifier":
            yield name


def alias_parts(statement: Node) -> tuple[Node, Node | None]:
    """Return the name that a `type` statement binds, and its list of type parameters if it has one."""
    left = statement.named_children[0].children[0]
    return (left.children[0], left.children[-1]) if left.type == "generic_type" else (left, None)


def _roles_in_pattern(part: Node) -> Iterator[tuple[Node, Role]]:
    """Yield the identifiers that are children of one part of a pattern, with their roles."""
    names = [child for child in part.children if child.type == "identifier"]
    if not names:
        return
    is_class = part.parent is not None and part.parent.type == "class_pattern"
    if part.type == "keyword_pattern":
        # In `Dot(x=0)`, the `x` is an attribute of the class.
        yield names[0], "member"
    elif len(names) == 1 and not is_class:
        yield names[0], "binding"
    else:
        yield names[0], "name"
        yield from ((name, "member") for name in names[1:])


def _targets(group: Node) -> Iterator[Node]:
    """Yield the plain names in a target like `(a, [b, *c], d.e)`."""
    pending = [group]
    while pending:
        node = pending.pop()
        if node.type == "identifier":
            yield node
        elif node.type in _TARGET_GROUPS:
            pending += node.named_children
