"""The modules of one source, whose scopes are read when they are first needed."""

import posixpath
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from ..project.python_files import module_stem
from ..syntax.parsed_file import ParsedFile
from ..syntax.scopes import Scope
from ..syntax.tree import Position
from ..target import STANDARD_MODULES
from .analysed import Analysed, CallSite, TypeName
from .entities import Entity, Lead, Leads, read_entities
from .expressions import Call, read_expression
from .libraries import Libraries, foreign_entity
from .source import StoredFile, StoredSource

_DEFINED_NAME = re.compile(r"(?:async def|def|class) (\w+)")


@dataclass(frozen=True, slots=True)
class Site:
    """Where an expression stands: its scope, and its position."""

    scope: Scope[Entity]
    position: Position

    @classmethod
    def of(cls, binding: Entity) -> "Site":
        """Return where a binding's own code stands, which is just before it holds."""
        line, column = binding.start
        return cls(binding.scope, (line, column - 1))


class PlacedCall(NamedTuple):
    call: Call
    site: Site
    end: Position


class Modules:
    """Finds modules by their stems, and the bindings that imports lead to.

    Attributes:
        analysed: What the analyzer found in them.
        libraries: The modules and classes whose code the store does not hold.
    """

    def __init__(self, source: StoredSource) -> None:
        self.analysed, self.libraries = Analysed(source), Libraries(source)
        self._source = source
        self._paths: dict[str, str] = {}
        self._submodules: dict[str, set[str]] = defaultdict(set)
        for path in source.files:
            self._add(path)
        self._scopes: dict[str, Scope[Entity]] = {}
        self._calls: dict[str, dict[Position, PlacedCall]] = {}
        self._leads: dict[str, Leads] = {}
        # By the stem of the module that they lead to.
        self._targets: dict[str | None, dict[Lead, Entity | None]] = defaultdict(dict)

    def submodules(self, stem: str | None) -> set[str]:
        return self._submodules.get(stem, set()) if stem else set()

    def scope(self, stem: str) -> Scope[Entity] | None:
        """Return the scope of a module, or None if the store holds neither its file nor its members."""
        return (
            self.file_scope(self._paths[stem]) if stem in self._paths else self.libraries.stub(stem)
        )

    def file_scope(self, path: str) -> Scope[Entity]:
        """Return the scope of a stored file."""
        if path not in self._scopes:
            parsed = self._source.parsed(path)
            self._scopes[path] = read_entities(parsed, Scope("module", path), self.leads(path)).root
            self._calls[path] = self._read_calls(path, parsed)
        return self._scopes[path]

    def call_at(self, site: CallSite) -> PlacedCall | None:
        """Return a call of one of the source's own classes and functions, if it has arguments."""
        self.file_scope(site.path)
        return self._calls[site.path].get(site.position)

    def leads(self, path: str) -> Leads:
        """Return where the imports of a stored file lead."""
        if path not in self._leads:
            self._leads[path] = leads_of(self._source.files[path])
        return self._leads[path]

    def forget(self, path: str) -> None:
        """Drop what has been read from a file, because it has changed or is new."""
        if module_stem(path) not in self._paths:
            self._add(path)
        self._scopes.pop(path, None)
        self._leads.pop(path, None)
        self.forget_targets(path)

    def forget_targets(self, path: str) -> None:
        """Drop the bindings in a file that imports have led to."""
        self._targets.pop(module_stem(path), None)

    def target(self, lead: Lead) -> Entity | None:
        """Return the class, function or variable that an import leads to, if there is one to show."""
        stem = module_stem(lead.defined_in) if lead.defined_in else None
        targets = self._targets[stem]
        if lead not in targets:
            scope = self.file_scope(self._paths[stem]) if stem in self._paths else None
            targets[lead] = (scope and _defined_in(scope, lead)) or self._outside_store(lead)
        return targets[lead]

    def class_named(self, row: TypeName) -> Entity | None:
        """Return the class of a row of the `type_names` table."""
        path = self._paths.get(module_stem(row.defined_in)) if row.defined_in else None
        scope, found = self.file_scope(path) if path else None, None
        for name in row.name.split("."):
            classes = (
                [one for one in scope.bindings.get(name, ()) if one.kind == "class"]
                if scope
                else []
            )
            found = classes[0] if classes else None
            scope = found.body if found else None
        return found or self.libraries.cls(row.module, row.name)

    def _add(self, path: str) -> None:
        self._paths[stem := module_stem(path)] = path
        # A package counts even if its `__init__.py` is empty or missing, and so is not stored.
        while stem:
            stem, name = posixpath.split(stem)
            self._submodules[stem].add(name)

    def _outside_store(self, lead: Lead) -> Entity | None:
        """Return a class or function of a library or of a file without rows."""
        named = _DEFINED_NAME.match(lead.definition or "")
        if named is None or not lead.module:
            return None
        if lead.kind == "class" and (cls := self.libraries.cls(lead.module, named[1])):
            return cls
        if lead.defined_in is None and lead.module.partition(".")[0] in STANDARD_MODULES:
            return None
        row = {"name": named[1], "kind": lead.kind, "definition": lead.definition}
        return foreign_entity(row, Scope("module", lead.defined_in or lead.module))

    def _read_calls(self, path: str, parsed: ParsedFile) -> dict[Position, PlacedCall]:
        calls, module = {}, self._scopes[path]
        for row in self._source.files[path].rows("calls"):
            position = row["line"], row["column"]
            node = parsed.node_at(*position) if row["defined_in"] else None
            while node and node.type != "call":
                node = node.parent
            call = read_expression(parsed, node)
            if node and isinstance(call, Call) and (call.arguments or call.keywords):
                site = Site(module.innermost(position), position)
                calls[position] = PlacedCall(call, site, parsed.end_position(node))
        return calls


def leads_of(file: StoredFile) -> Leads:
    rows = file.tables["imports"].select(Lead._fields).to_pylist()
    return {(row["name"], row["imported"]): Lead(**row) for row in rows}


def _defined_in(module: Scope[Entity], lead: Lead) -> Entity | None:
    """Return the binding on the lead's line, or else that of its name. The line may be a stub's."""
    name = lead.imported.rpartition(".")[2]
    if module.path == lead.defined_in:
        for bindings in (module.bindings.get(name, []), *module.bindings.values()):
            if found := [binding for binding in bindings if binding.line == lead.defined_line]:
                # The line may be an overload's.
                name = found[0].name
                break
    defining = [binding for binding in module.bindings.get(name, ()) if binding.kind != "import"]
    return min(defining, key=lambda binding: binding.is_variant, default=None)
