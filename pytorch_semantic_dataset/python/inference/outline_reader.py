"""Read a file's outline from its syntax tree."""

from collections.abc import Iterator
from typing import Literal

from tree_sitter import Node

from ..syntax.headers import parameter_name
from ..syntax.parsed_file import ParsedFile
from ..syntax.parser import captures
from ..syntax.scopes import Binding, Scope
from ..syntax.tree import Position, parts_of, right_side
from .docstrings import documented_types
from .outline import (
    AttributeStore,
    BlockStart,
    CallSite,
    ClassOutline,
    Expression,
    FunctionOutline,
    Outline,
    ParameterOutline,
    ParameterUse,
)

_PATTERNS = """
(call) @call
(assignment) @assignment
(return_statement) @return
(yield) @yield
(attribute object: (identifier) @receiver)
(comparison_operator . (identifier) @compared . (none))
"""
_TYPE_TESTS = ("isinstance", "issubclass", "callable", "hasattr", "type")
_ADD_ONE_ITEM = ("append", "add", "appendleft")
_ADD_ITEMS = ("extend", "update", "insert", "setdefault")
_TUPLES = ("pattern_list", "tuple_pattern", "expression_list", "tuple")
_STARS = {"list_splat": "*", "dictionary_splat": "**"}
# A value for which no expression stands.
_UNSEEN = Expression(None)
# The analyzer says that these hold unknown items, where they really hold none.
_EMPTY_CONTAINERS = {
    "[]": "builtins.list[typing.Never]",
    "{}": "builtins.dict[typing.Never, typing.Never]",
    "set()": "builtins.set[typing.Never]",
}


def read_outline(parsed: ParsedFile) -> Outline:
    """Return the outline of a file. What does not parse is left out."""
    return _Reader(parsed).read()


