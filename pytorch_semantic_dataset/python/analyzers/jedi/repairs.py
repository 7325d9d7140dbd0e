"""Mend Jedi's limit of steps and its scopes. The modules beside this one mend its values."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from jedi.inference import syntax_tree
from jedi.inference.base_value import NO_VALUES
from jedi.inference.context import CompForContext, TreeContextMixin

# After this many steps in one scope, Jedi gives up there until its counts are cleared.
_STEP_LIMIT = 300
# Beside those counts, this key counts the results that were lost to the limit.
_CUT_SHORT = "cut short"
_CLAUSES = ("comp_for", "sync_comp_for", "comp_if")
_COMPREHENSION_HOLDERS = ("testlist_comp", "argument", "dictorsetmaker")

Original = Callable[..., Any]


@cache
def install() -> None:
    """Change Jedi for the whole process. Only the first call does anything."""
    wrap(TreeContextMixin, "create_context", _create_context)
    wrap(CompForContext, "__init__", _skip_classes)
    wrap(CompForContext, "infer_node", _infer_iterable_outside)
    syntax_tree._infer_node_cached = _infer_and_remember


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Replace a function of a module or class by a wrapper, which gets the original first."""
    original = getattr(owner, name)
    setattr(owner, name, lambda *arguments, **keywords: wrapper(original, *arguments, **keywords))


def has_given_up(state: Any) -> bool:
    """Return whether Jedi's limit of steps has cost a result since its counts were last cleared."""
    return _CUT_SHORT in state.inferred_element_counts


def _infer_and_remember(context: Any, node: Any) -> Any:
    return remember(context, node, lambda: syntax_tree._infer_node(context, node))


def remember(context: Any, node: Any, infer: Callable[[], Any]) -> Any:
    """Infer a node once, as Jedi does, and count each use of a result that the limit cut short."""
    state = context.inference_state
    counts = state.inferred_element_counts
    results = state.memoize_cache.setdefault(remember, {})
    key = context, node
    if key in results:
        values, is_cut_short = results[key]
    else:
        # This ends an inference that runs in a circle.
        results[key] = NO_VALUES, False
        losses_before = counts.get(_CUT_SHORT)
        values = infer()
        # The built-ins have a limit of their own, which is out of reach.
        is_over_limit = (
            counts.get(context.tree_node, 0) > _STEP_LIMIT and not context.is_builtins_module()
        )
        is_cut_short = is_over_limit or counts.get(_CUT_SHORT) != losses_before
        results[key] = values, is_cut_short
        # A name is cheap to look up again, when the question is about that name alone.
        if is_over_limit and node.type == "name":
            del results[key]
    if is_cut_short:
        counts[_CUT_SHORT] = counts.get(_CUT_SHORT, 0) + 1
    return values


# The scopes of comprehensions.


def _create_context(original: Original, context: Any, node: Any) -> Any:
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


def _skip_classes(original: Original, context: Any, outside: Any, loop: Any) -> None:
    """A comprehension does not see the names of a class around it."""
    context.outside = outside
    while outside.is_class():
        outside = outside.parent_context
    original(context, outside, loop)


def _infer_iterable_outside(original: Original, context: Any, node: Any) -> Any:
    """In `for x in x`, the iterable is evaluated before the variable exists."""
    is_iterable = node is context.tree_node.children[3]
    return context.outside.infer_node(node) if is_iterable else original(context, node)
