"""Write the context of a row from the syntax that the row shows."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice, pairwise

from tree_sitter import Node

from ..syntax.parsed_file import ParsedFile
from ..syntax.parser import captures
from ..syntax.scopes import END, Scope
from ..syntax.tree import Position, undecorated
from .analysed import CallSite
from .edits import Edit, applied
from .entities import Entity, own_attributes, read_entities
from .expressions import Expression, Name, read_expression
from .lookup import Lookup
from .modules import Modules, Site, leads_of
from .outline import ContextFile, ContextText
from .precedents import Precedent, Precedents
from .relevance import Cursor, MemberUsage, PlacedExpression, add_for_cursor, add_for_definition
from .sight import Sight
from .source import StoredFile, StoredSource
from .values import Module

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
_MOST_MEMBERS_CALLED, _MOST_CALLS_OF_ONE = 32, 4
_TYPED = re.compile(r"(?<!\w)\w*+\Z")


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
        self._usage = MemberUsage(source.files)
        self._modules = Modules(source)
        self._precedents = Precedents(source)

    def at_cursor(
        self, file: StoredFile, parsed: ParsedFile, position: Position, hidden_until: Position = END
    ) -> tuple[list[ContextFile], list[str]]:
        """Return the context of a cursor, and the names that may stand there if it follows a dot.

        The file's text from the cursor to `hidden_until` has no say in them.
        """
        offset = parsed.line_starts[position[0] - 1] + position[1]
        scope = self._modules.file_scope(file.path)
        return self._at(
            file, offset, parsed, Site(scope.innermost(position), position), hidden_until
        )

    def _at(
        self, file: StoredFile, offset: int, parsed: ParsedFile, site: Site, hidden_until: Position
    ) -> tuple[list[ContextFile], list[str]]:
        """`offset` is the cursor's in the file, of which `parsed` may hold only the cursor's statement."""
        scope, position = site.scope, site.position
        line, column = position
        # That the cursor is in a comprehension's element shows only after it.
        while position < scope.element[1] and scope.outer:
            scope = scope.outer
        guarded = self._guarded_files(file)
        sight = Sight(
            file.path, (position, hidden_until), guarded, open_scopes=set(scope.lineage())
        )

        def precedents(members: list[Entity]) -> list[Precedent]:
            calls = (
                site
                for member in members[:_MOST_MEMBERS_CALLED]
                for site in islice(self._calls_of(member, sight), _MOST_CALLS_OF_ONE)
            )
            names = {member.name for member in members}
            return self._precedents.at(file, offset, names, calls, guarded) if self._budget else []

        before = parsed.lines[line - 1][max(column - _LOOKBACK, 0) : column]
        typed = _TYPED.findall(before)[0]
        cursor = Cursor(
            site=Site(scope, position),
            receiver=_receiver(parsed, line, column - len(typed)),
            typed=typed,
            callee=_callee(parsed, parsed.line_starts[line - 1] + column),
            # They are read from the text, since the syntax that they are part of depends on what follows.
            others=map(Name, dict.fromkeys(reversed(_PLAIN_NAME.findall(before)))),
            rank=self._usage.rank_at(file, offset),
            precedents=precedents,
        )
        outline = ContextText(self._budget, self._count_tokens, sight)
        value, members = add_for_cursor(outline, Lookup(self._modules, sight), cursor)
        submodules = self._modules.submodules(value.stem) if isinstance(value, Module) else set()
        return outline.files(), sorted(submodules.union(member.name for member in members))

    def at_hole(
        self, file: StoredFile, parsed: ParsedFile, start: Position, end: Position
    ) -> list[ContextFile]:
        """Return the context of a hole. The code whose meaning rests on the hole has no say in it."""
        return self.at_cursor(file, parsed, start, max(end, _end_of_reach(parsed, start)))[0]

    def at_edit(self, file: StoredFile, edit: Edit, cursor: Position) -> list[ContextFile]:
        """Return the context of a cursor in a file that differs from the source's by one statement."""
        try:
            with applied(edit, self._modules.file_scope(file.path), leads_of(file)) as around:
                self._modules.forget_targets(file.path)
                site = Site(around.innermost(cursor), cursor)
                hidden_until = _end_of_reach(edit.parsed, cursor)
                return self._at(file, edit.offset, edit.parsed, site, hidden_until)[0]
        finally:
            self._modules.forget_targets(file.path)

    def for_definition(
        self, file: StoredFile, statement: Node, code: str, *, hides_declarations: bool
    ) -> list[ContextFile]:
        """Return the context of a statement, of which a row shows only `code`.

        The statement itself is hidden, and `code` is read in its place. So what a task has taken out
        of that has no say in the context. If the task `hides_declarations`, a training row sees none
        of the test files'.
        """
        if not self._budget:
            return []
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
            guarded_files=self._guarded_files(file) if hides_declarations else (),
            guards_declarations=True,
            # The prompt is one statement, which binds one name.
            hidden_definition=next(iter([*root.bindings, *attributes]), None),
            hidden_names={
                name.lstrip("_") for name in (*assigned, *attributes, *_declared_in(root))
            },
        )
        own_class = around.enclosing_class.owner if around.enclosing_class else None
        outline = ContextText(self._budget, self._count_tokens, sight)
        add_for_definition(
            outline,
            Lookup(self._modules, sight),
            own_class if own_class and sight.sees(own_class) else None,
            islice(_uses(prompt, found, root), _MOST_USES),
        )
        return outline.files()

    def replace(self, file: StoredFile, parsed: ParsedFile | None = None) -> None:
        """Take this for the file at its path from now on, as an editor does with an unsaved text."""
        old = self._source.files.get(file.path)
        self._usage.replace(old, file)
        self._precedents.add(file)
        self._source.replace(file, parsed)
        self._modules.forget(file.path)

    def forget(self) -> None:
        """Drop all that has been read of the files' scopes, as one must if imports may lead elsewhere."""
        self._modules = Modules(self._source)

    def _calls_of(self, member: Entity, sight: Sight) -> Iterator[CallSite]:
        sites = self._modules.analysed.call_sites(member.scope.path, member.line)
        return (site for site in sites if sight.sees_code(site.path, site.position, site.position))

    def _guarded_files(self, file: StoredFile) -> frozenset[str]:
        """A training row must not quote what a test row is to predict."""
        return self._test_files if file.split == "train" else frozenset()

    @cached_property
    def _test_files(self) -> frozenset[str]:
        return frozenset(path for path, file in self._source.files.items() if file.split == "test")


