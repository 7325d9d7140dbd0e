"""Choose the definitions of a context, the most relevant first."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import islice

from .entities import Entity
from .expressions import Expression
from .lookup import Lookup, Site
from .outline import ContextText, Detail
from .source import StoredFile
from .values import Class, Instance, Super, Value

# The share of the budget that the names of a receiver's members may take before anything else.
_RECEIVERS_SHARE = 0.6
# A class without `__init__` is mostly made from its first few fields.
_MOST_FIELDS = 12
_MEMBER = re.compile(r"\.(\w+)")

# An expression, and where it stands.
PlacedExpression = tuple[Expression, Site]
# Gives a name's place in the order of likelihood, the likeliest lowest.
Rank = Callable[[str], tuple[bool, int]]


class MemberUsage:
    """Counts the files that have each name after a dot, which decides the members that get room."""

    def __init__(self, files: Iterable[StoredFile]) -> None:
        self._files = files
        self._latest: tuple[str, dict[str, int]] = ("", {})

    def rank_at(self, file: StoredFile, cursor: int) -> Rank:
        """Rank the names that a file has used before a character first, and then by the other files.

        For a training file, only training files count.
        """
        if self._latest[0] != file.path:
            uses = reversed(list(_MEMBER.finditer(file.text)))
            self._latest = file.path, {use[1]: use.end() for use in uses}
        first_ends, counts = self._latest[1], self._counts_by_split[file.split]

        def rank(name: str) -> tuple[bool, int]:
            end = first_ends.get(name)
            in_other_files = counts.get(name, 0) - (end is not None)
            return end is None or end >= cursor, -in_other_files

        return rank

    def replace(self, old: StoredFile | None, new: StoredFile) -> None:
        """Count a test file in place of its earlier text. Call this before the files are changed."""
        counts = self._counts_by_split["test"]
        counts.subtract(set(_MEMBER.findall(old.text if old else "")))
        counts.update(set(_MEMBER.findall(new.text)))
        self._latest = ("", {})

    @cached_property
    def _counts_by_split(self) -> dict[str, Counter[str]]:
        counts: dict[str, Counter[str]] = {"train": Counter(), "test": Counter()}
        for file in self._files:
            counts[file.split].update(set(_MEMBER.findall(file.text)))
        return {"train": counts["train"], "test": counts["train"] + counts["test"]}


def add_for_cursor(
    outline: ContextText,
    lookup: Lookup,
    receiver: PlacedExpression,
    callee: Expression,
    others: Iterable[Expression],
    rank: Rank,
) -> list[str]:
    """Fill the context of a cursor after a dot, and return the names of the receiver's members.

    Args:
        outline: An empty outline.
        lookup: The row's lookup.
        receiver: What stands before the dot.
        callee: The function whose arguments the cursor is in, if any.
        others: What else the statement has used before the cursor, the nearest first.
        rank: Orders the receiver's members.
    """
    site = receiver[1]
    value = lookup.value(*receiver)
    flow = lookup.definitions_passed()
    members = list(lookup.members(value))
    likely = _likeliest_first(members, value, site, rank)

    outline.add(_class_of(value), Detail.HEADER)
    outline.add(_followed(lookup, likely), Detail.NAME, _RECEIVERS_SHARE)
    outline.add(_used(lookup, [(callee, site)]), Detail.SUMMARY)
    outline.add(flow, Detail.HEADER)
    outline.add(_followed(lookup, likely), Detail.HEADER)
    outline.add(_used(lookup, ((other, site) for other in others)), Detail.HEADER)
    outline.add([*_class_of(value), *_followed(lookup, likely)], Detail.SUMMARY)
    outline.add(_imported(lookup, site), Detail.HEADER)
    return sorted(member.name for member in members)


def add_for_definition(
    outline: ContextText, lookup: Lookup, own_class: Entity | None, uses: Iterable[PlacedExpression]
) -> None:
    """Fill the context of a definition with its class, what its code uses, and that class's members.

    No docstring is written, since one may be a copy of the hidden one, or describe its parameters.
    Nor are the file's other imports, since one may be there only for the hidden annotation.
    """
    own = Instance(own_class) if own_class else None
    outline.add(_class_of(own), Detail.HEADER)
    outline.add(_used(lookup, uses), Detail.HEADER)
    outline.add(_followed(lookup, lookup.members(own)), Detail.HEADER)


def _likeliest_first(
    members: list[Entity], receiver: Value, site: Site, rank: Rank
) -> list[Entity]:
    """Return the members that code is likely to name. After `super()`, the method's own name leads."""
    own_name = site.scope.names[-1] if isinstance(receiver, Super) else None
    named = [one for one in members if one.name == own_name or not one.name.endswith("__")]
    return sorted(named, key=lambda one: (one.name != own_name, rank(one.name)))


def _class_of(value: Value) -> list[Entity]:
    return [value.binding] if isinstance(value, Class | Instance) else []


def _followed(lookup: Lookup, bindings: Iterable[Entity]) -> Iterator[Entity]:
    return filter(None, map(lookup.followed, bindings))


def _used(lookup: Lookup, uses: Iterable[PlacedExpression]) -> Iterator[Entity]:
    """Yield the definitions that these expressions refer to, each before those that led to it."""
    for use in uses:
        value = lookup.value(*use)
        trail = lookup.definitions_passed()
        yield from _with_constructor(lookup, value)
        yield from trail


def _imported(lookup: Lookup, site: Site) -> Iterator[Entity]:
    for binding in _followed(lookup, lookup.imports(site.scope)):
        yield from (
            _with_constructor(lookup, Class(binding)) if binding.kind == "class" else [binding]
        )


def _with_constructor(lookup: Lookup, value: Value) -> Iterator[Entity]:
    """Yield a value's class, and for the class itself what says how to call it."""
    yield from _class_of(value)
    if isinstance(value, Class):
        if initialiser := lookup.member(value, "__init__"):
            yield initialiser
        else:
            fields = (member for member in lookup.members(value) if member.is_variable)
            yield from islice(fields, _MOST_FIELDS)
