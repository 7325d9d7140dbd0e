"""Read what the syntax tells of an expression, and where an analyzer can be asked about it."""

from bisect import bisect_right
from operator import attrgetter

from tree_sitter import Node

from ..syntax.calls import position_of_value
from ..syntax.parsed_file import ParsedFile
from ..syntax.scopes import Binding, Scope
from ..syntax.tree import Position, parts_of, right_side
from .outline import MAX_ITEMS, Expression, Item, Span

SEQUENCES = ("pattern_list", "tuple_pattern", "expression_list", "tuple", "list")
_CONSTANTS = {
    "integer": "builtins.int",
    "float": "builtins.float",
    "true": "builtins.bool",
    "false": "builtins.bool",
    "none": "None",
    "string": "builtins.str",
}
# The analyzer says that these hold unknown items, where they really hold none.
EMPTY_CONTAINERS = {
    "[]": "builtins.list[typing.Never]",
    "{}": "builtins.dict[typing.Never, typing.Never]",
    "set()": "builtins.set[typing.Never]",
}
_MAX_DEPTH, _MAX_LITERAL = 3, 200
# How many names and keys are followed to an item.
_MAX_STEPS = 10


class ExpressionReader:
    """Reads the expressions of one file."""

    def __init__(self, parsed: ParsedFile) -> None:
        self._parsed, self._table = parsed, parsed.scopes
        self._looked_up: dict[tuple[Scope[Binding], str], list[Binding]] = {}
        self._receivers: dict[Binding, bool] = {}

    def read(self, node: Node) -> Expression:
        node = _unwrapped(node)
        kind = node.type
        if kind == "identifier":
            binding = self.binding(node)
            is_variable = binding and binding.kind in ("parameter", "variable")
            variable = binding.position if binding and is_variable else None
            return Expression(self._parsed.position(node), variable, name=self._parsed.source(node))
        if kind == "attribute":
            position = self._position_to_ask(node)
            return Expression(position, None, self.own_attribute(node), self.last_name(node))
        if known_type := self._known_type(node):
            return Expression(self._parsed.position(node), known_type=known_type)
        is_operation = kind in ("binary_operator", "comparison_operator", "subscript")
        return Expression(
            self._position_to_ask(node), span=self.span(node) if is_operation else None
        )

    def read_in_detail(self, node: Node, depth: int = 0) -> Expression:
        """Return an expression with its `literal` or its `items`."""
        node, literal = _unwrapped(node), None
        if node.type == "string":
            literal = self._content(node)
        elif node.type in _CONSTANTS:
            literal = self._parsed.source(node)
        items = (
            Item(key, self.read_in_detail(value, depth + 1), self._parsed.position(place))
            for key, value, place in (self.items(node) if depth < _MAX_DEPTH else ())
        )
        span = self.span(node) if node.type == "call" else None
        plain = self.read(node)
        return plain._replace(
            span=span or plain.span,
            literal=literal,
            items=tuple(items),
            imported=self._imported(node),
        )

    def items(self, node: Node) -> list[tuple[str, Node, Node]]:
        """Return the key, value and first node of each item of a sequence or dict that is written out.

        A dict may be written as `dict(key=value)`, and only its items with strings for keys count.
        """
        if node.type == "call" and self._parsed.source(node.children[0]) == "dict":
            node = node.children[-1]
        found = []
        for part in parts_of(node)[:MAX_ITEMS]:
            if node.type in SEQUENCES:
                found.append(("", part, part))
            elif part.type in ("pair", "keyword_argument"):
                first = part.children[0]
                key = self._content(first) if part.type == "pair" else self._parsed.source(first)
                if key:
                    found.append((key, part.children[-1], first))
        return found

    def item_meant(self, subscript: Node) -> tuple[Node, list[Node]] | None:
        """Return the item that code like `table["a"][0]` picks from a table that is written out.

        It comes with the names on the way to the table, through which that could have been changed.
        """
        keys: list[Node] = []
        names: list[Node] = []
        node = subscript
        for _ in range(_MAX_STEPS):
            if node.type == "subscript" and node.named_child_count == 2:
                node, key = node.named_children
                keys.append(key)
            elif not keys:
                return node, names
            elif node.type == "identifier":
                names.append(node)
                node = self.only_value(node)
            elif item := self._item_at(node, self._parsed.source(keys.pop()).replace("'", '"')):
                node = item
            else:
                break
        return None

    def _item_at(self, table: Node, key: str) -> Node | None:
        parts = parts_of(table) if table.named_child_count <= MAX_ITEMS else []
        if any(part.type.endswith("_splat") for part in parts):
            return None
        if table.type in SEQUENCES:
            return parts[int(key)] if key.isdecimal() and int(key) < len(parts) else None
        if table.type != "dictionary" or not (key.isdecimal() or key.startswith('"')):
            return None
        pairs = (part for part in reversed(parts) if part.type == "pair")
        own = (
            one for one in pairs if self._parsed.source(one.children[0]).replace("'", '"') == key
        )
        return next((pair.children[-1] for pair in own), None)

    def only_value(self, node: Node) -> Node:
        """Return the value of a name that is assigned just once, and any other node as it is."""
        bindings = self._bindings(node)
        if len(bindings) != 1:
            return node
        _, binder, indexes = self._table.syntax(bindings[0])
        return (binder.type == "assignment" and not indexes and right_side(binder)) or node

    def binding(self, node: Node) -> Binding | None:
        """Return a plain name's only binding, or else the latest one above it in its own scope."""
        bindings = self._bindings(node)
        if len(bindings) < 2:
            return bindings[0] if bindings else None
        position = self._parsed.position(node)
        above = bisect_right(bindings, position, key=attrgetter("start"))
        is_own = bindings[above - 1].scope is self._table.scope_at(position).host
        return bindings[above - 1] if above and is_own else None

    def own_attribute(self, node: Node) -> str | None:
        """Return the name in `self.name`, where `self` is the receiver of the nearest class's method."""
        bindings = self._bindings(node.children[0]) if node.type == "attribute" else []
        if len(bindings) != 1 or not self._is_receiver(bindings[0]):
            return None
        around = self._table.scope_at(self._parsed.position(node)).enclosing_class
        is_own = bindings[0].scope.enclosing_class is around
        return self._parsed.source(node.children[-1]) if is_own else None

    def is_imported(self, node: Node) -> bool:
        """Return whether this is an imported name, or a member of one at any depth."""
        while node.type == "attribute":
            node = node.children[0]
        return any(binding.imported for binding in self._bindings(node)[:1])

    def last_name(self, node: Node) -> str | None:
        """Return the name that an expression ends in, looking through calls."""
        while node.type in ("call", "attribute"):
            node = node.children[0 if node.type == "call" else -1]
        return self._parsed.source(node) if node.type == "identifier" else None

    def span(self, node: Node) -> Span:
        return self._parsed.position(node), self._parsed.end_position(node)

    def _is_receiver(self, binding: Binding) -> bool:
        method = binding.scope.owner
        if binding.kind != "parameter" or method is None or method.scope.kind != "class":
            return False
        if binding not in self._receivers:
            definition = self._table.syntax(method).binder
            first = parts_of(definition.child_by_field_name("parameters"))[:1]
            is_static = "staticmethod" in map(self.last_name, decorators_of(definition))
            self._receivers[binding] = (
                first == [self._table.syntax(binding).binder] and not is_static
            )
        return self._receivers[binding]

    def _imported(self, node: Node) -> str | None:
        members = ""
        while node.type == "attribute":
            members, node = f".{self._parsed.source(node.children[-1])}{members}", node.children[0]
        item = next((binding.imported for binding in self._bindings(node)), None)
        # `import os.path` binds only `os`.
        return item and (item.name.partition(".")[0] if "." in item.name else item.path) + members

    def _position_to_ask(self, node: Node) -> Position | None:
        """Like `position_of_value`, but also for `list[int]` in an annotation and `*more` in a list."""
        if node.type == "generic_type":
            return self._parsed.end_position(node)
        return None if node.type == "list_splat" else position_of_value(self._parsed, node)

    def _bindings(self, node: Node) -> list[Binding]:
        if node.type != "identifier":
            return []
        key = self._table.scope_at(self._parsed.position(node)), self._parsed.source(node)
        if key not in self._looked_up:
            self._looked_up[key] = key[0].lookup(key[1])
        return self._looked_up[key]

    def _known_type(self, node: Node) -> str | None:
        if node.type == "string" and "b" in self._parsed.source(node.children[0]).lower():
            return "builtins.bytes"
        if node.type in ("integer", "float") and self._parsed.source(node)[-1] in "jJ":
            return "builtins.complex"
        is_short = node.end_byte - node.start_byte <= len("set()")
        empty = EMPTY_CONTAINERS.get(self._parsed.source(node)) if is_short else None
        return empty or _CONSTANTS.get(node.type)

    def _content(self, node: Node) -> str | None:
        """Return what a short string holds, as it is written, unless it has fields."""
        if node.type != "string" or any(part.type == "interpolation" for part in node.children):
            return None
        text = self._parsed.between(node.children[0].end_byte, node.children[-1].start_byte)
        return text if len(text) <= _MAX_LITERAL else None


def decorators_of(definition: Node) -> list[Node]:
    """Return the expression of each decorator of a function or class."""
    parent = definition.parent
    siblings = parts_of(parent) if parent and parent.type == "decorated_definition" else []
    return [parts_of(one)[0] for one in siblings if one.type == "decorator" and parts_of(one)]


def _unwrapped(node: Node) -> Node:
    while node.type == "parenthesized_expression" and parts_of(node):
        node = parts_of(node)[0]
    return node
