"""Keep the members of each type in one text, because listing them is the slowest question."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from typing import NamedTuple

from ..analyzers.resolver import Failure
from ..python.definitions import SELF_TYPED_KINDS
from ..python.type_names import classes_of
from ..symbols import SymbolInfo
from .probe_text import Probe
from .scanner import Mention

# ty cuts a list of members at this length.
_LONGEST_LIST = 1000


class Members(NamedTuple):
    """The names that may follow an expression's dot.

    Attributes:
        names: All that are known.
        public: Those that do not begin with an underscore, sorted.
        is_complete: Whether there can be no others. That is not so for an unknown type, a class
            that is still being written, or one that makes up attributes in `__getattr__`.
    """

    names: frozenset[str] = frozenset()
    public: tuple[str, ...] = ()
    is_complete: bool = False


class TypeKey(NamedTuple):
    """Values with equal keys have the same members.

    Attributes:
        identity: What tells the type from others.
        edition: For a class that is still being written, the edition of the insertion point.
        methods: For such a class, how many methods the text has defined so far.
        is_self: Whether the value is `self` or `cls`, and so has each method that is added.
    """

    identity: object
    edition: int | None = None
    methods: int = 0
    is_self: bool = False

    @property
    def is_being_written(self) -> bool:
        return self.edition is not None


class KnownMembers:
    """The members that have been listed so far, while the probe batches move down a text."""

    def __init__(self, mentions: Iterable[Mention]) -> None:
        self._methods = [mention for mention in mentions if mention.is_method]
        self._method_lines = [method.point.line for method in self._methods]
        self._by_key: dict[TypeKey, Members] = {}
        # The latest key of each `self`, by that key without its count of methods.
        self._latest: dict[TypeKey, TypeKey] = {}

    def key(self, probe: Probe, info: SymbolInfo, raw_type: str | Failure | None) -> TypeKey:
        """Return the key of a probed value. `raw_type` is its type as the analyzer wrote it."""
        point = probe.point
        if info.kind in SELF_TYPED_KINDS:
            identity: object = (info.module, info.definition)
            type_name = str(info.type)
        elif info.type == "module":
            return TypeKey(probe.expression)
        elif isinstance(raw_type, str):
            identity = type_name = classes_of(raw_type)
        else:
            return TypeKey(raw_type)
        if info.type == "super":
            return TypeKey(identity, point.edition)
        if point.owner is None or point.owner not in re.findall(r"\w+", type_name):
            return TypeKey(identity)
        is_self = probe.expression in ("self", "cls") and "|" not in type_name
        return TypeKey(
            identity, point.edition, bisect_left(self._method_lines, point.line), is_self
        )

    def get(self, key: TypeKey) -> Members | None:
        """Return a type's members, or None if the analyzer has to list them."""
        if key.is_self and key not in self._by_key:
            earlier = self._latest.get(key._replace(methods=0))
            if earlier and earlier.methods < key.methods:
                added = self._methods[earlier.methods : key.methods]
                self.add(key, {*self._by_key[earlier].names, *(method.name for method in added)})
        return self._by_key.get(key)

    def add(self, key: TypeKey, names: set[str]) -> None:
        public = tuple(sorted(name for name in names if not name.startswith("_")))
        # With no public member, this is the list of `object`, which stands in for an unknown type.
        is_unknown = not public
        may_be_cut = len(names) >= _LONGEST_LIST - 1
        may_have_others = is_unknown or key.is_being_written or may_be_cut or "__getattr__" in names
        self._by_key[key] = Members(frozenset(names), public, is_complete=not may_have_others)
        if key.is_self:
            self._latest[key._replace(methods=0)] = key
