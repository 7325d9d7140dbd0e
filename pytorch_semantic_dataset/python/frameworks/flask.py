"""Flask: a view's parameters get the variables of its rule."""

from collections.abc import Iterator

from ..inference.findings import Explained, Finding, Framework
from ..inference.program import Program
from ..syntax.tree import Position
from .reading import argument, is_from, text_of
from .views import extra_values, supply_all, variables_of, views_meant

_PACKAGES = ("flask", "quart")
_DECORATORS = ("route", "get", "post", "put", "patch", "delete")


def _find(program: Program) -> Iterator[Finding]:
    # The prefix of each application or blueprint, by the variable that holds it.
    prefixes: dict[tuple[str, Position | None], str] = {
        (path, call.assigned): text_of(call.keyword("url_prefix")) or ""
        for path, call, _ in program.calls_named("Flask", "Blueprint")
        if call.assigned and is_from(program, path, call, *_PACKAGES)
    }
    for path, call, context in program.calls_named("add_url_rule", *_DECORATORS):
        prefix = prefixes.get((path, context.receiver.variable)) if context.receiver else None
        if prefix is None and not is_from(program, path, call, *_PACKAGES):
            continue
        values = variables_of(f"{prefix or ''}{text_of(argument(call, 0, 'rule')) or ''}")
        values |= extra_values(program, path, call.keyword("defaults"))
        if call.name == "add_url_rule" and (view := argument(call, 2, "view_func")):
            yield Explained(path, call.callee)
            for function in views_meant(program, path, view):
                yield from supply_all(function, values)
        elif context.decorates and (own := program.functions_at.get((path, context.decorates))):
            yield from supply_all(own, values)


FRAMEWORK = Framework(
    calls=("Flask", "Blueprint", "add_url_rule", "as_view", *(f"@{name}" for name in _DECORATORS)),
    find=_find,
)
