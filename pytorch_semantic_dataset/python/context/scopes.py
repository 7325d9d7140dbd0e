"""Read the scopes and bindings of a file from its syntax."""

import re
from collections.abc import Iterator, Mapping

from tree_sitter import Node

from ..syntax.documentation import whole_docstring
from ..syntax.excerpts import exact_line
from ..syntax.headers import Header, bases_of, field_line, header_of, parameters_of, signature_of
from ..syntax.imported_names import imported_names
from ..syntax.namespaces import IMPORTS
from ..syntax.parsed_file import DEFINITIONS, ParsedFile, undecorated
from .bindings import Binding, Lead, Scope
from .expressions import Entered, Expression, LoopItem, Unpacked, read_annotation, read_expression

# The leads of a file's imports, by the name that is bound and what is imported.
Leads = Mapping[tuple[str, str], Lead]

_SHOWN_DECORATOR = re.compile(
    r"[\w.]*(?:property|staticmethod|classmethod|contextmanager|dataclass)"
)
_PATTERNS = ("pattern_list", "tuple_pattern", "list_pattern", "tuple", "list")
_LOOPS = ("for_statement", "for_in_clause")
_COMPREHENSIONS = (
    "list_comprehension", "set_comprehension", "dictionary_comprehension", "generator_expression",
)  # fmt: skip
_WITH_BLOCKS = frozenset({
    "block", "if_statement", "elif_clause", "else_clause", "for_statement", "while_statement",
    "try_statement", "except_clause", "finally_clause", "with_statement", "match_statement",
    "case_clause",
})  # fmt: skip
# A longer value is shown as `...`.
_LONGEST_VALUE_BYTES = 60


def read_scopes(file: ParsedFile, root: Scope, leads: Leads) -> Scope:
    """Fill an empty scope with all that a file binds, and return it."""
    _Reader(file, leads).read(root)
    return root


def scope_at(file: ParsedFile, lineage: list[Node], around: Scope) -> Scope:
    """Return the scope of a node, with what the lambdas and comprehensions around it bind before it."""
    scope = Scope("function", None, around, names=around.names)
    _Reader(file, {}).read_expressions_around(lineage, scope)
    return scope if scope.bindings else around


