"""Mend the faults of Jedi's that would give a name a wrong definition, or a wrong or lost type."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from jedi.inference import flow_analysis, syntax_tree
from jedi.inference.base_value import NO_VALUES, HelperValueMixin, Value, ValueSet
from jedi.inference.compiled import CompiledValueName, builtin_from_name
from jedi.inference.context import AbstractContext, CompForContext, TreeContextMixin
from jedi.inference.gradual.typing import ProxyWithGenerics
from jedi.inference.lazy_value import LazyKnownValue
from jedi.inference.names import AnonymousParamName
from jedi.inference.value.function import BaseFunctionExecutionContext
from jedi.plugins import stdlib

# After this many steps in one scope, Jedi gives up there until its counts are cleared.
_STEP_LIMIT = 300
# Beside those counts, this key counts the results that were lost to the limit.
_CUT_SHORT = "cut short"
_CLAUSES = ("comp_for", "sync_comp_for", "comp_if")
_COMPREHENSION_HOLDERS = ("testlist_comp", "argument", "dictorsetmaker")

_Original = Callable[..., Any]

# These give a bool, whatever their operands are. Other comparisons may give an array.
_TESTS = ("is", "is not", "in", "not in")
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")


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
    wrap(TreeContextMixin, "create_context", _create_context)
    wrap(CompForContext, "__init__", _skip_classes)
    wrap(CompForContext, "infer_node", _infer_iterable_outside)
    wrap(syntax_tree, "infer_trailer", _infer_literal)
    stdlib._implemented["builtins"]["sum"] = _sum
    syntax_tree._infer_node_cached = _infer_and_remember


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Replace a function of a module or class by a wrapper, which gets the original first."""
    original = getattr(owner, name)
    setattr(owner, name, lambda *arguments, **keywords: wrapper(original, *arguments, **keywords))


def has_given_up(state: Any) -> bool:
    """Return whether Jedi's limit of steps has cost a result since its counts were last cleared."""
    return _CUT_SHORT in state.inferred_element_counts


def _infer_and_remember(context: Any, node: Any) -> Any:
    """Infer a node once, as Jedi does, and count each use of a result that the limit cut short."""
    state = context.inference_state
    counts = state.inferred_element_counts
    results = state.memoize_cache.setdefault(_infer_and_remember, {})
    key = context, node
    if key in results:
        values, is_cut_short = results[key]
    else:
        # This ends an inference that runs in a circle.
        results[key] = NO_VALUES, False
        losses_before = counts.get(_CUT_SHORT)
        values = syntax_tree._infer_node(context, node)
        # The built-ins have a limit of their own, which is out of reach.
        is_over_limit = counts[context.tree_node] > _STEP_LIMIT and not context.is_builtins_module()
        is_cut_short = is_over_limit or counts.get(_CUT_SHORT) != losses_before
        results[key] = values, is_cut_short
        # A name is cheap to look up again, when the question is about that name alone.
        if is_over_limit and node.type == "name":
            del results[key]
    if is_cut_short:
        counts[_CUT_SHORT] = counts.get(_CUT_SHORT, 0) + 1
    return values


def _infer_literal(original: _Original, context: Any, values: Any, trailer: Any) -> Any:
    """Read `Literal[0]` as `int`. Jedi would run the code of `typing`, and may get None."""
    bracket, inside = trailer.children[:2]
    if bracket != "[" or trailer.get_previous_leaf().value != "Literal":
        return original(context, values, trailer)
    items = inside.children[::2] if inside.type == "subscriptlist" else [inside]
    constants = ValueSet.from_sets(map(context.infer_node, items))
    return ValueSet(value if value.is_class() else value.py__class__() for value in constants)


def _sum(function: Any, arguments: Any, callback: Any) -> Any:
    """A sum is of its items' type. Jedi would take the first overload of `sum`, whatever they are."""
    given = [argument for _, argument in arguments.unpack()]
    items = given[0].infer().merge_types_of_iterate() if given else NO_VALUES
    # The classes lose the values of literals, which are not the sum's.
    classes = [
        builtin_from_name(function.inference_state, "int") if cls.py__name__() == "bool" else cls
        for cls in items.py__class__()
    ]
    return ValueSet(classes).execute_with_values()


# The scopes of comprehensions.


def _create_context(original: _Original, context: Any, node: Any) -> Any:
    """Return a node's context, in which it sees each `for` clause that runs before it."""
    around = [] if isinstance(context, CompForContext) else list(_comprehensions_around(node))
    if not around:
        return original(context, node)
    context = original(context, around[-1])
    for comprehension in reversed(around):
        is_in_element = node.start_pos < comprehension.children[-1].start_pos
        for loop in _loops(comprehension):
            _, target, _, iterable = loop.children[:4]
            is_in_target = target.start_pos <= node.start_pos < target.end_pos
            if is_in_element or is_in_target or node.start_pos >= iterable.end_pos:
                context = CompForContext(context, loop)
    return context


def _comprehensions_around(node: Any) -> Iterator[Any]:
    """Yield the comprehensions between a node and its statement or lambda, the innermost first."""
    while node := node.search_ancestor(*_COMPREHENSION_HOLDERS, "lambdef", "suite"):
        if node.type not in _COMPREHENSION_HOLDERS:
            return
        if node.children[-1].type in _CLAUSES:
            yield node


def _loops(comprehension: Any) -> Iterator[Any]:
    """Yield a comprehension's `for` clauses. Each clause is the last child of the one before."""
    clause = comprehension.children[-1]
    while clause.type in _CLAUSES:
        if clause.type == "sync_comp_for":
            yield clause
        clause = clause.children[-1]


def _skip_classes(original: _Original, context: Any, outside: Any, loop: Any) -> None:
    """A comprehension does not see the names of a class around it."""
    context.outside = outside
    while outside.is_class():
        outside = outside.parent_context
    original(context, outside, loop)


def _infer_iterable_outside(original: _Original, context: Any, node: Any) -> Any:
    """In `for x in x`, the iterable is evaluated before the variable exists."""
    is_iterable = node is context.tree_node.children[3]
    return context.outside.infer_node(node) if is_iterable else original(context, node)


# Unknown values. Jedi infers a set of values, and what it cannot infer is simply missing from the
# set. That suits completion, but as a type `1 if flag else other` would be plainly `int`. So wherever
# Jedi joins alternatives, one that it knows nothing of is added as an `UnknownValue`.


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
