"""Read only the statement that is being edited, in place of its earlier version.

To read a long file's bindings takes far longer than a keystroke. But most keystrokes change one function
or other statement of a module or class, and leave the scopes around it as they were.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import NamedTuple

from tree_sitter import Node

from ..offers.unfinished import finished
from ..syntax.parsed_file import ParsedFile
from ..syntax.scopes import END, Scope, region_start
from ..syntax.tree import Position, parts_of, right_side, undecorated
from .entities import Entity, Leads, read_entities

_Named = dict[str, list[Entity]]


class Edit(NamedTuple):
    """One statement of a file, as it is now.

    Attributes:
        parsed: Its parse, after empty lines that put it on its own line.
        name: The node at the cursor, or None in a string or comment.
        offset: How many of the file's characters stand before the cursor.
        start: Where it begins.
        end: Where the next statement began. It ends before that, so no position means two things.
    """

    parsed: ParsedFile
    name: Node | None
    offset: int
    start: Position
    end: Position


def edit_of(earlier: ParsedFile, before: str, after: str) -> Edit | None:
    """Return the statement around a cursor, if nothing else differs from an earlier text."""
    line = before.count("\n") + 1
    statement, following = _statement_at(earlier, line)
    if statement is None or statement.is_error or not _begins_line(earlier, statement):
        return None
    start = earlier.position(statement)
    end = (earlier.position(following)[0], 0) if following else END
    head, first, past = "\n" * (start[0] - 1), statement, following
    # A table may have thousands of items. Those beside the cursor's bind nothing, and are left out.
    items = _items_of(statement)
    begun = sum(one.start_point.row < line for one in items)
    pair = items[begun - 1 : begun + 1]
    if 1 < begun < len(items) and all(_begins_line(earlier, one) for one in pair):
        first, past = pair
        head += earlier.text[earlier.line_starts[start[0] - 1] : earlier.span(items[0])[0]]
        head = head.rstrip(" \t") + "\n" * (first.start_point.row - items[0].start_point.row)

    above = earlier.text[: earlier.line_starts[first.start_point.row]]
    below = earlier.text[earlier.line_starts[past.start_point.row] - 1 :].rstrip() if past else ""
    after = after.rstrip()
    if not (before.startswith(above) and after.endswith(below)):
        return None
    parsed, name = finished(head + before[len(above) :], after[: len(after) - len(below)])
    own = parts_of(parsed.root)
    # While it has an error, the statement is taken to be one still.
    is_one = parsed.root.has_error or [parsed.position(one) for one in own] == [start]
    is_short = own and parsed.end_position(own[-1]) < end
    # In a string or comment there is no context, whatever the statement has become.
    fits = name is None or (is_one and is_short)
    return Edit(parsed, name, len(before), start, end) if fits else None


@contextmanager
def applied(edit: Edit, module: Scope[Entity], leads: Leads) -> Iterator[Scope[Entity]]:
    """Give a module the bindings of an edited statement for a while, in place of those that it had.

    Yield the scope in which it stands. It may have outgrown that one's place in the module.
    """
    # The statement may begin with a comprehension.
    around = module.innermost(edit.start).host
    cls, earlier = around.owner, (around.bindings, around.stores, around.regions)
    attributes = cls.attributes if cls else {}

    def is_outside(position: Position) -> bool:
        return not edit.start <= position < edit.end

    def joined(old: _Named, new: _Named) -> _Named:
        kept = [one for own in old.values() for one in own if is_outside(one.position)]
        added = [one for own in new.values() for one in own]
        named: _Named = {}
        for one in sorted(kept + added, key=attrgetter("position")):
            named.setdefault(one.name, []).append(one)
        return named

    try:
        around.bindings, around.stores, around.regions = {}, [], []
        if cls:
            cls.attributes = {}
        read_entities(edit.parsed, around, leads)
        around.bindings = joined(earlier[0], around.bindings)
        around.regions += (one for one in earlier[2] if is_outside(one.start))
        around.regions.sort(key=region_start)
        if cls:
            cls.attributes = joined(attributes, cls.attributes)
        yield around
    finally:
        around.bindings, around.stores, around.regions = earlier
        if cls:
            cls.attributes = attributes


def _statement_at(file: ParsedFile, line: int) -> tuple[Node | None, Node | None]:
    """Return the last statement of a module or class that begins by a line, and the first one after it."""
    body: Node | None = file.root
    statement = following = None
    while body:
        parts = parts_of(body)
        begun = sum(one.start_point.row < line for one in parts)
        if not begun:
            return None, None
        statement, following = parts[begun - 1], parts[begun] if begun < len(parts) else following
        inner = undecorated(statement)
        body = inner.child_by_field_name("body") if inner.type == "class_definition" else None
    return statement, following


def _items_of(statement: Node) -> list[Node]:
    """Return the items of the list, set, tuple or dictionary that a statement assigns."""
    is_assignment = statement.child_count and statement.children[0].type == "assignment"
    value = right_side(statement.children[0]) if is_assignment else None
    return parts_of(value) if value and value.type in ("list", "set", "tuple", "dictionary") else []


def _begins_line(file: ParsedFile, node: Node) -> bool:
    line, column = file.position(node)
    return not file.lines[line - 1][:column].strip()
