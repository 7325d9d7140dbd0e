"""Choose the definitions of a context, the most relevant first."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, lru_cache
from itertools import islice
from typing import NamedTuple

from .entities import Entity
from .expressions import Expression
from .lookup import Lookup
from .modules import Site
from .outline import ContextText, Detail
from .precedents import Precedent
from .source import StoredFile
from .values import Class, Instance, Super, Value

# The shares of the budget up to which precedents are written, and then the names of a receiver's members.
_PRECEDENTS_SHARE, _RECEIVERS_SHARE = 0.8, 0.95
_MOST_PRECEDENTS = 6
# A class without `__init__` is mostly made from its first few fields.
_MOST_FIELDS = 12
_MEMBER = re.compile(r"\.(\w+)")

# An expression, and where it stands.
PlacedExpression = tuple[Expression, Site]
# Gives a name's place in the order of likelihood, the likeliest lowest.
Rank = Callable[[str], tuple[bool, int]]


class MemberUsage:
    """Counts the files that have each name after a dot, which decides the members that get room."""

    def __init__(self, files: Mapping[str, StoredFile]) -> None:
        self._files = files

    def rank_at(self, file: StoredFile, cursor: int) -> Rank:
        """Rank the names that a file has used before a character first, and then by the other files."""
        counted, counts = self._files[file.path].text, self._counts

        def rank(name: str) -> tuple[bool, int]:
            end = _first_ends(file.text).get(name)
            in_other_files = counts.get(name, 0) - (name in _first_ends(counted))
            return end is None or end >= cursor, -in_other_files

        return rank

    def replace(self, old: StoredFile | None, new: StoredFile) -> None:
        """Count a file in place of its earlier text. Call this before the files are changed."""
        self._counts.subtract(_first_ends(old.text if old else "").keys())
        self._counts.update(_first_ends(new.text).keys())

    @cached_property
    def _counts(self) -> Counter[str]:
        texts = (file.text for file in self._files.values())
        return Counter(name for text in texts for name in set(_MEMBER.findall(text)))


@lru_cache(maxsize=2)
def _first_ends(text: str) -> dict[str, int]:
    """Return where each name first ends after a dot."""
    return {use[1]: use.end() for use in reversed(list(_MEMBER.finditer(text)))}


class Cursor(NamedTuple):
    """What the code before a cursor says.

    Attributes:
        site: Where it is.
        receiver: If it follows a dot, what stands before that.
        typed: The part of a name that stands just before it.
        callee: The function whose arguments it is in, if any.
        others: What else its line has used, the nearest first.
        rank: Orders the receiver's members.
        precedents: Returns the lines that go on from like places, given the receiver's members.
    """

    site: Site
    receiver: Expression
    typed: str
    callee: Expression
    others: Iterable[Expression]
    rank: Rank
    precedents: Callable[[list[Entity]], list[Precedent]]


def add_for_cursor(
    outline: ContextText, lookup: Lookup, cursor: Cursor
) -> tuple[Value, list[Entity]]:
    """Fill the empty context of a cursor, and return its receiver with all the members of that."""
    site = cursor.site
    value = lookup.value(cursor.receiver, site)
    flow = lookup.definitions_passed()
    members = list(lookup.members.of(value))
    likely = _likeliest_first(members, value, cursor)
    precedents = cursor.precedents(likely)[:_MOST_PRECEDENTS]
    order = {one.name: number for number, one in reversed(list(enumerate(precedents)))}
    likely.sort(key=lambda member: order.get(member.name, _MOST_PRECEDENTS))

    outline.add(_class_of(value), Detail.HEADER)
    outline.add_precedents(precedents, _PRECEDENTS_SHARE)
    outline.add(_followed(lookup, likely), Detail.NAME, _RECEIVERS_SHARE)
    outline.add(_used(lookup, [(cursor.callee, site)]), Detail.SUMMARY)
    outline.add(flow, Detail.HEADER)
    outline.add(_followed(lookup, likely), Detail.HEADER)
    outline.add(_used(lookup, ((other, site) for other in cursor.others)), Detail.HEADER)
    outline.add([*_class_of(value), *_followed(lookup, likely)], Detail.SUMMARY)
    outline.add(_imported(lookup, cursor), Detail.HEADER)
    return value, members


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
    outline.add(_followed(lookup, lookup.members.of(own)), Detail.HEADER)


def _likeliest_first(members: list[Entity], receiver: Value, cursor: Cursor) -> list[Entity]:
    """Return the members that code is likely to name. After `super()`, the method's own name leads."""
    own_name = cursor.site.scope.names[-1] if isinstance(receiver, Super) else None
    fitting = (one for one in members if one.name.startswith(cursor.typed))
    named = [one for one in fitting if one.name == own_name or not one.name.endswith("__")]
    return sorted(
        named, key=lambda one: (one.name != own_name, one.is_foreign, cursor.rank(one.name))
    )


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


def _imported(lookup: Lookup, cursor: Cursor) -> Iterator[Entity]:
    imports = lookup.imports(cursor.site.scope)
    in_order = sorted(imports, key=lambda one: not one.name.startswith(cursor.typed))
    for binding in _followed(lookup, in_order):
        yield from (
            _with_constructor(lookup, Class(binding)) if binding.kind == "class" else [binding]
        )


def _with_constructor(lookup: Lookup, value: Value) -> Iterator[Entity]:
    """Yield a value's class, and for the class itself what says how to call it."""
    yield from _class_of(value)
    if isinstance(value, Class):
        if initialiser := lookup.members.nearest(value, "__init__"):
            yield initialiser
        else:
            fields = (member for member in lookup.members.of(value) if member.is_variable)
            yield from islice(fields, _MOST_FIELDS)
