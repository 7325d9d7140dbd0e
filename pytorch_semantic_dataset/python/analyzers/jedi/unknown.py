"""Make Jedi say when it knows only some of an expression's possible values.

Jedi infers a set of values, and what it cannot infer is simply missing from the set. That suits
completion, but as a type `1 if flag else other` would be plainly `int`. So wherever Jedi joins
alternatives, one that it knows nothing of is added as an `UnknownValue`.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from jedi.inference import flow_analysis, syntax_tree
from jedi.inference.base_value import HelperValueMixin, Value, ValueSet
from jedi.inference.compiled import CompiledValueName, builtin_from_name
from jedi.inference.context import AbstractContext
from jedi.inference.gradual.typing import ProxyWithGenerics
from jedi.inference.lazy_value import LazyKnownValue
from jedi.inference.names import AnonymousParamName
from jedi.inference.value.function import BaseFunctionExecutionContext

_Original = Callable[..., Any]

# These give a bool, whatever their operands are. Other comparisons may give an array.
_TESTS = ("is", "is not", "in", "not in")
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")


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


@cache
def install() -> None:
    """Change Jedi for the whole process. Only the first call does anything."""
    wrap(AnonymousParamName, "infer", _parameter)
    wrap(AbstractContext, "py__getattribute__", _variable)
    HelperValueMixin.py__getattribute__ = _attribute
    wrap(BaseFunctionExecutionContext, "get_return_values", _returned)
    wrap(ProxyWithGenerics, "execute_annotation", _union)
    wrap(syntax_tree, "_infer_comparison", _operation)
    wrap(syntax_tree, "_infer_node", _conditional)


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Replace a function of a module or class by a wrapper, which gets the original first."""
    original = getattr(owner, name)
    setattr(owner, name, lambda *arguments, **keywords: wrapper(original, *arguments, **keywords))


def _or_unknown(values: Any, state: Any) -> Any:
    """Return the values and the unknown one. No values at all already say that nothing is known."""
    if not values:
        return values
    if UnknownValue not in state.memoize_cache:
        state.memoize_cache[UnknownValue] = UnknownValue(state, state.builtins_module.as_context())
    return values | ValueSet([state.memoize_cache[UnknownValue]])


def _parameter(original: _Original, name: Any) -> Any:
    """A parameter's default is only one of its values."""
    values = original(name)
    if values and name.default_node is not None and not name.infer_annotation():
        return _or_unknown(values, name.parent_context.inference_state)
    return values


def _variable(
    original: _Original,
    context: Any,
    name_or_str: Any,
    name_context: Any = None,
    position: Any = None,
    analysis_errors: bool = True,
) -> Any:
    # Jedi is going through the items of a loop, and has given the name a value of its own.
    if context.predefined_names:
        return original(context, name_or_str, name_context, position, analysis_errors)
    values = _bound_values(context.goto(name_or_str, position), context.inference_state)
    return values or context._check_for_additional_knowledge(name_or_str, name_context, position)


def _attribute(
    value: Any,
    name_or_str: Any,
    name_context: Any = None,
    position: Any = None,
    analysis_errors: bool = True,
) -> Any:
    names = value.goto(name_or_str, name_context or value, analysis_errors)
    values = _bound_values(names, value.inference_state)
    return values or value.py__getattribute__alternatives(
        getattr(name_or_str, "value", name_or_str)
    )


def _bound_values(names: list[Any], state: Any) -> Any:
    """Return the values of all of a name's bindings. An annotation vouches for those unknown."""
    inferred = [name.infer() for name in names]
    values = ValueSet.from_sets(inferred)
    if not values or all(inferred):
        return values
    statements = [name.tree_name and name.tree_name.get_definition() for name in names]
    is_annotated = any(
        statement and statement.type == "expr_stmt" and statement.children[1].type == "annassign"
        for statement in statements
    )
    # A `global` statement has no definition, and neither it nor `del` gives a value.
    is_partial = any(
        statement and statement.type != "del_stmt" and not found
        for statement, found in zip(statements, inferred, strict=True)
    )
    return _or_unknown(values, state) if is_partial and not is_annotated else values


def _returned(original: _Original, execution: Any, check_yields: bool = False) -> Any:
    values = original(execution, check_yields=check_yields)
    function = execution.tree_node
    if not values or check_yields or function.type == "lambdef" or function.annotation:
        return values
    for statement in function.iter_return_stmts():
        reach = flow_analysis.reachability_check(execution, function, statement)
        has_value = reach is not flow_analysis.UNREACHABLE and statement.type == "return_stmt"
        if has_value and not execution.infer_node(statement.children[1]):
            return _or_unknown(values, execution.inference_state)
        if reach is flow_analysis.REACHABLE:
            break
    return values


def _union(original: _Original, annotation: Any, context: Any) -> Any:
    """In `Optional[Any]`, and in a union with a class that is out of sight, one part is unknown."""
    values = original(annotation, context)
    if annotation.name.string_name not in ("Optional", "Union"):
        return values
    if all(part.execute_annotation(context) for part in annotation.get_generics()):
        return values
    return _or_unknown(values, annotation.inference_state)


def _operation(original: _Original, context: Any, left: Any, operator: Any, right: Any) -> Any:
    """Where one operand is unknown, Jedi takes the other's type for the result's."""
    state = context.inference_state
    known = [
        side.filter(lambda value: not isinstance(value, UnknownValue)) for side in (left, right)
    ]
    if all(known) and known == [left, right]:
        return original(context, left, operator, right)
    if operator in _TESTS or operator in _COMPARISONS:
        truth = builtin_from_name(state, "bool").execute_with_values()
        return truth if operator in _TESTS else _or_unknown(truth, state)
    values = original(context, known[0], operator, known[1])
    is_formatting = operator == "%" and {value.name.string_name for value in left} == {"str"}
    return values if is_formatting else _or_unknown(values, state)


def _conditional(original: _Original, context: Any, node: Any) -> Any:
    values = original(context, node)
    if values and node.type == "test":
        branches = node.children[0], node.children[-1]
        if not all(map(context.infer_node, branches)):
            return _or_unknown(values, context.inference_state)
    return values
