"""Follow one object through a source by the places that hold it, where its type would not tell it apart."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ..inference.calls import CONSTRUCTORS, Argument, Callee, bind_arguments, find_callees
from ..inference.outline import CallSite, Expression, ParameterOutline
from ..inference.program import ClassNode, FunctionNode, Program
from ..syntax.tree import Position

# A variable, a parameter or a call in a file, or an attribute of a class's instances.
Holder = tuple[str, Position | None] | tuple[ClassNode, str]


class Handover(NamedTuple):
    """A call gives an argument to a parameter."""

    function: FunctionNode
    parameter: ParameterOutline
    argument: Argument


class Handovers:
    """The assignments, arguments and results of a program. A callee is only looked up when it matters."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._copies: dict[Holder, list[Holder]] = defaultdict(list)
        self._originals: dict[Holder, list[Holder]] = defaultdict(list)
        self._passing: dict[Holder, list[tuple[str, CallSite]]] = defaultdict(list)
        self._named: dict[str | None, list[tuple[str, CallSite]]] = defaultdict(list)
        self._calls: dict[Holder, tuple[str, CallSite]] = {}
        self._functions: dict[Holder, FunctionNode] = {}
        self._returning: dict[Holder, list[FunctionNode]] = defaultdict(list)
        self._variables: dict[tuple[str, str], Position] = {}
        self._calls_by_function: dict[str, dict[FunctionNode, list[tuple[str, CallSite]]]] = {}
        for path, outline in program.outlines.items():
            self._variables |= {(path, one.name): one.position for one in outline.variables[::-1]}
        for path in program.outlines:
            self._add_file(path)
        for function in program.functions:
            for parameter in function.outline.parameters:
                self._functions[function.path, parameter.position] = function
            for result in self._results(function):
                self._returning[result].append(function)

    def holder(self, path: str, value: Expression, owner: str | None) -> Holder:
        """Return what an expression reads. `owner` is the class that it stands in."""
        if value.own_attribute and owner:
            return self._program.classes[path, owner], value.own_attribute
        if value.imported:
            module, _, name = self._program.absolute(path, value.imported).rpartition(".")
            file = self._program.file_of(module, path) or ""
            if position := self._variables.get((file, name)):
                return file, position
        return path, value.variable or value.position

    def copies(self, holder: Holder) -> list[Holder]:
        """Return the variables and attributes that are assigned from a holder."""
        return self._copies.get(holder, [])

    def originals(self, holder: Holder) -> list[Holder]:
        """Return what a variable or attribute is assigned from."""
        return self._originals.get(holder, [])

    def in_bases(self, holder: Holder) -> list[Holder]:
        """Return the same attribute of each direct base, if a holder is an attribute."""
        cls, name = holder
        return [(one, str(name)) for one in cls.bases] if isinstance(cls, ClassNode) else []

    def in_subclasses(self, holder: Holder) -> list[Holder]:
        cls, name = holder
        return [(one, str(name)) for one in cls.subclasses] if isinstance(cls, ClassNode) else []

    def passed_on(self, holder: Holder) -> Iterator[Handover]:
        """Yield each handover in which a holder is the argument."""
        for path, call in self._passing.get(holder, ()):
            for handover in self._handovers(path, call):
                if self.holder(path, handover.argument.value, call.owner) == holder:
                    yield handover

    def arguments(self, parameter: Holder) -> Iterator[Holder]:
        """Yield what the callers give a parameter."""
        function = self._functions.get(parameter)
        for path, call in self._calls_of(function) if function else ():
            for handover in self._handovers(path, call):
                if (handover.function.path, handover.parameter.position) == parameter:
                    yield self.holder(path, handover.argument.value, call.owner)

    def results(self, call: Holder) -> Iterator[tuple[Holder, bool]]:
        """Yield what a call gives back, and whether that is one of its own arguments."""
        if call not in self._calls:
            return
        path, site = self._calls[call]
        for callee in self._callees(path, site):
            yield from ((result, False) for result in self._results(callee.function))
        for function, parameter, argument in self._handovers(path, site):
            if (function.path, parameter.position) in self._results(function):
                yield self.holder(path, argument.value, site.owner), True

    def returned_to(self, holder: Holder) -> Iterator[tuple[FunctionNode, str, CallSite]]:
        """Yield each function that returns a holder, with the file and the site of each call of it."""
        for function in self._returning.get(holder, ()):
            yield from ((function, path, call) for path, call in self._calls_of(function))

    def _add_file(self, path: str) -> None:
        outline = self._program.outlines[path]
        for call in outline.calls:
            self._named[call.name].append((path, call))
            if call.end:
                self._calls[path, call.end] = path, call
            if call.assigned:
                self._add_assignment((path, call.assigned), (path, call.end))
            for _, value in call.arguments:
                if value.position and not value.known_type:
                    self._passing[self.holder(path, value, call.owner)].append((path, call))
        for name, _, receiver, value, owner, into in outline.stores:
            if owner and receiver is None and into == "attribute" and value.position:
                target = self._program.classes[path, owner], name
                self._add_assignment(target, self.holder(path, value, owner))

    def _add_assignment(self, target: Holder, value: Holder) -> None:
        self._copies[value].append(target)
        self._originals[target].append(value)

    def _results(self, function: FunctionNode) -> list[Holder]:
        outline = function.outline
        results = [] if outline.is_resumable else outline.results
        return [self.holder(function.path, one, outline.owner) for one in results if one.position]

    def _callees(self, path: str, call: CallSite) -> list[Callee]:
        found = find_callees(self._program, path, call, self._program.types_of(path, call.callee))
        return [callee for callee in found if not callee.is_by_name]

    def _handovers(self, path: str, call: CallSite) -> Iterator[Handover]:
        arguments = [Argument(key, value, path, call.owner) for key, value in call.arguments]
        for callee in self._callees(path, call):
            for parameter, argument in bind_arguments(callee, arguments):
                if not parameter.is_starred and argument.keyword not in ("*", "**"):
                    yield Handover(callee.function, parameter, argument)

    def _calls_of(self, function: FunctionNode) -> list[tuple[str, CallSite]]:
        name = function.outline.short_name
        if function.owner and name in CONSTRUCTORS:
            name = function.owner.outline.name.rpartition(".")[2]
        if name not in self._calls_by_function:
            self._calls_by_function[name] = self._find_calls_by_function(name)
        return self._calls_by_function[name].get(function, [])

    def _find_calls_by_function(self, name: str) -> dict[FunctionNode, list[tuple[str, CallSite]]]:
        found = defaultdict(list)
        for path, call in self._named.get(name, ()):
            for callee in self._callees(path, call):
                found[callee.function].append((path, call))
        return found
