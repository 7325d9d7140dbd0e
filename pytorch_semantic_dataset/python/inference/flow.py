"""Work out which types flow into each parameter and attribute that has no annotation.

Each of those is a *slot*. Its type is the union of all that is put into it. If some of that is of
unknown type, `Unknown` is in the union, unless the slot is *settled*: its docstring names the type,
or separate pieces of evidence agree on one class.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ..syntax.tree import Position
from ..target import BUILTIN_METHODS
from .docstrings import parse_documented
from .outline import AttributeStore, CallSite, Expression, ParameterOutline, ParameterUse
from .program import ClassNode, FunctionNode, Program
from .types import CALLABLE, CLASS_OBJECT, NONE, UNKNOWN, Type, Types

CONSTRUCTORS = ("__init__", "__new__")
_BOOL = Type("builtins.bool")
# The parameters whose types Python itself decides, by their method's name and their index.
_FIXED_BY_PYTHON = {
    (method, 1): Type("builtins.str")
    for method in ("__getattr__", "__getattribute__", "__setattr__", "__delattr__", "__format__")
}


class ParameterSlot(NamedTuple):
    path: str
    position: Position


class AttributeSlot(NamedTuple):
    """An attribute, or the items or keys of the container in it. `owner` is its topmost class."""

    owner: ClassNode
    name: str
    into: str = "attribute"


Slot = ParameterSlot | AttributeSlot


class Solution(NamedTuple):
    """The type of each slot.

    `attributes` are those that are stored into more than once, of which an analyzer would see only
    a part, each with the position of its first store.
    """

    types: dict[Slot, Types]
    attributes: dict[AttributeSlot, Position]


class _Callee(NamedTuple):
    """A function that a call may run. If it `is_bound`, the call does not give its first parameter."""

    function: FunctionNode
    is_bound: bool


@dataclass
class _Inflow:
    """What is put into a slot: values of some types, and whatever some other slots hold.

    Attributes:
        count: In how many places a value is put in.
        known_count: In how many of them the value has a type, other than None.
        has_unseen: Whether one of those values could not even be asked about, like those in `*args`.
    """

    types: set[Type] = field(default_factory=set)
    sources: set[Slot] = field(default_factory=set)
    count: int = 0
    known_count: int = 0
    has_unseen: bool = False


def solve_flows(program: Program, earlier: Mapping[Slot, Types]) -> Solution:
    """Return the type of every slot. `earlier` is the last round's, and tells what parameters call."""
    return _FlowGraph(program, earlier).solve()


