"""Celery: a task that is bound gets itself as its first argument."""

from collections.abc import Iterator

from ..inference.findings import Finding, Framework, Supplied
from ..inference.program import Program
from ..inference.types import Type, union
from .reading import decorations, is_set

_DECORATORS = ("task", "shared_task")
_TASK = union(Type("celery.app.task.Task"))


def _find(program: Program) -> Iterator[Finding]:
    for function, call in decorations(program, _DECORATORS, "celery"):
        if is_set(call, "bind") and function.outline.parameters:
            base = call.keyword("base")
            task = program.instances(function.path, base) if base else _TASK
            yield Supplied(function, function.outline.parameters[0], task)


FRAMEWORK = Framework(calls=tuple(f"@{name}" for name in _DECORATORS), find=_find)
