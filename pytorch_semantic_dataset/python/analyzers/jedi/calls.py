"""Mend what Jedi takes a call to give, and which overload it takes the call to mean."""

import re
from collections.abc import Iterable
from functools import cache
from inspect import Parameter
from typing import Any

from jedi.inference import flow_analysis
from jedi.inference.arguments import TreeArguments
from jedi.inference.base_value import NO_VALUES, ValueSet
from jedi.inference.compiled import builtin_from_name
from jedi.inference.gradual.type_var import TypeVar
from jedi.inference.gradual.typing import AnyClass, ProxyWithGenerics
from jedi.inference.helpers import get_str_or_none, infer_call_of_leaf
from jedi.inference.lazy_value import LazyUnknownValue
from jedi.inference.param import get_executed_param_names, get_executed_param_names_and_issues
from jedi.inference.signature import TreeSignature
from jedi.inference.value.function import BaseFunctionExecutionContext, OverloadedFunctionValue
from jedi.inference.value.instance import BoundMethod, InstanceArguments, _BaseTreeInstance
from jedi.plugins import stdlib

from .bindings import is_written_out
from .narrowing import EXITS, ends
from .repairs import Original, wrap
from .values import (
    LiteralClass,
    ancestry,
    built_in,
    class_name,
    is_instance,
    is_none,
    is_unknown,
    joined,
    or_unknown,
)

# What an annotation of each of these classes accepts besides.
_PROMOTED = {"float": {"int"}, "complex": {"int", "float"}}
# Whether an argument suits a parameter. None means that it may.
_Verdict = bool | None


@cache
def install() -> None:
    """Change Jedi for the whole process. Only the first call does anything."""
    wrap(BaseFunctionExecutionContext, "get_return_values", _returned)
    wrap(_BaseTreeInstance, "py__call__", _call_forward)
    OverloadedFunctionValue.py__call__ = _call_overload
    stdlib._implemented["builtins"].update(
        sum=_sum, getattr=_getattr, next=_next, isinstance=_isinstance
    )


def _returned(original: Original, execution: Any, check_yields: bool = False) -> Any:
    function = execution.tree_node
    if check_yields or function.type == "lambdef":
        return original(execution, check_yields=check_yields)
    if values := _returned_self(execution):
        return values
    values = original(execution, check_yields=False)
    if not values or execution.infer_annotations():
        return or_unknown(values) if values and _is_partly_solved(execution) else values
    for statement in function.iter_return_stmts():
        reach = flow_analysis.reachability_check(execution, function, statement)
        has_value = reach is not flow_analysis.UNREACHABLE and statement.type == "return_stmt"
        if has_value and not execution.infer_node(statement.children[1]):
            return or_unknown(values)
        if reach is flow_analysis.REACHABLE:
            return values
    # The function may run off its end, unless its tests cover all cases or a call always raises.
    return values if ends(function.children[-1], EXITS) else or_unknown(values)


def _is_partly_solved(execution: Any) -> bool:
    """Return whether the result is a type variable, and so is an unknown argument, as in `max(0, other)`."""
    result = execution.tree_node.annotation
    if result is None or result.type != "name" or not hasattr(execution, "_arguments"):
        return False
    function = execution.get_value()
    forms = function.get_default_param_context().infer_node(result)
    return any(isinstance(form, TypeVar) for form in forms) and any(
        not item.infer()
        for parameter in get_executed_param_names(function, execution._arguments)
        if getattr(parameter.annotation_node, "value", None) == result.value
        for item in _passed(parameter)
    )


def _passed(parameter: Any) -> Iterable[Any]:
    """Return the arguments that go into a parameter, each of which is yet to be inferred."""
    is_starred = parameter.get_kind() is Parameter.VAR_POSITIONAL
    return list(parameter.infer().iterate()) if is_starred else [parameter._lazy_value]


