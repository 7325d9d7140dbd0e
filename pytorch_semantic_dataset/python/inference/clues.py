"""Weigh the clues to the type of a slot that is also given values of unknown type.

Code says much about a value without naming its type: which members it uses, where it passes the
value on, and what it compares it with. A clue is *strong* if it was all but always right on the
answer key's development packages, and *weak* if it mostly was. A class is taken only if it has all the
members that are used, no caller is known to pass anything else, and one strong clue or two weak ones
speak for it, beyond any that speak for another.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from ..target import STANDARD_MODULES
from .members import PROTOCOL_MEMBERS, MemberIndex
from .operations import ARITHMETIC, COMPARISONS, NUMBERS
from .outline import Usage, Use
from .program import Program
from .types import (
    BOOL,
    CALLABLE,
    CLASS_OBJECT,
    INT,
    NONE,
    STR,
    UNKNOWN,
    Type,
    Types,
    items_of,
    union,
)

WEAK, STRONG = 1, 2
# A clue that allows more types than this says nothing, and would be slow to check.
_MAX_SUGGESTED = 24
_NO_CLASS = union(UNKNOWN, NONE)
_PLAIN = NUMBERS | {STR, Type("builtins.bytes")}
_INDEXED_BY_INT = ("builtins.list", "builtins.tuple", "builtins.str", "builtins.bytes")
_JOINS_ITS_LIKE = {*COMPARISONS, *ARITHMETIC} - {"%"}
_DICT, _MAPPING = Type("builtins.dict"), Type("typing.Mapping")
# What is commonly passed where these are declared.
_DECLARED_AS = {"typing.SupportsIndex": INT, "torch.SymInt": INT, "typing.LiteralString": STR}


@dataclass(slots=True)
class Clues:
    """What is known of a slot besides the types that surely flow into it.

    Attributes:
        count: In how many places a value is put in.
        known_count: In how many of them the value has a type, other than None.
        guessed: What the calls pass that have only their callee's name in common with its function.
        default: The type of its default, if it is a parameter with one.
        name: Its name, if it is a parameter.
        role: For a method's parameter, a value that it shares with those of the method's overrides.
        has_other_callers: Whether Python or a library's users call its function, with who knows what.
        usage: What is done with it.
        suggested: The types that other code suggests, each with the kind and the weight of that clue.
        bounds: The unions that are declared where it is passed.
    """

    count: int = 0
    known_count: int = 0
    guessed: set[Type] = field(default_factory=set)
    default: Types = frozenset()
    name: str | None = None
    role: Hashable = None
    has_other_callers: bool = False
    usage: Usage = field(default_factory=Usage)
    suggested: set[tuple[str, int, Type]] = field(default_factory=set)
    bounds: set[Types] = field(default_factory=set)

    def add_usage(self, usage: Usage) -> None:
        self.usage.members |= usage.members
        self.usage.uses |= usage.uses

    def add(self, other: "Clues") -> None:
        """Add the clues that come from the use of a value."""
        self.add_usage(other.usage)
        self.suggested |= other.suggested
        self.bounds |= other.bounds

    def add_requirement(self, declared: Types, is_overload: bool) -> None:
        """Note that it is passed to a parameter of a declared type."""
        plain = frozenset(_DECLARED_AS.get(one.name, one) for one in declared)
        classes = plain - {NONE}
        # The standard library's stubs declare protocols and aliases, more often than classes.
        if not classes or any(one not in _PLAIN and _is_standard(one) for one in classes):
            return
        # A private name is most often the alias of a union.
        if len(classes) == 1 and not min(classes).name.rpartition(".")[2].startswith("_"):
            self.suggested |= {
                ("required", WEAK if is_overload else STRONG, one) for one in classes
            }
        elif not is_overload:
            self.bounds.add(plain)

    def add_operation(self, operator: str, other: Types, is_left: bool) -> None:
        """Note that it is an operand of an `Operation`, beside one of a known type."""
        names = {one.name for one in other}
        if operator == ":" and not is_left:
            self.suggested.add(("index", STRONG, INT))
        elif operator == "[]" and not is_left and names.issubset(_INDEXED_BY_INT):
            self.suggested.add(("index", WEAK, INT))
        elif operator == "in" and is_left and items_of(other) == {STR}:
            self.suggested.add(("among", STRONG, STR))
        elif operator == "or":
            self.suggested |= {("stand-in", STRONG if one == STR else WEAK, one) for one in other}
        elif operator == "+" and other == {STR}:
            self.suggested.add(("joined", STRONG, STR))
        elif operator in _JOINS_ITS_LIKE and other <= _PLAIN:
            self.suggested |= {("operand", WEAK, one) for one in other}

    def allowed_none(self, types: Iterable[Type]) -> Types:
        """Return None if the code allows for it beside values of these types, and else nothing."""
        uses = self.usage.uses
        # Only a built-in value is commonly false without being None, and that is not handed back.
        is_built_in = all(one.name.startswith("builtins.") for one in types)
        is_tested = Use.TRUTH_TESTED in uses and (Use.RETURNED in uses or not is_built_in)
        return union(NONE) if is_tested or Use.COMPARED_WITH_NONE in uses else union()

    def of_use(self) -> "Clues":
        """Return a copy of the clues that also hold for whatever is put into this slot."""
        # Behind a test of its type, each use may be of another class.
        if Use.TYPE_TESTED in self.usage.uses:
            return Clues()
        usage = Usage(set(self.usage.members), self.usage.uses - {Use.ASSIGNED, Use.RETURNED})
        return Clues(usage=usage, suggested=set(self.suggested), bounds=set(self.bounds))


class Judge:
    """Concludes from clues, with what it knows of the classes and parameters of one program."""

    def __init__(self, program: Program, foreign_members: Mapping[str, frozenset[str]]) -> None:
        """`foreign_members` has the members of some classes from libraries, by the class."""
        self._program = program
        self._members = MemberIndex(program, foreign_members)
        # The types that parameters are known to have, by their names and by their roles.
        self._alike: dict[Hashable, Types] = {}

    def learn(self, slots: Iterable[tuple[Clues, Types]]) -> None:
        """Note the types that are known so far, as clues to other parameters like them."""
        alike: dict[Hashable, set[Type]] = defaultdict(set)
        for clues, types in slots:
            if UNKNOWN not in types:
                for key in filter(None, (clues.name, clues.role)):
                    alike[key] |= types - {NONE}
        self._alike = {key: frozenset(types) for key, types in alike.items()}

    def conclude(self, clues: Clues, types: Types, path: str) -> Types | None:
        """Return the types to put in place of `Unknown` in a slot of the file at `path`, if any."""
        usage, known = clues.usage, types - _NO_CLASS
        # A helper that only looks whether there is a value, or hands it back, takes anything.
        is_used = usage.members or clues.suggested or clues.default - _NO_CLASS
        takes_any = not is_used and usage.uses & {Use.COMPARED_WITH_NONE, Use.RETURNED}
        has_sentinel = UNKNOWN in clues.default
        is_open = takes_any or has_sentinel or Use.TYPE_TESTED in usage.uses
        if is_open or len(known) > _MAX_SUGGESTED:
            return None
        weights: dict[str, dict[str, int]] = defaultdict(dict)
        named: dict[str, set[Type]] = defaultdict(set)
        for kind, weight, suggested in self._suggestions(clues, known):
            if not 0 < len(suggested) <= _MAX_SUGGESTED:
                continue
            fitting = {one for one in suggested - _NO_CLASS if self._members.fit(one, usage, path)}
            families = {self._family(one, path) for one in fitting}
            if len(families) == 1:
                (family,) = families
                weights[family][kind] = max(weight, weights[family].get(kind, 0))
                named[family] |= fitting
        if not weights:
            return None
        votes = Counter({family: sum(own.values()) for family, own in weights.items()})
        ((family, weight),) = votes.most_common(1)
        is_unopposed = all(self._family(one, path) == family for one in known)
        # Whatever class may be called, a function would do as well.
        if is_unopposed and 2 * weight - votes.total() >= STRONG and family != CLASS_OBJECT:
            found = frozenset(self._members.widest(one, usage, path) for one in named[family])
            return union(_MAPPING) if found == {_DICT} and not known else found
        return None

    def protocol(self, clues: Clues, types: Types, path: str) -> Types | None:
        """Return an abstract class or a declared union that a slot's values must belong to."""
        usage, members = clues.usage, clues.usage.members
        if Use.TYPE_TESTED in usage.uses or not (members or clues.bounds):
            return None
        if not all(self._members.fit(one, usage, path) for one in types - _NO_CLASS):
            return None
        if "__call__" in members:
            return union(Type(CALLABLE))
        if members & {"keys", "items", "values"} and self._members.fit(_DICT, usage, path):
            return union(_MAPPING)
        if len(clues.bounds) == 1:
            return min(clues.bounds)
        # A call that suggests a class would not accept a mere iterable.
        if "__iter__" in members and members <= PROTOCOL_MEMBERS and not clues.suggested:
            return union(Type("typing.Iterable"))
        return None

    def _suggestions(self, clues: Clues, known: Types) -> Iterator[tuple[str, int, Types]]:
        """Yield the kind and the weight of each clue, and the types that it suggests."""
        if clues.known_count > 1 and not clues.has_other_callers:
            yield "callers", STRONG, known
        elif clues.known_count or known - clues.default:
            yield "callers", WEAK, known
        # Any other default may well stand for "nothing".
        if all(one.name.startswith("builtins.") for one in clues.default):
            yield "default", STRONG if clues.default == {BOOL} else WEAK, clues.default
        yield "guessed", WEAK, frozenset(clues.guessed)
        yield from ((kind, weight, union(one)) for kind, weight, one in clues.suggested)
        if named := clues.usage.members - PROTOCOL_MEMBERS:
            owners = self._members.classes_with(clues.usage)
            # The source's own class may have those members from a library's.
            if any(self._members.has_foreign_base(one, "") for one in known):
                owners = frozenset()
            is_telling = len(named) > 1 or owners <= {STR, Type("re.Match")}
            yield "members", STRONG if is_telling else WEAK, owners
            # Whatever the other callers pass must have those members too.
            yield "members", WEAK, known | clues.guessed
        yield "namesakes", WEAK, self._alike.get(clues.name, union())
        yield "namesakes", STRONG, self._alike.get(clues.role, union())

    def _family(self, one: Type, seen_from: str) -> str:
        if one in NUMBERS:
            return INT.name
        classes = self._program.classes_named(one.name, seen_from)
        return classes[0].ancestry[-1].qualified_name if classes else one.name


def _is_standard(one: Type) -> bool:
    module = one.name.partition(".")[0]
    return module in STANDARD_MODULES or module in (UNKNOWN.name, "_typeshed")
