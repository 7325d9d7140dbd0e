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

from tree_sitter import Node

from ..syntax.narrowing import find_narrowed
from ..syntax.parsed_file import Identifier, ParsedFile, Position
from ..syntax.parser import captures

# The bindings that have the type of their uses: not `size: int | None = 1`, whose uses are an `int`.
# The first parameter of a method without a decorator is an instance of the class.
_BINDINGS = """
(class_definition body: (block (function_definition
    name: (_) @_method (#not-match? @_method "^__(new|init_subclass|class_getitem)__$")
    parameters: (parameters . (identifier) @self)
)))
(parameters (identifier) @plain)
(default_parameter name: (identifier) @plain)
(typed_parameter . (identifier) . type: (_)) @typed
(typed_default_parameter) @typed
(assignment left: (identifier) @plain !type)
(for_statement left: (identifier) @plain)
"""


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
    meanings = _Meanings(parsed, identifiers, receivers)
    first_by_key: dict[Hashable, Identifier] = {}
    firsts, same_type = {}, dict(meanings.typed_like)
    for identifier, meaning, binding in meanings.of_uses():
        # Where something is called or subscripted, an analyzer may tell about that expression.
        following = parsed.text[identifier.end : identifier.end + 1]
        bracket = following if following in ("(", "[") else None
        first = first_by_key.setdefault((meaning, bracket), identifier)
        if first is not identifier:
            firsts[identifier] = first
        elif binding in meanings.typed_like and bracket != "(":
            same_type[identifier] = meanings.typed_like[binding]
    return Repeats(firsts, same_type, receivers)


class _Variable(NamedTuple):
    """A name in the scope that binds it, as it is seen from a use.

    Attributes:
        scope: That scope. None for a builtin.
        bindings: The positions of its bindings and imports there, in order.
        is_steady: Whether all uses between the same two bindings mean the same.
        is_imported: Whether all the bindings are imports.
        instance_of: If it is the `self` of a method, the body of the class.
    """

    scope: int | None
    bindings: list[Position]
    is_steady: bool
    is_imported: bool = False
    instance_of: int | None = None


