"""What the repairs need to know of Jedi's values, and the one value that Jedi lacks.

Jedi infers a set of values, and what it cannot infer is simply missing from the set. That suits
completion, but as a type `1 if flag else other` would be plainly `int`. So wherever alternatives
are joined, one that nothing is known of is added as an `UnknownValue`.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from jedi.inference.base_value import Value, ValueSet, ValueWrapper
from jedi.inference.compiled import CompiledValueName, builtin_from_name
from jedi.inference.gradual.base import GenericClass
from jedi.inference.gradual.generics import TupleGenericManager
from jedi.inference.gradual.typing import ProxyTypingClassValue, TypingClassWithGenerics
from jedi.inference.lazy_value import LazyKnownValue

# Jedi's stand-ins for these forms of `typing` are not the built-in classes that they mean.
_BUILT_IN_FORMS = {"Tuple": "tuple", "Type": "type"}


class UnknownValue(Value):  # type: ignore[misc]
    """A value that may be anything. So may its members, its items and the result of calling it."""

    api_type = "instance"

    @property
    def name(self) -> Any:
        return CompiledValueName(self, "Unknown")

    def get_filters(self, *arguments: Any, **keywords: Any) -> Iterator[Any]:
        return iter(())

    def py__bool__(self) -> None:
        return None

    def py__class__(self) -> "UnknownValue":
        return self

    def py__mro__(self) -> list["UnknownValue"]:
        return [self]

    def py__iter__(self, contextualized_node: Any = None) -> Iterator[Any]:
        yield LazyKnownValue(self)

    def is_stub(self) -> bool:
        return False

    def _itself(self, *arguments: Any, **keywords: Any) -> Any:
        return ValueSet([self])

    py__call__ = py__getattribute__ = py__getitem__ = py__stop_iteration_returns = _itself


class LiteralClass(ValueWrapper):  # type: ignore[misc]
    """The class of a constant in `Literal[...]`. The constant only helps to choose an overload."""

    def __init__(self, constant: Any) -> None:
        super().__init__(constant.py__class__())
        self.constant = constant.get_safe_value(default=None)


def unknown(state: Any) -> Any:
    """Return the set that holds only the unknown value."""
    if UnknownValue not in state.memoize_cache:
        state.memoize_cache[UnknownValue] = UnknownValue(state, state.builtins_module.as_context())
    return ValueSet([state.memoize_cache[UnknownValue]])


def or_unknown(values: Any) -> Any:
    """Return the values and the unknown one. No values at all already say that nothing is known."""
    return values | unknown(next(iter(values)).inference_state) if values else values


def joined(alternatives: Iterable[Any]) -> Any:
    """Return the union of some sets of values, which is only a guess if one of them is empty."""
    sets = list(alternatives)
    values = ValueSet.from_sets(sets)
    return values if all(sets) else or_unknown(values)


def is_unknown(value: Any) -> bool:
    return isinstance(value, UnknownValue)


def is_none(value: Any) -> bool:
    return isinstance(value, Value) and value.is_compiled() and value.get_type_hint() == "None"


def is_ellipsis(value: Any) -> bool:
    return value.name.string_name in ("ellipsis", "EllipsisType")


def unless_placeholder(values: Any) -> Any:
    """Add the unknown value to a lone None, which holds the place for what other code puts there."""
    return or_unknown(values) if all(map(is_none, values)) else values


def class_name(cls: Any) -> str:
    """Return the name of a class itself, which for `typing.List` is `list`."""
    if isinstance(cls, ProxyTypingClassValue | TypingClassWithGenerics):
        return _BUILT_IN_FORMS.get(cls.py__name__()) or str(cls.py__name__())
    node = getattr(cls, "tree_node", None)
    return str(node.name.value if node and node.type == "classdef" else cls.name.string_name)


def ancestry(cls: Any) -> set[str]:
    """Return the names of a class and its bases. A class and its stub are two values of one name."""
    if class_name(cls) == "tuple":
        cls = builtin_from_name(cls.inference_state, "tuple")
    bases = cls.py__mro__() if hasattr(cls, "py__mro__") else [cls]
    return {"object", *map(class_name, bases)}


def is_instance(value: Any, cls: Any) -> bool:
    return class_name(cls) in ancestry(value.py__class__())


def built_in(state: Any, name: str, items: Any = None) -> Any:
    """Return any instance of a built-in class. A container may be given its items' values."""
    cls = builtin_from_name(state, name)
    if items:
        cls = GenericClass(cls, TupleGenericManager((items.py__class__(),)))
    return cls.execute_with_values()
