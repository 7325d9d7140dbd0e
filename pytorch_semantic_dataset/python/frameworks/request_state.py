"""Starlette's `state` and Flask's `g`: what one part of an application puts there, another reads."""

import re
from collections import defaultdict
from collections.abc import Iterator

from ..inference.findings import Attribute, Cast, Finding, Framework, Visible
from ..inference.outline import Expression
from ..inference.program import Program
from ..inference.types import NONE, UNKNOWN, Type, union

_HOLDER = re.compile(r"starlette\.datastructures\.State|flask\.\w+\._AppCtxGlobals\w*")


def _find(program: Program) -> Iterator[Finding]:
    stored: dict[tuple[Type, str], list[Attribute]] = defaultdict(list)
    for path, outline in program.outlines.items():
        for name, position, receiver, value, _, into in outline.stores:
            if receiver and into == "attribute" and (holder := _holder(program, path, receiver)):
                stored[holder, name].append(
                    Attribute(name, program.types_of(path, value), position, path)
                )
    attributes = {
        key: own[0]._replace(types=union().union(*(one.types for one in own)))
        for key, own in stored.items()
    }
    for path, outline in program.outlines.items():
        for receiver, name in outline.reads:
            holder = _holder(program, path, receiver)
            attribute = attributes.get((holder, name)) if holder else None
            if holder and receiver.span and attribute and attribute.types - {UNKNOWN, NONE}:
                yield Visible(path, attribute.path or path)
                yield Cast(path, receiver.span, union(holder), [attribute])


def _holder(program: Program, path: str, receiver: Expression) -> Type | None:
    types = program.types_of(path, receiver)
    return min(types) if len(types) == 1 and _HOLDER.fullmatch(min(types).name) else None


FRAMEWORK = Framework(calls=("state.", "g."), find=_find)
