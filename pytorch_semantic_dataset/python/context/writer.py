"""Write the context of a row from the syntax that the row shows."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice, pairwise

from tree_sitter import Node

from ..syntax.parsed_file import ParsedFile
from ..syntax.parser import captures
from .bindings import END, Scope
from .expressions import Expression, Name, read_expression
from .lookup import Lookup, Site
from .modules import Modules
from .outline import Outline
from .relevance import Use, add_for_cursor, add_for_definition
from .scopes import read_scopes, scope_at
from .sight import Sight
from .source import StoredFile, StoredSource
from .usage import Usage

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
        self._usage = Usage(source.files.values())
        self._modules = Modules(source)

    def at_cursor(self, file: StoredFile, parsed: ParsedFile, name: Node) -> tuple[str, list[str]]:
        """Return the context and the candidates for a cursor just before a name that follows a dot.

        Of the file, only the text before the cursor has a say in them.
        """
        cursor, lineage = name.start_byte, parsed.lineage(name)
        line, column = parsed.position(name)
        sight = Sight(file.path, range(cursor, END), self._hidden_files(file))
        around = self._modules.file_scope(file.path).innermost(cursor)
        site = Site(scope_at(parsed, lineage, around), cursor)
        receiver = read_expression(parsed, lineage[1].children[0])
        outline = Outline(self._budget, self._count_tokens)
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
        around = self._modules.file_scope(file.path).innermost(statement.start_byte)
        prompt = ParsedFile(code)
        root = read_scopes(prompt, Scope("module", None, around), self._modules.leads(file.path))
        found = captures(_USES, prompt.root)
        # The prompt is one statement, which binds one name.
        own_name = next(iter([*root.bindings, *root.attributes]), None)
        assigned = map(prompt.source, found.get("assigned", ()))
        sight = Sight(
            path=file.path,
            hidden_span=range(statement.start_byte + 1, statement.end_byte + 1),
            hidden_files=self._hidden_files(file),
            hidden_definition=own_name,
            hidden_names={name.lstrip("_") for name in (*assigned, *_declared_in(root))},
        )
        own_class = around.enclosing_class()
        is_shown = own_class and own_class.owner and sight.sees(own_class.owner)
        outline = Outline(self._budget, self._count_tokens)
        add_for_definition(
            outline,
            Lookup(self._modules, sight),
            own_class.owner if own_class and is_shown else None,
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


def _uses(prompt: ParsedFile, found: dict[str, list[Node]], root: Scope) -> Iterator[Use]:
    """Yield each distinct expression that a prompt uses: first what it calls, and then the rest."""
    seen = set()
    for kind in ("callee", "other"):
        for node in sorted(found.get(kind, ()), key=lambda node: (node.start_byte, -node.end_byte)):
            expression = read_expression(prompt, node)
            if expression and expression not in seen:
                seen.add(expression)
                yield expression, Site(root.innermost(node.start_byte), node.start_byte)


def _declared_in(root: Scope) -> Iterator[str]:
    """Yield the parameters of a prompt's function and the attributes that it sets, or a class's members.

    A field or a property of the same name, in the class or in a base, would repeat the hidden type.
    """
    yield from root.attributes
    for scope in root.inner:
        yield from scope.attributes
        for name, bindings in scope.bindings.items():
            is_parameter = bindings[0].start == scope.start
            if is_parameter or scope.kind == "class":
                yield name
