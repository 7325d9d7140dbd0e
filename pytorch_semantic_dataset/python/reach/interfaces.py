"""A file's interface: all of it that can shape what a type checker says about another file.

That is its code and its documentation. It leaves out the comments that document nothing, the blank
lines, and the body of each *closed* function, which is one whose header tells all about it.
"""

import re
from bisect import bisect_right
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import NamedTuple

from tree_sitter import Node

from ...cache.tables import Table
from ...digests import value_digest
from ...processes.batching import batched_by_size
from ...processes.child import BYTES_WORTH_A_PROCESS, call_in_child
from ..project.layout import Layout
from ..project.project import Project
from ..project.python_files import MODULE_SUFFIXES
from ..syntax.documentation import STRINGS, assignment_documentation, definition_comment
from ..syntax.headers import parameter_name
from ..syntax.import_statements import imports_in
from ..syntax.parsed_file import ParsedFile
from ..syntax.tree import DEFINITIONS, Position, header_colon, parts_of, undecorated
from .mentions import IMPORTS

# A longer text is generated, and not worth parsing for this.
_MAX_LENGTH = 2**20
_YIELD = re.compile(r"yield\b")
_OWN_MEMBER = re.compile(rb"\b(?:self|cls)\.(\w+)")


class Interface(NamedTuple):
    """What other files can see of a text.

    Attributes:
        digest: It is equal for texts that differ only in what is left out.
        of_members: The digest of which of their own members its classes name. Only lists show that.
        lines: The lines that are seen, in order. In texts of one digest they match one to one.
        bodies: The first and last line of each body that is left out, in order.
    """

    digest: str
    of_members: str
    lines: list[int]
    bodies: list[tuple[int, int]]

    def place(self, position: Position) -> tuple[int, int, int]:
        """Return a position in a form that only an edit just above it can change.

        That is the count of seen lines up to it, its distance from the last of those, and its column.
        """
        line, column = position
        count = bisect_right(self.lines, line)
        return count, line - (self.lines[count - 1] if count else 0), column

    def is_in_body(self, line: int) -> bool:
        begun = bisect_right(self.bodies, line, key=itemgetter(0))
        return begun > 0 and line <= self.bodies[begun - 1][1]

    def line_in(self, later: "Interface", line: int) -> int | None:
        """Return where a line of this text is in a later one, or None unless it is sure to be there."""
        count, distance, _ = self.place((line, 0))
        return later.lines[count - 1] if later.digest == self.digest and not distance else None


_TABLE = Table(
    IMPORTS,
    "interfaces",
    Interface,
    code=[__name__],
    libraries=["tree-sitter", "tree-sitter-python"],
)


class SavedInterfaces:
    """The interfaces of a source's saved texts. Each text is read once, and then cached.

    Up to so many `processes` read them, if there is much to read.
    """

    def __init__(self, project: Project, processes: int = 1) -> None:
        self._layout, self._table, self._processes = project.layout, _TABLE.open(), processes
        self._files = {file.path: file for file in project.files}
        self._known: dict[str, Interface] = {}

    def of(self, path: str) -> Interface:
        return self._known.get(path) or self.read([path])[path]

    def read(self, paths: Collection[str]) -> dict[str, Interface]:
        """Return the interfaces of many files at once, which is quicker."""
        unknown = (path for path in paths if path not in self._known)
        keys = {path: _key(path, self._files[path].text_digest) for path in unknown}
        if keys:
            found = self._table.cached_many(
                {key: path for path, key in keys.items()}, self._read_anew
            )
            self._known |= {path: found[key] for path, key in keys.items()}
        return {path: self._known[path] for path in paths}

    def earlier(self, path: str, text_digest: str) -> Interface | None:
        """Return the interface of a text that a file once had, if the cache still holds it."""
        return self._table.get(_key(path, text_digest))

    def _read_anew(self, paths: list[str]) -> list[Interface]:
        batches = batched_by_size(
            paths, lambda path: self._files[path].size_bytes, BYTES_WORTH_A_PROCESS
        )
        readings = [partial(_read_saved, self._layout, batch) for batch in batches]
        if len(readings) == 1 or self._processes == 1:
            return _read_saved(self._layout, paths)
        with ThreadPoolExecutor(self._processes) as threads:
            return list(chain.from_iterable(threads.map(call_in_child, readings)))


def _read_saved(layout: Layout, paths: list[str]) -> list[Interface]:
    return [read_interface(path, layout.read(path)) for path in paths]


def _key(path: str, text_digest: str) -> str:
    return f"{text_digest}.{path.rpartition('.')[2]}"


def read_interface(path: str, text: str) -> Interface:
    """Return the interface of a file with this text. All is seen of one that does not parse."""
    if path.endswith(MODULE_SUFFIXES) and len(text) <= _MAX_LENGTH:
        file = ParsedFile(text, is_stub=path.endswith(".pyi"))
        if not file.root.has_error:
            return _Reader(file).read()
    return Interface(value_digest(text), "", list(range(1, text.count("\n") + 2)), [])


