"""Find the identifiers that merely repeat an earlier one, so that the analyzer is asked only once.

The second `torch.nn.Linear` of a file has the definition and the type of the first. So has the
second `self.size` of a class, and the second `path` of a function that binds it once. The syntax
tells, as long as nothing around the use tests or assigns the name, since a checker would narrow it.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import pairwise
from typing import NamedTuple

from ..syntax.definitions import IMPLICIT_CLASS_METHODS
from ..syntax.narrowing import find_narrowed
from ..syntax.parsed_file import Identifier, ParsedFile
from ..syntax.scopes import Binding, Scope
from ..syntax.tree import Position

# A use like `a.b.c`: a plain name and the members after it, each with the dotted name up to there.
_Chain = list[tuple[Identifier, str]]


class Repeats(NamedTuple):
    """How the identifiers of a file hang together.

    Attributes:
        firsts: For each identifier that repeats others, the first of them.
        same_type: For some identifiers, an earlier binding that has their type.
        receivers: For each identifier right after `name.`, that name.
    """

    firsts: dict[Identifier, Identifier]
    same_type: dict[Identifier, Identifier]
    receivers: dict[Identifier, Identifier]


def find_repeats(parsed: ParsedFile, identifiers: list[Identifier]) -> Repeats:
    """Return the repeats among all the identifiers of a file. One with syntax errors has none."""
    receivers = {
        identifier: previous
        for previous, identifier in pairwise(identifiers)
        if identifier.start == previous.end + 1 and parsed.text[previous.end] == "."
    }
    if parsed.root.has_error:
        return Repeats({}, {}, receivers)
    chains = _chains(identifiers, receivers)
    meanings = _Meanings(parsed, chains)
    typed_like = _bindings_typed_alike(parsed, identifiers)
    typed_at: dict[Position | None, Identifier] = {
        binding.position: first for binding, first in typed_like.items()
    }
    first_by_key: dict[Hashable, Identifier] = {}
    firsts, same_type = {}, dict(typed_like)
    for chain in chains:
        for identifier, meaning in meanings.of(chain):
            # Where something is called or subscripted, an analyzer may tell about that expression.
            following = parsed.text[identifier.end : identifier.end + 1]
            bracket = following if following in ("(", "[") else None
            first = first_by_key.setdefault((meaning, bracket), identifier)
            if first is not identifier:
                firsts[identifier] = first
            elif bracket != "(" and (alike := typed_at.get(meanings.own_binding(identifier))):
                same_type[identifier] = alike
    return Repeats(firsts, same_type, receivers)


def _chains(identifiers: list[Identifier], receivers: dict[Identifier, Identifier]) -> list[_Chain]:
    chains: list[_Chain] = []
    for identifier in identifiers:
        if identifier.role == "name":
            chains.append([(identifier, identifier.name)])
        elif identifier.role == "member" and chains:
            last, dotted_name = chains[-1][-1]
            if receivers.get(identifier) is last:
                chains[-1].append((identifier, f"{dotted_name}.{identifier.name}"))
    return chains


class _Variable(NamedTuple):
    """A name as it is seen from one scope.

    Attributes:
        bindings: Its bindings, in order. A builtin has none.
        positions: Their positions.
        is_steady: Whether all uses between the same two bindings mean the same.
        is_own: Whether it belongs to that very scope.
        is_imported: Whether it has bindings, all of which are imports.
        instance_of: If it is the `self` of a method, the body of the class.
    """

    bindings: list[Binding]
    positions: list[Position]
    is_steady: bool
    is_own: bool = False
    is_imported: bool = False
    instance_of: Scope[Binding] | None = None


class _Meanings:
    """Gives equal values to the uses that have the same definition and type."""

    def __init__(self, parsed: ParsedFile, chains: list[_Chain]) -> None:
        self._parsed, self._table = parsed, parsed.scopes
        self._variables: dict[tuple[int, str], _Variable] = {}
        self._narrowing_scopes = self._scopes_that_narrow(chains)

    def of(self, chain: _Chain) -> Iterator[tuple[Identifier, Hashable]]:
        """Yield a chain's identifiers with their meanings, as far as the syntax can tell them."""
        name, _ = chain[0]
        variable = self._variable(name.scope, name.name)
        if not variable.is_steady or self._may_be_narrowed(*chain[0]):
            return
        value = (
            variable.bindings[0] if variable.bindings else None,
            # On its own line, a binding may take effect before or after a use that follows it.
            bisect_left(variable.positions, (name.line, 0)),
            bisect_left(variable.positions, name.position),
            # A name that is looked up from an inner scope may have been bound anywhere.
            variable.is_own,
        )
        yield name, (value, name.name)
        # The members of `self` are the same in all the methods of a class.
        owner = variable.instance_of or value
        for member, dotted_name in chain[1:]:
            if self._may_be_narrowed(member, dotted_name):
                return
            yield member, (owner, dotted_name)

    def own_binding(self, use: Identifier) -> Position | None:
        """Return where a steady name is bound, if that is on a line above it in its own scope."""
        if use.role != "name":
            return None
        variable = self._variable(use.scope, use.name)
        is_above = variable.is_own and variable.bindings[0].line < use.line
        return variable.positions[0] if is_above else None

    def _may_be_narrowed(self, use: Identifier, dotted_name: str) -> bool:
        narrowing = self._narrowing_scopes.get(dotted_name)
        return narrowing is not None and not narrowing.isdisjoint(self._table[use.scope].lineage())

    def _variable(self, used_in: int, name: str) -> _Variable:
        if (used_in, name) not in self._variables:
            self._variables[used_in, name] = self._look_up(self._table[used_in], name)
        return self._variables[used_in, name]

    def _look_up(self, scope: Scope[Binding], name: str) -> _Variable:
        bindings = scope.lookup(name)
        is_declared_outer = name in self._table.declared_outer
        if not bindings:
            return _Variable([], [], is_steady=not is_declared_outer)
        first = bindings[0]
        is_imported = all(binding.imported for binding in bindings)
        if len(bindings) > 1 and not is_imported:
            return _Variable([], [], is_steady=False)
        is_own = first.holder is scope
        # In `input = wrap(input)` at the top of a module, the second name is not yet the first.
        may_be_unbound = is_own and scope.kind == "module" and not is_imported
        # Until a class has bound a name, its code means the module's by it.
        is_unclear = first.holder.kind == "class" or is_declared_outer
        return _Variable(
            bindings,
            [binding.position for binding in bindings],
            is_steady=not (may_be_unbound or is_unclear),
            is_own=is_own,
            is_imported=is_imported,
            instance_of=first.scope.enclosing_class if _is_self(self._parsed, first) else None,
        )

    def _scopes_that_narrow(self, chains: list[_Chain]) -> dict[str, set[Scope[Binding]]]:
        """Return the scopes that may narrow each dotted name."""
        tested, assigned = find_narrowed(self._parsed)
        scopes: dict[str, set[Scope[Binding]]] = defaultdict(set)
        for use, dotted_name in (link for chain in chains for link in chain):
            end = use.line, use.column + len(use.name)
            if end in tested or end in assigned:
                scopes[dotted_name].add(self._table[use.scope])
            # `shape.kind == "dot"` also picks among the classes that `shape` may be of.
            if end in tested and (receiver := dotted_name.rpartition(".")[0]):
                variable = self._variable(use.scope, receiver)
                if not (variable.is_imported or variable.instance_of):
                    scopes[receiver].add(self._table[use.scope])
        return scopes


