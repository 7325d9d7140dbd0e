"""Step from one definition to another: a function's parameters, a class's constructor, and back.

These may read all of the open file, so they are not for the causal stream.
"""

import re

from ..analyzers.resolver import DefinitionLocation
from ..syntax.headers import bases_of, header_of
from ..syntax.scope_table import ScopeTable
from ..syntax.scopes import Binding, Scope
from .definition_index import DefinitionIndex, Target

# The search for a constructor gives up after this many classes.
_MAX_BASES = 16
_WITHOUT_CONSTRUCTOR = ("ABC", "Generic", "Protocol", "object")
_MAKES_CONSTRUCTOR = re.compile(r"[\w.]*(?:dataclass|define|frozen|attrs?\b)")
# The header of a class that accepts values of unrelated classes.
_STRUCTURAL = re.compile(r"Protocol|TypedDict|\bABC")


def function_around(parameter: Target, index: DefinitionIndex) -> Target | None:
    """Return the function that has a parameter."""
    binding = _table(parameter.location, index).binding_at(parameter.location.position)
    return _target(parameter.location, binding.holder.owner if binding else None, index)


def parameter_of(function: Target, name: str, index: DefinitionIndex) -> Target | None:
    """Return a function's parameter of this name."""
    body = _body(function.location, index)
    own = body.bindings.get(name) if body else None
    return _target(function.location, own[0] if own else None, index)


def function_run_by(callee: Target, index: DefinitionIndex) -> Target | None:
    """Return a function itself, or the constructor of a class if the files tell which that is."""
    if callee.definition.kind != "class":
        return callee if callee.definition.kind in ("function", "method") else None
    pending = [callee.location]
    for _ in range(_MAX_BASES):
        body = _body(pending[0], index) if pending else None
        if body is None or body.owner is None:
            break
        owner = pending.pop(0)
        if own := body.bindings.get("__init__") or body.bindings.get("__new__"):
            return _target(owner, own[-1], index) if own[-1].kind == "function" else None
        bases = _bases(owner, body.owner, index)
        if bases is None:
            break
        pending[:0] = bases
    return None


def is_nominal(place: DefinitionLocation, dotted_name: str, index: DefinitionIndex) -> bool:
    """Return whether a name in an annotation is surely a class that accepts only its own kind."""
    found = index.named_in_module(place, dotted_name)
    target = index.target(found) if found else None
    if target is None or target.definition.kind != "class":
        return False
    return not _STRUCTURAL.search(target.definition.text)


def _bases(
    owner: DefinitionLocation, binding: Binding, index: DefinitionIndex
) -> list[DefinitionLocation] | None:
    """Return a class's bases, or None if one is unknown or a decorator may make its constructor."""
    assert owner.file
    file = index.parsed(owner.file)
    header = header_of(file, binding, _table(owner, index).syntax(binding).binder)
    names = [file.source(base).partition("[")[0] for base in bases_of(header.node)]
    names = [name for name in names if name.rpartition(".")[2] not in _WITHOUT_CONSTRUCTOR]
    bases = [base for name in names if (base := index.named_in_module(owner, name, owner.line))]
    is_made = any(map(_MAKES_CONSTRUCTOR.match, header.decorators))
    return None if is_made or len(bases) < len(names) else bases


def _body(location: DefinitionLocation, index: DefinitionIndex) -> Scope[Binding] | None:
    """Return the scope of the class or function at a location."""
    if location.is_module:
        return None
    table = _table(location, index)
    binding = table.binding_at(location.position)
    is_defined = binding is not None and binding.kind in ("class", "function")
    return table.scope_at(binding.start) if binding and is_defined else None


def _table(location: DefinitionLocation, index: DefinitionIndex) -> ScopeTable[Binding]:
    assert location.file
    return index.parsed(location.file).scopes_around(location.position)


def _target(
    in_file: DefinitionLocation, binding: Binding | None, index: DefinitionIndex
) -> Target | None:
    target = index.target(in_file.at(binding.position)) if binding else None
    return index.as_shown(target) if target else None
