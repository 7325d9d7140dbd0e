"""Gather what is put into each parameter, variable and attribute that has no annotation.

Each of those is a *slot*. Calls, stores and frameworks put values into it, and its uses leave clues.
"""

from collections import defaultdict
from collections.abc import Container, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from ..syntax.tree import Position
from .calls import CONSTRUCTORS, Argument, Callee, bind_arguments, find_callees
from .clues import STRONG, WEAK, Clues
from .docstrings import parse_documented
from .findings import Expected, Explained, Finding, Invoked, Supplied
from .outline import AttributeStore, CallSite, Expression, ParameterOutline, Use
from .program import ClassNode, FunctionNode, Program
from .types import BOOL, NONE, STR, UNKNOWN, Type, Types, items_of, union

# The methods whose first argument Python itself makes a string.
_GIVEN_A_NAME = ("__getattr__", "__getattribute__", "__setattr__", "__delattr__", "__format__")
# How many functions in a row may hand on their `*args` and `**kwargs`, and to how many at each step.
_MAX_FORWARDS, _MAX_BRANCHES = 4, 2


class VariableSlot(NamedTuple):
    """A parameter, or one binding of a variable. That of `*args` or `**kwargs` holds their items."""

    path: str
    position: Position


class AttributeSlot(NamedTuple):
    """An attribute, or the items or keys of the container in it. `owner` is its topmost class."""

    owner: ClassNode
    name: str
    into: str = "attribute"


Slot = VariableSlot | AttributeSlot


@dataclass(slots=True)
class Inflow:
    """What is put into a slot: values of some types, and whatever some other slots hold.

    Attributes:
        origins: The slots whose values are known to arrive here, so that they are used as this one is.
    """

    types: set[Type] = field(default_factory=set)
    sources: set[Slot] = field(default_factory=set)
    origins: set[Slot] = field(default_factory=set)
    clues: Clues = field(default_factory=Clues)


