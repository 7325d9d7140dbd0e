"""Write Jedi's inferred values as types, with their type arguments.

Jedi infers *values*, such as an instance of a class, and its public API gives only their class
names. The text that is made here goes through type normalisation like any other.
"""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from ...syntax.type_names import join_types
from .unknown import UnknownValue

# Type arguments that are nested deeper are left out.
_MAX_DEPTH = 3
# About this many elements of a literal are looked at for its element type.
_MAX_ELEMENTS = 8
_RENAMED = {"NoneType": "None", "ellipsis": "...", "EllipsisType": "..."}


def type_of_values(values: Iterable[Any], depth: int = 0, *, as_annotation: bool = False) -> str:
    """Return the union of the values' types. In an annotation, a class stands for its instances."""
    types = {_type_of(value, depth, as_annotation) for value in values}
    return join_types(" | ", sorted(types)) or "Unknown"


def _type_of(value: Any, depth: int, as_annotation: bool) -> str:
    if isinstance(value, UnknownValue):
        return "Unknown"
    if value.is_module() or value.is_namespace():
        return "module"
    if value.is_compiled() and value.get_type_hint() == "None":
        return "None"
    if value.api_type == "function":
        return _signature(value)
    if value.is_class():
        name = _name(value) + _generic_arguments(value, depth)
        return name if as_annotation else f"Type[{name}]"
    if as_annotation:
        # This is a form like `Optional[int]`, of which Jedi can make the instances.
        instances = value.execute_annotation(None) if depth < _MAX_DEPTH else ()
        return type_of_values(instances, depth + 1) if instances else _name(value)
    # This is such a form outside an annotation.
    if value.api_type == "class":
        return f"Type[{_name(value)}{_generic_arguments(value, depth)}]"
    return _name(value) + (_literal_arguments(value, depth) or _generic_arguments(value, depth))


def _name(value: Any) -> str:
    name = str(value.name.string_name)
    return _RENAMED.get(name, name)


def _signature(function: Any) -> str:
    """Return a function's signature without its name. Of several, the first by the alphabet."""
    signatures = [signature.to_string() for signature in function.get_signatures()]
    return "(" + min(signatures).partition("(")[2] if signatures else "Callable"


def _literal_arguments(value: Any, depth: int) -> str:
    """Return the bracketed type arguments of a list, set, tuple or dict that is written out."""
    container = getattr(value, "array_type", None)
    if container is None or not hasattr(value, "_get_generics") or depth >= _MAX_DEPTH:
        return ""
    if container == "dict":
        return _bracket(_annotations(value._get_generics(), depth))
    first_elements = islice(value.py__iter__(), _MAX_ELEMENTS + 1)
    types = [type_of_values(element.infer(), depth + 1) for element in first_elements]
    if container == "tuple" and len(types) <= _MAX_ELEMENTS:
        return _bracket(types)
    union = " | ".join(types) or "Unknown"
    return _bracket([union, "..."] if container == "tuple" else [union])


def _generic_arguments(value: Any, depth: int) -> str:
    """Return the bracketed type arguments of a generic class, or of an instance of one."""
    generic = value if value.is_class() else getattr(value, "class_value", value)
    if depth >= _MAX_DEPTH or not hasattr(generic, "get_generics"):
        return ""
    return _bracket(_annotations(generic.get_generics(), depth))


def _annotations(arguments: Iterable[Any], depth: int) -> list[str]:
    return [type_of_values(values, depth + 1, as_annotation=True) for values in arguments]


def _bracket(arguments: list[str]) -> str:
    """Return type arguments in their brackets, or an empty string if none of them is known."""
    return f"[{', '.join(arguments)}]" if set(arguments) - {"Unknown", "..."} else ""
