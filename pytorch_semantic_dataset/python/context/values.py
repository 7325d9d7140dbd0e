"""What an expression can refer to, and how Python's own collections pass their items on."""

from collections.abc import Sequence
from dataclasses import dataclass

from .entities import Entity

# These generic types stand for the first of their arguments that is known.
_TRANSPARENT = frozenset({
    "Annotated", "AsyncContextManager", "Awaitable", "ClassVar", "ContextManager", "Final",
    "Optional", "Union",
})  # fmt: skip
_SEQUENCES = frozenset({
    "asyncgenerator", "asynciterable", "asynciterator", "collection", "deque", "frozenset",
    "generator", "iterable", "iterator", "list", "mutablesequence", "orderedset", "sequence", "set",
})  # fmt: skip
_MAPPINGS = frozenset({"defaultdict", "dict", "mapping", "mutablemapping", "ordereddict"})


@dataclass(frozen=True, slots=True)
class Module:
    stem: str


@dataclass(frozen=True, slots=True)
class Class:
    binding: Entity


@dataclass(frozen=True, slots=True)
class Instance:
    binding: Entity


@dataclass(frozen=True, slots=True)
class Super:
    """What `super()` gives inside a class."""

    binding: Entity


@dataclass(frozen=True, slots=True)
class Function:
    binding: Entity
    receiver: "Value" = None


@dataclass(frozen=True, slots=True)
class Collection:
    """A list, set, iterator or mapping. `item` is a mapping's value."""

    item: "Value"
    key: "Value" = None
    is_mapping: bool = False


@dataclass(frozen=True, slots=True)
class Tuple:
    items: tuple["Value", ...]


Value = Module | Class | Instance | Super | Function | Collection | Tuple | None


def generic_value(name: str | None, arguments: Sequence[Value]) -> Value:
    """Return a value of one of Python's generic types, given a value of each argument's type."""
    if name is None or not arguments:
        return None
    first = arguments[0]
    if name in _TRANSPARENT:
        return next(filter(None, arguments), None)
    if name.lower() == "type":
        return Class(first.binding) if isinstance(first, Instance) else None
    if name.lower() == "tuple":
        return Tuple(tuple(arguments))
    if name.lower() in _MAPPINGS:
        return Collection(arguments[-1], first, is_mapping=True)
    return Collection(first) if name.lower() in _SEQUENCES else None


def item_of(whole: Value, index: int | None = None) -> Value:
    """Return what a subscript gives, or with an `index` what unpacking gives there."""
    if isinstance(whole, Tuple) and index is not None:
        return whole.items[index] if index < len(whole.items) else None
    if isinstance(whole, Class):
        # `Box[int]` is still the class.
        return whole
    return whole.item if isinstance(whole, Collection) else None


def loop_item(items: Value) -> Value:
    """Return what a loop over a value gives."""
    if isinstance(items, Tuple):
        return items.items[0]
    if isinstance(items, Collection):
        return items.key if items.is_mapping else items.item
    return None


def collection_method(collection: Collection, name: str) -> Value:
    """Return the result of calling a method of one of Python's collections."""
    results: dict[str, Value] = {
        "copy": collection,
        "items": Collection(Tuple((collection.key, collection.item))),
        "keys": Collection(collection.key),
        "values": Collection(collection.item),
        **dict.fromkeys(("get", "pop", "popleft", "setdefault"), collection.item),
    }
    return results.get(name)


def builtin_result(name: str, arguments: Sequence[Value]) -> Value:
    """Return the result of a built-in function that passes on the items of its arguments."""
    items = [loop_item(argument) for argument in arguments]
    if not items:
        return None
    if name == "next":
        return items[0]
    if name == "enumerate":
        return Collection(Tuple((None, items[0])))
    return Collection(Tuple(tuple(items)) if name == "zip" else items[0])
