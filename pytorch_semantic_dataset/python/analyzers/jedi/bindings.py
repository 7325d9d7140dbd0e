"""Give a variable or an attribute the values of all the bindings that reach it, as they are declared."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple

from jedi.inference import flow_analysis, syntax_tree
from jedi.inference.arguments import TreeArguments
from jedi.inference.base_value import NO_VALUES, HelperValueMixin, ValueSet
from jedi.inference.compiled import builtin_from_name
from jedi.inference.context import AbstractContext
from jedi.inference.gradual.annotation import infer_annotation
from jedi.inference.helpers import infer_call_of_leaf
from jedi.inference.names import AnonymousParamName, ParamName
from jedi.inference.value import instance
from jedi.parser_utils import get_parent_scope
from parso.python.tree import Name

from ...syntax.definitions import IMPLICIT_CLASS_METHODS
from ...syntax.scopes import START
from ...syntax.tree import Position
from .narrowing import BLOCKS, EXITS, Narrowing, dotted_name_of, ends
from .repairs import Original, remember, wrap
from .values import (
    built_in,
    is_instance,
    is_unknown,
    or_unknown,
    unless_placeholder,
)

_OUTER_STATEMENTS = ("global_stmt", "nonlocal_stmt")
# A test with one of these has the same outcome in every run that the types are for.
_FIXED_FACTS = ("TYPE_CHECKING", "version_info")


@cache
def install() -> None:
    """Change Jedi for the whole process. Only the first call does anything."""
    wrap(AnonymousParamName, "infer", _parameter)
    wrap(ParamName, "infer", _argument)
    wrap(instance, "function_is_classmethod", _is_class_method)
    wrap(AbstractContext, "py__getattribute__", _variable)
    HelperValueMixin.py__getattribute__ = _attribute
    wrap(syntax_tree, "infer_trailer", _narrow_attribute)
    wrap(syntax_tree, "tree_name_to_values", _binding)
    wrap(Name, "is_definition", _without_item_assignments)
    wrap(flow_analysis, "_check_if", _decide_test)
    wrap(flow_analysis, "_break_check", _doubt_loops)


def infer_target(context: Any, leaf: Any) -> Any:
    """Return the values of a name where a statement gives it one, or None if it stands elsewhere."""
    statement = leaf.get_definition()
    if statement is None or statement.type not in ("expr_stmt", "for_stmt", "try_stmt"):
        return None
    if leaf.parent.type != "trailer" or statement.type != "expr_stmt":
        return context.create_name(leaf).infer()
    if annotation := _annotation(statement):
        return _declared(context, annotation) or context.infer_node(statement.get_rhs())
    if statement.children[1] != "=":
        return None
    owners = infer_call_of_leaf(context, leaf, cut_own_trailer=True)
    declared = ValueSet.from_sets(_declared_by(_all_bindings(owner, leaf)) for owner in owners)
    assigned = syntax_tree.infer_expr_stmt(context, statement, leaf)
    return _as_declared(assigned, declared) if declared else assigned


# Parameters.


def _parameter(original: Original, name: Any) -> Any:
    """A parameter's default is only one of its values."""
    values = original(name)
    is_default = values and name.default_node is not None and not name.infer_annotation()
    return or_unknown(values) if is_default else values


def _argument(original: Original, name: Any) -> Any:
    """A default is certain only in a call that is written out, and not in one that Jedi makes up."""
    values = original(name)
    if not values or name.default_node is None or name.infer_annotation():
        return values
    is_default = name.get_executed_param_name()._is_default
    return or_unknown(values) if is_default and not is_written_out(name.arguments) else values


def is_written_out(arguments: Any) -> bool:
    """Return whether a call stands in the code, and has no `*` or `**` among its arguments."""
    while hasattr(arguments, "_wrapped_arguments"):
        arguments = arguments._wrapped_arguments
    if not isinstance(arguments, TreeArguments):
        return False
    node = arguments.argument_node
    parts = [] if node is None else node.children if node.type == "arglist" else [node]
    return all(part.get_first_leaf() not in ("*", "**") for part in parts)


def _is_class_method(original: Original, function: Any) -> bool:
    is_implicit = function.type == "funcdef" and function.name.value in IMPLICIT_CLASS_METHODS
    return is_implicit or bool(original(function))


# Which bindings reach a name.


