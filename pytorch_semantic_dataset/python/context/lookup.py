"""Work out what an expression refers to, from the bindings that a row may see.

This follows written annotations, constructors, assignments, loops and `return` statements. It takes
nothing from callers. None stands for a value about which nothing is known.
"""

import posixpath
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from ..project.python_files import module_stem
from ..syntax.scopes import END, Scope
from ..syntax.tree import Position
from .entities import Entity, Lead
from .expressions import (
    Attribute,
    Call,
    Either,
    Entered,
    Expression,
    ListOf,
    LoopItem,
    Name,
    Subscript,
    Unpacked,
    last_name,
)
from .modules import Modules
from .sight import Sight
from .values import (
    Class,
    Collection,
    Function,
    Instance,
    Module,
    Super,
    Value,
    builtin_result,
    collection_method,
    generic_value,
    item_of,
    loop_item,
)

# How many bindings one question may pass through. This also ends every circle.
_MOST_STEPS = 48
_MOST_ANCESTORS = 24
# A position below all code, at which each binding holds that has no end.
_LAST = END[0] - 1, 0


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


class Lookup:
    """Answers the questions of one row."""

    def __init__(self, modules: Modules, sight: Sight) -> None:
        self._modules, self._sight = modules, sight
        self._ancestors: dict[Entity, list[Entity]] = {}
        self._trail: list[Entity] = []

    def value(self, expression: Expression, site: Site) -> Value:
        """Return what an expression refers to."""
        self._trail = []
        return self._value(expression, site)

    def members(self, value: Value) -> Iterator[Entity]:
        """Yield a binding for each name that may follow a value and a dot, the class's own first."""
        seen = {"*"}
        for scope in self._scopes_of(value):
            if self._sight.hides_nothing_in(scope):
                own = _all_members(scope)
            else:
                own = _members_of(scope, self._sight.visible)
            for member in own:
                if member.name not in seen:
                    seen.add(member.name)
                    yield member

    def member(self, value: Value, name: str) -> Entity | None:
        """Return the nearest binding of one of a value's members."""
        bindings = self._member_bindings(self._scopes_of(value), name)
        return min(bindings, key=lambda binding: binding.is_variant, default=None)

    def definitions_passed(self) -> list[Entity]:
        """Return the bindings that the latest call of `value` passed through, the last first.

        An attribute is given as `members` gives it, so that no context has it twice.
        """
        found = self._trail[::-1]
        for index, binding in enumerate(found):
            if binding.is_variable and (holder := binding.member_of) and holder.kind == "class":
                in_body = self._sight.visible(holder.bindings.get(binding.name, ()))
                in_methods = self._sight.visible(_attributes(holder).get(binding.name, ()))
                found[index] = _main_binding(in_body or in_methods)
        return found

    def imports(self, innermost: Scope[Entity]) -> Iterator[Entity]:
        """Yield the imports that a scope has, from the inside out."""
        for scope in innermost.lineage():
            own = (one for named in scope.bindings.values() for one in named if one.imported)
            yield from sorted(self._sight.visible(own), key=lambda binding: binding.start)

    def followed(self, binding: Entity) -> Entity | None:
        """Return the definition that an import leads to, and any other binding as it is."""
        if binding.kind != "import":
            return binding
        is_a_member = binding.lead is not None and binding.lead.kind != "module"
        target = self._modules.target(binding.lead) if binding.lead and is_a_member else None
        return target if target and self._sight.sees(target) else None

    def ancestors(self, binding: Entity) -> list[Entity]:
        """Return a class and then its known bases, depth first."""
        if binding not in self._ancestors:
            # This is filled in place, so that a class which is its own base ends the search.
            found = self._ancestors[binding] = [binding]
            trail, self._trail = self._trail, []
            for base in binding.bases:
                # The arguments of a generic base do not change its members.
                plain = base.owner if isinstance(base, Subscript) else base
                value = self.value(plain, Site.of(binding))
                inherited = self.ancestors(value.binding) if isinstance(value, Class) else []
                found += [one for one in inherited if one not in found]
            del found[_MOST_ANCESTORS:]
            self._trail = trail
        return self._ancestors[binding]

    def _value(self, expression: Expression, site: Site) -> Value:
        match expression:
            case Name(name):
                return self._named(name, site)
            case Attribute(owner, name):
                return self._member(self._value(owner, site), name)
            case Call():
                return self._result(expression, site)
            case Subscript(owner, _):
                return item_of(self._value(owner, site))
            case Either(first, second):
                return self._value(first, site) or self._value(second, site)
            case ListOf(item):
                return Collection(self._value(item, site))
            case LoopItem(items):
                return loop_item(self._value(items, site))
            case Unpacked(whole, index):
                return item_of(self._value(whole, site), index)
            case Entered(manager):
                return self._entered(self._value(manager, site))
        return None

    def _named(self, name: str, site: Site) -> Value:
        # These two are known by convention, since a task may hide the list of parameters.
        if name in ("self", "cls") and (own := site.scope.enclosing_class) and own.owner:
            return Instance(own.owner) if name == "self" else Class(own.owner)
        bindings = self._reaching(name, site)
        if bindings and bindings[-1].scope.is_local:
            # A local name has its latest value, or else the type that it was declared with.
            declared = [binding for binding in bindings[:-1] if binding.annotation]
            return _first(self._bound, [bindings[-1], *declared])
        return self._first_known(bindings[::-1])

    def _reaching(self, name: str, site: Site) -> list[Entity]:
        """Return the bindings that a plain name can mean, from the innermost scope that has any."""
        *_, module = around = list(site.scope.lineage())
        running = around[: around.index(site.scope.host) + 1]

        def is_visible(binding: Entity) -> bool:
            if not self._sight.sees(binding):
                return False
            if binding.holder in running or binding.scope in running:
                return binding.holds_at(site.position) and site.position < binding.end
            # The code of an inner scope may run at any later time.
            return binding.end == END

        found = site.scope.lookup(name, is_visible)
        return found or self._member_bindings(self._star_imports(module), name)

    def _member(self, owner: Value, name: str) -> Value:
        if isinstance(owner, Module) and posixpath.join(owner.stem, name) in self._modules:
            submodule: Value = Module(posixpath.join(owner.stem, name))
        else:
            submodule = None
        value = self._first_known(self._member_bindings(self._scopes_of(owner), name)) or submodule
        if isinstance(value, Function) and value.binding.is_property:
            return self._returned(value.binding, owner)
        return Function(value.binding, owner) if isinstance(value, Function) else value

    def _member_bindings(self, scopes: Iterable[Scope[Entity]], name: str) -> list[Entity]:
        """Return a member's bindings in all these scopes, since the nearest may say nothing of its type."""
        found: list[Entity] = []
        for scope in scopes:
            own = [*scope.bindings.get(name, ()), *_attributes(scope).get(name, ())]
            found += self._sight.visible(own)
        return found

    def _scopes_of(self, value: Value) -> list[Scope[Entity]]:
        """Return the scopes that hold a value's members."""
        if isinstance(value, Module):
            scope = self._modules.scope(value.stem)
            return [scope, *self._star_imports(scope)] if scope else []
        if isinstance(value, Class | Instance | Super):
            classes = self.ancestors(value.binding)[1 if isinstance(value, Super) else 0 :]
            return [one.body for one in classes if one.body]
        return []

    def _star_imports(self, module: Scope[Entity]) -> list[Scope[Entity]]:
        """Return the modules whose names a module imports with a star, directly or through others."""
        found = [module]
        for scope in found:
            for star in self._sight.visible(scope.bindings.get("*", ())):
                path = star.lead.defined_in if star.lead else None
                other = self._modules.scope(module_stem(path)) if path else None
                if other and other not in found:
                    found.append(other)
        return found[1:]

    def _first_known(self, bindings: list[Entity]) -> Value:
        return _first(self._bound, sorted(bindings, key=lambda binding: binding.is_variant))

    def _bound(self, binding: Entity) -> Value:
        """Return the value that a binding gives its name."""
        if len(self._trail) >= _MOST_STEPS:
            return None
        self._trail.append(binding)
        if binding.kind == "class":
            return Class(binding)
        if binding.kind == "import":
            if binding.lead and binding.lead.kind == "module":
                return _imported_module(binding.lead)
            target = self.followed(binding)
            return self._bound(target) if target else None
        if binding.kind == "function":
            return Function(binding)
        site = Site.of(binding)
        return self._of_type(binding.annotation, site) or self._value(binding.value, site)

    def _of_type(self, annotation: Expression, site: Site) -> Value:
        """Return a value that has the type which an annotation names."""
        # An annotation may name a class that is defined further down.
        anywhere = Site(site.scope, _LAST)
        match annotation:
            case Either(first, second):
                return self._of_type(first, site) or self._of_type(second, site)
            case Subscript(generic, arguments):
                values = [self._of_type(argument, site) for argument in arguments]
                return generic_value(last_name(generic), values) or self._of_type(generic, site)
            case Name() | Attribute():
                named = self._value(annotation, anywhere)
                return Instance(named.binding) if isinstance(named, Class) else None
        return None

    def _result(self, call: Call, site: Site) -> Value:
        if call.callee == Name("super"):
            own = site.scope.enclosing_class
            return Super(own.owner) if own and own.owner else None
        if call.arguments and last_name(call.callee) == "cast":
            return self._of_type(call.arguments[0], site)
        if isinstance(call.callee, Attribute):
            owner = self._value(call.callee.owner, site)
            callee = self._member(owner, call.callee.name)
            if isinstance(owner, Collection):
                return collection_method(owner, call.callee.name)
        else:
            callee = self._value(call.callee, site)
        if isinstance(callee, Instance):
            callee = self._member(callee, "__call__")
        if isinstance(callee, Class):
            return Instance(callee.binding)
        if isinstance(callee, Function):
            return self._returned(callee.binding, callee.receiver)
        if isinstance(call.callee, Name):
            return builtin_result(
                call.callee.name, [self._value(one, site) for one in call.arguments]
            )
        return None

    def _returned(self, function: Entity, receiver: Value) -> Value:
        if last_name(function.annotation) == "Self":
            return Instance(receiver.binding) if isinstance(receiver, Class | Instance) else None
        if function.annotation or function.body is None:
            return self._of_type(function.annotation, Site(function.scope, function.start))
        return _first(self._bound, self._sight.visible(function.returned))

    def _entered(self, manager: Value) -> Value:
        if isinstance(manager, Collection):
            # A function that `contextmanager` decorates is declared to return an iterator.
            return manager.item
        enter = self._member(manager, "__enter__") or self._member(manager, "__aenter__")
        return self._returned(enter.binding, manager) if isinstance(enter, Function) else manager


