"""Decide a symbol's type, from what its definition declares and what the analyzer inferred."""

import re
from typing import NamedTuple

from ..analyzers.resolver import NO_VALUE
from ..syntax.definitions import SELF_TYPED_KINDS, Definition
from ..syntax.excerpts import shorten, without_string_values
from ..syntax.type_names import (
    is_informative,
    normalise_inferred,
    normalise_type,
    result_of,
    split_top_level,
)

ANNOTATION, INFERRED = "annotation", "inferred"

# Python raises an error if these methods return anything else.
_REQUIRED_RESULTS = {
    "__bool__": "bool", "__bytes__": "bytes", "__float__": "float", "__format__": "str",
    "__hash__": "int", "__index__": "int", "__int__": "int", "__len__": "int", "__repr__": "str",
    "__str__": "str",
}  # fmt: skip
_LITERAL = re.compile(r"\bLiteral\[")
_TYPE_VARIABLE = re.compile(r"\w+ = (?:\w+\.)*(TypeVar|ParamSpec|TypeVarTuple)\(")
# An inferred result of these types is not worth showing. `Never` is what an abstract method gives.
_NO_RESULTS = ("", "Any", "Unknown | None", "Never", "NoReturn", "Coroutine")


class SymbolType(NamedTuple):
    """The `type` and the `type_origin` of a symbol."""

    text: str | None = None
    origin: str | None = None


def lacks_result(definition: Definition) -> bool:
    """Return whether this is a function or a property's getter without a return annotation."""
    if definition.kind == "property":
        return definition.declared_type is None and definition.first_variant is None
    is_function = definition.kind in ("function", "method")
    # An analyzer would give the result of only one of the overloads.
    return is_function and not definition.has_overloads and not result_of(definition.declared_type)


def symbol_type(
    definition: Definition | None, raw_type: str | None, *, is_at_definition: bool = False
) -> SymbolType:
    """Return the inferred type, unless the one that the definition declares says more.

    Args:
        definition: What the identifier refers to, if that is known.
        raw_type: The identifier's type as the analyzer wrote it, if it gave one.
        is_at_definition: Whether the identifier is the name in the defining statement itself.
    """
    inferred = normalise_inferred(raw_type) if raw_type and raw_type != NO_VALUE else None
    # An analyzer does not say which file a default comes from, and it may be a private one.
    inferred = inferred and without_string_values(inferred)
    if definition is None:
        return _typed(inferred, INFERRED)
    if definition.kind in SELF_TYPED_KINDS:
        return _own_type(definition, inferred)
    if definition.kind == "property" and is_at_definition:
        inferred = _inferred_result(definition, inferred)
    # On the class, and not on an instance, a property's type is just `property`.
    elif definition.kind == "property" and inferred == "property":
        inferred = None
    annotated = normalise_type(definition.declared_type) if definition.declared_type else None
    if definition.is_type_alias:
        # The values are all that an alias of a `Literal` is about.
        has_values = _LITERAL.search(definition.declared_type or "")
        return _typed(definition.declared_type if has_values else annotated, ANNOTATION)
    # Analyzers give the type that a type variable stands for, each in its own way.
    if declaration := _TYPE_VARIABLE.match(definition.text):
        return _typed(declaration[1], INFERRED)
    if annotated is None:
        return _typed(inferred, INFERRED)
    # Jedi forgets the type arguments of `names: list[str] = []`.
    is_vague = inferred is None or "Unknown" in split_top_level(inferred, "|")
    # In `user: User | None = None`, the first value says nothing of what the name is for.
    is_placeholder = is_at_definition and inferred == "None"
    if is_vague or is_placeholder or annotated.startswith(f"{inferred}["):
        return _typed(annotated, ANNOTATION)
    return _typed(inferred, ANNOTATION)


def _own_type(definition: Definition, inferred: str | None) -> SymbolType:
    """Return the type of a class, a module or a function, whose parameters stay as written."""
    declared = definition.declared_type
    if definition.kind in ("class", "module") or declared is None:
        return _typed(declared, None)
    if result_of(declared):
        return _typed(declared, ANNOTATION)
    # A signature with a syntax error may lack its closing bracket.
    if declared.endswith(")") and (result := _inferred_result(definition, inferred)):
        return _typed(f"{declared} -> {result}", INFERRED)
    parameters = split_top_level(declared[1:-1], ",")
    is_annotated = any(len(split_top_level(part, ":")) > 1 for part in parameters)
    return _typed(declared, ANNOTATION if is_annotated else None)


def _inferred_result(definition: Definition, signature: str | None) -> str | None:
    """Return what a function's return annotation would be, given the signature inferred for it."""
    if signature is None:
        return None
    result = result_of(signature)
    if definition.text.startswith("async ") and result.startswith("Coroutine["):
        result = split_top_level(result.removeprefix("Coroutine[")[:-1], ",")[-1]
    if definition.kind == "method" and not is_informative(result):
        result = _REQUIRED_RESULTS.get(definition.name, result)
    return None if result in _NO_RESULTS else result


def _typed(text: str | None, origin: str | None) -> SymbolType:
    return SymbolType(shorten(text), origin) if text else SymbolType()
