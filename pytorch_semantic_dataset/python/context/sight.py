"""What a row may see. Every binding that shapes a context or a list of candidates passes this test."""

from collections.abc import Container, Iterable
from dataclasses import dataclass

from ..syntax.scopes import Scope
from ..syntax.tree import Position
from .entities import Entity


@dataclass(frozen=True)
class Sight:
    """The code that is hidden from one row.

    Attributes:
        path: The row's file.
        hidden_span: In that file, the first and the last position at which a hidden binding starts.
        hidden_files: The paths of the files that are hidden whole.
        hidden_definition: The name of the row's definition. Any class or function of that name is
            hidden with all that is in it, since it may be an overload, an override or a wrapper.
        hidden_names: Further names that are hidden wherever they are bound, also after underscores.
    """

    path: str
    hidden_span: tuple[Position, Position]
    hidden_files: Container[str]
    hidden_definition: str | None = None
    hidden_names: Container[str] = ()

    def sees(self, binding: Entity) -> bool:
        scope = binding.scope
        is_from_prompt = scope.path is None
        if is_from_prompt:
            return True
        if scope.path in self.hidden_files:
            return False
        first, last = self.hidden_span
        if scope.path == self.path and first <= binding.start <= last:
            return False
        return not (
            binding.name == self.hidden_definition
            or binding.name.lstrip("_") in self.hidden_names
            or self.hidden_definition in scope.names
        )

    def hides_nothing_in(self, scope: Scope[Entity]) -> bool:
        """Return True only if every binding of a scope is seen, which spares asking about each."""
        is_other_file = scope.path != self.path and scope.path not in self.hidden_files
        return is_other_file and self.hidden_definition is None and not self.hidden_names

    def visible(self, bindings: Iterable[Entity]) -> list[Entity]:
        return list(filter(self.sees, bindings))
