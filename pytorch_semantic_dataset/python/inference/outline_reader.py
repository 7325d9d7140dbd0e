"""Read a file's outline from its syntax tree."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from tree_sitter import Node

from ..syntax.parsed_file import ParsedFile, Position
from ..syntax.parser import captures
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
(function_definition) @function
(class_definition) @class
(call) @call
(assignment) @assignment
(return_statement) @return
(yield) @yield
(attribute object: (identifier) @receiver)
(comparison_operator . (identifier) @compared . (none))
(for_statement left: (_) @target)
(for_in_clause left: (_) @target)
(as_pattern_target) @target
(named_expression name: (_) @target)
(augmented_assignment left: (identifier) @target)
(augmented_assignment left: (attribute) @changed)
(lambda_parameters) @target
(aliased_import alias: (identifier) @target)
(import_statement name: (dotted_name . (identifier) @target))
(import_from_statement name: (dotted_name) @target)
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


@dataclass
class _Scope:
    """A function or class that the reader is inside.

    Attributes:
        body: Its block. Code in its header belongs to the scope around it.
        assigned: The names that it binds, other than as parameters.
    """

    definition: FunctionOutline | ClassOutline
    body: Node
    assigned: set[str] = field(default_factory=set)


class _Reader:
    def __init__(self, parsed: ParsedFile) -> None:
        self._parsed = parsed
        self._outline = Outline()
        # The scopes around the node that is being read, outermost first.
        self._scopes: list[_Scope] = []

    def read(self) -> Outline:
        captured = captures(_PATTERNS, self._parsed.root)
        found = [(node, kind) for kind, nodes in captured.items() for node in nodes]
        found.sort(key=lambda pair: (pair[0].start_byte, -pair[0].end_byte, pair[1]))

        # Whether a name means a parameter depends on assignments further down, so those come first.
        entered: list[_Scope] = []
        scopes_by_node = []
        for node, kind in found:
            while entered and entered[-1].body.end_byte <= node.start_byte:
                entered.pop()
            self._scopes = [scope for scope in entered if scope.body.start_byte <= node.start_byte]
            scopes_by_node.append(self._scopes)
            if kind in ("function", "class") and (scope := self._definition(node)):
                entered.append(scope)
            elif kind == "target":
                self._bind(node)
            elif kind == "assignment":
                self._bind(node.children[0])

        for (node, kind), scopes in zip(found, scopes_by_node, strict=True):
            self._scopes = scopes
            match kind:
                case "function" | "class":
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
                case "yield" if function := self._function():
                    function.is_resumable = True
                case "receiver":
                    self._note_use(node, ParameterUse.DEREFERENCED)
                case "compared":
                    self._note_use(node, ParameterUse.COMPARED_WITH_NONE)
        return self._outline

    # Definitions.

    def _definition(self, node: Node) -> _Scope | None:
        name, body = node.child_by_field_name("name"), node.child_by_field_name("body")
        statements = _children(body)
        if name is None or body is None or not statements:
            return None
        outer = self._scopes[-1].definition if self._scopes else None
        own_name = self._parsed.source(name)
        if isinstance(outer, ClassOutline):
            outer.declared.add(own_name)
        self._bind(name)
        dotted = f"{outer.name}.{own_name}" if outer else own_name
        start = self._block_start(statements[0])

        if node.type == "class_definition":
            bases = _children(node.child_by_field_name("superclasses"))
            cls = ClassOutline(
                dotted,
                bases=[self._expression(one) for one in bases if one.type != "keyword_argument"],
                body=start,
                is_importable=all(
                    isinstance(scope.definition, ClassOutline) for scope in self._scopes
                ),
            )
            self._outline.classes.append(cls)
            return _Scope(cls, body)
        function = FunctionOutline(
            dotted,
            self._parsed.position(name),
            owner=outer.name if isinstance(outer, ClassOutline) else None,
            decorators=[self._last_name(one) or "" for one in _decorators(node)],
            parameters=list(self._parameters(node)),
            body=start,
            has_return_annotation=node.child_by_field_name("return_type") is not None,
            is_resumable=node.children[0].type == "async",
        )
        if not all(parameter.is_annotated for parameter in function.parameters):
            documented = documented_types(self._parsed, statements[0])
            for parameter in function.parameters:
                parameter.documented = documented.get(parameter.name)
        self._outline.functions.append(function)
        return _Scope(function, body)

    def _parameters(self, function: Node) -> Iterator[ParameterOutline]:
        kind: Literal["positional", "keyword"] = "positional"
        for node in _children(function.child_by_field_name("parameters")):
            is_starred = self._parsed.source(node).startswith("*")
            name = node
            while name.named_child_count:
                name = name.named_children[0]
            if name.type == "identifier":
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

    def _bind(self, target: Node) -> None:
        """Note the names that a target binds in the current scope."""
        if target.type == "identifier" and self._scopes:
            scope, name = self._scopes[-1], self._parsed.source(target)
            scope.assigned.add(name)
            if parameter := _parameter_named(scope, name):
                parameter.uses.add(ParameterUse.ASSIGNED)
        elif target.type not in ("attribute", "subscript"):
            for child in target.named_children:
                self._bind(child)

    # Calls.

    def _call(self, node: Node) -> None:
        callee, given = node.children[0], node.children[-1]
        nodes = _children(given) if given.type == "argument_list" else [given]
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
        function, values = self._function(), _children(node)
        if function is None:
            return
        parameter = self._parameter(values[0]) if values else None
        if parameter and parameter in function.parameters:
            parameter.uses.add(ParameterUse.RETURNED)
        else:
            function.returns_only_parameters = False

    # Assignments.

    def _assignment(self, node: Node) -> None:
        target, value = node.children[0], node.child_by_field_name("right")
        # In `a = b = 1`, the value of the first assignment is the second.
        while value and value.type == "assignment":
            value = value.child_by_field_name("right")
        if node.child_by_field_name("type") is None:
            self._store(target, value)
        elif name := self._own_member(target):
            owner = self._owner()
            for scope in self._scopes:
                if isinstance(scope.definition, ClassOutline) and scope.definition.name == owner:
                    scope.definition.declared.add(name)
                    scope.definition.has_fields |= target.type == "identifier"

    def _store(self, target: Node, value: Node | None) -> None:
        """Add the stores of one target. Its `value` is None if no expression stands for it."""
        stored = self._expression(value) if value else _UNSEEN
        if target.type == "attribute" or self._own_member(target):
            self._add_store(target, stored, "attribute")
        elif target.type == "subscript":
            is_slice = target.children[2].type == "slice"
            self._add_store(target.children[0], _UNSEEN if is_slice else stored, "item")
            self._add_store(target.children[0], self._expression(target.children[2]), "key")
        elif target.type != "lambda_parameters":
            targets = _children(target)
            values = _children(value) if value and value.type in _TUPLES else []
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

    def _function(self) -> FunctionOutline | None:
        definition = self._scopes[-1].definition if self._scopes else None
        return definition if isinstance(definition, FunctionOutline) else None

    def _owner(self) -> str | None:
        """Return the name of the innermost class around the current node."""
        classes = [scope.definition for scope in self._scopes]
        return next((one.name for one in reversed(classes) if isinstance(one, ClassOutline)), None)

    def _own_member(self, node: Node) -> str | None:
        """Return the name in `self.name`, or a plain name that stands in a class body."""
        if node.type == "identifier" and self._scopes and not self._function():
            return self._parsed.source(node)
        if node.type != "attribute" or not (parameter := self._parameter(node.children[0])):
            return None
        owner = self._owner()
        methods = [
            one.definition for one in self._scopes if isinstance(one.definition, FunctionOutline)
        ]
        for method in methods:
            if (
                method.owner == owner
                and method.has_receiver
                and method.parameters[:1] == [parameter]
            ):
                return self._parsed.source(node.children[-1])
        return None

    def _parameter(self, node: Node) -> ParameterOutline | None:
        """Return the parameter that a node names, unless that is ever assigned to."""
        if node.type != "identifier":
            return None
        name = self._parsed.source(node)
        for scope in reversed(self._scopes):
            if name in scope.assigned and isinstance(scope.definition, FunctionOutline):
                return None
            if parameter := _parameter_named(scope, name):
                return parameter
        return None

    def _note_use(self, node: Node, use: ParameterUse) -> None:
        if node.type == "identifier" and self._scopes:
            name = self._parsed.source(node)
            found = (_parameter_named(scope, name) for scope in reversed(self._scopes))
            if parameter := next(filter(None, found), None):
                parameter.uses.add(use)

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
                return self._position_to_ask(_children(node)[0]) if _children(node) else None
            case "attribute" | "call" | "subscript":
                return parsed.end_position(node)
            case "generator_expression":
                line, column = parsed.position(_children(node)[-1])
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


def _children(node: Node | None) -> list[Node]:
    """Return a node's named children, without comments."""
    return [child for child in node.named_children if not child.is_extra] if node else []


def _decorators(definition: Node) -> list[Node]:
    """Return the expression of each decorator of a function or class."""
    parent = definition.parent
    siblings = _children(parent) if parent and parent.type == "decorated_definition" else []
    return [_children(one)[0] for one in siblings if one.type == "decorator" and _children(one)]


def _parameter_named(scope: _Scope, name: str) -> ParameterOutline | None:
    parameters = (
        scope.definition.parameters if isinstance(scope.definition, FunctionOutline) else []
    )
    return next((parameter for parameter in parameters if parameter.name == name), None)
