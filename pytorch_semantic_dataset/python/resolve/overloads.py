"""Narrow a function's overloads down to those that a call may take, from the syntax alone."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ..analyzers.resolver import DefinitionLocation
from ..analyzers.typeshed import helper_alias
from ..syntax.calls import Argument, Call
from ..syntax.excerpts import shorten
from ..syntax.signatures import Signature, joined, likeness, read_signature
from ..syntax.type_names import result_of, split_top_level
from .callables import is_nominal
from .definition_index import DefinitionIndex, Target

_FORM = re.compile(r"(?P<path>(?:\w+\.)*(?P<name>\w+))(?:\[(?P<arguments>.*)\])?")
# What a value of each class may be passed as, besides that class.
_SUPERTYPES = {
    "bool": ("int", "float", "complex"),
    "int": ("float", "complex"),
    "float": ("complex",),
}
_CONTAINERS = ("str", "bytes", "list", "tuple", "set", "dict", "Generator")
# The classes of the written-out values that each of these types may accept. It accepts no others.
_ACCEPTED = {
    **{name: (name,) for name in ("None", "bool", "int", "float", "complex", "type", *_CONTAINERS)},
    "List": ("list",), "Tuple": ("tuple",), "Dict": ("dict",), "Type": ("type",),
    "Mapping": ("dict",), "Sequence": ("str", "bytes", "list", "tuple"), "Iterable": _CONTAINERS,
    "Callable": ("Callable", "type"),
}  # fmt: skip
_MAX_NESTED_ALIASES = 4


class Variant(NamedTuple):
    """One overload of a function, or a function that has none."""

    target: Target
    signature: Signature


class Fit(NamedTuple):
    """A variant that a call may take, and the annotation that each of the call's arguments meets."""

    variant: Variant
    annotations: list[str | None]


def variants_of(
    function: Target, index: DefinitionIndex, above: int | None = None
) -> list[Variant]:
    """Return a function's overloads, or else itself. In the open file, they may be those `above` a line."""
    variants = [
        Variant(target, signature)
        for target in index.overloads(function, above) or [function]
        if (signature := read_signature(target.definition.declared_type or ""))
    ]
    # Such an overload only repeats the next one, for a type that no value has at run time.
    general = [one for one in variants if "LiteralString" not in str(one.signature.parameters)]
    return general or variants


def described_by(function: Target, variants: Sequence[Variant]) -> Target:
    """Return a function with a signature that is true of all these variants. It keeps its location."""
    own = function.definition
    # An implementation accepts every call.
    is_general = not own.is_overload and result_of(own.declared_type)
    if not variants or (len(variants) > 1 and is_general):
        return function
    first = variants[0].target.definition
    text, declared_type = first.text, first.declared_type
    if len(variants) > 1:
        declared_type = str(joined([one.signature for one in variants]))
        text = shorten(f"{text.partition('def ')[0]}def {own.name}{declared_type}")
    docstring = own.docstring if not own.is_overload and own.docstring else first.docstring
    return function._replace(
        definition=replace(
            own, text=text, declared_type=declared_type, docstring=docstring or own.docstring
        )
    )


def fitting(
    variants: Sequence[Variant], call: Call, index: DefinitionIndex, *, is_bound: bool
) -> list[Fit]:
    """Return the variants that a call may take, by the number, names and literals of its arguments.

    `is_bound` tells whether Python itself passes the first argument.
    """
    arguments = [*call.positional, *call.keywords.values()]
    fits: list[Fit] = []
    # For each fit, which arguments it surely accepts.
    sure: list[list[bool | None]] = []
    for variant in variants:
        signature = variant.signature.bound() if is_bound else variant.signature
        filled = signature.filled_by(call)
        if filled is None:
            continue
        fit = Fit(variant, [parameter.annotation for parameter in filled])
        verdicts = [
            _accepts(annotation, argument, variant.target.location, index)
            for annotation, argument in zip(fit.annotations, arguments, strict=True)
        ]
        is_hidden = not (call.has_star or call.has_double_star) and any(
            _hides(earlier, accepted, fit, is_bound=is_bound)
            for earlier, accepted in zip(fits, sure, strict=True)
        )
        if False not in verdicts and not is_hidden:
            fits.append(fit)
            sure.append(verdicts)
    return fits


def most_like(variants: Sequence[Variant], shown: str) -> list[Variant]:
    """Return the variant whose signature an analyzer shows, or the several that it may be."""
    signature = read_signature(shown)
    if signature is None:
        return list(variants)
    scores = [likeness(one.signature, signature) for one in variants]
    return [one for one, score in zip(variants, scores, strict=True) if score == max(scores)]


def _hides(earlier: Fit, accepted: list[bool | None], later: Fit, *, is_bound: bool) -> bool:
    """Return whether an overload takes the call whenever a later one could, as the first to fit wins."""
    own, other = (fit.variant.signature.parameters[:1] for fit in (earlier, later))
    is_for_some_instances = is_bound and own and own[0].annotation and own != other
    triples = zip(accepted, earlier.annotations, later.annotations, strict=True)
    return not is_for_some_instances and all(
        sure or first == second for sure, first, second in triples
    )


def _accepts(
    annotation: str | None,
    argument: Argument,
    place: DefinitionLocation,
    index: DefinitionIndex,
    depth: int = 0,
) -> bool | None:
    """Return whether an annotation at a place accepts an argument, or None if the syntax cannot tell."""
    if annotation in (None, "object", "Any"):
        return True
    if argument.class_name is None or depth > _MAX_NESTED_ALIASES:
        return None
    members = split_top_level(str(annotation), "|")
    form = _FORM.fullmatch(members[0])
    if len(members) == 1:
        if form is None:
            return None
        name, inside = form["name"], split_top_level(form["arguments"] or "", ",")
        if name in ("Literal", "L"):
            return _is_among(argument, inside)
        if name in _ACCEPTED:
            is_of_it = name == argument.class_name or name in _SUPERTYPES.get(
                argument.class_name, ()
            )
            may_be = is_of_it or argument.class_name in _ACCEPTED[name]
            return True if is_of_it and not form["arguments"] else None if may_be else False
        if name in ("Optional", "Union"):
            members = inside + ["None"] * (name == "Optional")
        elif not index.holds(place) and (alias := helper_alias(name)):
            members = [alias]
        else:
            # A class that is written here may be derived from any other.
            is_refused = argument.class_name != "type" and is_nominal(place, form["path"], index)
            return False if is_refused else None
    verdicts = {_accepts(member, argument, place, index, depth + 1) for member in members}
    return True if True in verdicts else None if None in verdicts else False


def _is_among(argument: Argument, values: list[str]) -> bool | None:
    """Return whether an argument is one of the values of a `Literal`."""
    if argument.constant is None:
        return None if argument.class_name in ("str", "bytes", "bool") else False
    if argument.constant.replace("'", '"') in (value.replace("'", '"') for value in values):
        return True
    # A name among the values may be an alias of some more.
    has_alias = any(value.isidentifier() for value in set(values) - {"True", "False", "None"})
    return None if has_alias else False
