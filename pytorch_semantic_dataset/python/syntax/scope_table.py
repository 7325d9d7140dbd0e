"""The scope table: all the scopes and bindings of a file, read from its syntax tree.

Whatever has a syntax tree asks this which syntax binds a name or opens a scope. A new kind of binding
is one more case in `ScopeTable._visit`.
"""

import re
from bisect import bisect_left, insort
from collections.abc import Callable, Iterator
from functools import cached_property
from operator import attrgetter
from typing import Generic, NamedTuple

from tree_sitter import Node

from .imported_names import imported_names
from .scopes import START, B, BindingKind, Region, Scope, ScopeKind, region_start
from .tree import (
    IMPORTS,
    Position,
    SyntaxTree,
    alias_parts,
    header_colon,
    parts_of,
    pattern_parts,
)

# The nodes whose types end like this are always visited. Most of a tree is other expressions, and
# those are entered only if they hold one of the words with which an expression binds a name.
_STATEMENTS = ("_statement", "_clause", "_definition", "assignment", "block", "ERROR")
_BINDING_WORDS = [re.compile(word) for word in (rb":=", rb"lambda\b", rb"for\b", rb"as\b")]
_COMPREHENSIONS = (
    "generator_expression", "list_comprehension", "set_comprehension", "dictionary_comprehension",
)  # fmt: skip
_TARGET_KINDS: dict[str, BindingKind] = {
    "identifier": "variable", "attribute": "attribute", "subscript": "item",
}  # fmt: skip
_SEQUENCES = ("pattern_list", "tuple_pattern", "list_pattern", "tuple", "list")
_STARRED = ("list_splat_pattern", "dictionary_splat_pattern", "list_splat")
_WRAPPERS = ("as_pattern_target", "parenthesized_expression")
_TYPE_CHECKING = re.compile(r"(?P<negated>not )?(?:\w+\.)?(?:TYPE_CHECKING|MYPY)")


class BindingSyntax(NamedTuple):
    """The nodes of a binding.

    Attributes:
        target: What is bound: a name, an attribute or a subscript.
        binder: The smallest code that binds it, such as an assignment, a `for`, an `as`, a
            parameter, an import statement or a definition.
        indexes: Its place in each of the sequences that are unpacked for it, the outermost first.
            None stands for a star.
    """

    target: Node
    binder: Node
    indexes: tuple[int | None, ...] = ()


