"""What Flask's and Django's routes have in common: rules with converters, and the views that they name."""

import re
from collections.abc import Iterator, Mapping

from ..inference.findings import Supplied
from ..inference.outline import Expression
from ..inference.program import FunctionNode, Program
from ..inference.types import FLOAT, INT, STR, UNKNOWN, Type, Types, union
from .reading import functions_meant, supply

HANDLERS = ("get", "post", "put", "patch", "delete", "head", "options", "trace")
_VARIABLE = re.compile(r"<(?:(\w+)(?:\([^>]*\))?:)?(\w+)>")
_CONVERTERS = {"int": INT, "float": FLOAT, "uuid": Type("uuid.UUID")} | dict.fromkeys(
    ("", "any", "default", "path", "slug", "str", "string"), STR
)


def variables_of(rule: str) -> dict[str, Types]:
    """Return the type of each variable in a rule like `/posts/<int:number>`."""
    return {name: union(_CONVERTERS.get(kind, UNKNOWN)) for kind, name in _VARIABLE.findall(rule)}


def extra_values(program: Program, path: str, extra: Expression | None) -> dict[str, Types]:
    """Return the type of each item in the dict of further keywords that a route gives its view."""
    items = extra.items if extra else ()
    return {key: program.types_of(path, value) for key, value, _ in items}


def views_meant(program: Program, path: str, view: Expression) -> list[FunctionNode]:
    """Return the function that a route names, or the handlers of the class in `Page.as_view()`."""
    call = program.call_at(path, view)
    if not (call and call.name == "as_view" and call.context and call.context.receiver):
        return functions_meant(program, path, view)
    classes = program.classes_in(program.instances(path, call.context.receiver), path)
    names = (*HANDLERS, "dispatch", "dispatch_request")
    return [method for cls in classes for name in names for method in cls.method(name)]


def supply_all(view: FunctionNode, values: Mapping[str, Types]) -> Iterator[Supplied]:
    for name, types in values.items():
        yield from supply(view, name, types)
