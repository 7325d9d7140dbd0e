"""Tell which classes have the members that some code uses."""

from collections import defaultdict
from collections.abc import Mapping

from ..target import BUILTIN_MEMBERS
from .operations import NUMBERS
from .outline import Usage, Use
from .program import ClassNode, Program
from .types import STR, UNKNOWN, Type, Types

# These are used by syntax, and too many classes have them.
PROTOCOL_MEMBERS = {"__call__", "__contains__", "__getitem__", "__iter__", "__len__"}
_OF_ANY_OBJECT = {"__class__", "__doc__"}
_OF_NUMBERS = {"bit_length", "imag", "is_integer", "real", "to_bytes"}


class MemberIndex:
    """The members of a program's classes, of the built-in ones, and of a few from libraries."""

    def __init__(self, program: Program, foreign: Mapping[str, frozenset[str]]) -> None:
        """`foreign` has the commonly used members of some classes from libraries, by the class."""
        self._program = program
        self._listed = {**BUILTIN_MEMBERS, **foreign}
        self._owners: dict[frozenset[str], Types] = {}
        self._definers: dict[str, set[ClassNode]] = defaultdict(set)
        for cls in program.classes.values():
            for name in cls.outline.declared:
                self._definers[name].add(cls)
        for cls, store in program.own_stores:
            self._definers[store.name].add(cls)

    def classes_with(self, usage: Usage) -> Types:
        """Return the topmost classes that have all the members. One must be no mere protocol's."""
        members = frozenset(usage.members - _OF_ANY_OBJECT)
        if members not in self._owners:
            rarest: set[ClassNode] = min(
                (self._definers[name] for name in members), key=len, default=set()
            )
            heirs = {heir for cls in rarest for heir in cls.descendants}
            own = {cls for cls in heirs if self._has_all(cls, members)}
            found = {cls.qualified_name for cls in own if own.isdisjoint(cls.bases)}
            found |= {name for name, listed in self._listed.items() if members <= listed}
            self._owners[members] = frozenset(
                map(Type, found - {"builtins.bytes"} if STR.name in found else found)
            )
        return self._owners[members]

    def fit(self, one: Type, usage: Usage, seen_from: str) -> bool:
        """Return False if no value of this class, or of a subclass, can be used so."""
        members = usage.members - _OF_ANY_OBJECT
        if one in NUMBERS:
            return members <= _OF_NUMBERS
        if one.name in BUILTIN_MEMBERS:
            has_only_methods = one.name.startswith("builtins.")
            is_misused = has_only_methods and Use.FIELD_READ in usage.uses
            return members <= BUILTIN_MEMBERS[one.name] and not is_misused
        classes = self._program.classes_named(one.name, seen_from)
        if not classes or self.has_foreign_base(one, seen_from):
            return True
        relatives = classes[0].relatives
        definers = (self._definers[name] for name in members)
        return not any(own and relatives.isdisjoint(own) for own in definers)

    def has_foreign_base(self, one: Type, seen_from: str) -> bool:
        """Return whether this is a class of the source that inherits from one outside it."""
        classes = self._program.classes_named(one.name, seen_from)[:1]
        return any(base.foreign_bases - {UNKNOWN.name} for cls in classes for base in cls.ancestry)

    def widest(self, one: Type, usage: Usage, seen_from: str) -> Type:
        """Return the topmost base of a class of the source that can be used so, or else the class."""
        for cls in self._program.classes_named(one.name, seen_from)[:1]:
            members = frozenset(name for name in usage.members if self._has_all(cls, {name}))
            while len(cls.bases) == 1 and self._has_all(cls.bases[0], members):
                if cls in cls.bases[0].ancestry:
                    break
                cls = cls.bases[0]
                one = Type(cls.qualified_name)
        return one

    def _has_all(self, cls: ClassNode, members: frozenset[str] | set[str]) -> bool:
        return not any(self._definers[name].isdisjoint(cls.ancestry) for name in members)
