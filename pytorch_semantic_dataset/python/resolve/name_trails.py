"""Follow a name through imports and aliases to its definition, from the files alone.

Analyzers stop at an assignment like `alias = other.name`, and at some imports. They also know a
submodule only if the file at hand imports it, and so lose all that lies beyond it.
"""

import os
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path

from ..analyzers.resolver import DefinitionLocation
from ..project.layout import Layout
from ..syntax.namespaces import Import, Namespace
from ..target import STANDARD_MODULES

_PACKAGE_ENDINGS = ("/__init__.py", "/__init__.pyi")
_ENDINGS = ("/__init__.py", ".py", "/__init__.pyi", ".pyi")
_CACHED_MODULES = 2**16
# A module and a name that is being looked for in it.
_Visited = set[tuple[Path, str]]
# A name that is passed on by more modules than this is given up.
_MAX_VISITS = 200


class NameTrails:
    """Looks names up in the modules and classes of a source and of its dependencies."""

    def __init__(
        self,
        layout: Layout,
        namespace_of: Callable[[DefinitionLocation], Namespace | None],
    ) -> None:
        """Prepare to look names up.

        Args:
            layout: The source's layout. No trail leads outside it.
            namespace_of: Returns the namespace of a module or class, and None for anything else.
        """
        self._namespace_of = namespace_of
        self._layout = layout
        # These are made here, so that each instance has caches of its own.
        self._module = lru_cache(_CACHED_MODULES)(self._read_module)
        self._module_at = lru_cache(_CACHED_MODULES)(partial(_module_at, layout))

    def module(self, file: Path, name: str) -> DefinitionLocation | None:
        """Return the module that a file means by a dotted name, which may begin with dots."""
        return self._module(file, name)

    def member(self, owner: DefinitionLocation, name: str) -> DefinitionLocation | None:
        """Return where a module's or a class's own name is defined, imports followed."""
        return self._member(owner, name, set())

    def imported(self, file: Path, what: Import) -> DefinitionLocation | None:
        """Return the definition that an import in a file leads to."""
        return self._imported(file, what, set())

    def dotted(
        self, owner: DefinitionLocation, dotted_name: str, line: int
    ) -> DefinitionLocation | None:
        """Return what a name like `a.b.c` means on a line of a module's or a class's body."""
        first, *members = dotted_name.split(".")
        location = self._bound(owner, first, set(), above=line)
        for name in members:
            location = self.member(location, name) if location else None
        return location

    def submodule(self, package: DefinitionLocation, name: str) -> DefinitionLocation | None:
        """Return a package's submodule, whether or not anything imports it."""
        if package.file is None or not package.is_module or package.file.stem != "__init__":
            return None
        return self._module_at(package.file.parent / name, _ENDINGS)

    def _member(
        self, owner: DefinitionLocation, name: str, visited: _Visited
    ) -> DefinitionLocation | None:
        if owner.file is None:
            return None
        # `from . import name` in a package's own `__init__.py` comes back here, for the submodule.
        if (owner.file, name) in visited or len(visited) > _MAX_VISITS:
            return self.submodule(owner, name)
        visited.add((owner.file, name))
        return self._bound(owner, name, visited) or self.submodule(owner, name)

    def _bound(
        self, owner: DefinitionLocation, name: str, visited: _Visited, above: int | None = None
    ) -> DefinitionLocation | None:
        """Return the definition that a statement in the owner's body binds a name to."""
        namespace = self._namespace_of(owner)
        if namespace is None or owner.file is None:
            return None
        binding = namespace.binding(name, above)
        if binding and binding.imported:
            return self._imported(owner.file, binding.imported, visited)
        if binding:
            line, column = binding.position
            return owner._replace(line=line, column=column)
        for line, star_import in reversed(namespace.star_imports):
            module = self._module(owner.file, star_import)
            if module and (above is None or line < above) and self._exports(module, name):
                found = self._member(module, name, visited)
                # A star does not import submodules.
                if found and found != self.submodule(module, name):
                    return found
        return None

    def _exports(self, module: DefinitionLocation, name: str) -> bool:
        namespace = self._namespace_of(module)
        if namespace is None or namespace.exports is None:
            return not name.startswith("_")
        return name in namespace.exports

    def _imported(self, file: Path, what: Import, visited: _Visited) -> DefinitionLocation | None:
        module = self._module(file, what.module)
        return self._member(module, what.name, visited) if module and what.name else module

    def _read_module(self, file: Path, name: str) -> DefinitionLocation | None:
        dotted_name = name.lstrip(".")
        dots, parts = len(name) - len(dotted_name), dotted_name.split(".")
        if dots > len(file.parents):
            return None
        if dots:
            endings = _ENDINGS if dotted_name else _PACKAGE_ENDINGS
            return self._module_at(file.parents[dots - 1].joinpath(*parts), endings)
        folders = self._layout.import_roots
        if parts[0] not in STANDARD_MODULES:
            folders = (*self._layout.search_path, *self._layout.fallback_folders(file))
        for folder in folders:
            found = self._module_at(folder.joinpath(*parts), _ENDINGS)
            # A package hides those of its name in later folders.
            if found or self._module_at(folder / parts[0], _ENDINGS):
                return found
        return None


def _module_at(layout: Layout, stem: Path, endings: tuple[str, ...]) -> DefinitionLocation | None:
    for ending in endings:
        file = Path(f"{stem}{ending}")
        if os.path.isfile(file) and layout.holds(file):
            return DefinitionLocation.of_module(file, layout.module_name(file))
    return None
