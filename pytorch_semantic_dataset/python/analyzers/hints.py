"""Hints: inferred types in the form of patches, which an analyzer reads as if they were code.

A patch is put into a file for the analyzer's eyes only, and moves the positions after it.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..syntax.tree import Position

# Every name that a patch brings in begins so.
PREFIX = "_hint_"
# A name that is defined nowhere has an unknown type, which is not the same as `Any`.
UNDEFINED = f"{PREFIX}unknown"
# The patches that hold a file's added imports go here.
START = (1, 0)
_TYPE_VARIABLE = re.compile(rf"({PREFIX}T\w+)(?:@[\w.]+)?")
# What stands before the real name in that of a made-up subclass or of an imported alias, and the
# parameter that marks a lambda.
_MARKS = re.compile(rf"{PREFIX}[CN][0-9a-f]+_|(?:, \*)?(?:, )?{PREFIX}L\w+(?:: [\w.]+)? = 0")


class Patch(NamedTuple):
    """Some text to insert.

    Attributes:
        position: Where it goes, in the original text.
        text: The text. It may hold line breaks.
        stands_for: If it begins with a name that it gives a type to, where the original binds that.
        trails: Whether it belongs to the code before it, so that its own position does not move.
        is_header: Whether it only imports and declares names for the other patches.
    """

    position: Position
    text: str
    stands_for: Position | None = None
    trails: bool = False
    is_header: bool = False


class PositionMap:
    """Converts between the positions of a text and those of its patched copy."""

    def __init__(self, patches: Sequence[Patch]) -> None:
        """The patches must be in the order of their positions."""
        self._patches = patches
        self._positions = [patch.position for patch in patches]
        # Where each patch begins and ends in the copy.
        self._starts: list[Position] = []
        self._ends: list[Position] = []
        self._stand_ins: dict[Position, Position] = {}
        for patch in patches:
            line, column = start = self._after(len(self._ends), patch.position)
            if patch.stands_for:
                before_name = len(patch.text) - len(patch.text.lstrip("; ("))
                self._stand_ins[patch.stands_for] = line, column + before_name
            breaks = patch.text.count("\n")
            width = len(patch.text.rpartition("\n")[2])
            self._starts.append(start)
            self._ends.append((line + breaks, width if breaks else column + width))

    def patched(self, position: Position) -> Position:
        """Return where a position of the original lies in the copy."""
        count = bisect_right(self._positions, position)
        while count and self._positions[count - 1] == position and self._patches[count - 1].trails:
            count -= 1
        return self._after(count, position)

    def stand_in(self, position: Position) -> Position | None:
        """Return where the copy gives a type to the name that is bound at a position, if it does."""
        return self._stand_ins.get(position)

    def original(self, position: Position) -> Position | None:
        """Return where a position of the copy lies in the original, or None if it has no place there."""
        index = bisect_right(self._starts, position) - 1
        if index < 0:
            return position
        if position < self._ends[index]:
            return self._patches[index].stands_for
        return _moved(position, self._ends[index], self._patches[index].position)

    def _after(self, count: int, position: Position) -> Position:
        """Return where the first `count` patches move a position that lies beyond them."""
        if count == 0:
            return position
        return _moved(position, self._positions[count - 1], self._ends[count - 1])


def apply_patches(text: str, patches: Sequence[Patch]) -> str:
    """Return the text with the patches put in. They must be in the order of their positions."""
    lines = text.split("\n")
    for (line, column), inserted, *_ in reversed(patches):
        lines[line - 1] = lines[line - 1][:column] + inserted + lines[line - 1][column:]
    return "\n".join(lines)


def _moved(position: Position, old: Position, new: Position) -> Position:
    """Return where a position goes when the text from `old` onwards is moved to `new`."""
    line, column = position
    return line - old[0] + new[0], column - old[1] + new[1] if line == old[0] else column


@dataclass(frozen=True)
class Hints:
    """What has been inferred about a source.

    Attributes:
        patches: The patches of each file that has any, by path, in the order of their positions.
        type_variables: For each type variable of the patches, the qualified type that it stands for
            when no particular call is meant.
        library_patches: The same as `patches` for the files of libraries, by their paths from an
            import root.
        stub_packages: The stub packages of this package's own environment that the analyzer is
            shown as well, by the names of their distributions.
        parameter_types: By path, the position of each parameter of which something is known, in
            order, with its type as the patches would write it.
    """

    patches: dict[str, list[Patch]] = field(default_factory=dict)
    type_variables: dict[str, str] = field(default_factory=dict)
    library_patches: dict[str, list[Patch]] = field(default_factory=dict)
    stub_packages: list[str] = field(default_factory=list)
    parameter_types: dict[str, list[tuple[Position, str]]] = field(default_factory=dict)

    def spelled_out(self, type_text: str) -> str:
        """Return an analyzer's type without the type variables of the patches."""
        if PREFIX not in type_text:
            return type_text
        return _TYPE_VARIABLE.sub(
            lambda match: self.type_variables.get(match[1], match[0]), type_text
        )

    def as_shown(self, type_text: str) -> str | None:
        """Return an analyzer's type without the patches' own names, or None if it cannot do without."""
        if PREFIX not in type_text:
            return type_text
        shown = _MARKS.sub("", self.spelled_out(type_text))
        return None if re.search(rf"\b{PREFIX}", shown) else shown

    def parameter_type(self, path: str, position: Position) -> str | None:
        """Return what was inferred for a parameter, in a form that `normalise_type` reads."""
        known = self.parameter_types.get(path, [])
        index = bisect_left(known, (position,))
        if index == len(known) or known[index][0] != position:
            return None
        plain = known[index][1].replace(f"Callable[..., {UNDEFINED}]", "Callable")
        return self.as_shown(plain.replace(UNDEFINED, "Unknown"))


NO_HINTS = Hints()
