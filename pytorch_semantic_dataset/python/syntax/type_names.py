"""Type normalisation: write a type in one way, whether it comes from an analyzer or an annotation.

Unions are flat and sorted with None last, literals are widened to their class, and names lose their
module. So equal types give equal text, and share one description and one vector.

Analyzers give types as text that is not always Python, so this is a small recursive parser of its
own. Most functions return the *alternatives* of a type: the normalised types whose union it is.
Their `depth` counts the nesting so far.
"""

import re
from collections.abc import Callable
from functools import lru_cache

_OPENERS = ("(", "[", "{", "<")
_CLOSERS = (")", "]", "}", ">")
# Brackets and separators. Strings are matched too, so that those inside a string are passed over.
_STRUCTURE = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|->|[()\[\]{}<>,|&=:]""")
# What ty adds to a type, and a reader does not need.
_NOISE = re.compile(
    # The file and line, with which it tells two classes of one name apart.
    r" @ [^\n'\"]*?\.pyi?:\d+(?::\d+)?"
    # A variance or a qualifier.
    r"| \((?:in|co|contra|bi)variant\)"
    r"| \((?:Final|ClassVar|InitVar|ReadOnly|Required|NotRequired)[\w, ]*\)"
    # The underscore of a private type variable, and the function that any belongs to.
    r"|\b_+(?=[A-Za-z]\w*@\w)"
    r"|(?<=\w)@[\w.]+"
    # The star in `float*` and `complex*`.
    r"|(?<=float)\*|(?<=complex)\*"
)
_CALLABLE_PREFIX = re.compile(r"(?:async )?(?:def |bound method )")
_NEXT_OVERLOAD = re.compile(r"\n(?=(?:async )?def |bound method )")
_GENERIC = re.compile(r"(?:\w+\.)*(?P<name>\w+)\[(?P<arguments>.*)\]")
_DOTTED_NAME = re.compile(r"(?:(?:\w+|<locals of [^>]*>)\.)*(?P<name>\w+)")
_CLASS_OBJECT = re.compile(r"<(?:class|NewType pseudo-class|(?:\S+ )?special.form) '(?P<name>.*)'>")
_RENAMED = {
    "List": "list", "Dict": "dict", "Set": "set", "FrozenSet": "frozenset", "Tuple": "tuple",
    "type": "Type", "LiteralString": "str", "NoneType": "None", "ModuleType": "module",
}  # fmt: skip
# A class may be named like one of `typing`'s aliases. With this before its name, it keeps that name.
_OWN = "own."
_LIKE_AN_ALIAS = re.compile(
    r"(?<![\w.])(?P<qualifier>(?:\w+\.)*)(?P<name>List|Dict|Set|FrozenSet|Tuple)\b(?=(?P<bracket>\[)?)"
)
# These stand for their first argument.
_TRANSPARENT = ("Final", "ClassVar", "Annotated", "Required", "NotRequired", "Top", "Overload")
_UNKNOWN = "Unknown"
_LAST = {_UNKNOWN: 1, "None": 2}
# Whatever is nested deeper becomes "...".
_MAX_DEPTH = 12

# A value of such a type may be anything, and so may one of any union that holds it.
_ANYTHING = ("Unknown", "Any", "object", "...")
# These say nothing themselves, but leave the other members of a union their meaning.
_EMPTY = re.compile(
    r"Never|NoReturn|Union|Optional|Callable"
    # A signature that takes anything and gives anything is a bare `Callable`. In a union it has brackets.
    r"|\(?\((\.\.\.|\*\w+(: Any)?, \*\*\w+(: Any)?)\)( -> (Any|Unknown))?\)?"
)


@lru_cache(maxsize=2**16)
def normalise_type(raw: str) -> str | None:
    """Return a type in its normal form, or None if it says nothing.

    For example, `Optional[List[a.Box]]` and `None | list[Box]` both give `list[Box] | None`.
    """
    text = _NOISE.sub("", raw)
    if constructor := re.match(r"class (\w+)", text):
        return f"Type[{constructor[1]}]"
    if len(overloads := _NEXT_OVERLOAD.split(text)) > 1:
        text = f"Overload[{', '.join(overloads)}]"
    # A long signature comes with each parameter on a line of its own.
    text = re.sub(r"\(\s*\n\s*", "(", text)
    text = re.sub(r",?\s*\n\s*\)", ")", text)
    normal = _normalise(" ".join(text.split()), depth=0)
    return None if normal in (_UNKNOWN, "") else normal


@lru_cache(maxsize=2**16)
def normalise_inferred(raw: str) -> str | None:
    """Do the same for an analyzer's answer, in which a bare `List` is not `typing`'s."""
    return normalise_type(with_own_classes(raw, lambda name, _: name != "typing"))


def with_own_classes(text: str, is_own: Callable[[str, bool], bool]) -> str:
    """Return a type in which some names like `List` will stay as they are when it is normalised.

    `is_own` is given the first part of such a dotted name, and whether brackets follow the name.
    """

    def marked(match: re.Match[str]) -> str:
        first = match[0].partition(".")[0]
        return _OWN + match["name"] if is_own(first, bool(match["bracket"])) else match[0]

    return _LIKE_AN_ALIAS.sub(marked, text)


@lru_cache(maxsize=2**14)
def classes_of(raw: str) -> str:
    """Return a type as an analyzer wrote it, without the parts that have no say in its members.

    Those are type arguments, the values of literals, what narrowing has ruled out, and the
    unknown type that it began with.
    """
    classes = set()
    alternatives = split_top_level(raw, "|")
    for alternative in alternatives:
        is_group = alternative.startswith("(") and _matching_opener(alternative) == 0
        inside = alternative[1:-1] if is_group and alternative.endswith(")") else alternative
        parts = [part for part in split_top_level(inside, "&") if not part.startswith("~")]
        # In a union, ty passes over an alternative that is partly unknown.
        if len(alternatives) == 1:
            parts = [part for part in parts if part not in (_UNKNOWN, "Any")] or parts
        classes.add(" & ".join(map(_without_arguments, parts)))
    return " | ".join(sorted(classes))


def _without_arguments(text: str) -> str:
    generic = _GENERIC.fullmatch(text)
    if generic is None or generic["name"] in ("type", "Type", "Bottom", *_TRANSPARENT):
        return text
    if generic["name"] == "Literal":
        return normalise_type(text) or text
    # ty does not list an attribute to which an argument gives this type.
    if re.search(r"\bNever\b", generic["arguments"]):
        return text
    return text[: generic.end("name")]


def split_top_level(text: str, separator: str) -> list[str]:
    """Split a type at each separator that stands outside all brackets and quotes.

    A return type reaches to the end of the text, so no `|` or `&` after a `->` is split at.
    """
    if separator not in text:
        return [text.strip()]
    parts, start, depth = [], 0, 0
    for match in _STRUCTURE.finditer(text):
        token = match[0]
        if depth == 0 and token == separator:
            parts.append(text[start : match.start()].strip())
            start = match.end()
        elif depth == 0 and token == "->" and separator in ("|", "&"):
            break
        elif token in _OPENERS:
            depth += 1
        elif token in _CLOSERS:
            depth -= 1
    return [*parts, text[start:].strip()]


@lru_cache(maxsize=2**14)
def result_of(signature: str | None) -> str:
    """Return what follows the arrow of a signature, and "" for any other type."""
    is_signature = signature and len(split_top_level(signature, "|")) == 1
    return " -> ".join(split_top_level(signature, "->")[1:]) if signature and is_signature else ""


@lru_cache(maxsize=2**16)
def is_informative(type_name: str | None) -> bool:
    """Return whether a symbol with this normalised type counts as one "with a type".

    Only the top level is judged, so `list[Any]` counts, and `str | Any` does not.
    """
    if not type_name:
        return False
    members = split_top_level(type_name, "|")
    if any(member in _ANYTHING for member in members):
        return False
    return type_name == "None" or any(
        member != "None" and not _EMPTY.fullmatch(member) for member in members
    )


def as_words(module: str) -> str:
    """Return a module's name with "_" for each character that a qualified type cannot hold."""
    return re.sub(r"[^\w.]", "_", module)


