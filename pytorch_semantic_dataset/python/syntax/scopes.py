"""Scopes, the bindings in them, and Python's rules for what a name means.

`scope_table.py` reads them. They hold no part of the syntax tree, so they may outlive it.
"""

import sys
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Generic, Literal, NamedTuple, Self, TypeVar

from .imported_names import ImportedName
from .tree import Position

# The positions before and after all others.
START, END = (0, 0), (sys.maxsize, 0)

# A "header" is what follows the name of a definition or a type alias, around any body. It holds the
# type parameters, and sees neither the parameters nor the body's names.
ScopeKind = Literal["module", "class", "function", "lambda", "comprehension", "header"]
# The last three bind no new name: `box.size = 1`, `sizes[0] = 1`, and any target of `+=` or its like.
BindingKind = Literal[
    "class", "function", "parameter", "variable", "import", "attribute", "item", "update"
]

# A reader may keep more about each binding, in a subclass.
B = TypeVar("B", bound="Binding")


@dataclass(eq=False, slots=True)
class Binding:
    """One place where something is given a value, or is declared.

    Attributes:
        name: The name. It is "*" for a star import, and empty for an item.
        kind: What it is bound to, or how.
        position: Where the name stands.
        start: The position from which it holds. All its code lies before that, except for a body.
        scope: The scope in which its code stands. A parameter's is its function's body.
        holder: The scope whose name it is. That is another for `:=` in a comprehension, and the
            module after `global`.
        is_stand_in: Whether it only applies when a `try` fails, or when no types are checked.
        body: The scope of a class or function, once that has been read.
        imported: The item of the import statement that binds it.
        receiver: For an attribute, the code before its dot.
    """

    name: str
    kind: BindingKind
    position: Position
    start: Position
    scope: "Scope[Self]"
    holder: "Scope[Self]"
    is_stand_in: bool = False
    body: "Scope[Self] | None" = None
    imported: ImportedName | None = None
    receiver: str | None = None

    @property
    def line(self) -> int:
        return self.position[0]

    def holds_at(self, position: Position) -> bool:
        """Return whether it is made before the code at a position in its scope runs."""
        # A comprehension's element is written first, but evaluated after all the clauses.
        first, last = self.scope.element
        return self.start <= position or first <= position < last <= self.position


class Region(NamedTuple, Generic[B]):
    """A part of the text whose names are looked up in a scope."""

    start: Position
    end: Position
    scope: "Scope[B]"


@dataclass(eq=False, slots=True)
class Scope(Generic[B]):
    """The names of a module, or of something in it that has names of its own.

    Attributes:
        kind: What it is the scope of.
        path: Its file, if the reader gave the module's scope one.
        outer: The scope around it. That of a class or function is its header.
        owner: The binding of its class or function.
        enclosing_class: The body of the innermost class that it is or lies in.
        names: The names of the classes and functions that it is or lies in, outermost first.
        number: Its index in its table.
        element: For a comprehension, where the part before the first `for` begins and ends.
        bindings: The bindings of each name, in the order of the text.
        stores: The attributes, items and updates that its code assigns, in the order of the text.
        declarations: "global" or "nonlocal", for each name that it declares so.
        regions: The parts of its text that belong to other scopes, in order.
    """

    kind: ScopeKind
    path: str | None = None
    outer: "Scope[B] | None" = None
    owner: B | None = None
    enclosing_class: "Scope[B] | None" = None
    names: tuple[str, ...] = ()
    number: int = 0
    element: tuple[Position, Position] = (START, START)
    bindings: dict[str, list[B]] = field(default_factory=dict)
    stores: list[B] = field(default_factory=list)
    declarations: dict[str, str] = field(default_factory=dict)
    regions: list[Region[B]] = field(default_factory=list)

    @property
    def is_local(self) -> bool:
        """Whether its names are nobody's members."""
        return self.kind not in ("module", "class")

    @property
    def host(self) -> "Scope[B]":
        """The scope that runs this one's code on the spot. Most scopes are their own."""
        scope = self
        while scope.kind in ("comprehension", "header") and scope.outer:
            scope = scope.outer
        return scope

    def lineage(self) -> Iterator["Scope[B]"]:
        """Yield this scope and all around it, from the inside out."""
        scope: Scope[B] | None = self
        while scope:
            yield scope
            scope = scope.outer

    def innermost(self, position: Position) -> "Scope[B]":
        """Return the smallest scope that holds a position, among those that have been read."""
        return self.region_at(position).scope

    def region_at(self, position: Position) -> Region[B]:
        """Return the text around a position that has the same `innermost` scope."""
        scope, start, end = self, START, END
        while regions := scope.regions:
            begun = bisect_right(regions, position, key=region_start)
            if begun < len(regions):
                end = min(end, regions[begun].start)
            if not begun:
                break
            inner = regions[begun - 1]
            if position >= inner.end:
                start = max(start, inner.end)
                break
            scope, start, end = inner.scope, max(start, inner.start), min(end, inner.end)
        return Region(start, end, scope)

    def lookup(self, name: str, visible: Callable[[B], bool] | None = None) -> list[B]:
        """Return the bindings that a plain name can mean here. A builtin has none.

        They are those of the nearest scope that has any, followed by any that were made on the way
        there under `global` or `nonlocal`. A binding that is not `visible` has no say.
        """
        found: list[B] = []
        sees_class, is_global = True, False
        for scope in self.lineage():
            is_skipped = (scope.kind == "class" and not sees_class) or (is_global and scope.outer)
            # A class's names are seen by its own code, and by the headers in it.
            sees_class = sees_class and scope.kind == "header"
            if is_skipped:
                continue
            own = scope.bindings.get(name, [])
            own = list(filter(visible, own)) if visible else own
            found = own + found
            declaration = scope.declarations.get(name)
            if own and not declaration:
                break
            is_global = declaration == "global"
        return found

    def latest(self, name: str, position: Position) -> B | None:
        """Return the last of this scope's own bindings of a name that holds at a position."""
        own = reversed(self.bindings.get(name, ()))
        return next((binding for binding in own if binding.holds_at(position)), None)


region_start = attrgetter("start")
