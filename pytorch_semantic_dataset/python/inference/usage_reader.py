"""Read what a file's code does with its variables and with the attributes of `self`."""

import re
from collections.abc import Mapping

from tree_sitter import Node

from ..syntax.parsed_file import ParsedFile
from ..syntax.parser import captures
from ..syntax.scopes import Binding, Scope
from ..syntax.tree import Position, parts_of, right_side
from .expressions import ExpressionReader
from .outline import (
    ClassOutline,
    Expression,
    Operation,
    ParameterOutline,
    Usage,
    Use,
    VariableOutline,
)

# A capture that is named like a member is a use of that member.
_PATTERNS = """
(call) @call
(assignment) @assignment
(augmented_assignment) @operation
(binary_operator) @operation
(boolean_operator) @operation
(comparison_operator) @operation
(conditional_expression) @operation
(subscript) @subscript
(attribute) @attribute
(delete_statement [(subscript) @changed (expression_list (subscript) @changed)])
(try_statement body: (block . (_) @tried .))
(for_statement right: (_) @__iter__)
(for_in_clause right: (_) @__iter__)
(assignment left: [(pattern_list) (tuple_pattern)] right: (_) @__iter__)
(list_splat (_) @__iter__)
(dictionary_splat (_) @keys)
(if_statement condition: (_) @tested)
(elif_clause condition: (_) @tested)
(while_statement condition: (_) @tested)
(not_operator argument: (_) @tested)
"""
_TYPE_TESTS = ("isinstance", "issubclass", "callable", "hasattr", "type", "getattr")
_ITERATING = ("enumerate", "iter", "list", "set", "sorted", "sum", "tuple", "zip")
_ITERATING_METHODS = ("join", "extend")
_READS_ONLY = {
    "__contains__", "__getitem__", "__iter__", "__len__", "get", "items", "keys", "values",
}  # fmt: skip


def read_usages(
    parsed: ParsedFile,
    expressions: ExpressionReader,
    variables: Mapping[Position, VariableOutline],
    classes: Mapping[Scope[Binding] | None, ClassOutline],
) -> list[Operation]:
    """Fill in the usages of a file's variables and classes, and return its operations.

    Each operation comes after those inside it, since its result can rest on theirs.
    """
    return _Reader(parsed, expressions, variables, classes).read()


