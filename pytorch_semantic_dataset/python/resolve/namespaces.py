"""Find the classes that types name, and list the members of a library's classes and modules.

A store keeps both, in its `type_names` and `members` tables, so that a task's context knows them
without the libraries. It keeps no member of the standard library, whose stubs are always at hand.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ...symbols.symbol import Record
from ..analyzers.resolver import DefinitionLocation
from ..analyzers.typeshed import parsed_stub, stub_name
from ..project.layout import Layout
from ..syntax.definitions import Definition, definition_at
from ..syntax.headers import bases_of
from ..syntax.parsed_file import ParsedFile
from ..syntax.scopes import START, Binding, Scope
from ..target import STANDARD_MODULES
from .name_trails import Namespace, NameTrails, read_namespace

# The standard library's stubs are given paths in this folder, which does not exist.
_STANDARD = Path("/<standard library>")
_NO_SOURCE = Path("/<no source>")
_CACHED_LOOKUPS = 2**16
_CACHED_OWNERS = 2**10
# Following all that a larger module imports would read much of its library.
_MOST_DESCRIBED_IN_A_MODULE = 128
_MOST_ALIASES = 4
QUOTED_NAME = re.compile(r"""["'](\w+)["']""")
_DOTTED = re.compile(r"[\w.]+")


class Owner(NamedTuple):
    """A class or module.

    Attributes:
        module: The module's dotted name.
        name: The class's dotted name within that. It is empty for a module.
        location: Where it is defined.
        path: Its file, if that is the source's.
    """

    module: str
    name: str
    location: DefinitionLocation
    path: str | None

    @property
    def is_standard(self) -> bool:
        return _is_standard(self.location)


class Namespaces:
    """The classes and modules of a source, of its dependencies and of the standard library.

    Args:
        layout: The source's layout.
        parsed: Returns the parse of a file that the layout holds.
        namespace_of: Returns the names of a module or class in such a file.
    """

    def __init__(
        self,
        layout: Layout,
        parsed: Callable[[Path], ParsedFile],
        namespace_of: Callable[[DefinitionLocation], Namespace | None],
    ) -> None:
        self._layout = layout
        self._held_parse, self._held_namespace = parsed, namespace_of
        self._trails = _TrailsIntoStubs(layout, self._namespace)
        # These are made here, so that each instance has caches of its own.
        self.at = lru_cache(_CACHED_LOOKUPS)(self._owner_at)
        self.module = lru_cache(_CACHED_LOOKUPS)(self._module)
        self.named = lru_cache(_CACHED_LOOKUPS)(self._named)
        self.qualified = lru_cache(_CACHED_LOOKUPS)(self._qualified)
        self.bases = lru_cache(_CACHED_OWNERS)(self._bases)
        self.record = lru_cache(_CACHED_OWNERS)(self._record)

    @classmethod
    def of_standard_library(cls) -> "Namespaces":
        return cls(Layout(_NO_SOURCE, _NO_SOURCE, ()), lambda file: ParsedFile(""), lambda _: None)

    def standard(self, module: str, name: str) -> Owner | None:
        """Return a module of the standard library, or with a `name` one of its classes."""
        found = _standard_module(module)
        return found and (self.named(found, name) if name else self.at(found))

    def written(self, cls: Owner, code: str) -> Owner | None:
        """Return the class that some code in a class's header begins with, such as one of its bases."""
        if (dotted := _DOTTED.match(code)) is None:
            return None
        module = cls.location.at(START)
        outer = "." in cls.name and self.named(module, cls.name.rpartition(".")[0])
        scopes = (outer.location, module) if outer else (module,)
        meanings = (self._trails.dotted(one, dotted[0], cls.location.line) for one in scopes)
        above = next(filter(None, meanings), None)
        # A stub may name a base that it defines further down.
        found = self.at(above) if above else self.named(module, dotted[0])
        return found or self.standard("builtins", dotted[0])

    def imported(self, importer: Owner, module: str) -> DefinitionLocation | None:
        """Return the module that an owner's file means by a dotted name."""
        assert importer.location.file
        return self._trails.module(importer.location.file, module)

    def parsed(self, owner: Owner) -> ParsedFile:
        return self._parse(owner.location)

    def scope(self, owner: Owner) -> Scope[Binding] | None:
        namespace = self._namespace(owner.location)
        return namespace and namespace.scope

    def names(self, cls: Owner) -> Iterable[str]:
        """Return the names of a class's own members, with the attributes that its methods assign."""
        return self._bindings_of(cls.location)

    def _module(self, file: Path, name: str) -> Owner | None:
        """Return the module in a file. Each analyzer has its own files of the standard library."""
        if self._layout.holds(file):
            return self.at(DefinitionLocation.of_module(_as_analysed(file), name))
        return self.standard(name, "")

    def _named(self, module: DefinitionLocation, dotted_name: str) -> Owner | None:
        """Return the class or module that a name means in a module."""
        namespace = self._namespace(module)
        # A module's own class comes first, since a demonstration at its end may import the same name.
        own = namespace.bindings(dotted_name, None) if namespace else []
        classes = [module.at(binding.position) for binding in own if binding.kind == "class"]
        found = classes[-1] if classes else self._trails.dotted(module, dotted_name, None)
        return self.at(found) if found else None

    def _qualified(self, seen_from: Path, qualified_name: str) -> Owner | None:
        """Return the class that an analyzer calls `package.module.Class`."""
        parts = qualified_name.split(".")
        for length in range(len(parts) - 1, 0, -1):
            module = self._trails.module(seen_from, ".".join(parts[:length]))
            if found := module and self.named(module, ".".join(parts[length:])):
                return found
        return None

    def _owner_at(self, location: DefinitionLocation) -> Owner | None:
        """Return the class or module that is defined at a location, or that an alias there stands for."""
        found: DefinitionLocation | None = location
        for _ in range(_MOST_ALIASES):
            if found is None or found.file is None:
                break
            path = self._layout.relative_path(found.file)
            if found.is_module:
                return Owner(found.module, "", found, path)
            definition = self._definition(found)
            if definition and definition.kind == "class":
                return Owner(found.module, definition.name_in_module, found, path)
            alias = definition and definition.alias_of
            found = self._trails.dotted(found.at(START), alias, found.line) if alias else None
        return None

    def _bases(self, owner: Owner) -> list[Owner]:
        """Return a class's direct bases, without `object`."""
        location = owner.location
        if location.is_module:
            return []
        file = self._parse(location)
        name = file.node_at(*location.position)
        nodes = bases_of(name.parent) if name and name.parent else ()
        bases = [self.written(owner, file.source(node)) for node in nodes]
        return [one for one in bases if one and one != owner and one.name not in ("", "object")]

    def _record(self, owner: Owner) -> Record:
        """Return an owner's row of the `members` table."""
        location = owner.location
        names = dict(self._members(location))
        is_described = not location.is_module or len(names) <= _MOST_DESCRIBED_IN_A_MODULE
        members = []
        for name, own in names.items():
            found = (own or self._trails.member(location, name)) if is_described else None
            definition = self._definition(found) if found else None
            if not (definition and definition.is_for_other_python):
                members.append({"name": name, **_described(definition)})
        return {
            "module": owner.module,
            "name": owner.name,
            **_described(self._definition(location)),
            "defined_in": owner.path,
            "bases": [{"module": base.module, "name": base.name} for base in self.bases(owner)],
            "members": members,
        }

    def _members(
        self, owner: DefinitionLocation
    ) -> Iterator[tuple[str, DefinitionLocation | None]]:
        """Yield each member's name, with its location unless it is imported."""
        if owner.is_module:
            yield from self._of_module(owner, set())
            return
        for name, bindings in self._bindings_of(owner).items():
            yield name, self._own_location(owner, bindings)

    def _bindings_of(self, cls: DefinitionLocation) -> dict[str, list[Binding]]:
        table = self._parse(cls).scopes_around(cls.position)
        if (own := table.binding_at(cls.position)) is None:
            return {}
        body = table.scope_at(own.start)
        named = {name: list(bindings) for name, bindings in body.bindings.items()}
        for scope in table.scopes(body):
            for store in scope.stores if scope.enclosing_class is body else ():
                if store.kind == "attribute" and store.receiver == "self":
                    named.setdefault(store.name, [store])
        return named

    def _of_module(
        self, module: DefinitionLocation, visited: set[DefinitionLocation]
    ) -> Iterator[tuple[str, DefinitionLocation | None]]:
        namespace = self._namespace(module)
        if namespace is None or module.file is None or module in visited:
            return
        visited.add(module)
        text = self._parse(module).text
        # `__all__` is often put together from several lists.
        listed = set(QUOTED_NAME.findall(text)) if "__all__" in text else set()
        for name, bindings in namespace.scope.bindings.items():
            if name == "*":
                for star in filter(None, (binding.imported for binding in bindings)):
                    other = self._trails.module(module.file, star.target.module)
                    for member in self._of_module(other, visited) if other else ():
                        if other and self._trails.exports(other, member[0]):
                            yield member
            elif own := self._own_location(module, bindings):
                yield name, own
            # What else a module imports is for its own use.
            elif name in listed or (
                module.file.stem == "__init__" and _is_passed_on(module, bindings[0])
            ):
                yield name, None

    def _own_location(
        self, owner: DefinitionLocation, bindings: list[Binding]
    ) -> DefinitionLocation | None:
        """Return the first binding that is no import. Of several, one for the target Python leads."""
        own = [owner.at(binding.position) for binding in bindings if not binding.imported]

        def is_for_other_python(location: DefinitionLocation) -> bool:
            definition = self._definition(location)
            return definition is None or definition.is_for_other_python

        fitting = (one for one in own if len(own) == 1 or not is_for_other_python(one))
        return next(fitting, own[0] if own else None)

    def _definition(self, location: DefinitionLocation) -> Definition | None:
        if location.is_module:
            return None
        return definition_at(self._parse(location), *location.position)

    def _parse(self, location: DefinitionLocation) -> ParsedFile:
        assert location.file
        is_standard = _is_standard(location)
        return parsed_stub(location.module) if is_standard else self._held_parse(location.file)

    def _namespace(self, owner: DefinitionLocation) -> Namespace | None:
        return _standard_namespace(owner) if _is_standard(owner) else self._held_namespace(owner)


class _TrailsIntoStubs(NameTrails):
    """Trails that go on into the standard library."""

    def module(self, file: Path, name: str) -> DefinitionLocation | None:
        if not file.is_relative_to(_STANDARD):
            return super().module(file, name) or _standard_module(name)
        level = len(name) - len(name.lstrip("."))
        package = file.relative_to(_STANDARD).parts[1:-level] if level else ()
        return _standard_module(".".join(filter(None, (*package, name[level:]))))

    def submodule(self, package: DefinitionLocation, name: str) -> DefinitionLocation | None:
        if package.is_module and _is_standard(package):
            return _standard_module(f"{package.module}.{name}")
        return super().submodule(package, name)

    def _read_location(self, file: Path | None) -> DefinitionLocation | None:
        return super()._read_location(file and _as_analysed(file))


def _as_analysed(file: Path) -> Path:
    """Return the stub beside a module, which an analyzer reads in its place, or else the module."""
    stub = file.with_suffix(".pyi")
    return stub if stub.is_file() else file


@lru_cache(_CACHED_LOOKUPS)
def _standard_module(name: str) -> DefinitionLocation | None:
    stub = None if name.startswith(".") else stub_name(name)
    return DefinitionLocation.of_module(_STANDARD / stub, name) if stub else None


@lru_cache(_CACHED_OWNERS)
def _standard_namespace(owner: DefinitionLocation) -> Namespace | None:
    return read_namespace(parsed_stub(owner.module), owner)


def _is_standard(location: DefinitionLocation) -> bool:
    return location.file is not None and location.file.parts[:2] == _STANDARD.parts


def _is_passed_on(package: DefinitionLocation, binding: Binding) -> bool:
    """Return whether a package imports a name for its users, and not just a helper such as `Any`."""
    origin = binding.imported.target.module.partition(".")[0] if binding.imported else ""
    is_helper = origin in STANDARD_MODULES and not _is_standard(package)
    return not (is_helper or binding.name.startswith("_"))


def _described(definition: Definition | None) -> Record:
    return {
        "kind": definition and definition.kind,
        "definition": definition and definition.text,
        "docstring": definition and definition.docstring,
    }
