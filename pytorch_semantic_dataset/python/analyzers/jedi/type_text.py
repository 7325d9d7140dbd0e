"""Write Jedi's values as a type, which then goes through type normalisation like any other.

Jedi infers *values*, such as an instance of a class, and its public API gives only their class names.
"""

import re
from collections.abc import Iterable
from itertools import islice
from typing import Any

from jedi.inference.gradual import typing
from jedi.inference.gradual.type_var import TypeVar
from jedi.inference.value.iterable import FakeList
from jedi.plugins.stdlib import EnumInstance

from ...syntax.type_names import join_types
from .values import class_name, is_ellipsis, is_none, is_unknown, joined

_UNKNOWN = "Unknown"
# Type arguments that are nested deeper are left out.
_MAX_DEPTH = 3
# About this many elements of a literal are looked at for its element type.
_MAX_ELEMENTS = 8


class TypeWriter:
    """Writes the types of one name."""

    def __init__(self, leaf: Any) -> None:
        self._leaf = leaf

    def union(self, values: Iterable[Any], depth: int = 0, *, as_annotation: bool = False) -> str:
        """Return the union of the values' types. In an annotation, a class stands for its instances."""
        write = self._meaning if as_annotation else self._type
        return join_types(" | ", sorted({write(value, depth) for value in values})) or _UNKNOWN

    def _type(self, value: Any, depth: int) -> str:
        """Return the type that a value has."""
        # Jedi stands a made-up sequence in for the view that `items()` gives of a written-out dict.
        if is_unknown(value) or isinstance(value, FakeList):
            return _UNKNOWN
        if value.is_module() or value.is_namespace():
            return "module"
        if is_none(value):
            return "None"
        if value.api_type == "function":
            return _signature(value)
        if isinstance(value, TypeVar):
            return "TypeVar"
        if value.api_type == "class":
            if value.name.string_name in typing.IGNORE_ANNOTATION_PARTS:
                return "_SpecialForm"
            return f"Type[{self._generic(_name(value), value, depth)}]"
        if isinstance(value, EnumInstance):
            return _name(value._cls)
        if isinstance(value, typing.Callable):
            return self._callable(value.py__class__(), depth)
        if arguments := self._display_arguments(value, depth):
            return _name(value) + arguments
        cls = value.py__class__() if isinstance(value, typing.Tuple) else None
        return self._generic(_name(value), cls or getattr(value, "class_value", value), depth)

    def _meaning(self, annotation: Any, depth: int) -> str:
        """Return the type that a value stands for in an annotation."""
        if isinstance(annotation, TypeVar):
            name = annotation.py__name__()
            return name.lstrip("_") if self._is_in_scope(name) else _UNKNOWN
        if annotation.api_type != "class":
            is_itself = is_none(annotation) or is_ellipsis(annotation)
            return self._type(annotation, depth) if is_itself else _UNKNOWN
        name = _name(annotation)
        if name == "Callable":
            return self._callable(annotation, depth)
        # Jedi gives these as the classes of functions and methods.
        if name in ("FunctionType", "MethodType"):
            return "Callable"
        if name in ("Union", "Optional") and depth >= _MAX_DEPTH:
            return _UNKNOWN
        return self._generic(name, annotation, depth)

    def _is_in_scope(self, variable: str) -> bool:
        """Return whether a header around the name has this type variable, which is else unsolved."""
        scope = self._leaf
        while scope := scope.search_ancestor("funcdef", "classdef"):
            header = "".join(part.get_code() for part in scope.children[:-1])
            if variable in re.findall(r"\w+", header):
                return True
        return False

    def _generic(self, name: str, cls: Any, depth: int) -> str:
        """Return a name with the type arguments of a class, if it has any."""
        if depth >= _MAX_DEPTH or not hasattr(cls, "get_generics"):
            return name
        arguments = self._arguments(cls.get_generics(), depth)
        # The built-in class has one argument for all items, and only that of `typing` has one each.
        if (
            name == "tuple"
            and len(arguments) == 1
            and not isinstance(cls, typing.ProxyWithGenerics)
        ):
            arguments.append("...")
        return name + _bracket(arguments)

    def _callable(self, form: Any, depth: int) -> str:
        generics: Any = form.get_generics() if hasattr(form, "get_generics") else ()
        if depth >= _MAX_DEPTH or len(generics) != 2:
            return "Callable"
        lists = [value for value in generics[0] if value.array_type == "list"]
        parameters = ["..."]
        if len(lists) == 1:
            parameters = self._arguments((item.infer() for item in lists[0].py__iter__()), depth)
        (result,) = self._arguments(generics[1:], depth)
        return f"Callable[[{', '.join(parameters)}], {result}]"

    def _display_arguments(self, value: Any, depth: int) -> str:
        """Return the bracketed type arguments of a list, set, tuple or dict that is written out."""
        container = getattr(value, "array_type", None)
        if container is None or not hasattr(value, "_get_generics") or depth >= _MAX_DEPTH:
            return ""
        if container == "dict":
            return _bracket([self.union(one, depth + 1) for one in value.get_mapping_item_values()])
        elements = [item.infer() for item in islice(value.py__iter__(), _MAX_ELEMENTS + 1)]
        is_written_tuple = container == "tuple" and hasattr(value, "atom")
        if is_written_tuple and len(elements) <= _MAX_ELEMENTS:
            return _bracket([self.union(element, depth + 1) for element in elements])
        union = self.union(joined(elements), depth + 1)
        return _bracket([union, "..."] if container == "tuple" else [union])

    def _arguments(self, arguments: Iterable[Any], depth: int) -> list[str]:
        return [self.union(values, depth + 1, as_annotation=True) for values in arguments]


def _name(value: Any) -> str:
    if is_ellipsis(value):
        return "..."
    name = class_name(value) if value.api_type == "class" else str(value.name.string_name)
    return "None" if name == "NoneType" else name


def _signature(function: Any) -> str:
    """Return a function's signature without its name, or `Callable` if it has several."""
    signatures = {signature.to_string() for signature in function.get_signatures()}
    if len(signatures) != 1:
        return "Callable"
    signature = "(" + signatures.pop().partition("(")[2]
    # Without a result, `(item)` in a union's brackets would be read as a parameter.
    return f"{signature} -> {_UNKNOWN}" if signature.endswith(")") else signature


def _bracket(arguments: list[str]) -> str:
    """Return type arguments in their brackets, or an empty string if none of them is known."""
    return f"[{', '.join(arguments)}]" if set(arguments) - {_UNKNOWN, "..."} else ""