class _Reader:
    def __init__(self, file: ParsedFile) -> None:
        self._file = file
        self._may_have_globals = "global" in file.text
        # These two are read from the whole text, comments and all.
        self._seen: list[object] = [sorted(file.overloaded_names), file.text.count("__all__")]
        self._members: list[list[bytes]] = []
        self._lines: list[int] = []
        self._bodies: list[tuple[int, int]] = []

    def read(self) -> Interface:
        # Each node with the kind of its scope, and whether any function is around it.
        pending = [(node, "module", False) for node in reversed(parts_of(self._file.root))]
        while pending:
            node, scope, is_nested = pending.pop()
            inside = self._visit(node, scope, is_nested)
            if node.type in DEFINITIONS:
                scope = node.type.removesuffix("_definition")
                is_nested |= scope == "function"
            pending += [(one, scope, is_nested) for one in reversed(inside)]
        digest, of_members = (value_digest(repr(one)) for one in (self._seen, self._members))
        return Interface(digest, of_members, self._lines, self._bodies)

    def _visit(self, node: Node, scope: str, is_nested: bool) -> list[Node]:
        """Note a statement without the statements inside it, and return those that are seen."""
        kind = node.type
        if kind in ("block", "decorated_definition"):
            self._add_comment_of(node)
            return parts_of(node)
        colon = header_colon(node) if kind != "expression_statement" else None
        self._add(node, colon or node)
        if colon is None:
            self._add_documentation(node, is_in_function=scope == "function")
            return []
        self._add_comment_of(node)
        if kind == "class_definition":
            self._add_members_named_in(node)
        if kind == "function_definition" and not is_nested and self._is_closed(node, scope):
            return self._leave_out_body(node, colon)
        return [one for one in parts_of(node) if one.start_byte >= colon.end_byte]

    def _add(self, first: Node, last: Node) -> None:
        (row, column), lines = first.start_point, self._lines
        starts_line = not lines or lines[-1] <= row
        lines += range(row + 2 - starts_line, last.end_point.row + 2)
        self._seen.append((starts_line, column, self._file.data[first.start_byte : last.end_byte]))

    def _add_comment_of(self, statement: Node) -> None:
        """Note the comment on a class or function. A decorated one is also given without decorators."""
        definition = undecorated(statement)
        if definition.type in DEFINITIONS and (colon := header_colon(definition)):
            self._seen.append(definition_comment(self._file, statement, colon.end_point.row + 1))

    def _add_members_named_in(self, cls: Node) -> None:
        """Note all that a class's methods read of it. With any `__getattr__`, ty lists those too."""
        names: set[bytes] = set()
        for match in _OWN_MEMBER.finditer(self._file.data, cls.start_byte, cls.end_byte):
            node = match[1] not in names and cls.descendant_for_byte_range(*match.span(1))
            if node and node.type == "identifier":
                names.add(match[1])
        self._members.append(sorted(names))

    def _add_documentation(self, statement: Node, *, is_in_function: bool) -> None:
        first = statement.children[0]
        if not (first.type.endswith("assignment") or statement.type == "type_alias_statement"):
            return
        is_local = is_in_function and _assigns_one_name(first)
        if not is_local or self._may_have_globals:
            self._seen.append(
                assignment_documentation(
                    self._file, statement, is_in_function=is_in_function, is_local=False
                )
            )

    def _is_closed(self, function: Node, scope: str) -> bool:
        """Return whether a function is fully annotated, and gives no attribute or global a value."""
        file, field = self._file, function.child_by_field_name
        parameters = [one for one in parts_of(field("parameters")) if parameter_name(one)]
        receiver = parameter_name(parameters[0]) if parameters and scope == "class" else None
        annotations = [one.child_by_field_name("type") for one in parameters[bool(receiver) :]]
        if (
            not (field("return_type") and all(annotations))
            or file.field(function, "name") == "__new__"
        ):
            return False
        # A `yield` makes a generator of a coroutine.
        if function.children[0].type == "async" and _YIELD.search(file.source(function)):
            return False
        if not (receiver or (self._may_have_globals and "global" in file.source(function))):
            return True
        table, owner = file.scopes, file.source(receiver) if receiver else ""
        body = table.scope_at(file.end_position(header_colon(function) or function))
        return not any(
            "global" in inner.declarations.values()
            or any(
                store.receiver and store.receiver.strip("() ") == owner for store in inner.stores
            )
            for inner in table.scopes(body)
        )

    def _leave_out_body(self, function: Node, colon: Node) -> list[Node]:
        """Note what a closed function's body shows of itself, and return the statements that are seen."""
        statements = parts_of(function.child_by_field_name("body"))
        has_docstring = statements and statements[0].children[0].type in STRINGS
        seen = statements[:1] if has_docstring else []
        hidden = statements[len(seen) :]
        # Only whole lines are left out.
        if not hidden or hidden[0].start_point.row == (seen or [colon])[0].end_point.row:
            return statements
        self._bodies.append((hidden[0].start_point.row + 1, hidden[-1].end_point.row + 1))
        code = self._file.between(hidden[0].start_byte, hidden[-1].end_byte)
        # An import may make a submodule known.
        self._seen.append(sorted(imports_in(code)))
        return seen


def _assigns_one_name(assignment: Node) -> bool:
    """Return whether an assignment is like `size = 1`, and not like `size = self.size = 1`."""
    target, value = map(assignment.child_by_field_name, ("left", "right"))
    is_chained = value is not None and value.type == "assignment"
    return target is not None and target.type == "identifier" and not is_chained