def _returned_self(execution: Any) -> Any:
    """`Self` is the class of the receiver. Jedi would take the class that defines the method."""
    annotation = execution.tree_node.annotation
    code = annotation.get_code(include_prefix=False).strip("'\"") if annotation else None
    arguments = getattr(execution, "_arguments", None)
    if code not in ("Self", "type[Self]") or arguments is None:
        return NO_VALUES
    _, first = next(arguments.unpack(), (None, None))
    receivers = first.infer() if first else NO_VALUES
    if code == "type[Self]":
        return receivers.py__class__()
    return ValueSet.from_sets(
        value.execute_with_values() if value.is_class() else [value] for value in receivers
    )


def _call_forward(original: Original, instance: Any, arguments: Any) -> Any:
    """Calling one of PyTorch's modules runs its `forward`."""
    names = instance.get_function_slot_names("__call__")
    if names and names[0].get_root_context().py__name__() == "torch.nn.modules.module":
        return instance.py__getattribute__("forward").execute(arguments)
    return original(instance, arguments)


# Overloads. Jedi would compare no constants and no protocols, and would give the results of all the
# overloads if it knew nothing of one argument.


def _call_overload(function: Any, arguments: Any) -> Any:
    """Return the result of the first overload that may fit. It is a guess if another's differs."""
    signatures = function.get_signatures()
    first, *others = (
        signature.value.as_context(arguments).infer()
        for signature in _fitting(signatures, arguments) or signatures
    )
    # Jedi calls a function without arguments to learn what a decorator's result returns.
    if not is_written_out(arguments) and not any(arguments.unpack()):
        return joined([first, *others])
    classes = {class_name(cls) for cls in first.py__class__()}
    agree = all({class_name(cls) for cls in other.py__class__()} == classes for other in others)
    return first if agree else or_unknown(first)


def overload_taken(context: Any, callee: Any) -> str | None:
    """Return the signature of the overload that the call of a name takes, if that is certain."""
    own = callee.parent if callee.parent.type == "trailer" else callee
    call = own.get_next_sibling()
    if call is None or call.type != "trailer" or call.children[0] != "(":
        return None
    listed = call.children[1] if len(call.children) == 3 else None
    arguments = TreeArguments(context.inference_state, context, listed, call)
    taken = set()
    for function in infer_call_of_leaf(context, callee):
        signatures = function.get_signatures()
        if not signatures or not all(isinstance(one, TreeSignature) for one in signatures):
            return None
        is_bound = isinstance(function, BoundMethod)
        given = InstanceArguments(function.instance, arguments) if is_bound else arguments
        taken |= {_written(one._function_value.tree_node) for one in _fitting(signatures, given)}
    return taken.pop() if len(taken) == 1 else None


def _written(function: Any) -> str:
    parts = function.children[2 : function.children.index(":")]
    return " ".join(re.sub("#.*", "", "".join(part.get_code() for part in parts)).split())


def _fitting(signatures: list[Any], arguments: Any) -> list[Any]:
    """Return the overloads that a call may take, in their order."""
    found = []
    doubts_so_far: list[set[str]] = []
    for signature in signatures:
        doubts = _doubts(signature, arguments)
        # With all the doubts of an earlier overload, this one fits only where that one does.
        if doubts is not None and not any(earlier <= doubts for earlier in doubts_so_far):
            found.append(signature)
            doubts_so_far.append(doubts)
            if not doubts:
                break
    return found


def _doubts(signature: Any, arguments: Any) -> set[str] | None:
    """Return the parameters that may not suit their arguments, or None if one surely does not."""
    parameters, issues = get_executed_param_names_and_issues(signature._function_value, arguments)
    if issues:
        return None
    keywords = {key for key, _ in arguments.unpack()}
    doubts = set()
    for parameter in parameters:
        kind, given = parameter.get_kind(), parameter._lazy_value
        if parameter._is_default or kind is Parameter.VAR_KEYWORD:
            continue
        is_missing = isinstance(given, LazyUnknownValue) and is_written_out(arguments)
        if is_missing or (kind is Parameter.KEYWORD_ONLY and parameter.string_name not in keywords):
            return None
        if parameter.annotation_node is None:
            continue
        annotations = parameter.infer_annotation(execute_annotation=False, ignore_stars=True)
        verdicts = {_suits(item.infer(), annotations) for item in _passed(parameter)}
        if False in verdicts:
            return None
        if None in verdicts:
            doubts.add(parameter.to_string())
    return doubts


