"""Weigh the clues to the type of a slot that is also given values of unknown type.

Code says much about a value without naming its type: which members it uses, where it passes the
value on, and what it compares it with. Each kind of clue has a weight, after how often it proved right
on the answer key's development packages. A class is taken only if its clues add up to 1, it has all
the members that are used, and no caller is known to pass anything else.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from ..target import BUILTIN_MEMBERS
from .operations import ARITHMETIC, NUMBERS
from .outline import Usage, Use
from .program import ClassNode, Program
from .types import CALLABLE, INT, NONE, STR, UNKNOWN, Type, Types, items_of, union

_NUMBER = "number"
_PROTOCOL_MEMBERS = {"__call__", "__contains__", "__getitem__", "__iter__", "__len__"}
_NO_CLASS = union(UNKNOWN, NONE)
_INDEXED_BY_INT = ("builtins.list", "builtins.tuple", "builtins.str", "builtins.bytes")
# What is commonly passed where these are declared.
_DECLARED_AS = {"typing.SupportsIndex": INT, "torch.SymInt": INT}


@dataclass
class Clues:
    """What is known of a slot besides the types that surely flow into it.

    Attributes:
        count: In how many places a value is put in.
        known_count: In how many of them the value has a type, other than None.
        guessed: What the calls pass that have only their callee's name in common with its function.
        default: The type of its default, if it is a parameter with one.
        name: Its name, if it is a parameter.
        custom: The type that a framework's custom gives it.
        has_other_callers: Whether Python itself calls its function, with values of any type.
        members: The members that are used.
        uses: What else is done with it.
        required: The declared type of each parameter that it is passed to.
        peers: The types that it stands in for, or that the operators around it suggest.
    """

    count: int = 0
    known_count: int = 0
    guessed: set[Type] = field(default_factory=set)
    default: Types = frozenset()
    name: str | None = None
    custom: Type | None = None
    has_other_callers: bool = False
    members: set[str] = field(default_factory=set)
    uses: set[Use] = field(default_factory=set)
    required: set[tuple[Types, bool]] = field(default_factory=set)
    peers: set[tuple[str, Type]] = field(default_factory=set)

    def add_usage(self, usage: Usage) -> None:
        self.members |= usage.members
        self.uses |= usage.uses

    def add(self, other: "Clues") -> None:
        """Add the clues that come from the use of a value."""
        self.members |= other.members
        self.uses |= other.uses
        self.required |= other.required
        self.peers |= other.peers

    def of_use(self) -> "Clues":
        """Return a copy of the clues that also hold for whatever is put into this slot."""
        copy = Clues()
        # Behind a test of its type, each use may be of another class.
        if Use.TYPE_TESTED not in self.uses:
            copy.add(self)
        copy.uses &= {Use.COMPARED_WITH_NONE, Use.TRUTH_TESTED}
        return copy


def peer_of(operator: str, other: Types, is_left: bool) -> Clues:
    """Return what an operation suggests of one operand, given the type of the other."""
    names = {one.name for one in other}
    if operator == ":":
        other = frozenset() if is_left else union(INT)
    elif operator == "[]" and is_left:
        return Clues(members={"keys"}) if other == {STR} else Clues()
    elif operator == "[]":
        is_sequence = names.issubset(_INDEXED_BY_INT)
        other = (
            union(INT)
            if is_sequence
            else items_of(other)
            if names == {"builtins.dict"}
            else frozenset()
        )
    elif operator == "in":
        other = items_of(other) if is_left else frozenset()
    elif operator in ARITHMETIC and not other <= NUMBERS and operator != "+":
        other = frozenset()
    return Clues(peers={(operator, one) for one in other - _NO_CLASS})


class Judge:
    """Concludes from clues, with what it knows of the classes of one program."""

    def __init__(self, program: Program, foreign_members: Mapping[str, frozenset[str]]) -> None:
        """`foreign_members` has the members of some classes from libraries, by the class."""
        self._program = program
        self._foreign = {**BUILTIN_MEMBERS, **foreign_members}
        self._namesakes: dict[str, Counter[Type]] = {}
        self._owners: dict[frozenset[str], Types] = {}
        self._definers: dict[str, list[ClassNode]] = defaultdict(list)
        self._own_members: dict[ClassNode, set[str]] = {
            cls: set(cls.outline.declared) for cls in program.classes.values()
        }
        for path, outline in program.outlines.items():
            for store in outline.stores:
                if store.receiver is None and store.owner:
                    self._own_members[program.classes[path, store.owner]].add(store.name)
        for cls, members in self._own_members.items():
            for name in members:
                self._definers[name].append(cls)

    def learn_names(self, parameters: Iterable[tuple[str, Types]]) -> None:
        """Note the types that the parameters of each name are known to have."""
        self._namesakes = defaultdict(Counter)
        for name, types in parameters:
            if UNKNOWN not in types:
                self._namesakes[name].update(types - {NONE})

    def conclude(
        self, clues: Clues, types: Types, path: str, takes_protocols: bool
    ) -> Types | None:
        """Return the types to put in place of `Unknown` in a slot of the file at `path`, if any.

        If it `takes_protocols`, that may be a mere `Iterable` or the like.
        """
        if Use.TYPE_TESTED in clues.uses:
            return None
        known = types - _NO_CLASS
        votes: Counter[str] = Counter()
        voted: dict[str, set[Type]] = defaultdict(set)
        for _, weight, suggested in self.suggestions(clues, known):
            fitting = {one for one in suggested if self._has_members(one, clues.members, path)}
            families = {self._family(one, path) for one in fitting}
            if len(families) == 1:
                (family,) = families
                votes[family] += weight
                voted[family] |= fitting
        found = None
        if votes:
            (best, weight), *rivals = votes.most_common()
            is_unopposed = {self._family(one, path) for one in known} <= {best}
            if is_unopposed and weight - sum(other for _, other in rivals) >= 10:
                found = frozenset(voted[best])
        fit = all(self._has_members(one, clues.members, path) for one in known)
        if (
            found is None
            and takes_protocols
            and fit
            and not any(is_overload for _, is_overload in clues.required)
        ):
            found = _protocol(clues.members)
        may_be_none = clues.uses & {Use.COMPARED_WITH_NONE}
        return found | {NONE} if found and may_be_none else found

    def suggestions(self, clues: Clues, known: Types) -> Iterator[tuple[str, int, Types]]:
        """Yield the types that each clue suggests, with its weight."""
        if clues.known_count and not clues.has_other_callers:
            yield (
                "callers2" if clues.known_count > 1 else "callers1",
                10 if clues.known_count > 1 else 5,
                known,
            )
        elif known - clues.default:
            yield "partly", 5, known
        yield "default", 5, clues.default - _NO_CLASS
        yield "guessed", 5, frozenset(clues.guessed - _NO_CLASS)
        if clues.custom:
            yield "custom", 10, union(clues.custom)
        for declared, is_overload in clues.required:
            plain = frozenset(_DECLARED_AS.get(one.name, one) for one in declared) - {NONE}
            if not any(
                one == UNKNOWN or one.name.startswith(("typing.", "_typeshed.")) for one in plain
            ):
                yield f"required{is_overload}", 5 if is_overload else 10, plain
        for operator, peer in clues.peers:
            yield (
                f"peer {operator}",
                10 if operator in (":", "[]", "or") or peer == STR else 5,
                union(peer),
            )
        if named := clues.members - _PROTOCOL_MEMBERS:
            yield (
                f"members{min(len(named), 2)}",
                10 if len(named) > 1 else 5,
                self._classes_with(frozenset(clues.members)),
            )
            if len({self._family(one, "") for one in known}) == 1 and clues.count:
                yield "used", 5, known
        if namesakes := self._namesakes.get(clues.name or ""):
            yield f"namesakes{min(namesakes.total(), 2)}", 5, frozenset(namesakes)

    def _classes_with(self, members: frozenset[str]) -> Types:
        """Return the topmost classes that have all of these members."""
        if members not in self._owners:
            rarest = min(
                members - _PROTOCOL_MEMBERS, key=lambda one: (len(self._definers[one]), one)
            )
            heirs = {heir for cls in self._definers[rarest] for heir in cls.descendants}
            own = {cls for cls in heirs if all(self._defines(cls, name) for name in members)}
            found = {cls.qualified_name for cls in own if own.isdisjoint(cls.bases)}
            foreign = {name for name, listed in self._foreign.items() if members <= listed}
            if STR.name in foreign:
                foreign -= {"builtins.bytes"}
            self._owners[members] = frozenset(map(Type, found | foreign))
        return self._owners[members]

    def _defines(self, cls: ClassNode, member: str) -> bool:
        return any(member in self._own_members[one] for one in cls.ancestry)

    def _has_members(self, one: Type, members: set[str], path: str) -> bool:
        """Return False if a value of this class surely lacks one of the members."""
        if one in NUMBERS:
            return members <= {"real", "imag", "bit_length", "is_integer", "to_bytes", "__class__"}
        if one.name in BUILTIN_MEMBERS:
            return members - {"__class__"} <= BUILTIN_MEMBERS[one.name]
        classes = self._program.classes_named(one.name, path)
        if not classes or any(cls.foreign_bases - {UNKNOWN.name} for cls in classes[0].ancestry):
            return True
        relatives = {*classes[0].ancestry, *classes[0].descendants}
        return all(
            not self._definers[name] or not relatives.isdisjoint(self._definers[name])
            for name in members
        )

    def _family(self, one: Type, seen_from: str) -> str:
        if one in NUMBERS:
            return _NUMBER
        classes = self._program.classes_named(one.name, seen_from)
        return classes[0].ancestry[-1].qualified_name if classes else one.name


def _protocol(members: set[str]) -> Types | None:
    """Return the abstract class that all values with these members belong to, if there is one."""
    if "__call__" in members:
        return union(Type(CALLABLE))
    if members & {"keys", "items", "values"} and members <= BUILTIN_MEMBERS["builtins.dict"]:
        return union(Type("typing.Mapping"))
    if "__iter__" in members:
        return union(Type("typing.Iterable"))
    return None
