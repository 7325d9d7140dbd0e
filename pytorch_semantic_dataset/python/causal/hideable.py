"""Find the functions that `abridge` may hide, and what each means to the code around it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from tree_sitter import Node

from ..syntax.excerpts import whole_line
from ..syntax.parsed_file import ParsedFile
from ..syntax.tree import parts_of, undecorated

_WORD = re.compile(r"\w+")
# Comments and long strings name nothing. Short strings are matched so that a `#` in one is kept.
_PROSE = re.compile(
    r"""#.*|'''[\s\S]*?'''|\"\"\"[\s\S]*?\"\"\"|('(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*")"""
)
# A name after a dot that is not being assigned, or one in quotes, as in `hasattr(self, "size")`.
_READ_ATTRIBUTE = re.compile(r"""[.'"]\s*(\w+)\b(?! = )""")
_CLASS_PATTERN = re.compile(r"\bcase \w")
_IMPLICIT_CLASS_METHODS = ("__new__", "__init_subclass__")


class Words(NamedTuple):
    """What some code may refer to.

    Attributes:
        names: All its words.
        attributes: Those with which it may read an attribute.
    """

    names: set[str]
    attributes: set[str]

    @classmethod
    def of(cls, lines: list[str]) -> "Words":
        code = _PROSE.sub(lambda match: match[1] or "", "\n".join(lines))
        names = set(_WORD.findall(code))
        # A pattern like `case Box(size=3)` reads an attribute without a dot.
        if "case" in names and _CLASS_PATTERN.search(code):
            return cls(names, names.copy())
        return cls(names, set(_READ_ATTRIBUTE.findall(code)))

    def add(self, other: "Words") -> None:
        self.names.update(other.names)
        self.attributes.update(other.attributes)


@dataclass(eq=False)
class HideableFunction:
    """A function that can be hidden, and all that it means to the code around it.

    Attributes:
        block: A number that tells apart the module and each class.
        rows: Its lines, counted from 0, with its decorators.
        code: The text of those lines.
        signature: What replaces them if only the body is hidden.
        has_return_annotation: Whether that signature gives its result.
        assigned: The attributes of `self` that it assigns.
        changes: The row and the attribute of each such assignment, and of each one like `+=`.
        used: All the attributes of `self` that it names, outside inner functions and classes.
        imports: Its import statements. Importing a submodule makes it known to the whole file.
    """

    name: str
    block: int
    rows: range
    code: list[str]
    signature: list[str]
    has_return_annotation: bool
    assigned: set[str] = field(default_factory=set)
    changes: list[tuple[int, str]] = field(default_factory=list)
    used: set[str] = field(default_factory=set)
    imports: list[str] = field(default_factory=list)

    @cached_property
    def words_of_code(self) -> Words:
        return Words.of(self.code)

    @cached_property
    def words_of_signature(self) -> Words:
        return Words.of(self.signature)


def hideable_functions(parsed: ParsedFile) -> list[HideableFunction]:
    """Return the functions that may be hidden once they have ended, in the order of the text."""
    functions = [
        _read_function(parsed, block, statement)
        for block in _blocks(parsed)
        for statement in block.named_children
        if undecorated(statement).type == "function_definition" and not statement.has_error
    ]
    return sorted(filter(None, functions), key=lambda function: function.rows.start)


def _blocks(parsed: ParsedFile) -> Iterator[Node]:
    """Yield the module, and the bodies of the classes that stand directly in it or in each other.

    Protocols are left out, because every member of a protocol decides what matches it.
    """
    pending = [parsed.root]
    while pending:
        block = pending.pop()
        yield block
        for definition in map(undecorated, block.named_children):
            if definition.type == "class_definition":
                body = definition.child_by_field_name("body")
                is_protocol = "Protocol" in (parsed.field(definition, "superclasses") or "")
                if body and not is_protocol:
                    pending.append(body)


def _read_function(parsed: ParsedFile, block: Node, statement: Node) -> HideableFunction | None:
    """Describe a function. Return None if its body has effects that the result cannot hold."""
    definition = undecorated(statement)
    body = definition.child_by_field_name("body")
    if body is None or not (statements := parts_of(body)):
        return None
    rows = range(statement.start_point.row, statement.end_point.row + 1)
    body_line, body_column = body_start = parsed.position(statements[0])
    signature = parsed.lines[rows.start : body_line]
    signature[-1] = f"{signature[-1][:body_column]}pass"
    function = HideableFunction(
        name=parsed.field(definition, "name") or "",
        block=block.start_byte,
        rows=rows,
        code=parsed.lines[rows.start : rows.stop],
        signature=signature,
        has_return_annotation=definition.child_by_field_name("return_type") is not None,
    )

    own = parsed.scopes.scope_at(body_start)
    scopes = parsed.scopes.scopes(within=own)
    # A `yield` changes what calling an `async def` gives, whatever its signature says.
    is_async = definition.children[0].type == "async"
    if is_async and any(_uses(parsed, body, "yield")):
        return None
    if any("global" in scope.declarations.values() for scope in scopes):
        return None
    imports = (one for scope in scopes for named in scope.bindings.values() for one in named)
    binders = {parsed.scopes.syntax(one).binder for one in imports if one.imported}
    for start, end in sorted(node.byte_range for node in binders):
        function.imports.append(whole_line(parsed, start, end))

    first_parameter = _WORD.search(parsed.field(definition, "parameters") or "")
    if first_parameter is None or block.type == "module":
        return function
    receiver = first_parameter[0]
    may_be_class_method = function.name in _IMPLICIT_CLASS_METHODS or (
        statement != definition and receiver != "self"
    )
    for store in (one for scope in scopes for one in scope.stores if one.receiver == receiver):
        if store.kind == "attribute":
            # In these cases it need not be an attribute of the instance.
            if store.scope.host is not own or may_be_class_method:
                return None
            function.assigned.add(store.name)
        function.changes.append((store.position[0] - 1, store.name))
    for use in _uses(parsed, body, receiver):
        node = use.parent
        is_receiver = node and node.type == "attribute" and node.children[0] == use
        if node and is_receiver and own.innermost(parsed.position(use)).host is own:
            function.used.add(parsed.field(node, "attribute") or "")
    return function


def _uses(parsed: ParsedFile, body: Node, word: str) -> Iterator[Node]:
    """Yield each name or keyword in a body that is this word. A search is quicker than a walk."""
    wanted = word.encode()
    for match in re.finditer(re.escape(wanted), parsed.source(body).encode()):
        start = body.start_byte + match.start()
        node = body.descendant_for_byte_range(start, start + len(wanted))
        if (
            node
            and node.type in ("identifier", word)
            and node.end_byte - node.start_byte == len(wanted)
        ):
            yield node
