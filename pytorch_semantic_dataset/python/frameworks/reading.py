"""Read the calls that the frameworks have in common: whose they are, and what their arguments mean."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeVar

from ..inference.findings import Supplied
from ..inference.outline import CallSite, Expression
from ..inference.program import FunctionNode, Program
from ..inference.types import CALLABLE, CLASS_OBJECT, STR, UNKNOWN, Type, Types, results_of, union
from ..target import KEYWORDS

T = TypeVar("T")

_YIELDING = (
    "Generator",
    "AsyncGenerator",
    "Iterator",
    "AsyncIterator",
    "Iterable",
    "AsyncIterable",
)


class Decoration(NamedTuple):
    """A function of the source, with one of its decorators."""

    function: FunctionNode
    call: CallSite


def by_name(table: Mapping[str, T]) -> dict[str, T]:
    """Return a table with a key for each name, given one whose keys list names between spaces."""
    return {name: value for names, value in table.items() for name in names.split()}


def origins(program: Program, path: str, expression: Expression) -> set[str]:
    """Return the qualified names of the function, class or instance that an expression is.

    Where the analyzer names none, as for a library that is not installed, its import tells.
    """
    found = {one.function or one.name for one in program.instances(path, expression)}
    return found - {UNKNOWN.name, CALLABLE} or set(filter(None, [expression.imported]))


def is_from(program: Program, path: str, call: CallSite, *packages: str) -> bool:
    """Return whether a call runs a function, class or method of one of these packages."""
    found = origins(program, path, call.callee)
    if found <= {call.callee.imported} and call.context and call.context.receiver:
        found |= origins(program, path, call.context.receiver)
    return any(name.partition(".")[0] in packages for name in found)


def decorations(program: Program, names: tuple[str, ...], *packages: str) -> Iterator[Decoration]:
    """Yield each use on a function of a decorator that has one of these names in these packages."""
    for path, call, context in program.calls_named(*names):
        function = context.decorates and program.functions_at.get((path, context.decorates))
        if function and is_from(program, path, call, *packages):
            yield Decoration(function, call)


def argument(call: CallSite, index: int, keyword: str) -> Expression | None:
    """Return what a call gives the parameter that has this place and name."""
    return call.positional[index] if index < len(call.positional) else call.keyword(keyword)


def text_of(expression: Expression | None) -> str | None:
    """Return the content of a string that is written out."""
    return expression.literal if expression and expression.known_type == STR.name else None


def is_name(text: str) -> bool:
    """Return whether code can write a text after a dot."""
    return text.isidentifier() and text not in KEYWORDS


def is_set(call: CallSite, keyword: str) -> bool:
    """Return whether a call is sure to give a keyword the value True."""
    value = call.keyword(keyword)
    return value is not None and value.literal == "True"


def has_hidden_keywords(call: CallSite) -> bool:
    return call.keyword("**") is not None


def supply(function: FunctionNode, name: str, types: Types) -> Iterator[Supplied]:
    """Yield that a function is given a keyword, if it has a parameter of that name."""
    for parameter in function.outline.open_parameters:
        if parameter.name == name and not parameter.is_starred:
            yield Supplied(function, parameter, types)


def supply_first(function: FunctionNode, types: Types) -> Iterator[Supplied]:
    """Yield that a function is given its first positional argument."""
    for parameter in function.outline.parameters[function.outline.has_receiver :][:1]:
        if parameter.kind == "positional":
            yield Supplied(function, parameter, types)


def functions_meant(program: Program, path: str, expression: Expression) -> list[FunctionNode]:
    """Return the source's functions that an expression names, whatever decorators made of them."""
    names = sorted(origins(program, path, expression))
    found = (one for name in names for one in program.functions_named(name, path))
    # A function of another name is a decorator's wrapper.
    own = [one for one in found if expression.name in (None, one.outline.short_name)]
    return own or _functions_by_name(program, path, expression)


def _functions_by_name(program: Program, path: str, expression: Expression) -> list[FunctionNode]:
    if expression.imported:
        return program.functions_named(program.absolute(path, expression.imported), path)
    if expression.variable or expression.own_attribute:
        return []
    return program.functions_named(f"{program.modules[path][0]}.{expression.name}", path)


def converted_by(program: Program, path: str, converter: Expression) -> Types:
    """Return what calling a class or function gives."""
    found: set[Type] = set()
    for one in program.types_of(path, converter):
        found |= (
            one.arguments[0] if one.name == CLASS_OBJECT and one.arguments else results_of([one])
        )
    return frozenset(found)


def provided(results: Types) -> Types:
    """Return the value that a generator or coroutine with these results hands to its framework."""
    found: set[Type] = set()
    for one in results:
        name = one.name.rpartition(".")[2]
        if name in _YIELDING or name in ("Coroutine", "CoroutineType"):
            found |= one.arguments[0 if name in _YIELDING else -1] if one.arguments else {UNKNOWN}
        else:
            found.add(one)
    return frozenset(found)


def list_of(items: Types) -> Types:
    return union(Type("builtins.list", (items,)))


def tuple_of(items: Types) -> Types:
    return union(Type("builtins.tuple", (items, union(Type("...")))))