def join_types(operator: str, types: list[str]) -> str:
    """Join types with " | " or " & ". A signature among several gets brackets around it."""
    if len(types) > 1:
        types = [f"({text})" if text.startswith("(") else text for text in types]
    return operator.join(types)


@lru_cache(maxsize=2**14)
def _normalise(text: str, depth: int) -> str:
    """Return the sorted union of a type's alternatives."""
    # `Unknown` stays beside a real type, which is then only a guess: the value may be anything.
    names = sorted(_alternatives(text, depth), key=lambda name: (_LAST.get(name, 0), name))
    return join_types(" | ", names)


def _alternatives(text: str, depth: int) -> set[str]:
    if depth > _MAX_DEPTH:
        return {"..."}
    parts = split_top_level(text, "|")
    # Which parts of a long union ty shows depends on what it saw before, so none is kept.
    if parts[-1].startswith("... omitted"):
        return {"Union"}
    return {name for part in parts for name in _single_type(part, depth + 1)}


def _single_type(text: str, depth: int) -> set[str]:
    """Return the alternatives of a type without a top-level `|`, which `Optional[int]` still has."""
    parts = split_top_level(text, "&")
    if len(parts) > 1:
        return {_intersection(parts, depth)}
    if not text or text.startswith(("~", "@Todo", "Divergent")) or text in _TRANSPARENT:
        return {_UNKNOWN}
    is_forward_reference = text[0] in "'\"" and text[-1] == text[0]
    if is_forward_reference:
        return _alternatives(text.strip("'\" "), depth)
    if text[0] == "<":
        return {_angle_form(text, depth)}
    if text[0] == "*":
        return {f"*{_normalise(text[1:], depth)}"}
    # pyrefly puts the type parameters of a nameless function before its brackets.
    is_generic_signature = text[0] == "[" and len(split_top_level(text, "->")) > 1
    if text[0] == "(" or _CALLABLE_PREFIX.match(text) or is_generic_signature:
        return _signature_or_group(text, depth)
    if text[0] == "[" and text[-1] == "]":
        return {f"[{', '.join(_arguments(text[1:-1], depth))}]"}
    if generic := _GENERIC.fullmatch(text):
        name = _OWN * text.startswith(_OWN) + generic["name"]
        return _generic(name, generic["arguments"], depth)
    if dotted := _DOTTED_NAME.fullmatch(text):
        name = dotted["name"]
        # Only `type[X]` becomes `Type[X]`. A bare `type` is the metaclass.
        return {name if name == "type" or text.startswith(_OWN) else _RENAMED.get(name, name)}
    return {text}


