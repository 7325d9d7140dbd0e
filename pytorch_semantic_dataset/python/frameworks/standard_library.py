"""The standard library's functions that call a function which they are given."""

from collections.abc import Iterator

from ..inference.findings import Finding, Framework, Invoked
from ..inference.outline import CallSite, Expression
from ..inference.program import Program
from ..inference.types import UNKNOWN, Types, items_of, qualified_text, results_of, union

# These call their first argument with an item of each of the others.
_OVER_ITEMS = ("map", "filter", "filterfalse", "takewhile", "dropwhile")
# These call their `key` with each item.
_BY_KEY = ("sorted", "min", "max", "groupby")
_WITH_TARGET = ("Thread", "Process")
_Arguments = list[tuple[str, Expression]]


def _find(program: Program) -> Iterator[Finding]:
    for path, call, _ in program.calls_named(*FRAMEWORK.calls):
        function, arguments = _callback(program, path, call)
        is_own = any(
            program.functions_named(one.function or one.name, path)
            or program.classes_named(one.name, path)
            for one in program.instances(path, call.callee)
        )
        if function and not is_own:
            yield Invoked(
                path, CallSite(function, function.name, False, arguments, call.owner), call.callee
            )


def _callback(program: Program, path: str, call: CallSite) -> tuple[Expression | None, _Arguments]:
    """Return the function that a call hands over, and the arguments that it will get."""
    given = call.positional
    items = [_items(program, path, value) for value in given]
    if call.name in _WITH_TARGET:
        values = call.keyword("args")
        rest = [("", item.value) for item in values.items] if values else []
        return call.keyword("target"), [*rest, ("**", _of_type(union(UNKNOWN)))]
    if not given:
        return None, []
    if call.name in _BY_KEY:
        return call.keyword("key"), [
            ("", _of_type(items[0] if len(given) == 1 else union(UNKNOWN)))
        ]
    if call.name in _OVER_ITEMS:
        return given[0], [("", _of_type(one)) for one in items[1:]]
    if call.name == "reduce" and len(given) > 1:
        start = program.types_of(path, given[2]) if len(given) > 2 else items[1]
        so_far = start | (results_of(program.types_of(path, given[0])) - {UNKNOWN})
        return given[0], [("", _of_type(so_far)), ("", _of_type(items[1]))]
    # A partial function gets the rest of its arguments later, and an executor's gets no more.
    later = [("**", _of_type(union(UNKNOWN)))] if call.name == "partial" else []
    return given[0], [*call.arguments[1:], *later]


def _items(program: Program, path: str, value: Expression) -> Types:
    # The analyzer gives a list that is written out the type that its callee declares.
    written = [program.types_of(path, item.value) for item in value.items if not item.key]
    return union().union(*written) or items_of(program.types_of(path, value))


def _of_type(types: Types) -> Expression:
    return Expression(None, known_type=qualified_text(types))


FRAMEWORK = Framework(
    calls=(*_OVER_ITEMS, *_BY_KEY, *_WITH_TARGET, "reduce", "partial", "submit", "to_thread"),
    find=_find,
)
