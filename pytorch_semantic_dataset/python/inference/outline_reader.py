"""Read a file's outline from its syntax tree."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import chain
from typing import Literal

from tree_sitter import Node

from ..resolve.name_trails import exported_names
from ..syntax.headers import parameter_name
from ..syntax.parsed_file import ParsedFile
from ..syntax.parser import captures
from ..syntax.scopes import Binding, Scope
from ..syntax.tree import Position, ancestors, parts_of, right_side
from .docstrings import documented_types
from .expressions import EMPTY_CONTAINERS, SEQUENCES, ExpressionReader, decorators_of
from .outline import (
    AttributeStore,
    CallContext,
    CallSite,
    ClassOutline,
    Expression,
    FunctionOutline,
    Insertion,
    Outline,
    ParameterOutline,
    Use,
    VariableOutline,
)
from .usage_reader import read_usages

_PATTERNS = """
(call) @call
(lambda body: (_)) @lambda
(assignment) @assignment
(return_statement) @return
(yield) @yield
(attribute object: [(identifier) (attribute)]) @attribute
"""
_ADD_ONE_ITEM = ("append", "add", "appendleft")
_ADD_ITEMS = ("extend", "update", "insert", "setdefault")
# The statement in whose block a name holds, by the syntax that binds it.
_BLOCK_OF = {"for_statement": "for_statement", "as_pattern": "with_statement"}
# Code that gives a dict of some name another item.
_CHANGE = r"\b{}(?:\[.*\] *=[^=]|\.update\(| *\|=)"
_STARS: dict[str, Literal["*", "**"]] = {"list_splat": "*", "dictionary_splat": "**"}
# A value for which no expression stands.
_UNSEEN = Expression(None)
_NONE = Expression(None, known_type="None")


def read_outline(parsed: ParsedFile, detailed_calls: Collection[str] = ()) -> Outline:
    """Return the outline of a file. What does not parse is left out.

    The calls whose names are among `detailed_calls` get their `context`, literals and items. A name
    after an `@` counts only for decorators.
    """
    return _Reader(parsed, detailed_calls).read()


class _Reader:
    def __init__(self, parsed: ParsedFile, detailed_calls: Collection[str]) -> None:
        self._parsed, self._table = parsed, parsed.scopes
        self._detailed_calls = detailed_calls
        self._expressions = ExpressionReader(parsed)
        self._outline = Outline()
        # The scope of the node that is being read.
        self._scope = self._table.root
        # What has been read so far, by its body or by its position.
        self._functions: dict[Scope[Binding] | None, FunctionOutline] = {}
        self._classes: dict[Scope[Binding] | None, ClassOutline] = {}
        self._variables: dict[Position, VariableOutline] = {}
        self._assigned = set(self._assigned_again())
        # The position of the name that each value is assigned to.
        self._assigned_to: dict[Node | None, Position] = {}
        # The values of each function's `return`s and `yield`s, and the functions whose are kept.
        self._results: dict[Position, list[Node]] = defaultdict(list)
        self._read_by_frameworks: set[Position | None] = set()

    def read(self) -> Outline:
        captured = captures(_PATTERNS, self._parsed.root)
        found = [(node, kind) for kind, nodes in captured.items() for node in nodes]
        found = [(node, kind) for node, kind in found if kind != "attribute" or self._is_read(node)]
        found += self._bindings_to_read()
        found.sort(key=lambda pair: (pair[0].start_byte, -pair[0].end_byte, pair[1]))
        for node, kind in found:
            self._scope = self._table.scope_at(self._parsed.position(node))
            self._read_node(node, kind)
        self._outline.imports = [
            (name, binding.imported.path)
            for name, bindings in self._table.root.bindings.items()
            for binding in bindings
            if binding.imported
        ]
        for body, function in self._functions.items():
            if body and body.owner and function.position in self._read_by_frameworks:
                self._add_results(function, self._table.syntax(body.owner).binder)
        self._outline.exports = set(exported_names(self._parsed) or ())
        self._outline.operations = read_usages(
            self._parsed, self._expressions, self._variables, self._classes
        )
        return self._outline

    def _read_node(self, node: Node, kind: str) -> None:
        match kind:
            case "definition":
                self._definition(node)
                self._decorator_call(node)
            case "lambda":
                self._lambda(node)
            case "call":
                self._call(node)
            case "assignment":
                self._assignment(node)
            case "target":
                self._store(node, None)
            case "changed":
                # At the target of `+=` the analyzer gives the type that results.
                self._add_store(node, Expression(self._parsed.end_position(node)), "attribute")
            case "attribute":
                receiver = self._expressions.read(node.children[0])
                receiver = receiver._replace(span=self._expressions.span(node.children[0]))
                self._outline.reads.append((receiver, self._parsed.source(node.children[-1])))
            case "return":
                self._return(node)
            case "yield" if function := self._functions.get(self._scope.host):
                function.is_resumable = True
                self._results[function.position].append(node)

    def _is_read(self, attribute: Node) -> bool:
        """Return whether an attribute is read from a name that a framework asks about."""
        if f"{self._expressions.last_name(attribute.children[0])}." not in self._detailed_calls:
            return False
        return self._table.binding_at(self._parsed.position(attribute.children[-1])) is None

    def _assigned_again(self) -> Iterator[Position]:
        """Yield the first binding of each variable that any code assigns to."""
        for scope in self._table.scopes():
            names = {name for name, own in scope.bindings.items() if own[-1].kind != "parameter"}
            names |= {store.name for store in scope.stores if store.receiver is None}
            for name in names:
                yield from (first.position for first in scope.lookup(name)[:1])

    def _bindings_to_read(self) -> Iterator[tuple[Node, str]]:
        """Yield the definitions, and the targets whose value is not the right side of an `=`.

        Add the variables on the way.
        """
        stores = [store for scope in self._table.scopes() for store in scope.stores]
        for binding in (*self._table.bindings(), *stores):
            target, binder, _ = self._table.syntax(binding)
            if binding.kind == "variable" and binding.scope.kind in ("module", "function"):
                self._add_variable(binding, binder)
            if binding.body:
                yield binder, "definition"
            elif binding.kind == "update" and target.type != "identifier":
                yield target, "changed"
            elif binder.type != "assignment" and binding.kind != "parameter":
                yield target, "target"

    # Definitions.

    def _add_variable(self, binding: Binding, binder: Node) -> None:
        statement = next(filter(_is_statement, chain([binder], ancestors(binder))), binder)
        block = parts_of(statement.child_by_field_name("body"))
        if binder.type == "assignment" and not binder.child_by_field_name("type"):
            after = Insertion(self._parsed.end_position(statement), "; ", "")
        elif statement.type == _BLOCK_OF.get(binder.type) and block:
            after = self._block_start(block[0])
        else:
            return
        variable = VariableOutline(binding.name, binding.position, after)
        if binding.name in binding.scope.declarations:
            variable.shares_with = binding.scope.lookup(binding.name)[0].position
        self._variables[binding.position] = variable
        self._outline.variables.append(variable)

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
                binding.position,
                [
                    self._expressions.read(one)._replace(span=self._expressions.span(one))
                    for one in bases
                    if one.type != "keyword_argument"
                ],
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
            decorators=[self._expressions.last_name(one) or "" for one in decorators_of(node)],
            parameters=list(self._read_parameters(node, start)),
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

    def _lambda(self, node: Node) -> None:
        body, parameters = node.children[-1], node.child_by_field_name("parameters")
        if parameters is None or node.has_error:
            return
        start = Insertion(self._parsed.position(body), "(", "), ")
        function = FunctionOutline(
            ".".join((*self._scope.names, "lambda")),
            self._parsed.position(node),
            owner=None,
            decorators=[],
            parameters=list(self._read_parameters(node, start)),
            body=start,
            lambda_ends=(
                self._parsed.end_position(parts_of(parameters)[-1]),
                self._parsed.end_position(body),
            ),
            is_argument=node.parent is not None and "argument" in node.parent.type,
        )
        self._outline.functions.append(function)

    def _read_parameters(self, function: Node, body: Insertion) -> Iterator[ParameterOutline]:
        kind: Literal["positional", "keyword"] = "positional"
        for node in parts_of(function.child_by_field_name("parameters")):
            code = self._parsed.source(node)
            if name := parameter_name(node):
                default = node.child_by_field_name("value")
                annotation = parts_of(node.child_by_field_name("type"))
                parameter = ParameterOutline(
                    self._parsed.source(name),
                    self._parsed.position(name),
                    body,
                    kind="**" if code.startswith("**") else "*" if code.startswith("*") else kind,
                    is_annotated=node.child_by_field_name("type") is not None,
                    annotation_name=next(map(self._expressions.last_name, annotation), None),
                    default=self._expressions.read(default) if default else None,
                )
                if parameter.position in self._assigned:
                    parameter.usage.uses.add(Use.ASSIGNED)
                self._variables[parameter.position] = parameter
                yield parameter
            if code.startswith("*"):
                kind = "keyword"

    def _block_start(self, statement: Node) -> Insertion:
        line, column = self._parsed.position(statement)
        before = self._parsed.lines[line - 1][:column]
        continues_header = before.strip() or self._parsed.lines[line - 2].endswith(": \\")
        return Insertion((line, column), "", "; " if continues_header else f"\n{before}")

    def _return(self, node: Node) -> None:
        function, values = self._functions.get(self._scope), parts_of(node)
        if function is None:
            return
        self._results[function.position].append(node)
        # In `return given if given else default`, both are handed back.
        if values and values[0].type == "conditional_expression":
            values = parts_of(values[0])[::2]
        bindings = map(self._expressions.binding, values[:2])
        returned = [self._variables.get(one.position) if one else None for one in bindings]
        own = [one for one in function.parameters if one in returned]
        if (
            own
            and len(own) == len(returned)
            and all(Use.ASSIGNED not in one.usage.uses for one in own)
        ):
            for parameter in own:
                parameter.usage.uses.add(Use.RETURNED)
        else:
            function.returns_only_parameters = False

    def _add_results(self, function: FunctionOutline, definition: Node) -> None:
        read, ends = self._expressions.read, self._results[function.position]
        for node in [one for one in ends if one.type == "yield"] or ends:
            if any(child.type == "from" for child in node.children):
                function.results.append(_UNSEEN)
            else:
                function.results += map(read, parts_of(node)) if parts_of(node) else [_NONE]
        for annotation in parts_of(definition.child_by_field_name("return_type")):
            function.result_annotation = read(annotation)

    # Calls.

    def _call(self, node: Node) -> None:
        callee, given = node.children[0], node.children[-1]
        name = self._callee_name(callee)
        is_detailed = self._is_detailed(node, name)
        read = self._expressions.read_in_detail if is_detailed else self._expressions.read
        nodes = parts_of(given) if given.type == "argument_list" else [given]
        arguments = []
        for argument in nodes:
            if argument.type == "keyword_argument":
                keyword = self._parsed.source(argument.children[0])
                arguments.append((keyword, read(argument.children[-1])))
            elif argument.type in _STARS:
                arguments += self._unpacked(_STARS[argument.type], argument.children[-1])
            else:
                arguments.append(("", read(argument)))
        self._add_call(
            callee, arguments, self._context(node, callee) if is_detailed else None, node
        )

        if arguments and callee.type == "attribute" and name in _ADD_ONE_ITEM + _ADD_ITEMS:
            item = arguments[0][1] if name in _ADD_ONE_ITEM else _UNSEEN
            self._add_store(callee.children[0], item, "item")

    def _unpacked(self, stars: str, node: Node) -> list[tuple[str, Expression]]:
        """Return the arguments that `*node` or `**node` gives, one by one if they are written out."""
        value = self._expressions.only_value(node)
        items = self._expressions.items(value)
        if not items:
            is_whole = False
        elif stars == "*":
            # A list that has a name may have grown since.
            is_whole = value.type in SEQUENCES and (value == node or value.type != "list")
            is_whole = is_whole and not any(item.type in _STARS for _, item, _ in items)
        else:
            name = re.escape(self._parsed.source(node))
            is_whole = value == node or not re.search(_CHANGE.format(name), self._parsed.text)
        if not is_whole:
            return [(stars, self._expressions.read(node))]
        if stars == "*":
            return [("", self._expressions.read(item)) for _, item, _ in items]
        # The parameters that are left may get items that were not read.
        rest = stars, Expression(None, known_type=EMPTY_CONTAINERS["{}"])
        return [*((key, self._expressions.read(value)) for key, value, _ in items if key), rest]

    def _decorator_call(self, definition: Node) -> None:
        """Add a call for each decorator. The last one is given the definition itself."""
        is_class = definition.type == "class_definition"
        argument = Expression(None, known_type="builtins.type" if is_class else "(...) -> Unknown")
        for decorator in reversed(decorators_of(definition)):
            is_detailed = self._is_detailed(decorator, self._callee_name(decorator))
            context = self._context(decorator, decorator) if is_detailed else None
            self._add_call(decorator, [("", argument)], context)
            argument = _UNSEEN

    def _add_call(
        self,
        callee: Node,
        arguments: list[tuple[str, Expression]],
        context: CallContext | None,
        node: Node | None = None,
    ) -> None:
        read = self._expressions.read_in_detail if context else self._expressions.read
        call = CallSite(
            read(callee),
            self._callee_name(callee),
            callee.type == "attribute",
            arguments,
            self._owner(),
            self._expressions.is_imported(callee),
            context,
            self._parsed.position(node) if node else None,
            self._parsed.end_position(node) if node else None,
            self._assigned_to.get(node),
        )
        self._outline.calls.append(call)
        if context:
            self._read_by_frameworks.add(context.decorates or context.within)

    def _is_detailed(self, call: Node, name: str | None) -> bool:
        if f"@{name}" in self._detailed_calls and call.parent and call.parent.type == "decorator":
            return True
        return name in self._detailed_calls

    def _callee_name(self, callee: Node) -> str | None:
        return self._expressions.last_name(callee) if callee.type != "call" else None

    def _context(self, call: Node, callee: Node) -> CallContext:
        read, parent = self._expressions.read_in_detail, call.parent or call
        decorated = target = None
        if parent.type == "decorator" and parent.parent:
            definition = parent.parent.child_by_field_name("definition")
            decorated = definition.child_by_field_name("name") if definition else None
        elif parent.type == "assignment" and parent.children[0] != call:
            target = parent.children[0]
        function = self._functions.get(self._scope.host)
        return CallContext(
            self._expressions.span(call),
            receiver=read(callee.children[0]) if callee.type == "attribute" else None,
            decorates=self._parsed.position(decorated) if decorated else None,
            within=function.position if function else None,
            target=self._target(target) if target else None,
        )

    def _target(self, node: Node) -> Expression:
        """Return the target of an assignment. A name in a class body is an `own_attribute`."""
        position = self._parsed.position(node.children[-1] if node.type == "attribute" else node)
        variable = position if position in self._variables else None
        name = self._expressions.last_name(node)
        return Expression(position, variable, self._own_member(node), name)

    # Assignments.

    def _assignment(self, node: Node) -> None:
        target, value = node.children[0], right_side(node)
        # Of the targets in `a = b = value`, the last is read last.
        if value and target.type == "identifier":
            self._assigned_to[value] = self._parsed.position(target)
        else:
            self._assigned_to.pop(value, None)
        if node.child_by_field_name("type") is None:
            self._store(target, value)
        elif (name := self._own_member(target)) and (cls := self._class()):
            cls.declared.add(name)
            cls.has_fields |= target.type == "identifier"

    def _store(self, target: Node, value: Node | None) -> None:
        """Add the stores of one target. Its `value` is None if no expression stands for it."""
        read = self._expressions.read
        if value and value.type == "string" and self._scope in self._classes:
            read = self._expressions.read_in_detail
        if target.type == "attribute" or self._own_member(target):
            self._add_store(target, read(value) if value else _UNSEEN, "attribute")
        elif target.type == "subscript":
            is_item = target.children[2].type != "slice"
            self._add_store(
                target.children[0], read(value) if value and is_item else _UNSEEN, "item"
            )
            self._add_store(target.children[0], read(target.children[2]), "key")
        else:
            targets = parts_of(target)
            values = parts_of(value) if value and value.type in SEQUENCES else []
            for index, one in enumerate(targets):
                self._store(one, values[index] if len(values) == len(targets) else None)

    def _add_store(
        self, target: Node, value: Expression, into: Literal["attribute", "item", "key"]
    ) -> None:
        is_own = self._own_member(target) is not None
        if is_own or target.type == "attribute":
            name = target.children[-1] if target.type == "attribute" else target
            receiver = None if is_own else self._expressions.read(target.children[0])
            position = self._parsed.position(name)
            self._outline.stores.append(
                AttributeStore(
                    self._parsed.source(name), position, receiver, value, self._owner(), into
                )
            )

    # Names.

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
        return self._expressions.own_attribute(node)


def _is_statement(node: Node) -> bool:
    return node.type.endswith("_statement")
