"""Mend the faults of Jedi's that would give a name a wrong definition, or lose its type unnoticed."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from jedi.inference import syntax_tree
from jedi.inference.base_value import NO_VALUES, ValueSet
from jedi.inference.compiled import builtin_from_name
from jedi.inference.context import CompForContext, TreeContextMixin
from jedi.plugins import stdlib

from .unknown import wrap

# After this many steps in one scope, Jedi gives up there until its counts are cleared.
_STEP_LIMIT = 300
# Beside those counts, this key counts the results that were lost to the limit.
_CUT_SHORT = "cut short"
_CLAUSES = ("comp_for", "sync_comp_for", "comp_if")
_COMPREHENSION_HOLDERS = ("testlist_comp", "argument", "dictorsetmaker")


@cache
def install() -> None:
    """Change Jedi for the whole process. Only the first call does anything."""
    wrap(TreeContextMixin, "create_context", _create_context)
    wrap(CompForContext, "__init__", _skip_classes)
    wrap(CompForContext, "infer_node", _infer_iterable_outside)
    wrap(syntax_tree, "infer_trailer", _infer_literal)
    stdlib._implemented["builtins"]["sum"] = _sum
    syntax_tree._infer_node_cached = _infer_and_remember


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


def _infer_literal(original: Callable[..., Any], context: Any, values: Any, trailer: Any) -> Any:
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


def _create_context(original: Callable[..., Any], context: Any, node: Any) -> Any:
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


def _skip_classes(original: Callable[..., Any], context: Any, outside: Any, loop: Any) -> None:
    """A comprehension does not see the names of a class around it."""
    context.outside = outside
    while outside.is_class():
        outside = outside.parent_context
    original(context, outside, loop)


def _infer_iterable_outside(original: Callable[..., Any], context: Any, node: Any) -> Any:
    """In `for x in x`, the iterable is evaluated before the variable exists."""
    is_iterable = node is context.tree_node.children[3]
    return context.outside.infer_node(node) if is_iterable else original(context, node)
