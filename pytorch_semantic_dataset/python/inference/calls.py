"""Find the functions that a call may run, and the parameter that takes each argument."""

from collections.abc import Iterator
from typing import NamedTuple

from ..target import BUILTIN_METHODS
from .outline import CallSite, Expression, ParameterOutline
from .program import ClassNode, FunctionNode, Program
from .types import CALLABLE, CLASS_OBJECT, UNKNOWN, Type, Types

CONSTRUCTORS = ("__init__", "__new__")


class Callee(NamedTuple):
    """A function that a call may run. If it `is_bound`, the call does not give its first parameter."""

    function: FunctionNode
    is_bound: bool


def callees(program: Program, path: str, call: CallSite, types: Types) -> Iterator[Callee]:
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


def bind_arguments(callee: Callee, call: CallSite) -> list[tuple[ParameterOutline, Expression]]:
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


def _constructors(classes: list[ClassNode]) -> Iterator[Callee]:
    functions = (one for cls in classes for name in CONSTRUCTORS for one in cls.method(name))
    return (Callee(function, is_bound=True) for function in dict.fromkeys(functions))


def _with_overrides(function: FunctionNode, seen_as: Type) -> Iterator[Callee]:
    parameters = function.outline.parameters
    is_bound = bool(parameters) and parameters[0].name != seen_as.first_parameter
    yield Callee(function, is_bound)
    if is_bound and function.outline.short_name not in CONSTRUCTORS:
        yield from (Callee(other, is_bound=True) for other in function.overrides())


def _all_named(program: Program, name: str, is_member: bool) -> Iterator[Callee]:
    """Yield whatever has the name of a callee that the analyzer could not follow."""
    for function in program.functions_by_short_name.get(name, ()):
        if is_member or not function.owner:
            yield Callee(function, function.outline.has_receiver)
    yield from _constructors(program.classes_by_short_name.get(name, []))