def _imported_module(lead: Lead) -> Value:
    if lead.defined_in is None:
        return None
    stem = module_stem(lead.defined_in)
    # `import a.b` leads to `a/b`, and binds `a`.
    for _ in range(lead.name.count(".")):
        stem = posixpath.dirname(stem)
    return Module(stem)


def _attributes(scope: Scope[Entity]) -> dict[str, list[Entity]]:
    """Return the bindings of `self.name` that belong to a class's body. Other scopes have none."""
    return scope.owner.attributes if scope.owner else {}


def _members_of(
    scope: Scope[Entity], visible: Callable[[list[Entity]], list[Entity]]
) -> list[Entity]:
    """Return a binding for each name in a scope's body, and then for each that its methods set."""
    members: list[Entity] = []
    for named in (scope.bindings, _attributes(scope)):
        # Sorting by the first visible binding keeps hidden ones from deciding the order.
        in_order = sorted(filter(None, map(visible, named.values())), key=lambda it: it[0].start)
        members += map(_main_binding, in_order)
    return members


@lru_cache(maxsize=2**8)
def _all_members(scope: Scope[Entity]) -> list[Entity]:
    return _members_of(scope, list)


def _main_binding(bindings: list[Entity]) -> Entity:
    """Return the binding that says most about a member: no overload or setter, and annotated if any is."""
    return min(bindings, key=lambda binding: (binding.is_variant, binding.annotation is None))


def _first(value_of: Callable[[Entity], Value], bindings: Iterable[Entity]) -> Value:
    return next(filter(None, map(value_of, bindings)), None)
