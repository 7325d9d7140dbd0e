"""Remember what names refer to, where no later probe batch can get another answer."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable

from ..resolve.definition_index import Target
from ..syntax.parsed_file import ParsedFile
from .lines import InsertionPoint
from .probe_text import Probe


class KnownTargets:
    """The definitions of the names with at most one binding in sight, and of modules' members.

    Attributes:
        by_key: The definition for each key that has been asked about. None if there is none.
    """

    def __init__(self, parsed: ParsedFile) -> None:
        self.by_key: dict[Hashable, Target | None] = {}
        # The lines on which each name is bound, at the top of the module and anywhere else.
        self._at_top: dict[str, list[int]] = defaultdict(list)
        self._nested: dict[str, list[int]] = defaultdict(list)
        self._declared_outer = parsed.scopes.declared_outer
        for binding in parsed.scopes.bindings():
            lines = self._nested if binding.holder.outer else self._at_top
            # Importing `a.b` also makes `b` a member of `a`, which may be this very module.
            path = binding.imported.path.split(".") if binding.imported else ()
            for name in {binding.name, *path}:
                lines[name].append(binding.line)
        self._star_lines = sorted(self._at_top["*"] + self._nested["*"])

    def key(self, probe: Probe, last_line: int) -> Hashable | None:
        """Return a value that is equal for probes with the same definition, if there is such a one.

        `last_line` is the line before which the analyzer's text ends.
        """
        first, *members = probe.expression.split(".")
        key = self._name_key(first, probe.point, last_line) if first.isidentifier() else None
        for name in members:
            receiver = self.by_key.get(key)
            if receiver is None or not receiver.location.is_module:
                return None
            # The module may pass on a name of this text, once that is bound.
            key = (key, name, bisect_left(self._at_top.get(name, ()), last_line))
        return key

    def _name_key(self, name: str, point: InsertionPoint, last_line: int) -> Hashable | None:
        if name in self._declared_outer:
            return None
        at_top, nested = self._at_top.get(name, []), self._nested.get(name, [])
        first_nested = bisect_left(nested, point.outermost)
        nested = nested[first_nested : min(first_nested + 2, bisect_left(nested, last_line))]
        lines = [*at_top[: min(2, bisect_left(at_top, last_line))], *nested]
        # Among several bindings, the position of the use decides.
        if len(lines) > 1 or any(line >= point.line for line in lines):
            return None
        scope = point.scope if nested else None
        return name, scope, *lines, bisect_left(self._star_lines, last_line)
