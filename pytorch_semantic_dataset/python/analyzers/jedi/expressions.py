"""Mend what Jedi makes of operators, subscripts, containers and the forms of `typing`."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from jedi.inference import syntax_tree
from jedi.inference.arguments import ValuesArguments
from jedi.inference.base_value import NO_VALUES, ContextualizedNode, HelperValueMixin, ValueSet
from jedi.inference.compiled import builtin_from_name
from jedi.inference.gradual.base import DefineGenericBaseClass
from jedi.inference.gradual.generics import TupleGenericManager
from jedi.inference.gradual.stub_value import VersionInfo
from jedi.inference.gradual.type_var import TypeVar
from jedi.inference.gradual.typing import ProxyWithGenerics, Tuple
from jedi.inference.value import iterable

from .repairs import Original, wrap
from .values import (
    LiteralClass,
    ancestry,
    built_in,
    class_name,
    is_ellipsis,
    is_none,
    is_unknown,
    joined,
    or_unknown,
    unknown,
)

# These give a bool, whatever their operands are. Other comparisons may give an array.
_TESTS = ("is", "is not", "in", "not in")
# Each with its method, and the one that the right operand is asked for if that fails.
_COMPARISONS = {
    "==": ("__eq__", "__eq__"), "!=": ("__ne__", "__ne__"), "<": ("__lt__", "__gt__"),
    "<=": ("__le__", "__ge__"), ">": ("__gt__", "__lt__"), ">=": ("__ge__", "__le__"),
}  # fmt: skip
_METHODS = _COMPARISONS | {
    operator: (method, syntax_tree.reverse_operator_to_magic_method[operator])
    for operator, method in syntax_tree.operator_to_magic_method.items()
}
# Arithmetic on two of these gives the later one.
_NUMBERS = ("bool", "int", "float", "complex")
_SIGNS = {"-": "__neg__", "+": "__pos__", "~": "__invert__"}
# With more pairs of operands than this, a result is not worth its time.
_MAX_PAIRS = 36


@cache
def install() -> None:
    """Change Jedi for the whole process. Only the first call does anything."""
    wrap(syntax_tree, "_infer_node", _infer_node)
    wrap(syntax_tree, "_infer_comparison", _operation)
    wrap(syntax_tree, "infer_trailer", _trailer)
    wrap(syntax_tree, "check_tuple_assignments", _unpack)
    wrap(ProxyWithGenerics, "execute_annotation", _union)
    ValueSet.execute_annotation = _instances
    TupleGenericManager.is_homogenous_tuple = _ends_in_ellipsis
    # Jedi would forget the items of a tuple that is declared in a class.
    Tuple.py__get__ = lambda value, instance, class_value: ValueSet([value])
    syntax_tree.iterate_values = iterable.iterate_values = _items
    HelperValueMixin.merge_types_of_iterate = _items
    iterable.DictLiteralValue._dict_keys = lambda table: _entries(table, 0)
    iterable.DictLiteralValue._dict_values = lambda table: _entries(table, 1)


def _infer_node(original: Original, context: Any, node: Any) -> Any:
    values = original(context, node)
    if node.type == "test":
        return joined(map(context.infer_node, (node.children[0], node.children[-1])))
    if node.type in ("and_test", "or_test"):
        return _either(context, node)
    if node.type == "not_test" and not (len(values) == 1 and next(iter(values)).is_compiled()):
        return built_in(context.inference_state, "bool")
    if node.type == "factor":
        sign, operand = node.children
        return joined(_signed(sign.value, value) for value in context.infer_node(operand))
    if node.type in ("atom", "testlist_star_expr", "testlist") and _has_unpacking(node):
        return ValueSet.from_sets(built_in(one.inference_state, one.array_type) for one in values)
    return values


# Operators.


def _either(context: Any, node: Any) -> Any:
    """`and` and `or` give the operand that decides. Jedi would give the first unless it is constant."""
    deciding = node.type == "or_test"
    *earlier, last = node.children[::2]
    alternatives: list[Any] = []
    for operand in earlier:
        values = context.infer_node(operand) or unknown(context.inference_state)
        if {_truth(value) for value in values} == {deciding} and _is_constant(values):
            return joined([*alternatives, values])
        if possible := values.filter(lambda value: _truth(value) in (deciding, None)):
            alternatives.append(possible)
    return joined([*alternatives, context.infer_node(last)])


def _is_constant(values: Any) -> bool:
    """Return whether these are the outcome of a test of the version, which decides a stub's branch."""
    return all(value.is_compiled() and _number(value) == "bool" for value in values)


def _truth(value: Any) -> bool | None:
    """Return whether a value is true, or None if it may be either."""
    if value.is_compiled():
        return bool(value.py__bool__())
    may_be_false = is_unknown(value) or any(value.goto(name) for name in ("__bool__", "__len__"))
    return None if may_be_false else True


def _number(value: Any) -> str | None:
    """Return the name of a value's class if it is a built-in number."""
    name = value.name.string_name
    return name if name in _NUMBERS and value.api_type == "instance" else None


