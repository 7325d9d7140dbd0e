"""Divide a text into probe batches, as the scanner finishes its lines."""

from ..target import BUILTINS, KEYWORDS
from .lines import Line, is_directly_in_class
from .thinning import Omission, Thinning


class Batching:
    """Counts the lines after which earlier answers, or earlier lists of members, may not hold.

    Attributes:
        batch: The `batch` of the next insertion point.
        edition: Its `edition`.
    """

    def __init__(self) -> None:
        self.batch = self.edition = 0
        self._blocks: list[Line] = []
        self._thinning = Thinning()
        # The names that were bound to a new list, dict or set since the latest `def`.
        self._containers: set[str] = set()
        # The lexemes of the finished lines outside all functions, and of those in the latest
        # outermost function. No other name can mean anything yet, unless a `*` imported it.
        self._outer_lexemes = set(BUILTINS)
        self._inner_lexemes: set[str] = set()
        self._has_unseen_names = False
        # The names that were declared `global` or `nonlocal`.
        self._declared_outer: set[str] = set()
        # The names that the latest function binds on every path, and those that only a branch does.
        self._surely_bound: set[str] = set()
        self._perhaps_bound: set[str] = set()

    def end_line(self, blocks: list[Line], last_line: int) -> list[Omission]:
        """Take in a finished line, and return the statements that are left out below it.

        The line is the last of `blocks`, after the headers around it, and ends on `last_line`.
        """
        self._blocks, line = blocks, blocks[-1]
        left_out = self._thinning.end_line(blocks, last_line, self._containers)
        if left_out or self._affects_lines_above(line):
            self.batch += 1
        if self._may_add_a_member(line):
            self.edition += 1
        self._track_containers(line)
        self._track_names(line)
        self._track_branches(line)
        return [Omission(self.batch, rows, stand_in) for rows, stand_in in left_out]

    def _affects_lines_above(self, line: Line) -> bool:
        """Return whether a line can change what an analyzer says about the lines above it."""
        # Code above may name a function, method or class that is only defined here.
        if line.starts_definition:
            return True
        # Importing a submodule makes it a member of its package in the whole file.
        if line.first in ("import", "from") and "." in line.lexemes:
            return True
        # These bind names of the module or of an outer function, which all of its code may see.
        if line.imports_star:
            return True
        if not self._declared_outer.isdisjoint(line.lexemes) and line.binds_a_name():
            return True
        # The body of a function sees the names that are bound after it.
        if line.follows_function:
            return True
        # ty takes a container's element type from all of its uses.
        if not self._containers.isdisjoint(line.lexemes):
            return True
        # The next round of a loop sees what this one binds.
        is_in_loop = any(block.may_start_loop for block in self._blocks[:-1])
        if is_in_loop and line.binds_a_name() and not self._binds_only_new_names(line):
            return True
        # Where no binding reaches a name, as in another branch, pyrefly joins all of its bindings.
        names = _names_it_may_bind(line)
        if not self._perhaps_bound.isdisjoint(names):
            return True
        # A name that a function binds is local in all of it, also where the module has it too.
        if not self._outer_lexemes.isdisjoint(names - self._surely_bound):
            return True
        # An attribute belongs to its class, wherever it is set.
        if is_directly_in_class(self._blocks) and line.binds_a_name():
            return True
        return self._sets_an_attribute(line)

    def _may_add_a_member(self, line: Line) -> bool:
        """Return whether a line may give a class a member, other than by defining a method."""
        if line.first == "@" or (line.starts_function and is_directly_in_class(self._blocks)):
            # With `__getattr__`, ty lists more. And a method's body may be on its header's line.
            return "__getattr__" in line.lexemes or self._sets_an_attribute(line)
        around = [block for block in self._blocks[:-1] if block.starts_definition]
        is_in_class_body = bool(around) and around[-1].first == "class"
        return line.first == "class" or is_in_class_body or self._sets_an_attribute(line)

    def _sets_an_attribute(self, line: Line) -> bool:
        """Return whether a line may set an attribute that an analyzer knows in other places.

        In a function, that is only one of a first parameter, such as `self`.
        """
        receivers = set(line.receivers_of_targets())
        if not receivers:
            return False
        headers = [block for block in self._blocks if block.starts_function]
        return not headers or any(header.first_parameter in receivers for header in headers)

    def _binds_only_new_names(self, line: Line) -> bool:
        """Return whether a line assigns to names that no line above it can have used."""
        targets = line.plain_targets()
        if not targets or self._has_unseen_names:
            return False
        return self._outer_lexemes.isdisjoint(targets) and self._inner_lexemes.isdisjoint(targets)

    def _track_names(self, line: Line) -> None:
        is_in_function = any(block.starts_function for block in self._blocks[:-1])
        if is_in_function and line.first != "global":
            self._inner_lexemes.update(line.lexemes)
        elif line.starts_function:
            self._inner_lexemes = set(line.lexemes)
            self._outer_lexemes.update(line.lexemes[:3])
        else:
            self._outer_lexemes.update(line.lexemes)
        self._has_unseen_names |= line.imports_star
        if line.first in ("global", "nonlocal"):
            self._declared_outer.update(filter(str.isidentifier, line.lexemes[1:]))

    def _track_branches(self, line: Line) -> None:
        names = _names_it_may_bind(line)
        if line.starts_function:
            self._surely_bound = set(line.lexemes)
            if len(self._blocks) == 1 or is_directly_in_class(self._blocks):
                self._perhaps_bound.clear()
        elif len(self._blocks) > 1 and not self._blocks[-2].starts_definition:
            self._perhaps_bound |= names - self._surely_bound
        elif names:
            self._surely_bound.update(line.plain_targets())
            self._perhaps_bound.difference_update(line.plain_targets())

    def _track_containers(self, line: Line) -> None:
        """Note the target of a line like `found = []` or `self.seen = set()`."""
        if line.starts_function:
            self._containers.clear()
        elif "=" in line.lexemes[:5]:
            equals = line.lexemes.index("=")
            value = line.lexemes[equals + 1 :]
            is_display = value[:1] in (["["], ["{"])
            is_call_without_arguments = value[1:] == ["(", ")"]
            if is_display or is_call_without_arguments:
                self._containers.add(line.lexemes[equals - 1])


def _names_it_may_bind(line: Line) -> set[str]:
    if not line.binds_a_name():
        return set()
    # A name beside a dot, or before a bracket, is only read.
    around = zip(["", *line.lexemes], line.lexemes, [*line.lexemes[1:], ""], strict=False)
    names = (
        name for before, name, after in around if before != "." and after not in (".", "(", "[")
    )
    return set(line.plain_targets() or filter(str.isidentifier, names)) - KEYWORDS
