"""Find the functions that a call may run, and the parameter that takes each argument."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..target import BUILTIN_MEMBERS
from .outline import CallSite, Expression, ParameterOutline
from .program import ClassNode, FunctionNode, Program
from .types import CALLABLE, CLASS_OBJECT, UNKNOWN, Type, Types

CONSTRUCTORS = ("__init__", "__new__")
# A name that more functions have says nothing of which one runs.
_MAX_NAMESAKES = 48
_COMMON_METHODS = frozenset().union(
    *(BUILTIN_MEMBERS[f"builtins.{name}"] for name in ("dict", "list", "set", "str"))
)


class Callee(NamedTuple):
    """A function that a call may run.

    Attributes:
        is_bound: Whether the call leaves out its first parameter.
        is_by_name: Whether nothing but its name speaks for it.
    """

    function: FunctionNode
    is_bound: bool
    is_by_name: bool = False


class Argument(NamedTuple):
    """An argument, with the file and the class that it is written in.

    Its `keyword` is as in a `CallSite`.
    """

    keyword: str
    value: Expression
    path: str
    owner: str | None


def find_callees(program: Program, path: str, call: CallSite, types: Types) -> Iterator[Callee]:
    """Yield each function of the source that may run, if what is called has these types."""
    for one in types:
        if one.name == CLASS_OBJECT and one.arguments:
            for cls in program.classes_in(one.arguments[0], path):
                # `cls(...)`, or any other variable, may hold a subclass.
                is_named = cls.outline.name.rpartition(".")[2] == call.name
                yield from _constructors([cls] if is_named else cls.descendants)
        for function in program.functions_named(one.function, path):
            yield from _with_overrides(function, one)
        # A decorator's wrapper has another name than the function that it goes on to call.
        if one.name == CALLABLE and call.name and one.function.rpartition(".")[2] != call.name:
            named = _all_named(program, call.name, call.is_member)
            yield from (callee for callee in named if callee.function.outline.decorators)
    # A call like `x.get(key)` on an unknown `x` most likely runs none of the source's methods.
    name = call.name or ""
    is_common_name = call.is_member and (name in _COMMON_METHODS or name.startswith("__"))
    # An import that cannot be followed leads out of the source.
    if UNKNOWN in types and not is_common_name and not call.is_imported:
        for callee in _all_named(program, name, call.is_member):
            yield callee._replace(is_by_name=True)


def bind_arguments(
    callee: Callee, arguments: Sequence[Argument]
) -> list[tuple[ParameterOutline, Argument]]:
    """Return each parameter that gets a value, with its argument. None do if the call cannot fit.

    An argument that is unpacked is paired with each parameter that it may fill.
    """
    parameters = callee.function.outline.parameters[1 if callee.is_bound else 0 :]
    starred = {one.kind: one for one in parameters if one.is_starred}
    waiting = {one.name: one for one in parameters if not one.is_starred}
    bound: list[tuple[ParameterOutline, Argument]] = []
    unpacked: list[Argument] = []
    for argument in arguments:
        keyword = argument.keyword
        if keyword in ("*", "**") or (not keyword and unpacked):
            unpacked.append(argument)
            continue
        positional = (one for one in waiting.values() if one.kind == "positional")
        if parameter := waiting.get(keyword) if keyword else next(positional, None):
            bound.append((waiting.pop(parameter.name), argument))
        elif rest := starred.get("**" if keyword else "*"):
            bound.append((rest, argument))
        else:
            return []
    for argument in unpacked:
        kinds = ("positional", "keyword", "**") if argument.keyword == "**" else ("positional", "*")
        bound += [
            (one, argument) for one in (*waiting.values(), *starred.values()) if one.kind in kinds
        ]
    return bound if unpacked or all(parameter.default for parameter in waiting.values()) else []


def _constructors(classes: list[ClassNode]) -> Iterator[Callee]:
    functions = (one for cls in classes for name in CONSTRUCTORS for one in cls.method(name))
    return (Callee(function, is_bound=True) for function in dict.fromkeys(functions))


def _with_overrides(function: FunctionNode, seen_as: Type) -> Iterator[Callee]:
    outline = function.outline
    is_bound = outline.has_receiver and bool(outline.parameters)
    is_bound = is_bound and outline.parameters[0].name != seen_as.first_parameter
    yield Callee(function, is_bound)
    if is_bound and outline.short_name not in CONSTRUCTORS:
        yield from (Callee(other, is_bound=True) for other in function.overrides())


def _all_named(program: Program, name: str, is_member: bool) -> Iterator[Callee]:
    """Yield whatever has the name of a callee that the analyzer could not follow."""
    functions = program.functions_by_short_name.get(name, [])
    for function in functions if len(functions) <= _MAX_NAMESAKES else ():
        if is_member or not function.owner:
            yield Callee(function, function.outline.has_receiver)
    yield from _constructors(program.classes_by_short_name.get(name, []))