class _FlowGraph:
    def __init__(self, program: Program, earlier: Mapping[Slot, Types]) -> None:
        self._program = program
        self._earlier = earlier
        self._inflows: dict[Slot, _Inflow] = defaultdict(_Inflow)
        self._settled: set[Slot] = set()
        self._callees: dict[Hashable, set[_Callee]] = {}
        # Where each class first stores each of its attributes.
        self._first_stores: dict[tuple[ClassNode, str], Position] = {}
        for path, outline in program.outlines.items():
            for store in outline.stores:
                if store.receiver is None and store.owner and store.into == "attribute":
                    key = program.classes[path, store.owner], store.name
                    self._first_stores.setdefault(key, store.position)

        for path, outline in program.outlines.items():
            for call in outline.calls:
                self._add_call(path, call)
            for store in outline.stores:
                self._add_store(path, store)
        for function in program.functions:
            for parameter in function.outline.open_parameters:
                self._add_declaration(function, parameter)

    def solve(self) -> Solution:
        # Which slots are settled depends on their types, and decides what they pass on.
        types = self._propagate()
        for function in self._program.functions:
            for parameter in function.outline.open_parameters:
                slot = ParameterSlot(function.path, parameter.position)
                if self._is_corroborated(function, parameter, types[slot]):
                    self._settled.add(slot)
        attributes = {
            slot: self._first_stores[slot.owner, slot.name]
            for slot, inflow in self._inflows.items()
            if isinstance(slot, AttributeSlot) and slot.into == "attribute"
            if inflow.count > 1 or slot._replace(into="item") in self._inflows
        }
        return Solution(self._propagate(), attributes)

    def _propagate(self) -> dict[Slot, Types]:
        """Return each slot's own types, with those of all the slots that flow into it."""
        types: dict[Slot, set[Type]] = {slot: set() for slot in self._inflows}
        targets: dict[Slot, list[Slot]] = defaultdict(list)
        pending: list[tuple[Slot, set[Type]]] = []
        for slot, inflow in self._inflows.items():
            pending.append((slot, inflow.types))
            for source in inflow.sources:
                targets[source].append(slot)
                if source not in types:
                    pending.append((slot, {UNKNOWN}))
        while pending:
            slot, arriving = pending.pop()
            new = arriving - types[slot]
            if slot in self._settled:
                new.discard(UNKNOWN)
            if new:
                types[slot] |= new
                pending += [(target, new) for target in targets[slot]]
        return {slot: frozenset(found or {UNKNOWN}) for slot, found in types.items()}

    # What flows.

    def _add(self, slot: Slot, path: str, value: Expression, owner: str | None) -> None:
        """Put the value of an expression into a slot. `owner` is the class around the expression."""
        types, inflow = self._program.types_of(path, value), self._inflows[slot]
        inflow.count += 1
        inflow.has_unseen |= value.position is None and value.known_type is None
        if types - {UNKNOWN, NONE}:
            inflow.known_count += 1
        # What is only handed on is followed here, which saves a round for each step.
        source: Slot | None = None
        if UNKNOWN in types and value.parameter:
            source = ParameterSlot(path, value.parameter)
        elif UNKNOWN in types and value.own_attribute and owner:
            source = self._attribute(self._program.classes[path, owner], value.own_attribute)
        if source:
            inflow.sources.add(source)
        else:
            inflow.types |= types

    def _add_call(self, path: str, call: CallSite) -> None:
        types = self._program.types_of(path, call.callee)
        # A hint says that a parameter can be called, but not which functions it holds.
        if call.callee.parameter:
            types |= self._earlier.get(ParameterSlot(path, call.callee.parameter), frozenset())
        key = path, types, call.name, call.is_member
        if key not in self._callees:
            found = _find_callees(self._program, path, call, types)
            self._callees[key] = {callee for callee in found if callee.function.is_open}
        if not self._callees[key]:
            self._add_callbacks(path, call)
        for callee in self._callees[key]:
            for parameter, value in _bind_arguments(callee, call):
                if not parameter.is_annotated:
                    slot = ParameterSlot(callee.function.path, parameter.position)
                    self._add(slot, path, value, call.owner)

    def _add_callbacks(self, path: str, call: CallSite) -> None:
        """Note that a function which is handed to foreign code, like `map`, gets unknown values."""
        for _, value in call.arguments:
            for one in self._program.types_of(path, value):
                for function in self._program.functions_named(one.function, path):
                    for parameter in function.outline.open_parameters:
                        slot = ParameterSlot(function.path, parameter.position)
                        self._inflows[slot].types.add(UNKNOWN)

    def _add_store(self, path: str, store: AttributeStore) -> None:
        program = self._program
        if store.receiver:
            classes = program.classes_in(program.instances(path, store.receiver), path)
        else:
            classes = [program.classes[path, store.owner]] if store.owner else []
        for attribute in filter(None, {self._attribute(cls, store.name) for cls in classes}):
            self._add(attribute._replace(into=store.into), path, store.value, store.owner)

    def _attribute(self, cls: ClassNode, name: str) -> AttributeSlot | None:
        """Return the slot of a class's attribute, or None if it has none, or a declared one."""
        if any(name in one.outline.declared for one in cls.ancestry):
            return None
        owners = [one for one in cls.ancestry if (one, name) in self._first_stores]
        return AttributeSlot(owners[-1], name) if owners else None

    def _add_declaration(self, function: FunctionNode, parameter: ParameterOutline) -> None:
        """Add what a function itself says about a parameter, once all calls have been added."""
        slot = ParameterSlot(function.path, parameter.position)
        inflow = self._inflows[slot]
        default: Types = frozenset()
        if parameter.default:
            default = self._program.types_of(function.path, parameter.default)
        inflow.types |= default
        if ParameterUse.COMPARED_WITH_NONE in parameter.uses:
            inflow.types.add(NONE)

        outline = function.outline
        stated: Types = frozenset({UNKNOWN})
        if fixed := _FIXED_BY_PYTHON.get((outline.short_name, outline.parameters.index(parameter))):
            stated = frozenset({fixed})
        elif parameter.documented:
            stated = parse_documented(parameter.documented, self._program.only_class_called)
        inflow.types |= stated - {UNKNOWN}
        # A flag stays a flag. Any other default is only one of the values that may be given.
        has_evidence = inflow.count > 0 or default == {_BOOL}
        if UNKNOWN not in stated:
            self._settled.add(slot)
        elif not has_evidence or _expects_other_callers(function, parameter):
            inflow.types.add(UNKNOWN)

    def _is_corroborated(
        self, function: FunctionNode, parameter: ParameterOutline, types: Types
    ) -> bool:
        """Return whether callers of unknown type can be taken to agree with the others.

        All that are known must pass one class, or its relatives. Either there are several of them, or
        the function uses members of the parameter, which whatever the others pass must have too.
        """
        inflow = self._inflows[ParameterSlot(function.path, parameter.position)]
        families = {self._family(one, function.path) for one in types - {UNKNOWN, NONE}}
        if len(families) != 1 or not inflow.count or _expects_other_callers(function, parameter):
            return False
        is_agreed = inflow.known_count > 1 and not inflow.has_unseen
        return is_agreed or ParameterUse.DEREFERENCED in parameter.uses

    def _family(self, one: Type, seen_from: str) -> str:
        classes = self._program.classes_named(one.name, seen_from)
        return classes[0].ancestry[-1].qualified_name if classes else one.name


