"""Follow a name through imports and aliases to its definition, from the files alone.

Analyzers stop at an assignment like `alias = other.name`, and at some imports. They also know a
submodule only if the file at hand imports it, and so lose all that lies beyond it.
"""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ..analyzers.resolver import DefinitionLocation
from ..project.layout import Layout
from ..project.module_finder import ModuleFinder
from ..syntax.imported_names import ImportTarget
from ..syntax.parsed_file import ParsedFile
from ..syntax.scopes import Binding, Scope
from ..syntax.tree import parts_of

_CACHED_MODULES = 2**16
# A module and a name that is being looked for in it.
_Visited = set[tuple[Path, str]]
# A name that is passed on by more modules than this is given up.
_MAX_VISITS = 200


class Namespace(NamedTuple):
    """A module or class as other code sees it. It keeps no syntax tree in memory.

    Attributes:
        scope: Its scope.
        exports: The strings in `__all__`, or None unless one plain list of strings gives them all.
    """

    scope: Scope[Binding]
    exports: frozenset[str] | None = None

    def bindings(self, name: str, above: int | None) -> list[Binding]:
        """Return a name's bindings, or those above a line."""
        own = self.scope.bindings.get(name, ())
        return [binding for binding in own if above is None or binding.line < above]

    def binding(self, name: str, above: int | None = None) -> Binding | None:
        """Return the binding of a name that holds at the body's end, or above a line of it."""
        found = self.bindings(name, above)
        return max(found, key=lambda one: (not one.is_stand_in, one.position), default=None)


def read_namespace(file: ParsedFile, owner: DefinitionLocation) -> Namespace | None:
    """Return the names of the module or class at a location in a file, or None if neither is there."""
    if owner.is_module:
        return Namespace(file.scopes.root, exported_names(file))
    table = file.scopes_around(owner.position)
    binding = table.binding_at(owner.position)
    if binding is None or binding.kind != "class":
        return None
    return Namespace(table.scope_at(binding.start))


def exported_names(file: ParsedFile) -> frozenset[str] | None:
    """Return the strings in `__all__`, or None unless one plain list of strings gives them all."""
    bindings = file.scopes.root.bindings.get("__all__")
    if not bindings or file.text.count("__all__") > 1:
        return None
    value = file.scopes.syntax(bindings[0]).binder.children[-1]
    items = parts_of(value)
    if value.type not in ("list", "tuple") or any(item.type != "string" for item in items):
        return None
    return frozenset(file.source(item).strip("'\"") for item in items)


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
        self._finder = ModuleFinder(layout)
        # These are made here, so that each instance has caches of its own.
        self._find = lru_cache(_CACHED_MODULES)(self._finder.find)
        self._location = lru_cache(_CACHED_MODULES)(self._read_location)

    def module(self, file: Path, name: str) -> DefinitionLocation | None:
        """Return the module that a file means by a dotted name, which may begin with dots."""
        return self._location(self._find(name, file))

    def member(self, owner: DefinitionLocation, name: str) -> DefinitionLocation | None:
        """Return where a module's or a class's own name is defined, imports followed."""
        return self._member(owner, name, set())

    def imported(self, file: Path, what: ImportTarget) -> DefinitionLocation | None:
        """Return the definition that an import in a file leads to."""
        return self._imported(file, what, set())

    def dotted(
        self, owner: DefinitionLocation, dotted_name: str, line: int | None
    ) -> DefinitionLocation | None:
        """Return what a name like `a.b.c` means on a line of a module or class, or at its end."""
        first, *members = dotted_name.split(".")
        location = self._bound(owner, first, set(), above=line)
        namespace = None if location else self._namespace_of(owner)
        binding = namespace and namespace.binding(first, line)
        package = binding.imported.target if binding and binding.imported else None
        # A namespace package has no file, so the trail begins at the first module below it.
        while package and owner.file and members and not location:
            package = ImportTarget(_whole_name(package), members.pop(0))
            location = self.imported(owner.file, package)
        for name in members:
            location = self.member(location, name) if location else None
        return location

    def submodule(self, package: DefinitionLocation, name: str) -> DefinitionLocation | None:
        """Return a package's submodule, whether or not anything imports it."""
        if package.file is None or not package.is_module:
            return None
        return self._location(self._finder.find_submodule(package.file, name))

    def exports(self, module: DefinitionLocation, name: str) -> bool:
        """Return whether a star import of a module takes one of its names."""
        namespace = self._namespace_of(module)
        if namespace is None or namespace.exports is None:
            return not name.startswith("_")
        return name in namespace.exports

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
            return self._imported(owner.file, binding.imported.target, visited)
        if binding:
            line, column = binding.position
            return owner._replace(line=line, column=column)
        for star in reversed(namespace.bindings("*", above)):
            module = self.module(owner.file, star.imported.target.module) if star.imported else None
            if module and self.exports(module, name):
                found = self._member(module, name, visited)
                # A star does not import submodules.
                if found and found != self.submodule(module, name):
                    return found
        return None

    def _imported(
        self, file: Path, what: ImportTarget, visited: _Visited
    ) -> DefinitionLocation | None:
        module = self.module(file, what.module)
        if not what.name:
            return module
        # A namespace package has no file, and no names but its submodules.
        return (
            self._member(module, what.name, visited)
            if module
            else self.module(file, _whole_name(what))
        )

    def _read_location(self, file: Path | None) -> DefinitionLocation | None:
        return DefinitionLocation.of_module(file, self._layout.module_name(file)) if file else None


def _whole_name(what: ImportTarget) -> str:
    has_dot = what.module.endswith(".") or not what.name
    return f"{what.module}{'' if has_dot else '.'}{what.name or ''}"