class FlowGraph:
    """The slots of one round's program. `earlier` has the last round's types, to tell what they call.

    The functions and classes that are `named_elsewhere` may have callers outside the program.

    Attributes:
        inflows: What is put into each slot.
        stated: The slots whose docstring or place says all that they may hold.
        shared: What is assigned to each variable under `global` or `nonlocal`.
        items: What is put into the container that each variable holds.
        first_stores: Where each class first stores each of its attributes.
    """

    def __init__(
        self,
        program: Program,
        findings: Sequence[Finding],
        earlier: Mapping[Slot, Types],
        named_elsewhere: Container[str],
    ) -> None:
        self._program = program
        self._earlier, self._named_elsewhere = earlier, named_elsewhere
        self.inflows: dict[Slot, Inflow] = defaultdict(Inflow)
        self.stated: set[Slot] = set()
        self._callees: dict[Hashable, set[Callee]] = {}
        self._attributes: dict[tuple[ClassNode, str], AttributeSlot | None] = {}
        self.shared: dict[VariableSlot, Types] = {}
        self.items: dict[VariableSlot, Types] = defaultdict(frozenset)
        self.first_stores: dict[tuple[ClassNode, str], Position] = {}
        # The calls that unpack each variable.
        self._unpacking: dict[Slot, list[CallSite]] = defaultdict(list)
        self._parameters = {
            VariableSlot(function.path, parameter.position): parameter
            for function in program.functions
            for parameter in function.outline.open_parameters
        }
        self._explained = {
            (one.path, one.by) for one in findings if isinstance(one, Invoked | Explained)
        }
        for cls, store in program.own_stores:
            if store.into == "attribute":
                self.first_stores.setdefault((cls, store.name), store.position)
        for path in program.outlines:
            self._find_unpacking(path)
        for path in program.outlines:
            self._add_file(path)
        for finding in findings:
            self._add_finding(finding)
        for function in program.functions:
            for parameter in function.outline.open_parameters:
                self._add_declaration(function, parameter)
        for cls in program.classes.values():
            for name, usage in cls.outline.usages.items():
                if slot := self._attribute(cls, name):
                    self.inflows[slot].clues.add_usage(usage)

    def _find_unpacking(self, path: str) -> None:
        for call in self._program.outlines[path].calls:
            for keyword, value in call.arguments:
                # What a decorator's wrapper calls is another function for each of its callers.
                if keyword in ("*", "**") and value.variable and not call.callee.variable:
                    self._unpacking[VariableSlot(path, value.variable)].append(call)

    def _add_file(self, path: str) -> None:
        program, outline = self._program, self._program.outlines[path]
        for variable in outline.variables:
            types = program.types_of(path, Expression(variable.position))
            if UNKNOWN in types:
                inflow = self.inflows[VariableSlot(path, variable.position)]
                inflow.types |= types
                inflow.clues.add_usage(variable.usage)
            if variable.shares_with:
                outer = VariableSlot(path, variable.shares_with)
                self.shared[outer] = self.shared.get(outer, frozenset()) | types
        for call in outline.calls:
            self._add_call(path, call)
            self._add_requirements(path, call)
        for store in outline.stores:
            self._add_store(path, store)
        for left, operator, right, _, owner in outline.operations:
            if operator == "[]=" and left.variable:
                self.items[VariableSlot(path, left.variable)] |= program.types_of(path, right)
            for subject, other, is_left in ((left, right, True), (right, left, False)):
                if slot := self._slot_of(path, subject, owner):
                    types = program.types_of(path, other)
                    self.inflows[slot].clues.add_operation(operator, types, is_left)

    def _add_finding(self, finding: Finding) -> None:
        match finding:
            case Invoked(path, call):
                self._add_call(path, call)
            case Supplied(function, parameter, types) if not parameter.is_annotated:
                inflow = self.inflows[VariableSlot(function.path, parameter.position)]
                inflow.types |= types
                inflow.clues.count += 1
            case Expected(function, parameter, expected, is_strong) if not parameter.is_annotated:
                clues = self.inflows[VariableSlot(function.path, parameter.position)].clues
                clues.suggested.add(("custom", STRONG if is_strong else WEAK, expected))

    def _add(self, slot: Slot, argument: Argument, is_only_receiver: bool) -> None:
        """Put a value into a slot. Unless it `is_only_receiver`, the value may go elsewhere instead."""
        _, value, path, owner = argument
        types, inflow = self._program.types_of(path, value), self.inflows[slot]
        inflow.clues.count += 1
        inflow.clues.known_count += bool(types - {UNKNOWN, NONE})
        source = self._slot_of(path, value, owner)
        if source and is_only_receiver:
            inflow.origins.add(source)
        # What is only handed on is followed here, which saves a round for each step.
        if source and UNKNOWN in types:
            inflow.sources.add(source)
            types -= {UNKNOWN}
        inflow.types |= types

    def _add_call(
        self, path: str, call: CallSite, handed_on: Sequence[Argument] = (), depth: int = 0
    ) -> None:
        """Add a call, with the arguments that its own `*args` and `**kwargs` were given."""
        callees = self._callees_of(path, call)
        if not callees:
            self._add_callbacks(path, call)
            return
        arguments = [Argument(key, value, path, call.owner) for key, value in call.arguments]
        if handed_on:
            is_unpacked = [one.keyword in ("*", "**") for one in arguments]
            first = is_unpacked.index(True)
            arguments[first:first] = handed_on
        for callee in callees:
            bound = bind_arguments(callee, arguments)
            for parameter, argument in bound:
                if not parameter.is_annotated and (not handed_on or argument in handed_on):
                    self._add_argument(callee, parameter, argument, len(callees) == 1)
            if depth < _MAX_FORWARDS and len(callees) <= _MAX_BRANCHES and not callee.is_by_name:
                self._hand_on(callee.function.path, bound, depth)

    def _hand_on(
        self, path: str, bound: list[tuple[ParameterOutline, Argument]], depth: int
    ) -> None:
        """Follow the arguments that went into `*args` and `**kwargs` to where those are unpacked."""
        extra: dict[int, tuple[CallSite, list[Argument]]] = {}
        for parameter, argument in bound:
            if parameter.is_starred and argument.keyword not in ("*", "**"):
                calls = self._unpacking.get(VariableSlot(path, parameter.position), [])
                for call in calls[:_MAX_BRANCHES]:
                    extra.setdefault(id(call), (call, []))[1].append(argument)
        for call, arguments in extra.values():
            self._add_call(path, call, arguments, depth + 1)

    def _add_argument(
        self, callee: Callee, parameter: ParameterOutline, argument: Argument, is_only_callee: bool
    ) -> None:
        slot = VariableSlot(callee.function.path, parameter.position)
        inflow = self.inflows[slot]
        if callee.is_by_name:
            inflow.clues.guessed |= self._program.types_of(argument.path, argument.value)
        elif argument.keyword not in ("*", "**"):
            self._add(slot, argument, is_only_callee and not parameter.is_starred)
        elif not self._is_handed_on(argument, parameter):
            types = self._program.types_of(argument.path, argument.value)
            inflow.types |= _unpacked(types, argument.keyword, parameter)
            inflow.clues.count += not parameter.default

    def _is_handed_on(self, argument: Argument, parameter: ParameterOutline) -> bool:
        """Return whether `_hand_on` sees to what an unpacked argument gives a named parameter."""
        slot = argument.value.variable and VariableSlot(argument.path, argument.value.variable)
        unpacked = self._parameters.get(slot) if slot else None
        return bool(unpacked and unpacked.is_starred and not parameter.is_starred)

    def _callees_of(self, path: str, call: CallSite) -> set[Callee]:
        types = self._program.types_of(path, call.callee)
        # A hint says that a variable can be called, but not which functions it holds.
        if slot := self._slot_of(path, call.callee, call.owner):
            types |= self._earlier.get(slot, frozenset()) - {UNKNOWN}
        key = path, types, call.name, call.is_member, call.is_imported
        if key not in self._callees:
            found = find_callees(self._program, path, call, types)
            self._callees[key] = {callee for callee in found if callee.function.is_open}
        return self._callees[key]

    def _add_callbacks(self, path: str, call: CallSite) -> None:
        """Note that a function which is handed to foreign code gets unknown values."""
        for _, value in () if (path, call.callee) in self._explained else call.arguments:
            for one in self._program.types_of(path, value):
                for function in (
                    self._program.functions_named(one.function, path) if one.function else ()
                ):
                    for parameter in function.outline.open_parameters:
                        slot = VariableSlot(function.path, parameter.position)
                        self.inflows[slot].types.add(UNKNOWN)

    def _add_requirements(self, path: str, call: CallSite) -> None:
        """Note the declared type of each parameter that a slot is passed to."""
        if not any(self._slot_of(path, value, call.owner) for _, value in call.arguments):
            return
        parameters, is_overload = self._program.signature_called(path, call)
        positional = takewhile(lambda parameter: not parameter[0].startswith("*"), parameters)
        for keyword, value in takewhile(lambda argument: argument[0] != "*", call.arguments):
            declared = dict(parameters).get(keyword) if keyword else next(positional, ("", None))[1]
            if declared and (slot := self._slot_of(path, value, call.owner)):
                self.inflows[slot].clues.add_requirement(declared, is_overload)

    def _add_store(self, path: str, store: AttributeStore) -> None:
        program = self._program
        if store.receiver:
            classes = program.classes_in(program.instances(path, store.receiver), path)
        else:
            classes = [program.classes[path, store.owner]] if store.owner else []
        value = Argument("", store.value, path, store.owner)
        for attribute in filter(None, {self._attribute(cls, store.name) for cls in classes}):
            self._add(attribute._replace(into=store.into), value, store.into == "attribute")

    def _add_declaration(self, function: FunctionNode, parameter: ParameterOutline) -> None:
        """Add what a function itself says about a parameter, once all calls have been added."""
        slot, outline = VariableSlot(function.path, parameter.position), function.outline
        inflow = self.inflows[slot]
        clues = inflow.clues
        if parameter.is_starred:
            inflow.types |= {UNKNOWN} if not clues.count or clues.guessed else set()
            clues.guessed.clear()
            return
        clues.name = parameter.name
        if function.owner and outline.short_name not in CONSTRUCTORS:
            clues.role = function.owner.ancestry[-1], outline.short_name, parameter.name
        clues.add_usage(parameter.usage)
        if parameter.default:
            clues.default = self._program.types_of(function.path, parameter.default)
        inflow.types |= clues.default
        if Use.COMPARED_WITH_NONE in parameter.usage.uses:
            inflow.types.add(NONE)

        stated = union(UNKNOWN)
        if outline.short_name in _GIVEN_A_NAME and outline.parameters.index(parameter) == 1:
            stated = union(STR)
        elif parameter.documented:
            stated = parse_documented(parameter.documented, self._program.only_class_called)
        inflow.types |= stated - {UNKNOWN}
        clues.has_other_callers = self._has_other_callers(function)
        is_open = clues.has_other_callers or Use.TYPE_TESTED in parameter.usage.uses
        # A flag stays a flag. Any other default is only one of the values that may be given.
        if clues.default == {BOOL}:
            clues.guessed.clear()
        elif not clues.count or clues.guessed:
            is_open = True
        # A docstring tends to leave out a sentinel that is the default.
        if UNKNOWN not in stated | clues.default:
            self.stated.add(slot)
        elif is_open:
            inflow.types.add(UNKNOWN)

    def _has_other_callers(self, function: FunctionNode) -> bool:
        outline, name = function.outline, function.outline.short_name
        if function.owner and name in (*CONSTRUCTORS, "__call__"):
            names = [cls.outline.name.rpartition(".")[2] for cls in function.owner.descendants]
        else:
            names = [name]
        return (
            outline.name in self._program.outlines[function.path].exports
            or _is_called_by_python(name)
            or any(one in self._named_elsewhere for one in names)
        )

    def _slot_of(self, path: str, value: Expression, owner: str | None) -> Slot | None:
        """Return the slot that an expression reads, if it is a variable or an attribute of `self`."""
        if value.variable:
            slot = VariableSlot(path, value.variable)
            parameter = self._parameters.get(slot)
            is_open = not parameter.is_starred if parameter else slot in self.inflows
            return slot if is_open else None
        if value.own_attribute and owner:
            return self._attribute(self._program.classes[path, owner], value.own_attribute)
        return None

    def _attribute(self, cls: ClassNode, name: str) -> AttributeSlot | None:
        """Return the slot of a class's attribute, or None if it has none, or a declared one."""
        if (cls, name) not in self._attributes:
            is_declared = any(name in one.outline.declared for one in cls.ancestry)
            owners = [one for one in cls.ancestry if (one, name) in self.first_stores]
            slot = AttributeSlot(owners[-1], name) if owners and not is_declared else None
            self._attributes[cls, name] = slot
        return self._attributes[cls, name]


def _unpacked(container: Types, stars: str, parameter: ParameterOutline) -> Types:
    """Return what a parameter gets from `*container` or `**container`."""
    if stars == "*":
        items = items_of(container)
    else:
        values = (one.arguments[1] if len(one.arguments) == 2 else {UNKNOWN} for one in container)
        items = frozenset().union(*values)
    # Which of several kinds of item it gets, or whether it gets one at all, cannot be told.
    is_sure = parameter.is_starred or (len(items) == 1 and not parameter.default)
    return items if is_sure or not items else union(UNKNOWN)


def _is_called_by_python(method: str) -> bool:
    is_special = method.startswith("__") and method.endswith("__")
    return is_special and method not in (*CONSTRUCTORS, "__call__")