class _Occurrences(NamedTuple):
    """The places where a module does one of these things with a name, in order."""

    annotated: list[Any]
    assigned: list[Any]
    assigned_as_attribute: list[Any]
    given_an_item: list[Any]
    declared_outer: list[Any]


def _occurrences(context: Any, name: str) -> _Occurrences:
    module = context.get_root_context().tree_node
    known = context.inference_state.memoize_cache.setdefault(_occurrences, {})
    if (module, name) not in known:
        known[module, name] = found = _Occurrences([], [], [], [], [])
        for leaf in module.get_used_names().get(name, ()):
            statement = leaf.get_definition(include_setitem=True)
            if leaf.parent.type in _OUTER_STATEMENTS:
                found.declared_outer.append(leaf)
            elif statement is None or statement.type != "expr_stmt":
                continue
            elif not leaf.is_definition():
                found.given_an_item.append(leaf)
            elif leaf.parent.type == "trailer":
                found.assigned_as_attribute.append(leaf)
            elif _annotation(statement):
                found.annotated.append(leaf)
            elif statement.children[1] == "=":
                found.assigned.append(leaf)
    return known[module, name]  # type: ignore[no-any-return]


def _between(leaves: list[Any], start: Position, end: Position) -> list[Any]:
    first, last = (bisect_left(leaves, at, key=attrgetter("start_pos")) for at in (start, end))
    return leaves[first:last]


def _within(leaves: list[Any], scope: Any) -> list[Any]:
    return _between(leaves, scope.start_pos, scope.end_pos)


def _without_item_assignments(original: Original, leaf: Any, include_setitem: bool = False) -> Any:
    """`table[key] = value` does not define `table`."""
    return original(leaf)


def _decide_test(original: Original, context: Any, test: Any) -> Any:
    """Jedi would decide a test by a default, a setting's first value or a declared base class."""
    code = test.get_code(include_prefix=False)
    is_fixed = context.is_stub() or test.type in ("keyword", "number")
    if is_fixed or any(fact in code for fact in _FIXED_FACTS):
        return original(context, test)
    return flow_analysis.UNSURE


def _doubt_loops(original: Original, context: Any, scope: Any, flow: Any, node: Any) -> Any:
    """The body of a `for` may not run at all."""
    return flow_analysis.UNSURE if flow.type == "for_stmt" else original(context, scope, flow, node)


def _variable(
    original: Original,
    context: Any,
    name_or_str: Any,
    name_context: Any = None,
    position: Any = None,
    analysis_errors: bool = True,
) -> Any:
    names = context.goto(name_or_str, position)
    if isinstance(name_or_str, str) or context.is_stub():
        return _bound_values(names)
    use = name_or_str
    narrowing = Narrowing(context, use, use.value)
    # Jedi is going through the items of a loop, and has given the name a value of its own.
    if any(use.value in given for given in context.predefined_names.values()):
        values = original(context, use, name_context, position, analysis_errors)
        reaching = [(values, _since(names[0].tree_name, use) if names else START)]
    else:
        reaching = list(_reaching(context, use, names))
    values = ValueSet.from_sets(narrowing.of(values, since) for values, since in reaching)
    return NO_VALUES if all(map(is_unknown, values)) else values


def _reaching(context: Any, use: Any, names: list[Any]) -> Iterator[tuple[Any, Position]]:
    """Yield the values of each binding that a use may see, with the place from which they hold."""
    occurrences = _occurrences(context, use.value)
    leaves = [name.tree_name for name in names]
    if not names:
        yield NO_VALUES, START
    for name, leaf in zip(names, leaves, strict=True):
        if leaf is None or leaf.get_root_node() is not use.get_root_node():
            yield name.infer(), START
            continue
        if _is_cut_off(leaf, use):
            continue
        values, since = name.infer(), _since(leaf, use)
        # A `global` statement stands for the function's assignments, and there may be none.
        if not values and leaf.parent.type in _OUTER_STATEMENTS:
            continue
        if declared := _declared_variable(name.parent_context, leaf):
            if since == START or _changes_elsewhere(leaf, use, occurrences):
                values = declared
        elif _changes_elsewhere(leaf, use, occurrences):
            values = or_unknown(values)
        elif since == START and len(names) == 1:
            values = unless_placeholder(values)
        yield values, since
    # Jedi takes a name for the function's own as soon as the function assigns to it.
    function = get_parent_scope(use)
    for leaf in _within(occurrences.declared_outer, function):
        if function.type == "funcdef" and get_parent_scope(leaf) is function:
            is_global = leaf.parent.type == "global_stmt"
            outer = context.get_root_context() if is_global else context.parent_context
            yield outer.py__getattribute__(use.value), START