class _Reader:
    def __init__(
        self,
        parsed: ParsedFile,
        expressions: ExpressionReader,
        variables: Mapping[Position, VariableOutline],
        classes: Mapping[Scope[Binding] | None, ClassOutline],
    ) -> None:
        self._parsed, self._variables, self._classes = parsed, variables, classes
        self._expressions = expressions
        self._operations: list[Operation] = []
        # The class around the node that is being read.
        self._class: ClassOutline | None = None
        # Each subscript that picks from a table, with the item and the names on the way.
        self._picked: list[tuple[Node, Node, list[Node]]] = []

    def read(self) -> list[Operation]:
        table = self._parsed.scopes
        captured = captures(_PATTERNS, self._parsed.root)
        found = [(node, kind) for kind, nodes in captured.items() for node in nodes]
        targets = (table.syntax(store).target for scope in table.scopes() for store in scope.stores)
        found += [(target, "changed") for target in targets if target.type == "subscript"]
        found.sort(key=lambda pair: (pair[0].start_byte, -pair[0].end_byte, pair[1]))
        for node, kind in found:
            if not node.has_error:
                scope = table.scope_at(self._parsed.position(node))
                self._class = self._classes.get(scope.enclosing_class)
                self._read_node(node, kind)
        self._add_picked_items()
        return self._operations[::-1]

    def _read_node(self, node: Node, kind: str) -> None:
        match kind:
            case "call":
                self._call(node)
            case "assignment":
                self._assignment(node.children[0], right_side(node))
            case "operation":
                self._operation(node)
            case "subscript":
                self._subscript(node)
            case "attribute":
                usage = self._usage(node.children[0])
                usage.members.add(self._parsed.source(node.children[-1]))
                if not self._parsed.data.startswith(b"(", node.end_byte):
                    usage.uses.add(Use.FIELD_READ)
            case "changed":
                while node.type == "subscript":
                    node = node.children[0]
                self._usage(node).uses.add(Use.CHANGED)
            case "tried":
                self._tried(node)
            case "tested":
                self._usage(node).uses.add(Use.TRUTH_TESTED)
            case member:
                self._usage(node).members.add(member)

    def _call(self, node: Node) -> None:
        callee, given = node.children[0], node.children[-1]
        self._usage(callee).members.add("__call__")
        arguments = parts_of(given) if given.type == "argument_list" else []
        if not arguments:
            return
        name, is_plain = self._expressions.last_name(callee), callee.type == "identifier"
        if is_plain and name in _TYPE_TESTS:
            self._usage(arguments[0]).uses.add(Use.TYPE_TESTED)
        elif is_plain and name == "len":
            self._usage(arguments[0]).members.add("__len__")
        elif len(arguments) == 1 and name in (_ITERATING if is_plain else _ITERATING_METHODS):
            self._usage(arguments[0]).members.add("__iter__")
        elif callee.type == "attribute" and name in ("append", "add"):
            self._add_item(callee.children[0], arguments[0])

    def _tried(self, statement: Node) -> None:
        """Note that the only statement of a `try` tests types, if it may fail for the wrong ones."""
        whole = statement.parent and statement.parent.parent
        handlers = [one for one in parts_of(whole) if one.type == "except_clause"]
        caught = " ".join(self._parsed.source(one).partition(":")[0] for one in handlers)
        if "TypeError" in caught or "AttributeError" in caught:
            for name in captures("[(identifier) (attribute)] @name", statement).get("name", ()):
                self._usage(name).uses.add(Use.TYPE_TESTED)

    def _assignment(self, target: Node, value: Node | None) -> None:
        if value is None:
            return
        if target.type != "subscript":
            self._stand_in(target, value)
        elif target.children[2].type != "slice":
            self._add_item(target.children[0], value)

    def _add_item(self, container: Node, item: Node) -> None:
        if self._variable(container):
            self._add_operation(
                self._expressions.read(container), "[]=", self._expressions.read(item)
            )

    def _stand_in(self, target: Node, value: Node) -> None:
        """Note the `[]` of `if items is None: items = []`, which is what a caller would pass."""
        earlier = self._variable(target)
        if not isinstance(earlier, ParameterOutline):
            return
        is_tested = earlier.usage.uses & {Use.COMPARED_WITH_NONE, Use.TRUTH_TESTED}
        if is_tested and not re.search(rf"(?<![\w.]){earlier.name}\b", self._parsed.source(value)):
            parameter = Expression(earlier.position, earlier.position)
            self._add_operation(parameter, "or", self._expressions.read(value))

    # Operators.

    def _operation(self, node: Node) -> None:
        operands, read = parts_of(node), self._expressions.read
        left, right = operands[0], operands[-1]
        operator = next(child.type for child in node.children if not child.is_named)
        if node.type == "conditional_expression":
            self._usage(operands[1]).uses.add(Use.TRUTH_TESTED)
            self._add_operation(read(left), "or", read(right))
        elif node.type == "boolean_operator":
            self._usage(left).uses.add(Use.TRUTH_TESTED)
            if operator == "or":
                self._add_operation(read(left), "or", read(right))
            else:
                self._usage(right).uses.add(Use.TRUTH_TESTED)
        elif node.type == "augmented_assignment":
            # The analyzer would give the target the type that results.
            target, value = read(left), read(right)
            before = target._replace(position=target.variable)
            result = value._replace(span=self._expressions.span(right))
            self._add_operation(before, operator.removesuffix("="), value, result)
        elif right.type == "none":
            self._usage(left).uses.add(Use.COMPARED_WITH_NONE)
        elif operator in ("in", "not in"):
            self._usage(right).members.add("__contains__")
            self._add_operation(read(left), "in", read(right))
        elif operator in ("is", "is not") or self._is_default_of(left, right):
            self._usage(left).uses.add(Use.TYPE_TESTED)
        elif len(operands) == 2:
            self._add_operation(read(left), operator, read(right), read(node))

    def _is_default_of(self, variable: Node, value: Node) -> bool:
        """Return whether `value` is the name that the parameter `variable` has for its default."""
        parameter = self._variable(variable)
        default = parameter.default if isinstance(parameter, ParameterOutline) else None
        return bool(default and default.name and default.name == self._expressions.last_name(value))

    def _subscript(self, node: Node) -> None:
        container, key, *more = parts_of(node)
        self._usage(container).members.add("__getitem__")
        read = self._expressions.read
        if key.type == "slice":
            for bound in parts_of(key):
                self._add_operation(read(container), ":", read(bound))
        elif not more:
            self._add_operation(read(container), "[]", read(key))
            if key.type in ("string", "integer") and (meant := self._expressions.item_meant(node)):
                self._picked.append((node, *meant))

    def _add_picked_items(self) -> None:
        """Give `table["a"]` the type of that very item, if nothing is seen to change the table."""
        read = self._expressions.read
        for subscript, item, names in self._picked:
            # A name without a variable, as in a class body, may be changed from anywhere.
            usages = [one.usage if one else None for one in map(self._variable, names)]
            if all(
                one and one.members <= _READS_ONLY and Use.CHANGED not in one.uses for one in usages
            ):
                self._add_operation(read(item), "=", Expression(None), read(subscript))

    def _add_operation(
        self, left: Expression, operator: str, right: Expression, result: Expression | None = None
    ) -> None:
        if not any(
            (result, left.variable, left.own_attribute, right.variable, right.own_attribute)
        ):
            return
        owner = self._class.name if self._class else None
        self._operations.append(Operation(left, operator, right, result, owner))

    # Names.

    def _variable(self, node: Node) -> VariableOutline | None:
        binding = self._expressions.binding(node)
        return self._variables.get(binding.position) if binding else None

    def _usage(self, node: Node) -> Usage:
        """Return the usage of a variable or of `self.name`. That of any other node is not kept."""
        if variable := self._variable(node):
            return variable.usage
        name = self._expressions.own_attribute(node)
        return self._class.usages.setdefault(name, Usage()) if name and self._class else Usage()
