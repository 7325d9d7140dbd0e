"""Ask the analyzer about expressions without showing it what comes after them.

The expressions go on a line of their own, put in before the statement that they come from, in a
text that ends there. So no later argument narrows a callee and no binding describes its own value.
Changing the text is slow, so the probes of one era share a text.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, TypeVar

from ..annotate import meaning_of, needs_inference
from ..catalogue import Catalogue, Target
from ..resolver import Failure, Location, Resolver
from ..symbols import Meaning
from ..syntax import Identifier
from .reader import Situation, Slot

T = TypeVar("T")

_PLACEHOLDER = "__probe__"


class Members(NamedTuple):
    names: frozenset[str] = frozenset()
    public: tuple[str, ...] = ()  # sorted


@dataclass
class Answers:
    meanings: dict[tuple[Slot, str], Meaning] = field(default_factory=dict)
    members: dict[tuple[Slot, str], Members] = field(default_factory=dict)
    parameters: dict[tuple[Slot, str], list[str]] = field(default_factory=dict)
    failures: int = 0


class _Probe(NamedTuple):
    slot: Slot
    expression: str
    subject: Identifier  # its last name, in the probed text
    follower: Identifier  # just after its dot, or inside its call


class Prober:
    def __init__(self, file: Path, text: str, resolver: Resolver, catalogue: Catalogue) -> None:
        self._file, self._resolver, self._catalogue = file, resolver, catalogue
        self._lines = text.split("\n")
        self._answers = Answers()
        self._members_by_type: dict[tuple[str, int], Members] = {}

    def ask(self, situations: Iterable[Situation]) -> Answers:
        wanted: dict[Slot, set[tuple[str, bool]]] = defaultdict(set)
        for slot, expression, receiver, _, callee, _ in situations:
            wanted[slot] |= {(text, False) for text in (expression, receiver) if text}
            wanted[slot] |= {(callee, True)} if callee else set()
        slots = sorted(slot for slot in wanted if wanted[slot])
        for _, era in groupby(slots, lambda slot: slot.era):
            self._ask_era({slot: sorted(wanted[slot]) for slot in era})
        return self._answers

    def _ask_era(self, wanted: dict[Slot, list[tuple[str, bool]]]) -> None:
        lines: list[str] = []
        values: list[_Probe] = []
        calls: list[_Probe] = []
        probe_lines: list[int] = []
        for slot, expressions in wanted.items():
            lines += self._lines[len(lines) - len(probe_lines) : slot.line - 1]
            line = f"{slot.indent}["
            probe_lines.append(len(lines) + 1)
            for expression, is_call in expressions:
                line, probe = _append_probe(line, probe_lines[-1], slot, expression, is_call)
                (calls if is_call else values).append(probe)
            lines.append(f"{line}]")
        lines += [f"{indent}finally: pass" for indent in reversed(slot.open_tries)]
        self._resolver.open(self._file, "\n".join(lines) + "\n")
        self._ask_members(values, self._ask_meanings(values, probe_lines))
        for probe, names in zip(
            calls, self._resolver.parameters([p.follower for p in calls]), strict=True
        ):
            self._answers.parameters[probe.slot, probe.expression] = self._or_empty(names)

    def _ask_meanings(
        self, probes: list[_Probe], probe_lines: list[int]
    ) -> Iterator[Meaning | None]:
        targets: dict[tuple[Slot, str], Target | None] = {}
        for probe, found in zip(
            probes, self._resolver.locate([p.subject for p in probes]), strict=True
        ):
            candidates = [self._original(at, probe_lines) for at in self._or_empty(found)]
            receiver = targets.get((probe.slot, probe.expression.rpartition(".")[0]))
            above = [at for at in candidates if self._is_above(at, probe.slot)]
            target = self._catalogue.choose(
                probe.subject._replace(line=probe.slot.line, column=0), above, receiver
            )
            is_bound_later = (candidates and not above) or (
                target and not self._is_above(target.location, probe.slot)
            )
            if probe.subject.name == _PLACEHOLDER or not is_bound_later:
                targets[probe.slot, probe.expression] = target
        known = [probe for probe in probes if probe[:2] in targets]
        untyped = [probe for probe in known if needs_inference(probe.subject, targets[probe[:2]])]
        types = dict(zip(untyped, self._resolver.infer([p.subject for p in untyped]), strict=True))
        self._answers.failures += sum(shown is Failure.FAILED for shown in types.values())
        for probe in known:
            meaning = meaning_of(probe.subject, targets[probe[:2]], types.get(probe))
            if meaning.type or meaning.definition:
                self._answers.meanings[probe[:2]] = meaning
        return (self._answers.meanings.get(probe[:2]) for probe in probes)

    def _ask_members(self, probes: list[_Probe], meanings: Iterable[Meaning | None]) -> None:
        keys = {
            probe: self._type_key(probe, meaning)
            for probe, meaning in zip(probes, meanings, strict=True)
            if meaning and meaning.type and not meaning.type.startswith("(")
        }
        new = {
            key: probe.follower for probe, key in keys.items() if key not in self._members_by_type
        }
        for key, found in zip(new, self._resolver.members(list(new.values())), strict=True):
            names = frozenset(self._or_empty(found)) - {_PLACEHOLDER}
            public = sorted(name for name in names if not name.startswith("_"))
            self._members_by_type[key] = Members(names, tuple(public))
        self._answers.members |= {
            probe[:2]: self._members_by_type[key] for probe, key in keys.items()
        }

    def _type_key(self, probe: _Probe, meaning: Meaning) -> tuple[str, int]:
        """Listing members is slow, so a type is asked about once, unless it is still being written."""
        type_ = str(meaning.type)
        owner = probe.slot.owner
        is_growing = (
            (owner and owner in type_) or type_ in ("super", "Union") or type_.endswith("...")
        )
        return (
            probe.expression if type_ in ("module", "Union") else type_
        ), probe.slot.era if is_growing else -1

    def _original(self, location: Location, probe_lines: list[int]) -> Location:
        if location.file != self._file:
            return location
        return location._replace(line=location.line - bisect_left(probe_lines, location.line))

    def _is_above(self, location: Location, slot: Slot) -> bool:
        return location.file != self._file or location.line < slot.line

    def _or_empty(self, answer: list[T] | Failure) -> list[T]:
        self._answers.failures += answer is Failure.FAILED
        return [] if answer is Failure.FAILED else answer


def _append_probe(
    line: str, number: int, slot: Slot, expression: str, is_call: bool
) -> tuple[str, _Probe]:
    def identifier(name: str, column: int, role: str) -> Identifier:
        # The scope only groups questions; `start` only tells them apart.
        return Identifier(name, number * 2**20 + column, number, column, role, number, slot.owner)

    receiver, _, name = expression.rpartition(".")
    if name.isidentifier():
        line += expression
        subject = identifier(name, len(line) - len(name), "member" if receiver else "name")
    else:  # there is no name to ask about, so give the value one
        subject = identifier(_PLACEHOLDER, len(line) + 1, "binding")
        line += f"({_PLACEHOLDER} := {expression})"
    follower = identifier(_PLACEHOLDER, len(line) + 1, "member")
    return line + ("(), " if is_call else f".{_PLACEHOLDER}, "), _Probe(
        slot, expression, subject, follower
    )
