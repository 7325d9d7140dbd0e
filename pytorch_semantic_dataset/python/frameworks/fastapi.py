"""FastAPI: a parameter without an annotation gets a part of the URL as it is, or a dependency's value."""

import re
from collections.abc import Iterator

from ..inference.findings import Cast, Explained, Finding, Framework, Supplied
from ..inference.outline import CallSite
from ..inference.program import Program
from ..inference.types import FLOAT, INT, STR, UNKNOWN, Type, Types, union
from .reading import (
    argument,
    converted_by,
    decorations,
    functions_meant,
    is_from,
    provided,
    supply,
    text_of,
)
from .views import HANDLERS

_ROUTES = (*HANDLERS, "api_route", "websocket")
_DEPENDING = ("Depends", "Security")
_VARIABLE = re.compile(r"\{(\w+)(?::(\w+))?\}")
_CONVERTERS = {
    "": STR,
    "str": STR,
    "path": STR,
    "int": INT,
    "float": FLOAT,
    "uuid": Type("uuid.UUID"),
}


def _find(program: Program) -> Iterator[Finding]:
    for function, call in decorations(program, _ROUTES, "fastapi"):
        for name, kind in _VARIABLE.findall(text_of(argument(call, 0, "path")) or ""):
            yield from supply(function, name, union(_CONVERTERS.get(kind, UNKNOWN)))
        # Nor is a query parameter converted to the type of its default.
        for parameter in function.outline.open_parameters:
            if parameter.default and parameter.default.known_type:
                yield Supplied(function, parameter, union(STR))
    for path, call, _ in program.calls_named(*_DEPENDING):
        if is_from(program, path, call, "fastapi"):
            yield Explained(path, call.callee)
    yield from _dependants(program)


def _dependants(program: Program) -> Iterator[Finding]:
    for function in program.functions:
        for parameter in function.outline.open_parameters:
            call = parameter.default and program.call_at(function.path, parameter.default)
            if call and call.context and call.name in _DEPENDING:
                types = _dependency(program, function.path, call)
                if UNKNOWN not in types:
                    yield Cast(function.path, call.context.span, types)
                    yield Supplied(function, parameter, types)


def _dependency(program: Program, path: str, call: CallSite) -> Types:
    dependency = argument(call, 0, "dependency")
    if dependency is None or not is_from(program, path, call, "fastapi"):
        return union(UNKNOWN)
    results = converted_by(program, path, dependency)
    is_resumable = any(
        one.outline.is_resumable for one in functions_meant(program, path, dependency)
    )
    return provided(results) if is_resumable else results


FRAMEWORK = Framework(calls=(*_DEPENDING, *(f"@{name}" for name in _ROUTES)), find=_find)
# Starlette's `TestClient` is typed as built on httpx2, and is built on httpx where that is missing.
WITH_HTTPX = Framework(
    overlays={"starlette.testclient": "import httpx\n"}, only_with="httpx", only_without="httpx2"
)