class _Meanings:
    """Gives equal values to the uses that have the same definition and type.

    Attributes:
        typed_like: For each binding that has the type of its uses, the first that is declared alike.
    """

    def __init__(
        self,
        parsed: ParsedFile,
        identifiers: list[Identifier],
        receivers: dict[Identifier, Identifier],
    ) -> None:
        self._scopes = parsed.scopes
        self._bindings: dict[tuple[int, str], list[Identifier]] = defaultdict(list)
        self._declared_outer = set()
        # Each use of a name or of `name.member`, with that dotted name, by where it ends.
        self._uses: dict[Position, tuple[Identifier, str]] = {}
        dotted_name = ""
        for identifier in identifiers:
            role = identifier.role
            if role == "name":
                dotted_name = identifier.name
            elif role == "member" and dotted_name and identifier in receivers:
                dotted_name = f"{dotted_name}.{identifier.name}"
            else:
                dotted_name = ""
                if role in ("binding", "dotted"):
                    self._bindings[identifier.scope, identifier.name].append(identifier)
                elif role == "outer":
                    self._declared_outer.add(identifier.name)
                continue
            end = identifier.line, identifier.column + len(identifier.name)
            self._uses[end] = identifier, dotted_name

        found = captures(_BINDINGS, parsed.root)
        self._self_parameters = set(map(parsed.position, found.get("self", [])))
        self.typed_like = self._bindings_typed_alike(parsed, identifiers, found)
        self._variables: dict[tuple[int, str], _Variable] = {}
        self._narrowing_scopes = self._scopes_that_narrow(parsed)

    def of_uses(self) -> Iterator[tuple[Identifier, Hashable, Identifier | None]]:
        """Yield each use whose meaning the syntax can tell, in order, with that meaning.

        The third item is the only binding of a function's own variable, if that is above the use.
        """
        root: Hashable | None = None
        for identifier, dotted_name in self._uses.values():
            scope = identifier.scope
            narrowing = self._narrowing_scopes.get(dotted_name)
            if narrowing and not narrowing.isdisjoint(self._scopes.lineage(scope)):
                root = None
            elif identifier.role == "name":
                variable = self._variable(scope, dotted_name)
                if not variable.is_steady:
                    root = None
                    continue
                # On its own line, a binding may take effect before or after a use that follows it.
                bound_above = bisect_left(variable.bindings, (identifier.line, 0))
                bound_before = bisect_left(variable.bindings, identifier.position)
                # A name that is looked up from an inner scope may have been bound anywhere.
                root = variable.scope, bound_above, bound_before, variable.scope == scope
                is_local = variable.scope == scope and bound_above and not variable.is_imported
                binding = self._bindings[scope, dotted_name][0] if is_local else None
                yield identifier, (root, dotted_name), binding
                # The members of `self` are the same in all the methods of a class.
                root = variable.instance_of or root
            elif root is not None:
                yield identifier, (root, dotted_name), None

    def _bindings_typed_alike(
        self, parsed: ParsedFile, identifiers: list[Identifier], found: dict[str, list[Node]]
    ) -> dict[Identifier, Identifier]:
        plain = set(map(parsed.position, found.get("plain", [])))
        declarations = dict.fromkeys(self._self_parameters, "self")
        for parameter in found.get("typed", []):
            after_name = parsed.between(parameter.children[0].end_byte, parameter.end_byte)
            declarations[parsed.position(parameter)] = after_name
        first_by_key: dict[Hashable, Identifier] = {}
        typed_like = {}
        for binding in (one for one in identifiers if one.role == "binding"):
            if declaration := declarations.get(binding.position):
                # An annotation is read in the scope around the definition, which holds the body.
                around = self._scopes.lineage(binding.scope)[2]
                typed_like[binding] = first_by_key.setdefault((around, declaration), binding)
            elif binding.position in plain:
                typed_like[binding] = binding
        return typed_like

    def _variable(self, used_in: int, name: str) -> _Variable:
        if (used_in, name) not in self._variables:
            self._variables[used_in, name] = self._look_up(used_in, name)
        return self._variables[used_in, name]

    def _look_up(self, used_in: int, name: str) -> _Variable:
        lineage = self._scopes.lineage(used_in)
        scope = next((one for one in lineage if (one, name) in self._bindings), None)
        if scope is None:
            return _Variable(None, [], is_steady=name not in self._declared_outer)
        bindings = self._bindings[scope, name]
        is_imported = all(binding.role == "dotted" for binding in bindings)
        if len(bindings) > 1 and not is_imported:
            return _Variable(scope, [], is_steady=False)
        # In `input = wrap(input)` at the top of a module, the second name is not yet the first.
        may_be_unbound = scope == used_in == lineage[-1]
        is_steady = is_imported or not may_be_unbound
        # Only some of the scopes inside a class see its names.
        is_unclear = scope in self._scopes.class_bodies or name in self._declared_outer
        is_self = bindings[0].position in self._self_parameters
        return _Variable(
            scope,
            [binding.position for binding in bindings],
            is_steady and not is_unclear,
            is_imported,
            instance_of=self._scopes.class_around(scope) if is_self else None,
        )

    def _scopes_that_narrow(self, parsed: ParsedFile) -> dict[str, set[int]]:
        """Return the scopes that may narrow each dotted name."""
        narrowed = find_narrowed(parsed)
        scopes: dict[str, set[int]] = defaultdict(set)
        for end in (narrowed.tested | narrowed.assigned) & self._uses.keys():
            identifier, dotted_name = self._uses[end]
            scopes[dotted_name].add(identifier.scope)
            # `shape.kind == "dot"` also picks among the classes that `shape` may be of.
            receiver = dotted_name.rpartition(".")[0]
            if receiver and end in narrowed.tested:
                variable = self._variable(identifier.scope, receiver)
                if not (variable.is_imported or variable.instance_of):
                    scopes[receiver].add(identifier.scope)
        return scopes
