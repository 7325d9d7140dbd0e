"""click: a command's parameters get the values of its options and arguments."""

import re
from collections.abc import Iterator

from ..inference.findings import Finding, Framework
from ..inference.outline import CallSite, Expression
from ..inference.program import Program
from ..inference.types import BOOL, CALLABLE, FLOAT, INT, NONE, STR, UNKNOWN, Type, Types, union
from .reading import (
    by_name,
    converted_by,
    decorations,
    has_hidden_keywords,
    is_set,
    origins,
    supply,
    supply_first,
    text_of,
    tuple_of,
)

_PACKAGES = ("click", "rich_click", "asyncclick", "cloup")
_CONTEXT = union(Type("click.core.Context"))
_TYPES = ("Choice", "DateTime", "File", "FloatRange", "IntRange", "Path")
# What click's own types give, by the names of their classes and of their instances.
_VALUES = by_name(
    {
        "STRING StringParamType Path": STR,
        "INT IntParamType IntRange": INT,
        "FLOAT FloatParamType FloatRange": FLOAT,
        "BOOL BoolParamType": BOOL,
        "UUID UUIDParameterType": Type("uuid.UUID"),
        "DateTime": Type("datetime.datetime"),
        "File": Type("typing.IO"),
    }
)


def _find(program: Program) -> Iterator[Finding]:
    for function, call in decorations(program, ("option", "argument"), *_PACKAGES):
        if name := _name(call):
            yield from supply(function, name, _Parameter(program, function.path, call).types())
    for function, _ in decorations(program, ("pass_context",), *_PACKAGES):
        # Each of these puts its own value first.
        if sum(name.startswith("pass_") for name in function.outline.decorators) == 1:
            yield from supply_first(function, _CONTEXT)


def _name(call: CallSite) -> str | None:
    """Return the keyword by which the function is given the value."""
    declared = [text_of(one) or "" for one in call.positional]
    if not declared or not all(declared):
        return None
    if call.name == "option" and (own := next(filter(str.isidentifier, declared), None)):
        return own
    flags = [re.split("[/;]", one)[0].strip() for one in declared]
    longest = max(flags, key=lambda flag: flag.startswith("--"))
    return longest.lstrip("-+").replace("-", "_").lower()


class _Parameter:
    """One call of `option` or `argument`."""

    def __init__(self, program: Program, path: str, call: CallSite) -> None:
        self._program, self._path, self._call = program, path, call
        default = call.keyword("default")
        self._default = program.types_of(path, default) if default else None

    def types(self) -> Types:
        call = self._call
        if has_hidden_keywords(call) or call.keyword("callback") or call.keyword("cls"):
            return union(UNKNOWN)
        if is_set(call, "count"):
            return union(INT)
        is_flag = is_set(call, "is_flag") or any("/" in str(one.literal) for one in call.positional)
        value = self._flag_value() if is_flag or call.keyword("flag_value") else self._value()
        nargs = call.keyword("nargs")
        if nargs and nargs.literal != "1" and not self._has_several_types():
            value = tuple_of(value)
        if is_set(call, "multiple"):
            return tuple_of(value)
        # Only `-1` is no plain number, and it gives an empty tuple.
        is_variadic = nargs is not None and nargs.literal is None
        return value if is_variadic or self._is_always_given(is_flag) else value | {NONE}

    def _is_always_given(self, is_flag: bool) -> bool:
        call = self._call
        if call.name == "argument" and not call.keyword("required") and self._default is None:
            return True
        if is_set(call, "required") or call.keyword("prompt"):
            return True
        if self._default is None:
            return is_flag and not call.keyword("flag_value")
        return NONE not in self._default and not any(one.name == CALLABLE for one in self._default)

    def _flag_value(self) -> Types:
        if self._call.keyword("type"):
            return self._value()
        value = self._call.keyword("flag_value")
        return self._program.types_of(self._path, value) if value else union(BOOL)

    def _has_several_types(self) -> bool:
        kind = self._call.keyword("type")
        return kind is not None and bool(kind.items)

    def _value(self) -> Types:
        if kind := self._call.keyword("type"):
            if kind.items:
                parts = tuple(self._converted(item.value) for item in kind.items)
                return union(Type("builtins.tuple", parts))
            return self._converted(kind)
        # Without a type, click goes by the default, or by its first item.
        found: set[Type] = set()
        for one in self._default or {STR}:
            is_sequence = one.name in ("builtins.list", "builtins.tuple") and one.arguments
            for item in one.arguments[0] if is_sequence else [one]:
                is_kept = item in (BOOL, INT, FLOAT, UNKNOWN) or item.name == "builtins.tuple"
                found.add(item if is_kept else STR)
        return frozenset(found or {STR})

    def _converted(self, kind: Expression) -> Types:
        program, path = self._program, self._path
        call = program.call_at(path, kind)
        names = origins(program, path, call.callee if call else kind)
        own = {name.rpartition(".")[2] for name in names if name.partition(".")[0] in _PACKAGES}
        if not own:
            return converted_by(program, path, kind)
        if call and own == {"Choice"} and call.positional:
            choices = call.positional[0]
            is_text = choices.items and all(text_of(item.value) for item in choices.items)
            seen = {one.arguments[:1] for one in program.types_of(path, choices)}
            return union(STR if is_text or seen == {(union(STR),)} else UNKNOWN)
        if call and (path_type := call.keyword("path_type")):
            return converted_by(program, path, path_type)
        # A `Path` that is made elsewhere may have a `path_type`.
        if call is None and own == {"Path"}:
            return union(UNKNOWN)
        return frozenset(_VALUES.get(name, UNKNOWN) for name in own)


FRAMEWORK = Framework(calls=("@option", "@argument", "@pass_context", *_TYPES), find=_find)
