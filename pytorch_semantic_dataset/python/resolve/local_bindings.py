"""Find the definitions that the scope table gives, for which no analyzer is needed."""

from bisect import bisect_left
from operator import attrgetter
from pathlib import Path

from ..analyzers.resolver import DefinitionLocation
from ..syntax.parsed_file import Identifier, ParsedFile
from ..syntax.scopes import Binding

# Generated code binds one name thousands of times, so only the first and the latest few count.
_LATEST_BINDINGS = 6


class LocalBindings:
    """The candidates that a file's own bindings are for its identifiers.

    The analyzer is left to handle the uses of any name that stands in an import, and any name that
    the file declares `global` or `nonlocal`.
    """

    def __init__(self, parsed: ParsedFile, file: Path, module: str) -> None:
        self._table, self._file, self._module = parsed.scopes, file, module
        in_imports = {one.name for one in parsed.identifiers() if one.role == "dotted"}
        self._left_to_analyzer = in_imports | self._table.declared_outer

    def certain(self, identifier: Identifier) -> list[DefinitionLocation]:
        """Return an identifier's candidates, or none if the analyzer must be asked.

        A binding is its own definition. A plain name refers to the variable of a comprehension
        around it, or to one of the earlier bindings in its scope if the first is on a line above.
        """
        name, position = identifier.name, identifier.position
        if identifier.role == "binding" and name not in self._table.declared_outer:
            return [DefinitionLocation(self._file, *position, self._module)]
        if identifier.role != "name":
            return []
        scope = self._table[identifier.scope]
        if scope.kind == "comprehension":
            latest = scope.latest(name, position)
            return self._locations([latest], 1) if latest else []
        own = scope.bindings.get(name)
        if not own or own[0].line >= identifier.line or name in self._left_to_analyzer:
            return []
        return self._locations(own, bisect_left(own, position, key=attrgetter("position")))

    def in_sight(self, identifier: Identifier) -> list[DefinitionLocation]:
        """Return the candidates for a name that the analyzer missed.

        Analyzers miss names in code that they cannot parse, or that they think cannot run.
        """
        if identifier.role != "name" or identifier.name in self._left_to_analyzer:
            return []
        bindings = self._table.lookup(identifier.name, identifier.position)
        return self._locations(bindings, len(bindings))

    def _locations(self, bindings: list[Binding], count: int) -> list[DefinitionLocation]:
        """Return where the first and the latest few are, of the first `count` bindings."""
        chosen = bindings[:1] + bindings[max(1, count - _LATEST_BINDINGS) : count]
        return [DefinitionLocation(self._file, *one.position, self._module) for one in chosen]