def _signed(sign: str, value: Any) -> Any:
    if name := _number(value):
        is_literal = sign == "-" and value.is_compiled() and name != "bool"
        if is_literal:
            return ValueSet([value.negate()])
        return built_in(value.inference_state, "int" if name == "bool" else name)
    return value.py__getattribute__(_SIGNS[sign]).execute_with_values()


def _operation(original: Original, context: Any, left: Any, operator: Any, right: Any) -> Any:
    """Jedi would ask only the left operand, make any comparison a bool, and else guess an operand."""
    state = context.inference_state
    symbol = getattr(operator, "value", operator)
    if symbol in _TESTS:
        return built_in(state, "bool")
    # Jedi takes a class's `metaclass=Meta` for an operation.
    if symbol not in _METHODS:
        return NO_VALUES
    if symbol == "|" and any(value.api_type == "class" for value in left | right):
        return joined([left, right])
    if any(isinstance(value, VersionInfo) for value in left):
        return original(context, left, operator, right)
    # None supports no arithmetic, so it is not what an operand is at that time.
    lefts, rights = (
        [value for value in side if symbol in ("==", "!=") or not is_none(value)]
        or list(unknown(state))
        for side in (left, right)
    )
    if len(lefts) * len(rights) > _MAX_PAIRS:
        return NO_VALUES
    return joined(_result(one, symbol, other) for one in lefts for other in rights)


def _result(left: Any, symbol: str, right: Any) -> Any:
    """Return the result of a binary operator on two values."""
    state = left.inference_state
    left_name, right_name = (class_name(value.py__class__()) for value in (left, right))
    if symbol == "%" and left_name in ("str", "bytes"):
        return built_in(state, left_name)
    if is_unknown(left) and is_unknown(right):
        return or_unknown(built_in(state, "bool")) if symbol in _COMPARISONS else NO_VALUES
    # The best guess is that the operands are alike.
    if is_unknown(left) or is_unknown(right):
        known = right if is_unknown(left) else left
        if symbol == "*" and _is_sequence(known):
            return _repeated(known)
        return or_unknown(_result(known, symbol, known))
    if symbol in _COMPARISONS:
        return _compared(left, symbol, right)
    if _number(left) and _number(right):
        is_fraction = symbol == "/" or (symbol == "**" and str(right.get_safe_value(0))[0] == "-")
        least = "float" if is_fraction else "bool" if symbol in "&|^" else "int"
        return built_in(state, max(left_name, right_name, least, key=_NUMBERS.index))
    if symbol == "*" and (_is_sequence(left) or _is_sequence(right)):
        sequence, count = (left, right) if _is_sequence(left) else (right, left)
        if _number(count):
            return _repeated(sequence)
    if symbol == "+" and left_name == right_name:
        if left_name == "str" and left.is_compiled() and right.is_compiled():
            return left.execute_operation(right, symbol)
        if left_name in ("list", "tuple"):
            return built_in(state, left_name, joined([_items(left), _items(right)]))
    method, reflected = _METHODS[symbol]
    # A built-in number leaves any other class to that class.
    if not _number(left) and (methods := left.py__getattribute__(method)):
        return methods.execute_with_values(right)
    return right.py__getattribute__(reflected).execute_with_values(left)


def _compared(left: Any, symbol: str, right: Any) -> Any:
    """Return a bool, unless one of the operands compares element by element."""
    for one, method, other in zip((left, right), _METHODS[symbol], (right, left), strict=True):
        if one.is_instance() and not one.get_root_context().is_builtins_module():
            results = one.py__getattribute__(method).execute_with_values(other)
            if any(not is_unknown(value) and _number(value) != "bool" for value in results):
                return results
    return built_in(left.inference_state, "bool")


def _is_sequence(value: Any) -> bool:
    return class_name(value.py__class__()) in ("list", "tuple", "str", "bytes")


def _repeated(sequence: Any) -> Any:
    name = class_name(sequence.py__class__())
    items = _items(sequence) if name in ("list", "tuple") else None
    # `[None] * size` is a list that is yet to be filled.
    is_empty = not items or all(map(is_none, items))
    return built_in(sequence.inference_state, name, None if is_empty else items)


# Containers.


def _items(container: Any, contextualized_node: Any = None, is_async: bool = False) -> Any:
    """Return all that a value yields, or that a set of them does."""
    if isinstance(container, ValueSet):
        parts = [
            _items(one, contextualized_node, is_async) for one in container if not is_none(one)
        ]
        return joined(parts)
    return joined(item.infer() for item in container.iterate(contextualized_node, is_async))


def _entries(table: Any, column: int) -> Any:
    return joined(
        table._defining_context.infer_node(row[column]) for row in table.get_tree_entries()
    )


def _has_unpacking(display: Any) -> bool:
    """Return whether a list, tuple, set or dict has a `*` or `**` item, which Jedi passes over."""
    inside = display.children[1] if display.type == "atom" else display
    is_list = inside.type in ("testlist_comp", "dictorsetmaker") or inside is display
    parts = inside.children if is_list else [inside]
    return any(part.type == "star_expr" or part == "**" for part in parts)