class _Reader:
    def __init__(self, file: ParsedFile, leads: Leads) -> None:
        self._file, self._leads = file, leads

    def read(self, root: Scope) -> None:
        # A stack, because recursion overflows on deeply nested code.
        pending: list[tuple[Node, Scope, Header | None]] = [(self._file.root, root, None)]
        while pending:
            node, scope, outer = pending.pop()
            kind = node.type
            if kind == "expression_statement":
                self._assignment(node.children[0], scope)
            elif kind in _WITH_BLOCKS or kind == "module":
                self._block_header(node, scope)
                pending += [(child, scope, outer) for child in reversed(node.named_children)]
            elif kind == "return_statement" and node.named_child_count:
                value = read_expression(self._file, node.named_children[0])
                scope.returned.append(Binding("", "variable", scope, node.end_byte, value=value))
            elif kind == "assert_statement":
                self._condition(node.named_children[0], scope, scope.end)
            elif kind in IMPORTS:
                self._import(node, scope)
            elif (definition := undecorated(node)).type in DEFINITIONS:
                header = header_of(self._file, definition, node, outer)
                if header.body:
                    pending.append(
                        (header.body, self._definition(header, header.body, scope), header)
                    )

    def read_expressions_around(self, lineage: list[Node], scope: Scope) -> None:
        cursor = lineage[0].start_byte
        for node in reversed(lineage):
            if node.type == "lambda" and node.children[-1].start_byte <= cursor:
                for parameter in parameters_of(self._file, node):
                    self._bind(parameter.name, "variable", scope, node.start_byte)
            elif node.type in _COMPREHENSIONS:
                for clause in node.named_children:
                    if clause.type == "for_in_clause" and clause.end_byte <= cursor:
                        self._block_header(clause, scope)

    def _definition(self, header: Header, block: Node, scope: Scope) -> Scope:
        """Bind a class or function, and return the scope of its body."""
        file, node = self._file, header.node
        colon = next((child for child in node.children if child.type == ":"), block)
        binding = self._bind(header.name, header.kind, scope, colon.end_byte)
        binding.line = header.name_node.start_point.row + 1
        binding.body = body = Scope(
            kind="class" if header.kind == "class" else "function",
            path=scope.path,
            outer=scope,
            owner=binding,
            names=(*scope.names, header.name),
            start=colon.end_byte,
            end=block.end_byte,
        )
        scope.inner.append(body)
        binding.bases = tuple(read_expression(file, base) for base in bases_of(node))
        binding.annotation = self._annotation(node, "return_type")
        binding.decorators = tuple(filter(_SHOWN_DECORATOR.fullmatch, header.decorators))
        is_accessor = any(code.endswith((".setter", ".deleter")) for code in header.decorators)
        binding.is_variant = header.is_overload or is_accessor
        for parameter in parameters_of(file, node):
            bound = self._bind(parameter.name, "variable", body, body.start)
            if parameter.annotation and not parameter.kind.startswith("var_"):
                bound.annotation = read_annotation(parameter.annotation)
        if binding.holder and scope.path:
            binding.docstring = whole_docstring(file, block)
            if header.kind == "class":
                binding.code = exact_line(file.between(node.start_byte, colon.start_byte))
            else:
                keyword = "async def" if node.children[0].type == "async" else "def"
                binding.code = f"{keyword} {header.name}{signature_of(file, node)}"
        return body

    def _assignment(self, node: Node, scope: Scope) -> None:
        end, targets = node.end_byte, []
        value: Node | None = node
        while value and value.type == "assignment":
            targets.append(value.children[0])
            value = value.child_by_field_name("right")
        if not targets:
            return
        expression = read_expression(self._file, value)
        for target in targets:
            for binding in self._bind_target(target, expression, scope, end):
                binding.annotation = self._annotation(node, "type")
                if binding.holder and scope.path and target.type not in _PATTERNS:
                    binding.code = self._assignment_code(binding.name, node, value)

    def _assignment_code(self, name: str, assignment: Node, value: Node | None) -> str:
        annotation = field_line(self._file, assignment, "type")
        code = f"{name}: {annotation}" if annotation else name
        if value is None:
            return code
        if name == "__doc__":
            return f"{code} = ..."
        is_one_line = value.start_point.row == value.end_point.row
        is_short = is_one_line and value.end_byte - value.start_byte <= _LONGEST_VALUE_BYTES
        return f"{code} = {self._file.source(value) if is_short else '...'}"

    def _block_header(self, node: Node, scope: Scope) -> None:
        """Bind the names that the header of a compound statement or clause gives a value or a type."""
        file, field = self._file, node.child_by_field_name
        if node.type in _LOOPS and (target := field("left")) and (items := field("right")):
            self._bind_target(target, LoopItem(read_expression(file, items)), scope, items.end_byte)
        elif node.type in ("with_statement", "except_clause"):
            for pattern in _as_patterns(node):
                value = read_expression(file, pattern.children[0])
                target = pattern.children[-1].children[0]
                if node.type == "with_statement":
                    self._bind_target(target, Entered(value), scope, pattern.end_byte)
                else:
                    for binding in self._bind_target(target, None, scope, pattern.end_byte):
                        binding.annotation = value
        elif (condition := field("condition")) and (block := field("consequence") or field("body")):
            self._condition(condition, scope, block.end_byte)

    def _condition(self, condition: Node, scope: Scope, until: int) -> None:
        """Bind the names of `name := value`, and narrow those of `isinstance(name, Class)`."""
        file, pending = self._file, [condition]
        while pending:
            node = pending.pop()
            is_conjunction = (
                node.type == "boolean_operator" and file.field(node, "operator") == "and"
            )
            if is_conjunction or node.type in ("parenthesized_expression", "comparison_operator"):
                pending += node.named_children
            elif node.type == "named_expression":
                value = read_expression(file, node.children[-1])
                self._bind_target(node.children[0], value, scope, condition.end_byte)
            elif node.type == "call" and file.field(node, "function") == "isinstance":
                arguments = node.children[-1].named_children
                if (
                    scope.kind == "function"
                    and len(arguments) == 2
                    and arguments[0].type == "identifier"
                ):
                    narrowed = self._bind(
                        file.source(arguments[0]), "variable", scope, condition.end_byte
                    )
                    narrowed.annotation, narrowed.end = read_expression(file, arguments[1]), until

    def _import(self, statement: Node, scope: Scope) -> None:
        for imported in imported_names(self._file, statement):
            # `import a.b` binds `a`.
            binding = self._bind(
                imported.name.partition(".")[0], "import", scope, statement.end_byte
            )
            binding.lead = self._leads.get((imported.name, imported.path))

    def _bind_target(
        self, target: Node, value: Expression, scope: Scope, start: int
    ) -> list[Binding]:
        """Bind a name, an attribute of `self`, or each of those in a pattern such as `a, b`."""
        file, bindings = self._file, []
        pending = [(target, value)]
        while pending:
            node, part = pending.pop()
            if node.type in _PATTERNS:
                pending += [(item, Unpacked(part, n)) for n, item in enumerate(node.named_children)]
                continue
            if node.type == "identifier":
                binding = self._bind(file.source(node), "variable", scope, start)
            elif node.type == "attribute" and file.field(node, "object") == "self":
                binding = self._bind_attribute(file.field(node, "attribute") or "", scope, start)
            else:
                continue
            binding.value, binding.line = part, node.start_point.row + 1
            bindings.append(binding)
        return bindings

    def _bind(self, name: str, kind: str, scope: Scope, start: int) -> Binding:
        binding = Binding(
            name, kind, scope, start, holder=None if scope.kind == "function" else scope
        )
        scope.bindings.setdefault(name, []).append(binding)
        return binding

    def _bind_attribute(self, name: str, scope: Scope, start: int) -> Binding:
        holder = scope
        # A method in a prompt has no class above it in the same text, and must not change the file's.
        while holder.kind == "function" and holder.outer:
            holder = holder.outer
        binding = Binding(name, "variable", scope, start, holder=holder)
        holder.attributes.setdefault(name, []).append(binding)
        return binding

    def _annotation(self, node: Node, field: str) -> Expression:
        code = self._file.field(node, field)
        return read_annotation(code) if code else None


def _as_patterns(node: Node) -> Iterator[Node]:
    """Yield each `value as target` in the header of a `with` statement or an `except` clause."""
    pending = [child for child in node.named_children if child.type != "block"]
    while pending:
        part = pending.pop(0)
        if part.type == "as_pattern" and part.children[-1].child_count:
            yield part
        elif part.type in ("with_clause", "with_item", "parenthesized_expression"):
            pending += part.named_children
