"""Write types as annotations that mean the same in whichever file they stand."""

from collections.abc import Callable

from ...digests import value_digest
from ..analyzers.hints import PREFIX, UNDEFINED
from .program import ClassNode, Program
from .types import CALLABLE, NONE, UNKNOWN, Type, Types, merged

_MAX_ALTERNATIVES = 8
# More subclasses than this are written as their common base.
_MAX_SUBCLASSES = 3


class AnnotationWriter:
    """Writes the annotations of one file, and keeps the imports that they need."""

    def __init__(self, program: Program, path: str, is_imported: Callable[[str], bool]) -> None:
        """`is_imported` tells whether any file imports a path."""
        self._program = program
        self._path = path
        self._is_imported = is_imported
        # The alias of each imported name, by its module and its name.
        self._aliases: dict[tuple[str, str], str] = {}
        self._annotations: dict[Types, str] = {}

    def imports(self) -> list[str]:
        """Return the import statements for all that has been written."""
        return [
            f"from {module} import {name} as {alias}"
            for (module, name), alias in sorted(self._aliases.items())
        ]

    def annotation(self, types: Types) -> str:
        """Return a union as it can be written in this file."""
        if types not in self._annotations:
            alternatives = set(map(self._alternative, self.widened(types)))
            self._annotations[types] = " | ".join(sorted(alternatives)) or UNDEFINED
        return self._annotations[types]

    def widened(self, types: Types) -> Types:
        """Return a union with few alternatives that covers all of these."""
        classes = {
            one: found[0]
            for one in types
            if (found := self._program.classes_named(one.name, self._path))
        }
        base = _common_base(list(classes.values())) if len(classes) > 1 else None
        if base and (base in classes.values() or len(classes) > _MAX_SUBCLASSES):
            types = types.difference(classes) | {Type(base.qualified_name)}
        types = merged(types)
        return types if len(types) <= _MAX_ALTERNATIVES else frozenset({UNKNOWN})

    def _alternative(self, one: Type) -> str:
        if one.name in (NONE.name, "..."):
            return one.name
        name = self.class_name(one.name)
        if name == UNDEFINED or not one.arguments:
            return name
        arguments = [self.annotation(argument) for argument in one.arguments]
        return f"{name}[{', '.join(['...', *arguments] if one.name == CALLABLE else arguments)}]"

    def class_name(self, qualified_name: str) -> str:
        """Return a name by which this file can refer to a class, or to its nearest base that has one."""
        found = self._program.classes_named(qualified_name, self._path)
        if not found:
            module, _, name = qualified_name.rpartition(".")
            is_own = module == self._program.modules[self._path][0]
            return name if is_own and name.startswith(PREFIX) else self.imported(module, name)
        for cls in found[0].ancestry:
            if cls.outline.is_importable and cls.path == self._path:
                return cls.outline.name
            # A class of a test or a script must not turn up in the descriptions of what it calls.
            if cls.outline.is_importable and self._is_imported(cls.path):
                outermost, dot, rest = cls.outline.name.partition(".")
                return self.imported(self._program.modules[cls.path][0], outermost) + dot + rest
        return UNDEFINED

    def imported(self, module: str, name: str) -> str:
        """Return an alias for a name of a module. No name of the file can shadow it."""
        if not all(part.isidentifier() for part in module.split(".")):
            return UNDEFINED
        # It is the same whatever else the file imports, so that one patch never changes another.
        if (module, name) not in self._aliases:
            self._aliases[module, name] = f"{PREFIX}N{value_digest(module)[:8]}_{name}"
        return self._aliases[module, name]


def _common_base(classes: list[ClassNode]) -> ClassNode | None:
    first = min(classes, key=lambda cls: cls.qualified_name)
    return next((one for one in first.ancestry if all(one in c.ancestry for c in classes)), None)
