"""Replace the names in an annotation, or in the annotations of a signature, and nothing else."""

import ast
from collections.abc import Callable
from functools import lru_cache, reduce

from .portable import parse_statements

# Given a dotted name and the arguments in its square brackets, if it has any, this returns the type
# that should stand for both, or None to keep them.
Replacer = Callable[[str, list[str]], str | None]


def replace_in_signature(signature: str, replacer: Replacer) -> str:
    """Return a one-line `(parameters) -> result` with other names in its annotations."""
    head = "def f"
    code = f"{head}{signature}: ...".encode()
    function = _statement(code.decode())
    if not isinstance(function, ast.FunctionDef):
        return signature
    arguments = function.args
    parameters = [
        *arguments.posonlyargs, *arguments.args, arguments.vararg, *arguments.kwonlyargs,
        arguments.kwarg,
    ]  # fmt: skip
    annotations = [*(one.annotation for one in parameters if one), function.returns]
    # Going backwards keeps the earlier offsets true.
    for annotation in filter(None, reversed(annotations)):
        start, end = annotation.col_offset, annotation.end_col_offset
        replaced = replace_in_type(code[start:end].decode(), replacer)
        code = code[:start] + replaced.encode() + code[end:]
    return code.decode().removeprefix(head).removesuffix(": ...")


def replace_in_type(text: str, replacer: Replacer) -> str:
    """Return a type with other names in it. If none is replaced, the text stays exactly as it is."""
    node = _expression(text)
    if node is None:
        return text
    replacement = _Replacement(replacer)
    try:
        node = replacement.visit(node)
        return ast.unparse(node) if replacement.count else text
    except RecursionError:
        # Generated code can hold a union of a thousand types.
        return text


def without_documentation(name: str, arguments: list[str]) -> str | None:
    """A `Replacer` that leaves only the type of an `Annotated[int, Doc("The size.")]`."""
    is_documented = name.endswith("Annotated") and any(one.startswith("Doc(") for one in arguments)
    return arguments[0] if is_documented else None


@lru_cache(maxsize=2**12)
def names_in(text: str) -> tuple[str, ...]:
    """Return the distinct dotted names that a type refers to, from left to right."""
    names: list[str] = []
    replace_in_type(text, lambda name, _: names.append(name))
    return tuple(dict.fromkeys(names))


@lru_cache(maxsize=2**12)
def is_type_expression(text: str) -> bool:
    """Return whether code has the form of a type, as a call or a tuple has not."""
    node = _expression(text)
    if isinstance(node, ast.Constant):
        return isinstance(node.value, str) and is_type_expression(node.value)
    if isinstance(node, ast.Subscript):
        node = node.value
    return node is not None and (_is_union(node) or _dotted_name(node) is not None)


class _Replacement(ast.NodeTransformer):
    """One pass over a type, which counts the names that it replaces."""

    def __init__(self, replacer: Replacer) -> None:
        self._replacer = replacer
        self.count = 0

    def visit(self, node: ast.AST) -> ast.expr:
        assert isinstance(node, ast.expr)
        if name := _dotted_name(node):
            return self._replaced(name, []) or node
        if isinstance(node, ast.Subscript):
            return self._subscript(node)
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return self._forward_reference(node.value) or node
        if _is_union(node):
            members = [new for old in _members(node) for new in _members(self.visit(old))]
            distinct = {ast.dump(member): member for member in members}
            return reduce(lambda a, b: ast.BinOp(a, ast.BitOr(), b), distinct.values())
        if isinstance(node, ast.Tuple | ast.List):
            node.elts = [self.visit(item) for item in node.elts]
        elif isinstance(node, ast.Starred):
            node.value = self.visit(node.value)
        return node

    def _subscript(self, node: ast.Subscript) -> ast.expr:
        name = _dotted_name(node.value)
        if name is None:
            return node
        arguments = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        # The arguments of `Literal` are values, and so are all but the first of `Annotated`.
        types = 0 if name.endswith("Literal") else 1 if name.endswith("Annotated") else None
        arguments[:types] = [self.visit(argument) for argument in arguments[:types]]
        if not isinstance(node.slice, ast.Tuple):
            node.slice = arguments[0]
        return self._replaced(name, [ast.unparse(argument) for argument in arguments]) or node

    def _forward_reference(self, text: str) -> ast.expr | None:
        node, count = _expression(text), self.count
        node = self.visit(node) if node else None
        return node if self.count > count else None

    def _replaced(self, name: str, arguments: list[str]) -> ast.expr | None:
        text = self._replacer(name, arguments)
        node = _expression(text) if text else None
        self.count += node is not None
        return node


def _is_union(node: ast.expr) -> bool:
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr)


def _members(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.BinOp) and _is_union(node):
        return [*_members(node.left), *_members(node.right)]
    return [node]


def _dotted_name(node: ast.expr) -> str | None:
    if isinstance(node, ast.Attribute):
        owner = _dotted_name(node.value)
        return f"{owner}.{node.attr}" if owner else None
    return node.id if isinstance(node, ast.Name) else None


def _expression(text: str) -> ast.expr | None:
    statement = _statement(text.strip())
    return statement.value if isinstance(statement, ast.Expr) else None


def _statement(code: str) -> ast.stmt | None:
    """Return the one statement that some code holds, or None if it is anything else."""
    statements = parse_statements(code)
    return statements[0] if len(statements) == 1 else None