def _since(binding: Any, use: Any) -> Position:
    """Return the place after which a test on the way to a use is about the value of this binding."""
    definition = binding and binding.get_definition()
    if not definition:
        return START
    if definition.type == "sync_comp_for":
        comprehension = definition.search_ancestor("testlist_comp", "argument", "dictorsetmaker")
        return comprehension.start_pos if comprehension else START
    function = use.search_ancestor("funcdef", "lambdef")
    is_outside = function and not function.start_pos < binding.start_pos < function.end_pos
    return START if is_outside else binding.start_pos


def _is_cut_off(binding: Any, use: Any) -> bool:
    """Return whether a binding is in a branch that the function leaves before it gets to a use."""
    block = binding.search_ancestor(*BLOCKS)
    while block.parent and block.parent.type == "if_stmt":
        if block.start_pos <= use.start_pos < block.end_pos:
            return False
        if ends(block, EXITS) and not block.search_ancestor("try_stmt"):
            return get_parent_scope(binding) is get_parent_scope(use)
        block = block.search_ancestor(*BLOCKS)
    return False


def _changes_elsewhere(binding: Any, use: Any, occurrences: _Occurrences) -> bool:
    """Return whether an inner function, or an earlier turn of a loop, may have replaced a value."""
    scope = get_parent_scope(binding)
    for leaf in _within(occurrences.declared_outer, scope):
        if leaf.parent.type == "nonlocal_stmt" and get_parent_scope(leaf) is not scope:
            return True
    statement = use.search_ancestor("expr_stmt") or use
    loop = use
    while loop := loop.search_ancestor("for_stmt", "while_stmt"):
        if loop.start_pos < binding.start_pos:
            return False
        is_repeated = loop.type == "while_stmt" or use.start_pos >= loop.children[4].end_pos
        later = _between(occurrences.assigned, statement.start_pos, loop.end_pos)
        if is_repeated and any(get_parent_scope(leaf) is scope for leaf in later):
            return True
    return False


def _with_any_items(value: Any) -> Any:
    """Return a written-out list or dict without its items, since they are not all that it holds."""
    is_display = hasattr(value, "_get_generics") and value.array_type in ("list", "dict")
    return built_in(value.inference_state, value.array_type) if is_display else ValueSet([value])


def _bound_values(names: list[Any]) -> Any:
    """Return the values of all of a name's bindings. An annotation vouches for those unknown."""
    inferred = [name.infer() for name in names]
    values = ValueSet.from_sets(inferred)
    if not values or all(inferred):
        return values
    statements = [name.tree_name and name.tree_name.get_definition() for name in names]
    # A `global` statement has no definition, and gives no value itself.
    is_partial = any(
        statement and not found for statement, found in zip(statements, inferred, strict=True)
    )
    return or_unknown(values) if is_partial and not any(map(_annotation, statements)) else values


# Declarations.


def _annotation(statement: Any) -> Any:
    """Return the annotation of an assignment, or None if it has none or is something else."""
    is_annotated = (
        statement and statement.type == "expr_stmt" and statement.children[1].type == "annassign"
    )
    return statement.children[1].children[1] if is_annotated else None


def _declared(context: Any, annotation: Any) -> Any:
    return infer_annotation(context, annotation).execute_annotation(context)


def _is_alias(annotation: Any) -> bool:
    return bool(annotation.get_last_leaf().value.lstrip("_") == "TypeAlias")


def _declared_variable(context: Any, leaf: Any) -> Any:
    """Return the values that an annotation in its scope allows for the variable that a leaf binds."""
    occurrences = _occurrences(context, leaf.value)
    if not occurrences.annotated:
        return NO_VALUES
    scope = get_parent_scope(leaf)
    outer = _within(occurrences.declared_outer, scope)
    if any(one.parent.type == "global_stmt" and get_parent_scope(one) is scope for one in outer):
        context = context.get_root_context()
        scope = context.tree_node
    for one in _within(occurrences.annotated, scope):
        annotation = _annotation(one.get_definition())
        if get_parent_scope(one) is scope and not _is_alias(annotation):
            return _declared(context, annotation)
    return NO_VALUES


