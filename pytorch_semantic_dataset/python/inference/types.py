"""Types as values, read from the qualified text in which pyrefly writes them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from ..analyzers.hints import PREFIX
from ..syntax.type_names import literal_class, split_top_level

CALLABLE = "typing.Callable"
CLASS_OBJECT = "builtins.type"
# Type arguments that are nested deeper are left out, so a type cannot grow from round to round.
_MAX_DEPTH = 3
_SIGNATURE = re.compile(r"(?:def (?P<name>[\w.]+))?(?:\[.*?\])?\((?P<first>\w*)")
LAMBDA_MARK = f"{PREFIX}L"
_LAMBDA = re.compile(rf"{LAMBDA_MARK}\w+")
_GENERIC = re.compile(r"(?P<name>\w+(?:\.\w+)+)(?:\[(?P<arguments>.*)\])?")
_SAYS_NOTHING = ("typing.Any", "builtins.object", "types.ModuleType")


class Type(NamedTuple):
    """One alternative of a union.

    Attributes:
        name: The qualified name of its class, or "None" or "Unknown".
        arguments: Its type arguments. A callable has one, which is its result.
        function: For a callable, the qualified name of the function, if it is a known one.
        first_parameter: That function's first parameter that is not bound yet.
    """

    name: str
    arguments: tuple[frozenset["Type"], ...] = ()
    function: str = ""
    first_parameter: str = ""


# A union. It is empty if no value ever arrives.
Types = frozenset[Type]

NONE = Type("None")
UNKNOWN = Type("Unknown")
BOOL, INT, FLOAT, STR = (Type(f"builtins.{name}") for name in ("bool", "int", "float", "str"))
# These hold items of the type of their first argument.
_COLLECTIONS = re.compile(r"builtins\.(list|set|frozenset|dict)|typing\.(Iter|Seq|Gen|Coll)\w+")


@lru_cache(maxsize=2**18)
def parse_types(text: str, depth: int = 0) -> Types:
    """Return the alternatives of a type. Literals become their classes, and type variables unknown."""
    parts = split_top_level(text, "|")
    if len(parts) > 1:
        return frozenset().union(*(parse_types(part, depth) for part in parts))
    # A class with arguments, like `list[int]`, is the one class object that comes without its module.
    if text.startswith("type["):
        text = f"builtins.{text}"
    if text.startswith(CLASS_OBJECT):
        text = split_top_level(text, "&")[0]
    if text in ("None", "..."):
        return frozenset({Type(text)})
    if text in ("typing.Never", "typing.NoReturn"):
        return frozenset()
    if text.startswith("typing.Literal["):
        values = split_top_level(text.removeprefix("typing.Literal[")[:-1], ",")
        return frozenset(map(_class_of_literal, values))
    if signature := _SIGNATURE.match(text):
        head, *result = split_top_level(text, "->")
        if not result:
            return parse_types(text[1:-1], depth)
        results = (parse_types(" -> ".join(result), depth + 1),) if depth < _MAX_DEPTH else ()
        function = signature["name"] or "".join(_LAMBDA.findall(head)[-1:])
        return frozenset({Type(CALLABLE, results, function, signature["first"])})
    if text.startswith("Overload["):
        return frozenset({Type(CALLABLE)})
    text = text.replace("typing.LiteralString", "builtins.str")
    generic = _GENERIC.fullmatch(text)
    if generic is None or text in _SAYS_NOTHING:
        return frozenset({UNKNOWN})
    inside = generic["arguments"] if depth < _MAX_DEPTH else None
    arguments = split_top_level(inside, ",") if inside and inside != "()" else []
    parsed = tuple(parse_types(argument, depth + 1) for argument in arguments)
    return frozenset({Type(generic["name"], parsed)})


class Signature(NamedTuple):
    """The parameters that a caller can give.

    Attributes:
        parameters: Each name, with its stars, and its declared type.
        is_overload: Whether the analyzer chose it from several, perhaps for no better reason than
            that it comes first.
    """

    parameters: tuple[tuple[str, Types], ...] = ()
    is_overload: bool = False


@lru_cache(maxsize=2**14)
def parse_signature(text: str) -> Signature:
    """Return the signature of a callee of this type. It has no parameters if the text is none."""
    is_class = text.startswith(CLASS_OBJECT)
    signature = split_top_level(text, "&")[-1] if is_class else text
    start = _SIGNATURE.match(signature)
    if start is None or len(split_top_level(signature, "|")) > 1:
        return Signature()
    inside = split_top_level(signature, "->")[0][start.start("first") : -1]
    declarations = (split_top_level(part, "=")[0] for part in split_top_level(inside, ","))
    parameters = [part.partition(": ") for part in declarations if part != "/"]
    found = tuple((name, parse_types(declared)) for name, _, declared in parameters)
    has_receiver = is_class or start["first"] == "self"
    return Signature(found[1:] if has_receiver else found, not (is_class or start["name"]))


def union(*alternatives: Type) -> Types:
    return frozenset(alternatives)


def items_of(types: Iterable[Type]) -> Types:
    """Return what iterating over a value of these types gives."""
    items: set[Type] = set()
    for one in types:
        if one.name == "builtins.tuple" and one.arguments:
            items.update(*one.arguments)
        elif one.arguments and _COLLECTIONS.fullmatch(one.name):
            items |= one.arguments[0]
        elif one != NONE:
            items.add({"builtins.str": STR, "builtins.range": INT}.get(one.name, UNKNOWN))
    return frozenset(items - {Type("...")})


def qualified_text(types: Types) -> str:
    """Return a union as `parse_types` reads it."""

    def text_of(one: Type) -> str:
        if one.name == CALLABLE:
            return f"((...) -> {qualified_text(results_of([one]))})"
        arguments = ", ".join(map(qualified_text, one.arguments))
        return f"{one.name}[{arguments}]" if arguments else one.name

    return " | ".join(sorted(map(text_of, types))) or UNKNOWN.name


def results_of(types: Iterable[Type]) -> Types:
    """Return what calling a value of these types gives. That is unknown for all but functions."""
    results: set[Type] = set()
    for one in types:
        results |= one.arguments[0] if one.name == CALLABLE and one.arguments else {UNKNOWN}
    return frozenset(results)


def merged(types: Iterable[Type]) -> Types:
    """Return a union with each class once, so that `list[int] | list[str]` is `list[int | str]`."""
    by_name: dict[str, list[Type]] = defaultdict(list)
    for one in types:
        by_name[one.name].append(one)
    return frozenset(_merge_one_class(name, group) for name, group in by_name.items())


def _merge_one_class(name: str, group: list[Type]) -> Type:
    if len({len(one.arguments) for one in group}) > 1:
        return Type(name)
    columns = zip(*(one.arguments for one in group), strict=True)
    return Type(name, tuple(merged(frozenset().union(*column)) for column in columns))


def _class_of_literal(value: str) -> Type:
    name = literal_class(value)
    is_builtin = name in ("bool", "bytes", "int", "str")
    return Type(f"builtins.{name}" if is_builtin else value.rpartition(".")[0] or UNKNOWN.name)