def _expects_other_callers(function: FunctionNode, parameter: ParameterOutline) -> bool:
    """Return whether a parameter is likely to get types that no call in the source shows."""
    name = function.outline.short_name
    is_special = name.startswith("__") and name.endswith("__")
    is_called_by_python = is_special and name not in (*CONSTRUCTORS, "__call__")
    return is_called_by_python or ParameterUse.TYPE_TESTED in parameter.uses


# The functions that a call may run, and the parameter that takes each argument.


def _find_callees(program: Program, path: str, call: CallSite, types: Types) -> Iterator[_Callee]:
    """Yield each function of the source that may run, if what is called has these types."""
    is_open = False
    for one in types:
        if one.name == CLASS_OBJECT and one.arguments:
            for cls in program.classes_in(one.arguments[0], path):
                # `cls(...)`, or any other variable, may hold a subclass.
                is_named = cls.outline.name.rpartition(".")[2] == call.name
                yield from _constructors([cls] if is_named else cls.descendants)
        for function in program.functions_named(one.function, path):
            yield from _with_overrides(function, one)
        # A decorator's wrapper has another name than the function that it goes on to call.
        is_other_function = one.name == CALLABLE and one.function.rpartition(".")[2] != call.name
        is_open = is_open or one == UNKNOWN or is_other_function
    # A call like `x.get(key)` on an unknown `x` most likely runs none of the source's methods.
    is_common_name = call.is_member and call.name in BUILTIN_METHODS
    if is_open and call.name and not is_common_name:
        yield from _all_named(program, call.name, call.is_member)


def _bind_arguments(callee: _Callee, call: CallSite) -> list[tuple[ParameterOutline, Expression]]:
    """Return each parameter that a call gives a value, with that value. None do if it cannot fit."""
    parameters = callee.function.outline.parameters[1 if callee.is_bound else 0 :]
    takes_any = any(parameter.kind == "star" for parameter in parameters)
    waiting = {one.name: one for one in parameters if one.kind != "star"}
    bound, is_unpacked = [], False
    for keyword, value in call.arguments:
        if keyword in ("*", "**") or (is_unpacked and not keyword):
            is_unpacked = True
            continue
        positional = (one for one in waiting.values() if one.kind == "positional")
        parameter = waiting.get(keyword) if keyword else next(positional, None)
        if parameter:
            bound.append((waiting.pop(parameter.name), value))
        elif not takes_any:
            return []
    if is_unpacked:
        return bound + [(parameter, Expression(None)) for parameter in waiting.values()]
    return bound if all(parameter.default for parameter in waiting.values()) else []


def _constructors(classes: list[ClassNode]) -> Iterator[_Callee]:
    functions = (one for cls in classes for name in CONSTRUCTORS for one in cls.method(name))
    return (_Callee(function, is_bound=True) for function in dict.fromkeys(functions))


def _with_overrides(function: FunctionNode, seen_as: Type) -> Iterator[_Callee]:
    parameters = function.outline.parameters
    is_bound = bool(parameters) and parameters[0].name != seen_as.first_parameter
    yield _Callee(function, is_bound)
    if is_bound and function.outline.short_name not in CONSTRUCTORS:
        yield from (_Callee(other, is_bound=True) for other in function.overrides())


def _all_named(program: Program, name: str, is_member: bool) -> Iterator[_Callee]:
    """Yield whatever has the name of a callee that the analyzer could not follow."""
    for function in program.functions_by_short_name.get(name, ()):
        if is_member or not function.owner:
            yield _Callee(function, function.outline.has_receiver)
    yield from _constructors(program.classes_by_short_name.get(name, []))
