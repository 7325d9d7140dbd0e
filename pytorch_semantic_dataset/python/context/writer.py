"""Write the context of a row from the syntax that the row shows."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice, pairwise

from tree_sitter import Node

from ..syntax.parsed_file import ParsedFile
from ..syntax.parser import captures
from ..syntax.scopes import END, Scope
from .entities import Entity, own_attributes, read_entities
from .expressions import Expression, Name, read_expression
from .lookup import Lookup, Site
from .modules import Modules
from .outline import ContextText
from .relevance import MemberUsage, PlacedExpression, add_for_cursor, add_for_definition
from .sight import Sight
from .source import StoredFile, StoredSource

_USES = """
(call function: (_) @callee)
(class_definition superclasses: (argument_list (_) @callee))
(attribute) @other
(argument_list (identifier) @other)
(type (identifier) @other)
(assignment left: (attribute attribute: (identifier) @assigned))
"""
_PLAIN_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*")
# How many distinct expressions of a definition are looked up, and how many characters of a line.
_MOST_USES = 40
_LOOKBACK = 200


class ContextWriter:
    """Writes contexts for the rows of one source.

    Args:
        source: The source.
        budget: The most tokens that a context may have.
        count_tokens: Returns the number of a text's tokens.
    """

    def __init__(
        self, source: StoredSource, budget: int, count_tokens: Callable[[str], int]
    ) -> None:
        self._source, self._budget, self._count_tokens = source, budget, count_tokens
        self._usage = MemberUsage(source.files.values())
        self._modules = Modules(source)

    def at_cursor(self, file: StoredFile, parsed: ParsedFile, name: Node) -> tuple[str, list[str]]:
        """Return the context and the candidates for a cursor just before a name that follows a dot.

        Of the file, only the text before the cursor has a say in them.
        """
        cursor, lineage = parsed.position(name), parsed.lineage(name)
        line, column = cursor
        sight = Sight(file.path, (cursor, END), self._hidden_files(file))
        scope = self._modules.file_scope(file.path).innermost(cursor)
        # That the cursor is in a comprehension's element shows only after it.
        while cursor < scope.element[1] and scope.outer:
            scope = scope.outer
        site = Site(scope, cursor)
        receiver = read_expression(parsed, lineage[1].children[0])
        outline = ContextText(self._budget, self._count_tokens)
        candidates = add_for_cursor(
            outline,
            Lookup(self._modules, sight),
            (receiver, site),
            _callee(parsed, lineage),
            _names_before(parsed, name),
            self._usage.rank_at(file, parsed.line_starts[line - 1] + column),
        )
        return outline.text(), candidates

    def for_definition(self, file: StoredFile, statement: Node, code: str) -> str:
        """Return the context of a statement, of which a row shows only `code`.

        The statement itself is hidden, and `code` is read in its place. So what a task has taken out
        of that has no say in the context.
        """
        if not self._budget:
            return ""
        parsed = self._source.parsed(file.path)
        line, column = start = parsed.position(statement)
        around = self._modules.file_scope(file.path).innermost(start)
        prompt = ParsedFile(code)
        root = Scope("module", outer=around, enclosing_class=around.enclosing_class)
        table = read_entities(prompt, root, self._modules.leads(file.path))
        found = captures(_USES, prompt.root)
        attributes = [attribute.name for attribute in own_attributes(table)]
        assigned = map(prompt.source, found.get("assigned", ()))
        sight = Sight(
            path=file.path,
            hidden_span=((line, column + 1), parsed.end_position(statement)),
            hidden_files=self._hidden_files(file),
            # The prompt is one statement, which binds one name.
            hidden_definition=next(iter([*root.bindings, *attributes]), None),
            hidden_names={
                name.lstrip("_") for name in (*assigned, *attributes, *_declared_in(root))
            },
        )
        own_class = around.enclosing_class.owner if around.enclosing_class else None
        outline = ContextText(self._budget, self._count_tokens)
        add_for_definition(
            outline,
            Lookup(self._modules, sight),
            own_class if own_class and sight.sees(own_class) else None,
            islice(_uses(prompt, found, root), _MOST_USES),
        )
        return outline.text()

    def replace(self, file: StoredFile) -> None:
        """Take this for the file at its path from now on, as an editor does with an unsaved text."""
        old = self._source.files.get(file.path)
        self._usage.replace(old, file)
        self._source.files[file.path] = file
        self._source.parsed.cache_clear()
        if old is None:
            self._modules = Modules(self._source)
        self._modules.forget(file.path)

    def _hidden_files(self, file: StoredFile) -> frozenset[str]:
        """A training row sees no test file, so it cannot quote what a test row must predict."""
        return self._test_files if file.split == "train" else frozenset()

    @cached_property
    def _test_files(self) -> frozenset[str]:
        return frozenset(path for path, file in self._source.files.items() if file.split == "test")


def _callee(parsed: ParsedFile, lineage: list[Node]) -> Expression:
    """Return the function of the innermost call whose bracket is open at a node."""
    for inner, outer in pairwise(lineage):
        if outer.type == "call" and inner != outer.children[0]:
            return read_expression(parsed, outer.children[0])
    return None


def _names_before(parsed: ParsedFile, name: Node) -> Iterator[Expression]:
    """Yield the plain names that stand before a node on its line, the nearest first.

    They are read from the text, since the syntax that they are part of depends on what follows.
    """
    line, column = parsed.position(name)
    before = parsed.lines[line - 1][max(column - _LOOKBACK, 0) : column]
    yield from map(Name, dict.fromkeys(reversed(_PLAIN_NAME.findall(before))))


def _uses(
    prompt: ParsedFile, found: dict[str, list[Node]], root: Scope[Entity]
) -> Iterator[PlacedExpression]:
    """Yield each distinct expression that a prompt uses: first what it calls, and then the rest."""
    seen = set()
    for kind in ("callee", "other"):
        for node in sorted(found.get(kind, ()), key=lambda node: (node.start_byte, -node.end_byte)):
            expression = read_expression(prompt, node)
            if expression and expression not in seen:
                seen.add(expression)
                position = prompt.position(node)
                yield expression, Site(root.innermost(position), position)


def _declared_in(root: Scope[Entity]) -> Iterator[str]:
    """Yield the parameters of a prompt's function, or the members of its class.

    A field or a property of the same name, in the class or in a base, would repeat the hidden type.
    """
    for body in (one.body for named in root.bindings.values() for one in named if one.body):
        for name, bindings in body.bindings.items():
            if bindings[0].kind == "parameter" or body.kind == "class":
                yield name
