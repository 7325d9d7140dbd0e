"""Signatures as text: take one apart, pass a call's arguments to it, and join or compare several."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import takewhile, zip_longest
from typing import NamedTuple

from .calls import Call
from .excerpts import split_signature, start_of_default
from .headers import Parameter, written_signature
from .type_names import split_top_level

_BY_POSITION = ("positional_only", "positional_or_keyword")
_BY_KEYWORD = ("positional_or_keyword", "keyword_only")
_STARRED = {1: "var_positional", 2: "var_keyword"}
# The last word of each dotted name, and each value of a `Literal`.
_WORD = re.compile(r"[^\W_]\w*\b(?!\.\w)")
# Analyzers and annotations spell these differently.
_SYNONYMS = {"optional": "none", "literalstring": "str", "l": "literal", "union": ""}


class Signature(NamedTuple):
    """A function's parameters, and its return annotation if it has one."""

    parameters: tuple[Parameter, ...]
    result: str | None

    def __str__(self) -> str:
        return written_signature(self.parameters, self.result)

    def bound(self) -> "Signature":
        """Return it without the parameter that takes a method's instance or class."""
        has_own = self.parameters and self.parameters[0].kind in _BY_POSITION
        return self._replace(parameters=self.parameters[1:]) if has_own else self

    def of_kind(self, kind: str) -> Parameter | None:
        return next((one for one in self.parameters if one.kind == kind), None)

    def taking(self, keyword: str) -> Parameter | None:
        """Return the parameter that takes a keyword, which may be one like `**options`."""
        named = (one for one in self.parameters if one.name == keyword and one.kind in _BY_KEYWORD)
        return next(named, None) or self.of_kind("var_keyword")

    def filled_by(self, call: Call) -> list[Parameter] | None:
        """Return the parameter of each positional argument and each keyword, or None if they do not fit."""
        slots = [one for one in self.parameters if one.kind in _BY_POSITION]
        surplus = [self.of_kind("var_positional")] * (len(call.positional) - len(slots))
        by_position = [*slots[: len(call.positional)], *surplus]
        by_keyword = list(map(self.taking, call.keywords))
        filled = [one for one in (*by_position, *by_keyword) if one]
        if None in (*by_position, *by_keyword) or not set(by_position).isdisjoint(by_keyword):
            return None
        may_be_unpacked = _BY_POSITION * call.has_star + _BY_KEYWORD * call.has_double_star
        is_one_missing = any(
            one.default is None and one.kind not in (*_STARRED.values(), *may_be_unpacked)
            for one in set(self.parameters).difference(filled)
        )
        return None if is_one_missing else filled


@lru_cache(maxsize=2**12)
def read_signature(text: str) -> Signature | None:
    """Return the parts of a text like `def name(parameters) -> result`, or None for any other."""
    parts = split_signature(" ".join(text.split()))
    if parts is None:
        return None
    parameters: list[Parameter] = []
    kind = "positional_or_keyword"
    for part in parts.parameters:
        end = start_of_default(part)
        starred_name, _, annotation = part[:end].removesuffix("=").partition(":")
        name = starred_name.strip(" *")
        if name == "/":
            parameters = [earlier._replace(kind="positional_only") for earlier in parameters]
        elif name:
            own_kind = _STARRED.get(starred_name.count("*"), kind)
            default = part[end:].strip() or None
            parameters.append(Parameter(name, own_kind, annotation.strip() or None, default))
        if part.startswith("*"):
            kind = "keyword_only"
    return Signature(tuple(parameters), parts.result or None)


def joined(signatures: Sequence[Signature]) -> Signature:
    """Return a signature that holds whichever of these is meant.

    It has the union of their types, and "..." from the first parameter on which they disagree.
    """
    columns = zip(*(one.parameters for one in signatures), strict=False)
    alike = takewhile(lambda column: len({one[:2] for one in column}) == 1, columns)
    parameters = list(map(joined_parameter, alike))
    if any(len(one.parameters) > len(parameters) for one in signatures):
        parameters.append(Parameter("...", "positional_or_keyword", None, None))
    return Signature(tuple(parameters), _union(one.result for one in signatures))


def joined_parameter(parameters: Sequence[Parameter]) -> Parameter:
    """Return the first of some parameters, with the union of their types."""
    defaults = {one.default for one in parameters}
    return parameters[0]._replace(
        annotation=_union(one.annotation for one in parameters),
        default="..." if len(defaults) > 1 else defaults.pop(),
    )


def names_in_any(overloads: Iterable[Sequence[str]]) -> list[str]:
    """Return the parameters of some overloads as one list: all first ones, all second ones, and so on."""
    return list(dict.fromkeys(name for names in zip_longest(*overloads) for name in names if name))


def likeness(written: Signature, shown: Signature) -> float:
    """Return how much a signature is like one that an analyzer shows, to compare it with others.

    They are rarely equal, since an analyzer writes aliases out and fills type variables in.
    """
    ours, theirs = _words_by_part(written), _words_by_part(shown)
    shared = ours.keys() & theirs.keys()
    overlaps = (len(ours[name] & theirs[name]) / len(ours[name] | theirs[name]) for name in shared)
    return round(sum(overlaps) - len(ours.keys() ^ theirs.keys()), 6)


def _words_by_part(signature: Signature) -> dict[str, set[str]]:
    def words(annotation: str | None, mark: str) -> set[str]:
        found = _WORD.findall((annotation or "").lower())
        return {mark, *filter(None, (_SYNONYMS.get(word, word) for word in found))}

    return {"->": words(signature.result, "->")} | {
        one.name: words(one.annotation, "=" if one.default else ":") for one in signature.parameters
    }


def _union(annotations: Iterable[str | None]) -> str | None:
    """Return the union of some annotations, or None if one is missing."""
    members: dict[str, None] = {}
    for annotation in annotations:
        if annotation is None:
            return None
        members |= dict.fromkeys(split_top_level(annotation, "|"))
    return " | ".join(sorted(members, key=lambda member: member == "None"))
