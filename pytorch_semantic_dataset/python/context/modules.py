"""The modules of one source, whose scopes are read when they are first needed."""

import posixpath
import re

from ..project.python_files import module_stem
from ..syntax.scopes import START, Scope
from ..target import STANDARD_MODULES
from .entities import Entity, Lead, Leads, read_entities
from .source import StoredSource


class Modules:
    """Finds modules by their stems, and the bindings that imports lead to."""

    def __init__(self, source: StoredSource) -> None:
        self._source = source
        self._paths = {module_stem(path): path for path in source.files}
        # A package counts even if its `__init__.py` is empty or missing, and so is not stored.
        self._stems = set(self._paths)
        for stem in self._paths:
            while (stem := posixpath.dirname(stem)) and stem not in self._stems:
                self._stems.add(stem)
        self._scopes: dict[str, Scope[Entity]] = {}
        self._leads: dict[str, Leads] = {}
        self._targets: dict[Lead, Entity | None] = {}

    def __contains__(self, stem: str) -> bool:
        return stem in self._stems

    def scope(self, stem: str) -> Scope[Entity] | None:
        """Return the scope of a module, or None if the store does not hold its file."""
        return self.file_scope(self._paths[stem]) if stem in self._paths else None

    def file_scope(self, path: str) -> Scope[Entity]:
        """Return the scope of a stored file."""
        if path not in self._scopes:
            parsed = self._source.parsed(path)
            self._scopes[path] = read_entities(parsed, Scope("module", path), self.leads(path)).root
        return self._scopes[path]

    def leads(self, path: str) -> Leads:
        """Return where the imports of a stored file lead."""
        if path not in self._leads:
            rows = self._source.files[path].tables["imports"].select(Lead._fields).to_pylist()
            self._leads[path] = {(row["name"], row["imported"]): Lead(**row) for row in rows}
        return self._leads[path]

    def forget(self, path: str) -> None:
        """Drop what has been read from a file, because it has changed."""
        self._scopes.pop(path, None)
        self._leads.pop(path, None)
        self._targets.clear()

    def target(self, lead: Lead) -> Entity | None:
        """Return the class, function or variable that an import leads to, if there is one to show."""
        if lead not in self._targets:
            scope = self.scope(module_stem(lead.defined_in)) if lead.defined_in else None
            self._targets[lead] = _defined_in(scope, lead) if scope else _outside_store(lead)
        return self._targets[lead]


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


def _outside_store(lead: Lead) -> Entity | None:
    """Return a class or function of a dependency or of a file without rows, from its one known line."""
    if lead.kind not in ("class", "function") or not lead.definition or not lead.module:
        return None
    if lead.defined_in is None and lead.module.partition(".")[0] in STANDARD_MODULES:
        return None
    named = re.match(r"(?:async def|def|class) (\w+)", lead.definition)
    if named is None:
        return None
    module: Scope[Entity] = Scope("module", lead.defined_in or lead.module)
    entity = Entity(
        named[1], "class" if lead.kind == "class" else "function", START, START, module, module
    )
    entity.member_of, entity.code = module, lead.definition
    return entity
