"""Leave out the middle of a long series of like statements, as the scanner finishes its lines.

For each question, an analyzer goes over all the assignments to a name or an attribute, and all the
additions to a list. So of such a series it is shown the first statements, the latest ones, and those
that other statements which are shown depend on.

Statements are alike only if they have one *shape*, and so give the same types. What is left out
depends only on the lines that have been scanned, and never on the questions.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Set
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from ..target import KEYWORDS
from .lines import CLOSERS, OPENERS, Line

# How many statements are shown at each end of a series.
_KEPT = 16
# Each thinning ends a probe batch, so it waits until the series of a scope have grown by so many.
_LEAST_GROWTH = 32
# It also passes over all that is shown of the scope, so the growth must be this share of that too.
_LEAST_SHARE = 1 / 32
# With these, a statement does more than its start tells.
_SIDE_EFFECTS = frozenset([":=", ";", "yield"])
_AUGMENTING = re.compile(r"[-+*/%&|^@]=")


class Omission(NamedTuple):
    """A statement that the analyzer is not shown, from some probe batch on.

    Attributes:
        batch: The first such batch.
        rows: The statement's lines, counted from 0.
        stand_in: What replaces the first of them. The others are blank.
    """

    batch: int
    rows: range
    stand_in: str


class _Effect(Enum):
    """What a statement does to the name that it begins with."""

    # `size = 1`
    REPLACES = auto()
    # `size += 1`, `size = abs(size)`, `box.size = 1` or `sizes[0] = 1`
    CHANGES = auto()
    # `sizes.append(1)`, after `sizes = []`
    FILLS = auto()
    # `print(1)`
    CALLS = auto()
    # `assert size`
    NARROWS = auto()


class _Series(NamedTuple):
    """What like statements have in common. `form` is what follows the name, up to the first sign."""

    name: str
    effect: _Effect
    form: tuple[str, ...] = ()
    shape: Hashable = None


class _Shapes:
    """Gives the statements of one function, or of the module, their shapes.

    A shape is a statement's lexemes, with the class of each literal in place of its value, and the
    *meaning* of each name in place of the name. That is a number for all that has been done to the
    name since it was last replaced, so one meaning in one block is one type.
    """

    def __init__(self, function: Line | None) -> None:
        self._meanings: dict[str, Hashable] = {name: name for name in _names_in(function)}
        self._numbers: dict[Hashable, int] = {}
        self._last_steps: dict[str, Hashable] = {}
        # The line on which each name or attribute was last assigned.
        self._assigned_on: dict[str, int] = {}

    def take(self, line: Line, series: _Series | None, block: int) -> _Series | None:
        """Note what a line in a block does to its names, and return its series with its shape."""
        if "=" in line.lexemes[1:5]:
            self._assigned_on[line.lexemes[line.lexemes.index("=") - 1]] = line.number
        if series is None:
            for name in _names_in(line):
                self._step(name, line.number)
            return None
        name, effect = series.name, series.effect
        shape: Hashable = tuple(self._parts(line, series, block))
        if effect is _Effect.REPLACES:
            # An earlier binding may declare the name's type, or hold where this block is not run.
            self._meanings[name] = self._number((shape, block, name in self._meanings and name))
            self._last_steps.pop(name, None)
        else:
            for changed in _names_in(line) if effect is _Effect.NARROWS else [name]:
                self._step(changed, (shape, block))
        if effect is _Effect.FILLS:
            shape = shape, self._assigned_on.get(line.lexemes[len(series.form) - 2])
        elif _is_chain(series):
            shape = shape, self._meanings[name]
        return series._replace(shape=shape)

    def _parts(self, line: Line, series: _Series, block: int) -> Iterator[Hashable]:
        lexemes = line.lexemes
        # For each open bracket, its opener if a literal in it may choose a type, as in `row[0]` or
        # `open(path, "rb")`. That is not so in a display, or in the bracket of the series' form.
        choosers: list[str] = []
        for index, lexeme in enumerate(lexemes[1:], 1):
            before = lexemes[index - 1]
            if lexeme in OPENERS:
                is_applied = before in CLOSERS or (before.isidentifier() and before not in KEYWORDS)
                choosers.append(lexeme if is_applied and index > len(series.form) else "")
            elif lexeme in CLOSERS:
                del choosers[-1:]
            if lexeme[0].isdigit() and "[" not in choosers:
                yield re.sub(r"[\d_]+|(?<=0[xX])\w+", "0", lexeme)
            elif lexeme.endswith('""') and any(choosers):
                # The scanner has not kept its value.
                yield line.number
            elif not _is_read(lexemes, index) or (lexeme == series.name and _is_chain(series)):
                yield lexeme
            else:
                yield self._meanings.get(lexeme, lexeme), block

    def _step(self, name: str, step: Hashable) -> None:
        """Give a name a new meaning, unless the same has just been done to it."""
        if self._last_steps.get(name) != step:
            self._meanings[name] = self._number((name, self._meanings.get(name), step))
            self._last_steps[name] = step

    def _number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))


@dataclass
class _Statement:
    """A finished logical line. `blocks` are those around it, by the lines of their headers."""

    rows: range
    stand_in: str
    blocks: tuple[int, ...]
    reads: list[str]
    series: _Series | None
    may_go: bool = False
    is_gone: bool = False


@dataclass
class _History:
    """The statements of a function or the module, or those that set the attributes of a class."""

    shown: list[_Statement] = field(default_factory=list)
    lengths: Counter[_Series] = field(default_factory=Counter)
    growth: int = 0


class Thinning:
    """Decides which statements are left out of the text below them."""

    def __init__(self) -> None:
        # By the line of the function or class, and 0 for the module.
        self._histories: dict[int, _History] = defaultdict(_History)
        self._shapes: dict[int, _Shapes] = {}
        self._own_members: set[tuple[str | None, str]] = set()
        self._previous: Line | None = None

    def end_line(
        self, blocks: list[Line], last_line: int, containers: Set[str]
    ) -> list[tuple[range, str]]:
        """Take in a finished line, and return the rows and stand-ins of what is left out from now on.

        Args:
            blocks: The headers around the line, and then the line.
            last_line: The number of the line on which it ends.
            containers: The names that are bound to a new list, dict or set.
        """
        *headers, line = blocks
        definitions = [header for header in headers if header.starts_definition]
        function = next((one for one in reversed(definitions) if one.starts_function), None)
        # What a class's body binds is a member, and a `case` only looks like a call.
        is_plain = not definitions or definitions[-1] is function
        is_plain = is_plain and not (headers and headers[-1].first == "match")
        scope = function.number if function else 0
        if scope not in self._shapes:
            self._shapes[scope] = _Shapes(function)
        series = _series_of(line, containers) if is_plain else None
        series = self._shapes[scope].take(line, series, headers[-1].number if headers else 0)
        is_first_in_block = bool(headers) and headers[-1] is self._previous
        self._previous = line
        statement = _Statement(
            rows=range(line.number - 1, last_line),
            stand_in=f"{line.indent}pass" if is_first_in_block else "",
            blocks=(0, *(header.number for header in headers)),
            reads=line.lexemes[1:]
            if series and series.effect is _Effect.REPLACES
            else line.lexemes,
            series=series,
        )
        history = self._histories[scope]
        history.shown.append(statement)
        names_new_member = self._note_own_members(line)
        if series is None or names_new_member:
            return []
        is_in_method = len(definitions) > 1 and definitions[-2].first == "class"
        if function and is_in_method and _sets_attribute(series, function.first_parameter):
            history = self._histories[definitions[-2].number]
            history.shown.append(statement)
        history.lengths[series] += 1
        statement.may_go = history.lengths[series] > _KEPT
        history.growth += statement.may_go
        if history.growth < max(_LEAST_GROWTH, _LEAST_SHARE * len(history.shown)):
            return []
        gone = _thin(history.shown)
        history.shown, history.growth = [one for one in history.shown if not one.is_gone], 0
        return [(one.rows, one.stand_in) for one in gone]

    def _note_own_members(self, line: Line) -> bool:
        """Return whether a line is the first of its class to name some member of `self`.

        Such a line stays, because for a class with `__getattr__`, ty lists all that its methods read.
        """
        lexemes, count = line.lexemes, len(self._own_members)
        if "self" in lexemes:
            self._own_members.update(
                (line.point.owner, name)
                for receiver, sign, name in zip(["", *lexemes], lexemes, lexemes[1:], strict=False)
                if sign == "def" or (receiver, sign) == ("self", ".")
            )
        return len(self._own_members) > count


def _thin(statements: list[_Statement]) -> list[_Statement]:
    """Mark the statements that nothing below them needs as gone, and return them."""
    gone = []
    # For each name, the blocks in which it is replaced further down before it is read.
    replaced_in: dict[str, set[int]] = defaultdict(set)
    # For each name, the statements of each of its series that are kept further down.
    kept: dict[str, dict[_Series, list[_Statement]]] = defaultdict(lambda: defaultdict(list))
    for statement in reversed(statements):
        if statement.is_gone:
            continue
        series = statement.series
        if series:
            # No reader depends on the calls just above it, so none starts their count again.
            is_call = series.effect in (_Effect.FILLS, _Effect.CALLS)
            later = kept["" if is_call else series.name][series]
            is_dead = not replaced_in[series.name].isdisjoint(statement.blocks)
            if statement.may_go and (is_dead or _is_in_middle(statement, series.effect, later)):
                statement.is_gone = True
                gone.append(statement)
                continue
            later.append(statement)
            if series.effect is _Effect.REPLACES:
                replaced_in[series.name].add(statement.blocks[-1])
        for name in statement.reads:
            replaced_in.pop(name, None)
            if series is None or name != series.name:
                kept.pop(name, None)
    return gone


def _is_in_middle(statement: _Statement, effect: _Effect, later: list[_Statement]) -> bool:
    """Return whether the later statements of its series can stand for a statement."""
    if len(later) < _KEPT or effect is _Effect.NARROWS:
        return False
    always_runs_before = statement.blocks[-1] in later[-1].blocks
    # This gives the name its value wherever none of the later branches is taken.
    if effect is _Effect.REPLACES:
        return not always_runs_before
    # A call that ends a branch may never return, and so narrow a type below it.
    return always_runs_before or effect is not _Effect.CALLS


def _series_of(line: Line, containers: Set[str]) -> _Series | None:
    """Return the series of a simple statement that is about one name, and None for any other."""
    lexemes = line.lexemes
    if line.last == ":" or not _SIDE_EFFECTS.isdisjoint(lexemes):
        return None
    if line.first == "assert" and len(lexemes) > 1:
        return _Series(lexemes[1], _Effect.NARROWS)
    name, end = line.first, 1
    while lexemes[end : end + 1] == ["."]:
        end += 2
    if not name.isidentifier() or name in KEYWORDS or end >= len(lexemes):
        return None
    form, sign = tuple(lexemes[1 : end + 1]), lexemes[end]
    outside = line.outside_brackets()
    assignments = outside.count("=")
    if assignments > 1 or (assignments and "," in outside[: outside.index("=")]):
        return None
    if sign == "(" and not assignments:
        is_filled = end > 1 and lexemes[end - 3] in containers
        return _Series(name, _Effect.FILLS if is_filled else _Effect.CALLS, form)
    if form == ("=",) and name not in lexemes[1:]:
        return _Series(name, _Effect.REPLACES)
    is_change = sign in ("=", "[") or _AUGMENTING.fullmatch(sign)
    return _Series(name, _Effect.CHANGES, form) if is_change else None


def _is_chain(series: _Series) -> bool:
    """Return whether a series is like `size += 1` or `size = abs(size)`."""
    return series.effect is _Effect.CHANGES and series.form[0].endswith("=")


def _is_read(lexemes: list[str], index: int) -> bool:
    """Return whether a lexeme after the first is a name, but no attribute and no call's keyword."""
    is_name = lexemes[index].isidentifier() and lexemes[index] not in KEYWORDS
    return is_name and lexemes[index - 1] != "." and lexemes[index + 1 : index + 2] != ["="]


def _names_in(line: Line | None) -> set[str]:
    return set(filter(str.isidentifier, line.lexemes)) - KEYWORDS if line else set()


def _sets_attribute(series: _Series, receiver: str | None) -> bool:
    """Return whether a series is like `self.size = 1` or `self.size += 1`."""
    form = series.form
    return series.name == receiver and len(form) == 3 and form[0] == "." and form[2].endswith("=")