def _bindings_typed_alike(
    parsed: ParsedFile, identifiers: list[Identifier]
) -> dict[Identifier, Identifier]:
    """Return each binding that has the type of its uses, with the first that is declared alike."""
    first_by_key: dict[Hashable, Identifier] = {}
    typed_like = {}
    for identifier in (one for one in identifiers if one.role == "binding"):
        binding = parsed.scopes.binding_at(identifier.position)
        if binding and (key := _type_key(parsed, binding)):
            typed_like[identifier] = first_by_key.setdefault(key, identifier)
    return typed_like


def _type_key(parsed: ParsedFile, binding: Binding) -> Hashable | None:
    """Return a value that is equal for bindings of one type, or None if the uses may have another."""
    target, binder, indexes = parsed.scopes.syntax(binding)
    is_annotated = binder.child_by_field_name("type") is not None
    if indexes:
        return None
    if binding.kind != "parameter":
        # The uses of `size: int | None = 1` are an `int`.
        is_plain = binder.type in ("assignment", "for_statement") and not is_annotated
        return binding if is_plain else None
    function = binding.scope.owner
    if function and (is_annotated or _is_self(parsed, binding)):
        # An annotation is read in the scope around the function.
        return function.scope, parsed.between(target.end_byte, binder.end_byte)
    return binding if function else None


def _is_self(parsed: ParsedFile, binding: Binding) -> bool:
    """Return whether a binding is the plain first parameter of a method without a decorator."""
    method = binding.scope.owner
    if binding.kind != "parameter" or method is None or method.scope.kind != "class":
        return False
    parameter, definition = (parsed.scopes.syntax(one).binder for one in (binding, method))
    parameters = definition.child_by_field_name("parameters")
    if parameter.type != "identifier" or not parameters or parameter != parameters.named_child(0):
        return False
    is_decorated = definition.parent is not None and definition.parent.type != "block"
    return not is_decorated and method.name not in IMPLICIT_CLASS_METHODS