def _binding(original: Original, state: Any, context: Any, leaf: Any) -> Any:
    """Jedi misses an alias under `_TypeAlias`, and a declaration across a `global` statement."""
    # Jedi has no meaning for this, and the first overload of most methods of `str` gives it.
    if leaf.value == "LiteralString" and context.is_stub():
        return ValueSet([builtin_from_name(state, "str")])
    statement = leaf.get_definition()
    # Jedi would go through the loop's items again for each use of its variable.
    if statement and statement.type == "for_stmt" and not context.predefined_names:
        return remember(context, leaf, lambda: original(state, context, leaf))
    if statement is None or statement.type != "expr_stmt":
        return original(state, context, leaf)
    annotation = _annotation(statement)
    # Jedi would give `self.size` the annotation of a variable named `size`.
    if leaf.parent.type == "trailer" or (annotation and _is_alias(annotation)):
        values = syntax_tree.infer_expr_stmt(context, statement, leaf)
    elif not annotation and (declared := _declared_variable(context, leaf)):
        return _as_declared(syntax_tree.infer_expr_stmt(context, statement, leaf), declared)
    else:
        values = original(state, context, leaf)
    changed = _occurrences(context, leaf.value).given_an_item
    if changed and (leaf.parent.type == "trailer" or _within(changed, get_parent_scope(leaf))):
        return ValueSet.from_sets(map(_with_any_items, values))
    return values


def _as_declared(assigned: Any, declared: Any) -> Any:
    """Return those of the declared values that were assigned, or all of them if that is unclear."""
    fitting = [
        declared.filter(lambda one, value=value: is_instance(value, one.py__class__()))
        for value in assigned
    ]
    return ValueSet.from_sets(fitting) if fitting and all(fitting) else declared


def _declared_by(names: list[Any]) -> Any:
    """Return the values of the first of an attribute's bindings that is annotated, or is a property."""
    for name in names:
        statement = name.tree_name and name.tree_name.get_definition()
        if _annotation(statement) or name.api_type == "property":
            return name.infer()
    return NO_VALUES


# Attributes.


def _all_bindings(owner: Any, name_or_str: Any) -> list[Any]:
    """Return an attribute's bindings. Jedi would stop at the first class that assigns to it."""
    text = getattr(name_or_str, "value", name_or_str)
    names: list[Any] = []
    for place in owner._get_value_filters(name_or_str):
        found = place.get(text)
        names += found
        if found and not isinstance(place, instance.SelfAttributeFilter):
            break
    return names


def _attribute(
    owner: Any,
    name_or_str: Any,
    name_context: Any = None,
    position: Any = None,
    analysis_errors: bool = True,
) -> Any:
    names = owner.goto(name_or_str, name_context or owner, analysis_errors)
    if not names:
        values = owner.py__getattribute__alternatives(getattr(name_or_str, "value", name_or_str))
        # A `__getattr__` that gives several classes says what the missing names may be, at best.
        return or_unknown(values) if len(values) > 1 else values
    if isinstance(names[0], instance.SelfName):
        names = _all_bindings(owner, name_or_str)
    if len(names) > 1 and (declared := _declared_by(names)):
        return declared
    values = _bound_values(names)
    leaf = names[0].tree_name
    statement = leaf and leaf.get_definition()
    is_assigned = statement and statement.type == "expr_stmt" and not _annotation(statement)
    return unless_placeholder(values) if is_assigned else values


def _narrow_attribute(original: Original, context: Any, owners: Any, trailer: Any) -> Any:
    values = original(context, owners, trailer)
    chain = trailer.parent
    if trailer.children[0] != "." or chain.type not in ("atom_expr", "power") or context.is_stub():
        return values
    leaf = trailer.children[1]
    dotted_name = dotted_name_of(chain.children[: chain.children.index(trailer) + 1])
    narrowing = Narrowing(context, leaf, dotted_name) if dotted_name else None
    if not narrowing:
        return values
    statement = leaf.search_ancestor("expr_stmt") or leaf
    assignments = _occurrences(context, leaf.value).assigned_as_attribute
    earlier = _between(assignments, get_parent_scope(leaf).start_pos, statement.start_pos)
    values = narrowing.of(values, earlier[-1].start_pos if earlier else START)
    return NO_VALUES if all(map(is_unknown, values)) else values