class _Reader:
    def __init__(self, parsed: ParsedFile) -> None:
        self._parsed, self._table = parsed, parsed.scopes
        self._outline = Outline()
        # The scope of the node that is being read.
        self._scope = self._table.root
        # What has been read so far, by its body or by its position.
        self._functions: dict[Scope[Binding] | None, FunctionOutline] = {}
        self._classes: dict[Scope[Binding] | None, ClassOutline] = {}
        self._parameters: dict[Position, ParameterOutline] = {}
        self._assigned = set(self._assigned_again())

    def read(self) -> Outline:
        captured = captures(_PATTERNS, self._parsed.root)
        found = [(node, kind) for kind, nodes in captured.items() for node in nodes]
        found += self._bindings_to_read()
        found.sort(key=lambda pair: (pair[0].start_byte, -pair[0].end_byte, pair[1]))
        for node, kind in found:
            self._scope = self._table.scope_at(self._parsed.position(node))
            match kind:
                case "definition":
                    self._definition(node)
                    self._decorator_call(node)
                case "call":
                    self._call(node)
                case "assignment":
                    self._assignment(node)
                case "target":
                    self._store(node, None)
                case "changed":
                    # At the target of `+=` the analyzer gives the type that results.
                    self._add_store(node, Expression(self._parsed.end_position(node)), "attribute")
                case "return":
                    self._return(node)
                case "yield" if function := self._functions.get(self._scope.host):
                    function.is_resumable = True
                case "receiver":
                    self._note_use(node, ParameterUse.DEREFERENCED)
                case "compared":
                    self._note_use(node, ParameterUse.COMPARED_WITH_NONE)
        return self._outline

    def _assigned_again(self) -> Iterator[Position]:
        """Yield the first binding of each variable that any code assigns to."""
        for scope in self._table.scopes():
            names = {name for name, own in scope.bindings.items() if own[-1].kind != "parameter"}
            names |= {store.name for store in scope.stores if store.receiver is None}
            for name in names:
                yield from (first.position for first in scope.lookup(name)[:1])

    def _bindings_to_read(self) -> Iterator[tuple[Node, str]]:
        """Yield the definitions, and the targets whose value is not the right side of an `=`."""
        stores = [store for scope in self._table.scopes() for store in scope.stores]
        for binding in (*self._table.bindings(), *stores):
            target, binder, _ = self._table.syntax(binding)
            if binding.body:
                yield binder, "definition"
            elif binding.kind == "update" and target.type != "identifier":
                yield target, "changed"
            elif binder.type != "assignment" and binding.kind != "parameter":
                yield target, "target"

    # Definitions.

    def _definition(self, node: Node) -> None:
        name = node.child_by_field_name("name")
        statements = parts_of(node.child_by_field_name("body"))
        binding = self._table.binding_at(self._parsed.position(name)) if name else None
        if binding is None or not statements:
            return
        owner = self._classes.get(self._scope)
        if owner:
            owner.declared.add(binding.name)
        dotted = ".".join((*self._scope.names, binding.name))
        start = self._block_start(statements[0])

        if node.type == "class_definition":
            bases = parts_of(node.child_by_field_name("superclasses"))
            cls = ClassOutline(
                dotted,
                bases=[self._expression(one) for one in bases if one.type != "keyword_argument"],
                body=start,
                is_importable=all(scope.kind != "function" for scope in self._scope.lineage()),
            )
            self._outline.classes.append(cls)
            self._classes[binding.body] = cls
            return
        function = FunctionOutline(
            dotted,
            binding.position,
            owner=owner.name if owner else None,
            decorators=[self._last_name(one) or "" for one in _decorators(node)],
            parameters=list(self._read_parameters(node)),
            body=start,
            has_return_annotation=node.child_by_field_name("return_type") is not None,
            is_resumable=node.children[0].type == "async",
        )
        if not all(parameter.is_annotated for parameter in function.parameters):
            documented = documented_types(self._parsed, statements[0])
            for parameter in function.parameters:
                parameter.documented = documented.get(parameter.name)
        self._outline.functions.append(function)
        self._functions[binding.body] = function
        for parameter in function.parameters:
            self._parameters[parameter.position] = parameter
            if parameter.position in self._assigned:
                parameter.uses.add(ParameterUse.ASSIGNED)

    def _read_parameters(self, function: Node) -> Iterator[ParameterOutline]:
        kind: Literal["positional", "keyword"] = "positional"
        for node in parts_of(function.child_by_field_name("parameters")):
            is_starred = self._parsed.source(node).startswith("*")
            if name := parameter_name(node):
                default = node.child_by_field_name("value")
                yield ParameterOutline(
                    self._parsed.source(name),
                    self._parsed.position(name),
                    "star" if is_starred else kind,
                    is_annotated=node.child_by_field_name("type") is not None,
                    default=Expression(self._position_to_ask(default)) if default else None,
                )
            if is_starred:
                kind = "keyword"

    def _block_start(self, statement: Node) -> BlockStart:
        line, column = self._parsed.position(statement)
        before = self._parsed.lines[line - 1][:column]
        continues_header = before.strip() or self._parsed.lines[line - 2].endswith(": \\")
        return BlockStart((line, column), "; " if continues_header else f"\n{before}")

    # Calls.

    def _call(self, node: Node) -> None:
        callee, given = node.children[0], node.children[-1]
        nodes = parts_of(given) if given.type == "argument_list" else [given]
        arguments = []
        for argument in nodes:
            if argument.type == "keyword_argument":
                keyword = self._parsed.source(argument.children[0])
                arguments.append((keyword, self._expression(argument.children[-1])))
            elif argument.type in _STARS:
                arguments.append((_STARS[argument.type], _UNSEEN))
            else:
                arguments.append(("", self._expression(argument)))
        name = self._add_call(callee, arguments)

        self._note_use(callee, ParameterUse.CALLED)
        if nodes and callee.type == "identifier" and name in _TYPE_TESTS:
            self._note_use(nodes[0], ParameterUse.TYPE_TESTED)
        if arguments and callee.type == "attribute" and name in _ADD_ONE_ITEM + _ADD_ITEMS:
            item = arguments[0][1] if name in _ADD_ONE_ITEM else _UNSEEN
            self._add_store(callee.children[0], item, "item")

    def _decorator_call(self, definition: Node) -> None:
        """Add a call for each decorator. The last one is given the definition itself."""
        is_class = definition.type == "class_definition"
        argument = Expression(None, known_type="builtins.type" if is_class else "(...) -> Unknown")
        for decorator in reversed(_decorators(definition)):
            self._add_call(decorator, [("", argument)])
            argument = _UNSEEN

    def _add_call(self, callee: Node, arguments: list[tuple[str, Expression]]) -> str | None:
        name = self._last_name(callee) if callee.type != "call" else None
        call = CallSite(
            self._expression(callee), name, callee.type == "attribute", arguments, self._owner()
        )
        if arguments:
            self._outline.calls.append(call)
        return name

    def _return(self, node: Node) -> None:
        function, values = self._functions.get(self._scope), parts_of(node)
        if function is None:
            return
        parameter = self._parameter(values[0]) if values else None
        if parameter and parameter in function.parameters:
            parameter.uses.add(ParameterUse.RETURNED)
        else:
            function.returns_only_parameters = False

    # Assignments.

    def _assignment(self, node: Node) -> None:
        target = node.children[0]
        if node.child_by_field_name("type") is None:
            self._store(target, right_side(node))
        elif (name := self._own_member(target)) and (cls := self._class()):
            cls.declared.add(name)
            cls.has_fields |= target.type == "identifier"

    def _store(self, target: Node, value: Node | None) -> None:
        """Add the stores of one target. Its `value` is None if no expression stands for it."""
        stored = self._expression(value) if value else _UNSEEN
        if target.type == "attribute" or self._own_member(target):
            self._add_store(target, stored, "attribute")
        elif target.type == "subscript":
            is_slice = target.children[2].type == "slice"
            self._add_store(target.children[0], _UNSEEN if is_slice else stored, "item")
            self._add_store(target.children[0], self._expression(target.children[2]), "key")
        else:
            targets = parts_of(target)
            values = parts_of(value) if value and value.type in _TUPLES else []
            for index, one in enumerate(targets):
                self._store(one, values[index] if len(values) == len(targets) else None)

    def _add_store(
        self, target: Node, value: Expression, into: Literal["attribute", "item", "key"]
    ) -> None:
        is_own = self._own_member(target) is not None
        if is_own or target.type == "attribute":
            name = target.children[-1] if target.type == "attribute" else target
            receiver = None if is_own else self._expression(target.children[0])
            position = self._parsed.position(name)
            self._outline.stores.append(
                AttributeStore(
                    self._parsed.source(name), position, receiver, value, self._owner(), into
                )
            )

    # Names and expressions.

    def _class(self) -> ClassOutline | None:
        return self._classes.get(self._scope.enclosing_class)

    def _owner(self) -> str | None:
        """Return the name of the innermost class around the current node."""
        cls = self._class()
        return cls.name if cls else None

    def _own_member(self, node: Node) -> str | None:
        """Return the name in `self.name`, or a plain name that stands in a class body."""
        if node.type == "identifier" and self._scope in self._classes:
            return self._parsed.source(node)
        if node.type != "attribute" or not (parameter := self._parameter(node.children[0])):
            return None
        owner = self._owner()
        for method in filter(None, map(self._functions.get, self._scope.lineage())):
            is_own = method.owner == owner and method.has_receiver
            if is_own and method.parameters[:1] == [parameter]:
                return self._parsed.source(node.children[-1])
        return None

    def _parameter(self, node: Node) -> ParameterOutline | None:
        """Return the parameter that a node names, unless that is ever assigned to."""
        parameter = self._parameter_named(node)
        return parameter if parameter and ParameterUse.ASSIGNED not in parameter.uses else None

    def _note_use(self, node: Node, use: ParameterUse) -> None:
        if parameter := self._parameter_named(node):
            parameter.uses.add(use)

    def _parameter_named(self, node: Node) -> ParameterOutline | None:
        bindings = (
            self._scope.lookup(self._parsed.source(node)) if node.type == "identifier" else []
        )
        return self._parameters.get(bindings[0].position) if bindings else None

    def _last_name(self, node: Node) -> str | None:
        """Return the name that an expression ends in, looking through calls."""
        while node.type in ("call", "attribute"):
            node = node.children[0 if node.type == "call" else -1]
        return self._parsed.source(node) if node.type == "identifier" else None

    def _expression(self, node: Node) -> Expression:
        is_short = node.end_byte - node.start_byte <= len("set()")
        if is_short and (empty := _EMPTY_CONTAINERS.get(self._parsed.source(node))):
            return Expression(None, known_type=empty)
        parameter = self._parameter(node)
        return Expression(
            self._position_to_ask(node),
            parameter.position if parameter else None,
            self._own_member(node) if node.type == "attribute" else None,
            self._last_name(node) if node.type != "call" else None,
        )

    def _position_to_ask(self, node: Node) -> Position | None:
        """Return a position that a node touches, and none of the expressions inside it."""
        parsed = self._parsed
        match node.type:
            case "parenthesized_expression":
                return self._position_to_ask(parts_of(node)[0]) if parts_of(node) else None
            case "attribute" | "call" | "subscript":
                return parsed.end_position(node)
            case "generator_expression":
                line, column = parsed.position(parts_of(node)[-1])
                return line, column + 1
            case "binary_operator" | "boolean_operator" | "comparison_operator":
                return self._position_in_operator(node)
            case "conditional_expression" | "expression_list":
                return self._position_in_operator(node)
        return parsed.position(node)

    def _position_in_operator(self, node: Node) -> Position | None:
        """Return a position between a node's first two operands that touches neither."""
        left, operator, *rest = (child for child in node.children if not child.is_extra)
        line, column = self._parsed.position(operator)
        if left.end_byte < operator.start_byte:
            return line, column
        if not rest or operator.start_byte + 1 < rest[0].start_byte:
            return line, column + 1
        # There is none in `size+1`, which has the type of `size`.
        is_step = operator.type in ("+", "-") and rest[0].type == "integer"
        if is_step and left.type != "binary_operator":
            return self._position_to_ask(left)
        return None


def _decorators(definition: Node) -> list[Node]:
    """Return the expression of each decorator of a function or class."""
    parent = definition.parent
    siblings = parts_of(parent) if parent and parent.type == "decorated_definition" else []
    return [parts_of(one)[0] for one in siblings if one.type == "decorator" and parts_of(one)]