class ScopeTable(Generic[B]):
    """The scopes of one file. What does not parse is read as far as it can be.

    The body of a class or function is read when it is first needed, since of most files that an
    analyzer points into only a few definitions are wanted.

    Args:
        file: The file.
        root: An empty scope, which becomes that of the module.
        binding_class: `Binding`, or a subclass with room for more.
        statement: If given, the only one of the module's statements to read.
    """

    def __init__(
        self,
        file: SyntaxTree,
        root: Scope[B],
        binding_class: type[B],
        statement: Node | None = None,
    ) -> None:
        top = statement or file.root
        self.root = root
        self._file = file
        self._binding_class: Callable[..., B] = binding_class
        self._scopes = [root]
        self._syntax: dict[B, BindingSyntax] = {}
        self._by_position: dict[Position, B] = {}
        # The definitions whose bodies have not been read, by their headers.
        self._unread: dict[Scope[B], B] = {}
        # Where each binding word begins, and then the end of the text. One pattern for all is slower.
        span = file.data, top.start_byte, top.end_byte
        starts = sorted(found.start() for word in _BINDING_WORDS for found in word.finditer(*span))
        self._binding_words = [*starts, len(file.data)]
        self._is_in_stand_in = False
        # Most questions are about a place just after the last one.
        self._last_found = Region(START, START, root)
        self._walk(top, root)

    def __getitem__(self, number: int) -> Scope[B]:
        return self._scopes[number]

    def lookup(
        self, name: str, position: Position, visible: Callable[[B], bool] | None = None
    ) -> list[B]:
        """Return the `visible` bindings that a plain name can mean at a position."""
        return self.scope_at(position).lookup(name, visible)

    def scope_at(self, position: Position) -> Scope[B]:
        """Return the innermost scope at a position."""
        start, end, scope = self._last_found
        if not start <= position < end:
            *_, scope = self._last_found = self.root.region_at(position)
            while scope in self._unread:
                self._read_body(scope)
                *_, scope = self._last_found = self.root.region_at(position)
        return scope

    def binding_at(self, position: Position) -> B | None:
        """Return the binding whose name begins at a position, if there is one."""
        self.scope_at(position)
        return self._by_position.get(position)

    def syntax(self, binding: B) -> BindingSyntax:
        return self._syntax[binding]

    def scopes(self, within: Scope[B] | None = None) -> list[Scope[B]]:
        """Return all the scopes, or one and all that lie in it, each before those inside it."""
        found = [within or self.root]
        for scope in found:
            if scope in self._unread:
                self._read_body(scope)
            found += dict.fromkeys(region.scope for region in scope.regions)
        return found

    def bindings(self) -> list[B]:
        """Return the bindings of all names, in the order of the text."""
        return self._all_bindings

    @cached_property
    def declared_outer(self) -> set[str]:
        """The names that any scope declares `global` or `nonlocal`."""
        return {name for scope in self.scopes() for name in scope.declarations}

    @cached_property
    def _all_bindings(self) -> list[B]:
        stores = {store for scope in self.scopes() for store in scope.stores}
        named = (binding for binding in self._syntax if binding not in stores)
        return sorted(named, key=attrgetter("position"))

    # Reading.

    def _read_body(self, header: Scope[B]) -> None:
        binding = self._unread.pop(header)
        definition = self._syntax[binding].binder
        body = binding.body = self._open("class" if binding.kind == "class" else "function", header)
        body.owner, body.names = binding, (*header.names, binding.name)
        if binding.kind == "class":
            body.enclosing_class = body
        self._claim(header, binding.start, self._file.end_position(definition), body)
        self._is_in_stand_in = False
        self._bind_parameters(definition.child_by_field_name("parameters"), body)
        if block := definition.child_by_field_name("body"):
            self._walk(block, body)

    def _walk(self, top: Node, scope: Scope[B]) -> None:
        # A stack, because recursion overflows on deeply nested code.
        pending = [(top, scope, False)]
        while pending:
            node, scope, self._is_in_stand_in = pending.pop()
            parts = self._visit(node, scope)
            if not parts:
                continue
            may_bind, is_if = self._may_bind(node), node.type == "if_statement"
            for part, its_scope in reversed(parts):
                kind = part.type
                if kind.endswith(_STATEMENTS) or (may_bind and self._may_bind(part)):
                    is_stand_in = (
                        self._is_in_stand_in
                        or kind == "except_clause"
                        or (is_if and is_hidden_from_type_checkers(self._file, part, node))
                    )
                    pending.append((part, its_scope, is_stand_in))

    def _may_bind(self, node: Node, up_to: Node | None = None) -> bool:
        """Return False if no expression binds a name in a node, or in it up to one of its children."""
        words, end = self._binding_words, (up_to or node).end_byte
        return words[bisect_left(words, node.start_byte)] < end or node.has_error

    def _visit(self, node: Node, scope: Scope[B]) -> list[tuple[Node, Scope[B]]]:
        """Bind what a node binds. Return the parts to visit next, each with its scope."""
        file, field = self._file, node.child_by_field_name
        match node.type:
            case "expression_statement" | "block" | "decorated_definition":
                # These are most of the nodes, and bind nothing themselves.
                pass
            case "function_definition" | "class_definition":
                return self._define(node, scope)
            case "assignment":
                self._bind_target(field("left"), node, scope, after=node)
            case "augmented_assignment" if target := field("left"):
                self._bind("update", BindingSyntax(target, node), scope, after=node)
            case "for_statement" | "for_in_clause":
                items = node.children_by_field_name("right") or [node]
                self._bind_target(field("left"), node, scope, after=items[-1])
            case "as_pattern":
                self._bind_target(field("alias"), node, scope, after=node)
            case "named_expression":
                self._bind_assignment_expression(node, scope)
            case "interpolation" if (
                inner := field("expression")
            ) and inner.type == "named_expression":
                # In `f"{x:=10}"`, the `=10` is a format. An assignment expression would need brackets.
                node = inner
            case "case_clause":
                # A pattern binds its names before its guard is evaluated.
                for name in captured_names(node):
                    self._bind("variable", BindingSyntax(name, node), scope, after=name)
                return [(one, scope) for one in node.named_children if one.type != "case_pattern"]
            case "global_statement" | "nonlocal_statement":
                keyword = node.children[0].type
                scope.declarations |= dict.fromkeys(map(file.source, parts_of(node)), keyword)
            case "type_alias_statement":
                name, parameters = alias_parts(node)
                self._bind_target(name, node, scope, after=node)
                scope = self._open_header(name, parameters, node, scope)
            case "lambda" if body := field("body"):
                inside = self._open("lambda", scope)
                self._claim(scope, file.position(body), file.end_position(body), inside)
                self._bind_parameters(field("parameters"), inside)
                return [(part, inside if part == body else scope) for part in node.named_children]
            case kind if kind in IMPORTS:
                for imported, name in imported_names(file, node):
                    binding = self._bind("import", BindingSyntax(name, node), scope, after=node)
                    binding.imported = imported
                return []
            case kind if kind in _COMPREHENSIONS:
                return self._open_comprehension(node, scope)
        return [(part, scope) for part in node.named_children]

    # Opening scopes.

    def _define(self, node: Node, scope: Scope[B]) -> list[tuple[Node, Scope[B]]]:
        """Bind a class or function. Return the parts of its header, and leave its body for later."""
        field = node.child_by_field_name
        name, block, colon = field("name") or node, field("body"), header_colon(node) or node
        kind: BindingKind = "class" if node.type == "class_definition" else "function"
        header = self._open_header(name, field("type_parameters"), node, scope)
        self._unread[header] = self._bind(kind, BindingSyntax(name, node), scope, after=colon)
        if not self._may_bind(node, up_to=colon):
            return []
        return [(part, header) for part in node.named_children if part != block]

    def _open_header(
        self, name: Node, type_parameters: Node | None, whole: Node, scope: Scope[B]
    ) -> Scope[B]:
        header = self._open("header", scope)
        self._claim(scope, self._file.end_position(name), self._file.end_position(whole), header)
        for parameter in parts_of(type_parameters):
            # It may be like `T: int` or `*Ts`.
            target = parameter
            while target.named_child_count:
                target = target.named_children[0]
            self._bind_target(target, parameter, header, after=parameter)
        return header

    def _open_comprehension(self, node: Node, scope: Scope[B]) -> list[tuple[Node, Scope[B]]]:
        file, parts = self._file, node.named_children
        first = next((part for part in parts if part.type == "for_in_clause"), None)
        items = first.children_by_field_name("right") if first else None
        if not first or not items:
            return [(part, scope) for part in parts]
        inside = self._open("comprehension", scope)
        inside.element = file.position(node), file.position(first)
        # The first iterable is evaluated outside.
        self._claim(scope, file.position(node), file.position(items[0]), inside)
        self._claim(scope, file.end_position(first), file.end_position(node), inside)
        self._bind_target(first.child_by_field_name("left"), first, inside, after=first)
        index = parts.index(first)
        parts[index : index + 1] = first.named_children
        return [(part, scope if part in items else inside) for part in parts]

    def _open(self, kind: ScopeKind, outer: Scope[B]) -> Scope[B]:
        scope = Scope(
            kind, outer.path, outer, None, outer.enclosing_class, outer.names, len(self._scopes)
        )
        self._scopes.append(scope)
        return scope

    def _claim(self, around: Scope[B], start: Position, end: Position, inside: Scope[B]) -> None:
        insort(around.regions, Region(start, end, inside), key=region_start)

    # Binding.

    def _bind_parameters(self, parameters: Node | None, body: Scope[B]) -> None:
        for parameter in parts_of(parameters):
            is_compound = parameter.type.endswith("_parameter")
            target = parameter.named_children[0] if is_compound else parameter
            for name, indexes in _unpacked(target):
                syntax = BindingSyntax(name, parameter, indexes)
                self._bind("parameter", syntax, body, after=parameter)

    def _bind_assignment_expression(self, node: Node, scope: Scope[B]) -> None:
        """Bind the name in the scope that runs the code, and in each on the way there."""
        host = scope.host
        binding = self._bind("variable", BindingSyntax(node.children[0], node), host, after=node)
        binding.scope = scope
        while scope is not host and scope.outer:
            scope.bindings.setdefault(binding.name, []).append(binding)
            scope = scope.outer

    def _bind_target(self, target: Node | None, binder: Node, scope: Scope[B], after: Node) -> None:
        for node, indexes in _unpacked(target) if target else ():
            self._bind(_TARGET_KINDS[node.type], BindingSyntax(node, binder, indexes), scope, after)

    def _bind(self, kind: BindingKind, syntax: BindingSyntax, scope: Scope[B], after: Node) -> B:
        """Add a binding that holds from the end of the node `after`."""
        file, name_node, receiver = self._file, syntax.target, None
        if name_node.type == "attribute":
            name_node, receiver = name_node.children[-1], file.source(name_node.children[0])
        name = "" if name_node.type == "subscript" else file.source(name_node)
        position, start = file.position(name_node), file.end_position(after)
        is_global = receiver is None and scope.declarations.get(name) == "global"
        holder = self.root if is_global else scope
        binding = self._binding_class(
            name, kind, position, start, scope, holder, self._is_in_stand_in, receiver=receiver
        )
        self._syntax[binding] = syntax
        if name:
            self._by_position[position] = binding
        if kind in ("attribute", "item", "update"):
            scope.stores.append(binding)
        else:
            scope.bindings.setdefault(name, []).append(binding)
        return binding