def _unpack(original: Original, name: Any, values: Any) -> Any:
    """Jedi counts from the front even after a starred target, and overlooks unknown items."""
    for index, targets in name.assignment_indexes():
        if isinstance(index, slice):
            return built_in(name.parent_context.inference_state, "list")
        is_after_star = any(part.type == "star_expr" for part in targets.children[: 2 * index])
        values = joined(
            _items(value) if is_after_star else _item_at(value, index, len(targets.children[::2]))
            for value in values
            if not is_none(value)
        )
    return values


def _item_at(value: Any, index: int, count: int) -> Any:
    items = list(value.iterate())
    is_in_order = len(items) >= count and all(item.max == 1 for item in items)
    return items[index].infer() if is_in_order else joined(item.infer() for item in items)


def _trailer(original: Original, context: Any, values: Any, trailer: Any) -> Any:
    bracket, inside = trailer.children[:2]
    if bracket == "[" and trailer.get_previous_leaf().value == "Literal":
        return _literal(context, inside)
    # None has no items and cannot be called, and its few members are seldom what is meant.
    owners = [value for value in values if not is_none(value)] or values
    results = []
    for owner in owners:
        if bracket == "[" and owner.api_type == "class":
            results.append(_specialised(context, owner, trailer))
        elif bracket == "[" and _is_slice(inside) and class_name(owner.py__class__()) == "tuple":
            results.append(built_in(context.inference_state, "tuple", _items(owner)))
        else:
            results.append(original(context, ValueSet([owner]), trailer))
    return joined(results)


def _is_slice(index: Any) -> bool:
    return bool(index == ":" or index.type == "subscript")


# The forms of `typing`.


def _literal(context: Any, inside: Any) -> Any:
    """Read `Literal[0]` as `int`. Jedi would run the code of `typing`, and may get None."""
    items = inside.children[::2] if inside.type == "subscriptlist" else [inside]
    constants = ValueSet.from_sets(map(context.infer_node, items))
    return ValueSet(
        value if value.is_class() or is_none(value) or is_unknown(value) else LiteralClass(value)
        for value in constants
    )


class _TypeArguments(iterable.SequenceLiteralValue):  # type: ignore[misc]
    """What stands in a generic class's brackets. Jedi would split `list[A | B]` into two lists."""

    def __init__(self, context: Any, inside: Any) -> None:
        iterable.Sequence.__init__(self, context.inference_state)
        self._defining_context, self.atom, self.array_type = context, inside, "tuple"

    def get_tree_entries(self) -> Any:
        return self.atom.children[::2] if self.atom.type == "subscriptlist" else [self.atom]


def _specialised(context: Any, generic: Any, trailer: Any) -> Any:
    """Return what a class, a generic alias or a part of one is with type arguments."""
    inside = trailer.children[1]
    if isinstance(generic, DefineGenericBaseClass | TypeVar):
        # The order of several variables is lost by now.
        variables = set(_type_variables(generic))
        is_simple = inside.type != "subscriptlist" and len(variables) <= 1
        given = (context.infer_node(inside) if is_simple else None) or unknown(
            context.inference_state
        )
        return generic.define_generics(dict.fromkeys(variables, given))
    if generic.is_class() and "Enum" in ancestry(generic):
        return generic.execute_with_values()
    arguments = ValueSet([_TypeArguments(context, inside)])
    return generic.py__getitem__(arguments, ContextualizedNode(context, trailer))


def _type_variables(form: Any, depth: int = 4) -> Iterator[str]:
    if isinstance(form, TypeVar):
        yield form.py__name__()
    elif isinstance(form, DefineGenericBaseClass) and depth:
        for argument in ValueSet.from_sets(form.get_generics()):
            yield from _type_variables(argument, depth - 1)


def _ends_in_ellipsis(generics: Any) -> bool:
    """Jedi forgets the dots of `tuple[T, ...]` once it has put a class for `T`."""
    return len(generics) == 2 and any(map(is_ellipsis, generics[1]))


def _instances(annotations: Any, context: Any) -> Any:
    """In `Any | None`, and in a union with a type variable, one part is unknown."""
    return joined(annotation.execute_annotation(context) for annotation in annotations)


def _union(original: Original, annotation: Any, context: Any) -> Any:
    """The same holds for `Optional[Any]`, and for a union with a class that is out of sight."""
    values = original(annotation, context)
    if annotation.name.string_name == "Type":
        return ValueSet.from_sets(map(_as_class, values))
    if annotation.name.string_name not in ("Optional", "Union"):
        return values
    is_whole = all(part.execute_annotation(context) for part in annotation.get_generics())
    return values if is_whole else or_unknown(values)


def _as_class(value: Any) -> Any:
    """The value of a `type[T]` is a class, and not the type variable."""
    if not isinstance(value, TypeVar):
        return ValueSet([value])
    metaclass = builtin_from_name(value.inference_state, "type")
    return value._get_classes() or metaclass.py__call__(ValuesArguments([]))