def _suits(values: Any, annotations: Any) -> _Verdict:
    """Return whether an argument suits an annotation. Both are sets, and either may be unknown."""
    if not annotations:
        return None
    verdicts = {_any(_accepts(one, value) for one in annotations) for value in values or [None]}
    return verdicts.pop() if len(verdicts) == 1 else None


def _any(verdicts: Iterable[_Verdict]) -> _Verdict:
    found = set(verdicts)
    return True if True in found else None if None in found else False


def _accepts(annotation: Any, value: Any) -> _Verdict:
    """Return whether one part of an annotation accepts a value, which is None if it is not known."""
    name = class_name(annotation)
    values = ValueSet([] if value is None else [value])
    if isinstance(annotation, AnyClass) or name == "object":
        return True
    if isinstance(annotation, TypeVar):
        bounds = annotation._get_classes()
        return _suits(values, bounds) if bounds else True
    if value is None or is_unknown(value) or is_unknown(annotation):
        return None
    if isinstance(annotation, ProxyWithGenerics) and name in ("Union", "Optional"):
        is_absent = name == "Optional" and is_none(value)
        return is_absent or _any(_suits(values, part) for part in annotation.get_generics())
    if is_none(annotation):
        return is_none(value)
    if name == "Callable":
        return value.api_type in ("function", "class") or bool(value.goto("__call__")) or None
    if not annotation.is_class():
        return None
    if isinstance(annotation, LiteralClass) and is_instance(value, annotation):
        constant = value.get_safe_value(default=None)
        return None if constant is None else bool(constant == annotation.constant)
    if ancestry(value.py__class__()) & {name, *_PROMOTED.get(name, ())}:
        return True
    members = _protocol_members(annotation)
    return members is not None and all(value.goto(member) for member in members)


def _protocol_members(cls: Any) -> list[str] | None:
    """Return the methods of a protocol and its bases, or None if the class is no protocol."""
    nodes = [getattr(base, "tree_node", None) for base in cls.py__mro__()]
    classes = [node for node in nodes if node and node.type == "classdef"]
    protocols = [
        node
        for node in classes
        if (bases := node.get_super_arglist()) and "Protocol" in bases.get_code()
    ]
    if not protocols or protocols[0] is not classes[0]:
        return None
    return [function.name.value for node in protocols for function in node.iter_funcdefs()]


# Built-in functions, each with the arguments that Jedi's plugin gives.


def _given(arguments: Any) -> list[Any]:
    return [argument.infer() for _, argument in arguments.unpack()]


def _sum(function: Any, arguments: Any, callback: Any) -> Any:
    """A sum is of its items' type. Jedi would take the first overload of `sum`, whatever they are."""
    given = _given(arguments)
    items = given[0].merge_types_of_iterate() if given else NO_VALUES
    # The classes lose the values of literals, which are not the sum's.
    classes = [
        builtin_from_name(function.inference_state, "int") if cls.py__name__() == "bool" else cls
        for cls in items.py__class__()
    ]
    return ValueSet(classes).execute_with_values()


def _getattr(function: Any, arguments: Any, callback: Any) -> Any:
    """Jedi would look at one of the objects and one of the names, and forget the default."""
    given = _given(arguments)
    if len(given) < 2:
        return NO_VALUES
    owners, names, *default = given
    texts = [get_str_or_none(name) for name in names]
    found = joined(
        owner.py__getattribute__(text) if text else NO_VALUES for owner in owners for text in texts
    )
    return joined([found, *default])


def _next(function: Any, arguments: Any, callback: Any) -> Any:
    """Jedi would give only the default if it knew nothing of the iterator."""
    iterators, *default = _given(arguments) or [NO_VALUES]
    return joined([iterators.py__getattribute__("__next__").execute_with_values(), *default])


def _isinstance(function: Any, arguments: Any, callback: Any) -> Any:
    """Jedi would take an instance of a class for no instance of any subclass."""
    return built_in(function.inference_state, "bool")