def captured_names(case: Node) -> list[Node]:
    """Return the names that the pattern of a `case` clause binds, in order."""
    found = []
    for part in pattern_parts(case):
        names = [child for child in part.children if child.type == "identifier"]
        # These are no captures: the parts of `Key.a`, and the `x` and the `Dot` in `Dot(x=0)`.
        is_single = len(names) == 1 and part.type != "keyword_pattern"
        if is_single and not (part.parent and part.parent.type == "class_pattern"):
            found += names
    return sorted(found, key=attrgetter("start_byte"))


def is_hidden_from_type_checkers(file: SyntaxTree, branch: Node, statement: Node) -> bool:
    """Return whether a branch is under `if not TYPE_CHECKING`, or after `if TYPE_CHECKING`."""
    if statement.type != "if_statement":
        return False
    condition = _TYPE_CHECKING.fullmatch(file.field(statement, "condition") or "")
    return condition is not None and (branch.type == "block") == bool(condition["negated"])


def _unpacked(target: Node) -> Iterator[tuple[Node, tuple[int | None, ...]]]:
    """Yield the single targets in one like `a, [b, *c], d.e`, in order and with their indexes."""
    pending: list[tuple[Node, tuple[int | None, ...]]] = [(target, ())]
    while pending:
        node, indexes = pending.pop()
        if node.type in _TARGET_KINDS:
            yield node, indexes
        elif node.type in _SEQUENCES:
            pending += [(one, (*indexes, n)) for n, one in enumerate(parts_of(node))][::-1]
        elif node.type in _STARRED:
            pending += [(one, (*indexes[:-1], None)) for one in parts_of(node)]
        elif node.type in _WRAPPERS:
            pending += [(one, indexes) for one in parts_of(node)]