def _intersection(parts: list[str], depth: int) -> str:
    # What narrowing rules out, and its made-up protocols, are not types that a reader knows.
    kept = {_normalise(part, depth) for part in parts if not part.startswith(("~", "<Prot"))}
    known = sorted(kept - {_UNKNOWN, "Any"})
    return join_types(" & ", known) or min(kept, default=_UNKNOWN)


def _angle_form(text: str, depth: int) -> str:
    """Return the normal form of one of ty's types in angle brackets, like `<class 'int'>`."""
    if text.startswith("<module"):
        return "module"
    if class_object := _CLASS_OBJECT.fullmatch(text):
        return f"Type[{_normalise(class_object['name'], depth)}]"
    if text.startswith("<subclass of "):
        words = re.findall(r"(\w+)(?![\w.])", text.removeprefix("<subclass of "))
        return " & ".join(sorted(set(words) - {"and"}))
    if text.startswith("<super"):
        return "super"
    if text.startswith(("<method-wrapper", "<wrapper-descriptor")):
        return "Callable"
    return _UNKNOWN


def _generic(name: str, inside: str, depth: int) -> set[str]:
    """Return the alternatives of `name[inside]`."""
    # ty leaves out the end of a long one, where there may be any class. That becomes `Unknown`.
    if name == "Literal":
        return {literal_class(value) for value in split_top_level(inside, ",")}
    if name == "Overload":
        return {_any_overload(split_top_level(inside, ","), depth)}
    if name in _TRANSPARENT:
        return _alternatives(split_top_level(inside, ",")[0], depth)
    if name in ("Union", "Optional"):
        alternatives = {"None"} if name == "Optional" else set()
        for part in split_top_level(inside, ","):
            alternatives |= _alternatives(part, depth)
        return alternatives
    arguments = _arguments(inside, depth)
    # What `functools.wraps` returns is a function. This class exists only in its stub.
    if name == "_Wrapped" and len(arguments) == 4:
        name, arguments = "Callable", arguments[2:]
    if name == "Callable" and len(arguments) == 2:
        parameters, result = arguments
        return {f"({parameters.removeprefix('[').removesuffix(']')}) -> {result}"}
    # Only what a generator yields can be inferred, and its other arguments have defaults.
    if name in ("Generator", "AsyncGenerator") and arguments[1:] in (
        [_UNKNOWN],
        [_UNKNOWN, "None"],
    ):
        del arguments[1:]
    # `list[Unknown]` says no more than `list`.
    if set(arguments) <= {_UNKNOWN, "..."}:
        return _single_type(name, depth)
    return {f"{_RENAMED.get(name, name).removeprefix(_OWN)}[{', '.join(arguments)}]"}