def _end_of_reach(parsed: ParsedFile, position: Position) -> Position:
    """Return the end of the function around a position, or else that of its statement."""
    node = parsed.node_at(*position)
    lineage = parsed.lineage(node) if node else []
    for inner, outer in reversed(list(pairwise(lineage))):
        is_statement = outer.type in ("module", "block")
        if is_statement and undecorated(inner).type != "class_definition":
            return parsed.end_position(inner)
    return position


def _receiver(parsed: ParsedFile, line: int, column: int) -> Expression:
    """Return what stands before the dot that ends at a position, if one does."""
    dot = (
        parsed.node_at(line, column - 1)
        if parsed.lines[line - 1].endswith(".", 0, column)
        else None
    )
    around = dot.parent if dot else None
    return (
        read_expression(parsed, around.children[0])
        if around and around.type == "attribute"
        else None
    )


def _callee(parsed: ParsedFile, cursor: int) -> Expression:
    """Return the function of the innermost call whose bracket is open at a character."""
    start = max(cursor - _LOOKBACK, 0)
    last = start + len(parsed.text[start:cursor].rstrip()) - 1
    line = bisect_right(parsed.line_starts, last)
    node = parsed.node_at(line, last - parsed.line_starts[line - 1]) if last >= 0 else None
    for inner, outer in pairwise(parsed.lineage(node) if node else ()):
        is_in_brackets = outer.type == "call" and inner != outer.children[0]
        if is_in_brackets and node != inner.children[-1]:
            return read_expression(parsed, outer.children[0])
    return None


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
