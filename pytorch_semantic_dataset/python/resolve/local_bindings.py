"""Find the definitions that the syntax of one file gives, for which no analyzer is needed."""

from collections import defaultdict
from itertools import dropwhile
from pathlib import Path

from ...errors import Failure
from ..analyzers.resolver import DefinitionLocation
from ..syntax.parsed_file import COMPREHENSIONS, DEFINITIONS, Identifier, ParsedFile, ancestors

# The definitions that each identifier may refer to.
Candidates = dict[Identifier, list[DefinitionLocation] | Failure]

# Generated code binds one name thousands of times, so only the first and the latest few count.
_LATEST_BINDINGS = 6


class LocalBindings:
    """The bindings in one file, by their scope and name.

    The analyzer is left to handle the uses of any name that the file also imports, and the bindings
    of any that it declares `global` or `nonlocal`.

    Attributes:
        candidates: Those of the identifiers for which no analyzer is needed. A binding is its own
            definition. A plain name refers to the variable of a comprehension around it, or to one
            of the earlier bindings in its scope if the first is on a line above.
    """

    def __init__(
        self, parsed: ParsedFile, identifiers: list[Identifier], file: Path, module: str
    ) -> None:
        self._parsed = parsed
        self._imported = {found.name for found in identifiers if found.role == "dotted"}
        declared_outer = {found.name for found in identifiers if found.role == "outer"}
        self._bindings: dict[tuple[int, str], list[DefinitionLocation]] = defaultdict(list)
        self.candidates: Candidates = {}
        for identifier in identifiers:
            scope_and_name = identifier.scope, identifier.name
            if identifier.bound_at:
                self.candidates[identifier] = [
                    DefinitionLocation(file, *identifier.bound_at, module)
                ]
            elif identifier.role == "binding" and identifier.name not in declared_outer:
                own_location = DefinitionLocation(file, identifier.line, identifier.column, module)
                self._bindings[scope_and_name].append(own_location)
                self.candidates[identifier] = [own_location]
            elif identifier.role == "name" and identifier.name not in self._imported:
                earlier = self._bindings.get(scope_and_name)
                if earlier and earlier[0].line < identifier.line:
                    self.candidates[identifier] = _first_and_latest(earlier)
        self._bound_names = {name for _, name in self._bindings}

    def completed(self, located: Candidates) -> Candidates:
        """Return an analyzer's answers, with the bindings in sight for each name that it missed.

        Analyzers miss names in code that they cannot parse, or that they think cannot run.
        """
        return {
            identifier: self._in_sight(identifier) if answer == [] else answer
            for identifier, answer in located.items()
        }

    def _in_sight(self, identifier: Identifier) -> list[DefinitionLocation]:
        """Return a plain name's bindings in the nearest scope that has any, by Python's rules."""
        name = identifier.name
        if identifier.role != "name" or name not in self._bound_names or name in self._imported:
            return []
        node = self._parsed.node_at(*identifier.position)
        around = ancestors(node) if node else iter(())
        # Only the first body around a name can be a class's, and a comprehension counts as one.
        sees_class = True
        for scope in dropwhile(lambda parent: parent.id != identifier.scope, around):
            holder = scope.parent.type if scope.parent and scope.type == "block" else None
            bindings = self._bindings.get((scope.id, name))
            if bindings and (sees_class or holder != "class_definition"):
                return _first_and_latest(bindings)
            if holder in DEFINITIONS or scope.type in ("lambda", *COMPREHENSIONS):
                sees_class = False
        return []


def _first_and_latest(bindings: list[DefinitionLocation]) -> list[DefinitionLocation]:
    return [bindings[0], *bindings[max(1, len(bindings) - _LATEST_BINDINGS) :]]