def _any_overload(overloads: list[str], depth: int) -> str:
    """Return a signature that is true of all of a function's overloads."""
    signatures = {_normalise(overload, depth) for overload in overloads}
    if len(signatures) == 1:
        return signatures.pop()
    results = [result_of(signature) or _UNKNOWN for signature in signatures]
    result = _normalise(join_types(" | ", results), depth)
    return "Callable" if result == _UNKNOWN else f"(...) -> {result}"


def _arguments(inside: str, depth: int) -> list[str]:
    return [_normalise(part, depth) for part in split_top_level(inside, ",") if part]


def literal_class(value: str) -> str:
    if value in ("True", "False"):
        return "bool"
    if value.startswith(("'", '"')):
        return "str"
    if value.startswith(("b'", 'b"')):
        return "bytes"
    if value.lstrip("-").isdigit():
        return "int"
    enum_member = re.fullmatch(r"(?:\w+\.)*(?P<enum>\w+)\.\w+", value)
    return enum_member["enum"] if enum_member else _UNKNOWN


def _signature_or_group(text: str, depth: int) -> set[str]:
    """Return the alternatives of a signature like `def f(a) -> int`, or of a group like `(A & B)`."""
    head, *returns = split_top_level(text, "->")
    if not head.endswith(")"):
        return {_UNKNOWN}
    inside = head[_matching_opener(head) + 1 : -1]
    if not returns and head[0] == "(" and _is_group(inside):
        return _alternatives(inside, depth)
    parameters = [_parameter(part, depth) for part in split_top_level(inside, ",") if part]
    # ty puts a slash after the unnamed parameters of a Callable.
    if parameters[-1:] == ["/"] and not any(":" in parameter for parameter in parameters):
        parameters.pop()
    result = _normalise(" -> ".join(returns), depth)
    signature = f"({', '.join(parameters)})"
    if result != _UNKNOWN:
        return {f"{signature} -> {result}"}
    return {"Callable" if parameters == ["..."] else signature}


def _is_group(inside: str) -> bool:
    """Tell the inside of `(A & B)` from the parameters of a function whose result is unknown."""

    def has_any(*separators: str) -> bool:
        return any(len(split_top_level(inside, separator)) > 1 for separator in separators)

    if has_any(",", ":", "="):
        return False
    return inside.startswith("Overload[") or has_any("|", "&", "->")


def _matching_opener(text: str) -> int:
    """Return where the bracket that ends the text was opened."""
    opened, last = [], 0
    for match in _STRUCTURE.finditer(text):
        if match[0] == "(":
            opened.append(match.start())
        elif match[0] == ")" and opened:
            last = opened.pop()
    return last


@lru_cache(maxsize=2**14)
def _parameter(text: str, depth: int) -> str:
    """Return one parameter of a signature with its type normalised. It may be only a type."""
    declaration, *default = split_top_level(text, "=")
    name, *annotation = split_top_level(declaration, ":")
    if annotation:
        normal = _normalise(annotation[0], depth)
        # pyrefly writes a type for every parameter, even where it knows no more than the default.
        if _UNKNOWN in split_top_level(normal, "|"):
            return "=".join([name, *default])
        return " = ".join([f"{name}: {normal}", *default])
    is_only_a_type = not default and not re.fullmatch(r"[*/]*\w*", name)
    if is_only_a_type:
        return _normalise(name, depth)
    return "=".join([declaration, *default])
