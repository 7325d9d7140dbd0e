"""Ask the analyzer about the expressions before the cursors, one probe batch at a time.

`probe_text` writes the text that the analyzer is shown. This module puts the questions, and takes
out of the answers what could only be known from further down in that text.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, TypeVar

from ..analyzers.resolver import DefinitionLocation, Failure, Resolver
from ..annotate import needs_inference, symbol_info
from ..definition_index import DefinitionIndex, Target
from ..informative_types import is_informative
from ..python.type_names import classes_of, split_top_level
from ..symbols import SymbolInfo
from .abridge import AbridgedText
from .members import KnownMembers, Members, TypeKey
from .probe_text import PLACEHOLDER, Batch, Probe, ProbeKey, ProbeText, Question, insert_probes
from .scanner import CursorState, InsertionPoint, Mention

T = TypeVar("T")

_CLASS_NAME = re.compile(r"\bclass\s+(\w+)")
# A definition like `found = []` or `self.seen = set()`.
_NEW_CONTAINER = re.compile(r"[\w.]+ = (?:[\[{]|\w+\(\)$)")


@dataclass
class Answers:
    """What the analyzer knows of each probe, and on how many questions it raised an error."""

    symbol_infos: dict[ProbeKey, SymbolInfo] = field(default_factory=dict)
    members: dict[ProbeKey, Members] = field(default_factory=dict)
    parameters: dict[ProbeKey, list[str]] = field(default_factory=dict)
    failures: int = 0


class _Finding(NamedTuple):
    """A probe's symbol info, and its type as the analyzer wrote it."""

    probe: Probe
    info: SymbolInfo
    raw_type: str | Failure | None


class Prober:
    """Asks a resolver about the cursor states of one text.

    The definition index must have `file` open, as a parse that ends at the last insertion point.
    """

    def __init__(
        self,
        file: Path,
        text: str,
        mentions: list[Mention],
        resolver: Resolver,
        definition_index: DefinitionIndex,
    ) -> None:
        self._file = file
        self._resolver = resolver
        self._definition_index = definition_index
        self._source = AbridgedText(
            text, definition_index.parsed(file), infers_returns=resolver.infers_returns
        )
        self._answers = Answers()
        self._known_members = KnownMembers(mentions)
        self._class_names = set(_CLASS_NAME.findall(text))

    def ask(self, states: Iterable[CursorState]) -> Answers:
        """Return the answers for the expression, receiver and callee of every state."""
        for batch in _batches(states):
            self._ask_batch(batch)
        return self._answers

    def _ask_batch(self, batch: Batch) -> None:
        expressions = [
            question.expression for questions in batch.values() for question in questions
        ]
        source_lines = self._source.lines(min(batch).line, max(batch).line, expressions)
        probe_text = insert_probes(source_lines, batch)
        self._resolver.open(self._file, probe_text.text)

        targets = self._ask_definitions(probe_text)
        findings = self._ask_types(probe_text.values, targets)
        self._ask_parameters(probe_text.calls)
        self._ask_members(findings, batch)

    def _ask_definitions(self, probe_text: ProbeText) -> dict[ProbeKey, Target | None]:
        """Return each value's definition, or None where the analyzer has none.

        A name that is only bound below its insertion point is left out, so that its type is not
        asked for either.
        """
        targets: dict[ProbeKey, Target | None] = {}
        named = []
        for probe in probe_text.values:
            if probe.subject.name == PLACEHOLDER:
                targets[probe.key] = None
            else:
                named.append(probe)
        answers = self._resolver.locate([probe.subject for probe in named])
        for probe, answer in zip(named, answers, strict=True):
            point = probe.point
            candidates = [
                self._in_original_text(location, probe_text.inserted_lines)
                for location in self._list_or_count_failure(answer)
            ]
            # The questions are sorted, so `a` has been answered before `a.b`.
            receiver = targets.get((point, probe.expression.rpartition(".")[0]))
            target = self._definition_index.choose(
                probe.subject._replace(line=point.line, column=0),
                [location for location in candidates if self._is_visible(location, point)],
                receiver,
            )
            is_usable = self._is_visible(target.location, point) if target else not candidates
            if is_usable:
                targets[probe.key] = target
        return targets

    def _ask_types(
        self, probes: list[Probe], targets: dict[ProbeKey, Target | None]
    ) -> list[_Finding]:
        """Record and return the symbol info of each probe that is in `targets`."""
        probes = [probe for probe in probes if probe.key in targets]
        untyped = [
            probe
            for probe in probes
            if needs_inference(probe.subject, targets[probe.key], self._resolver)
        ]
        answers = self._resolver.infer([probe.subject for probe in untyped])
        self._answers.failures += answers.count(Failure.FAILED)
        raw_types = dict(zip(untyped, answers, strict=True))

        findings = []
        for probe in probes:
            raw_type = raw_types.get(probe)
            info = symbol_info(probe.subject, targets[probe.key], raw_type)
            # ty takes a container's element type from what is put into it later, so that is cut off.
            if info.type and _NEW_CONTAINER.match(info.definition or ""):
                info = info._replace(type=info.type.partition("[")[0])
            if info.type or info.definition:
                self._answers.symbol_infos[probe.key] = info
            findings.append(_Finding(probe, info, raw_type))
        return findings

    def _ask_members(self, findings: list[_Finding], batch: Batch) -> None:
        """Record the members of each value. Listing them is slow, so a type is asked about once."""
        known = self._known_members
        keyed = [
            (known.key(*finding), finding) for finding in findings if _has_members(finding.info)
        ]
        new_types = {key: finding for key, finding in keyed if known.get(key) is None}
        if new_types:
            self._list_members(new_types, _undefined_attributes_of_self(findings), batch)
        for key, finding in keyed:
            members = known.get(key) or Members()
            # The members of a guess are worth naming, but the value may have any others.
            if not is_informative(finding.info.type):
                members = members._replace(is_complete=False)
            self._answers.members[finding.probe.key] = members

    def _list_members(
        self, new_types: dict[TypeKey, _Finding], only_probed: set[str], batch: Batch
    ) -> None:
        # A union has the members that its types share, and those may be among the hidden ones.
        if self._source.is_abridged and any(map(self._is_union_of_own_class, new_types.values())):
            self._resolver.open(self._file, insert_probes(self._source.all_lines, batch).text)
        answers = self._resolver.members([finding.probe.follower for finding in new_types.values()])
        for key, answer in zip(new_types, answers, strict=True):
            names = self._source.with_hidden_members(self._list_or_count_failure(answer))
            names.discard(PLACEHOLDER)
            # For a class with `__getattr__`, ty lists every attribute that its methods read. That
            # includes what the probes of this batch read, also those of later cursors.
            if key.is_being_written and "__getattr__" in names:
                names -= only_probed
            self._known_members.add(key, names)

    def _ask_parameters(self, calls: list[Probe]) -> None:
        answers = self._resolver.parameters([probe.follower for probe in calls])
        for probe, answer in zip(calls, answers, strict=True):
            self._answers.parameters[probe.key] = self._list_or_count_failure(answer)

    def _is_union_of_own_class(self, finding: _Finding) -> bool:
        """Return whether a value's type is a union that names a class of this text.

        None and Unknown do not count towards a union. They have only special methods, which are
        never hidden.
        """
        union = classes_of(finding.raw_type) if isinstance(finding.raw_type, str) else ""
        types = set(split_top_level(union, "|")) - {"None", "Unknown"}
        return len(types) > 1 and not self._class_names.isdisjoint(re.findall(r"\w+", union))

    def _in_original_text(
        self, location: DefinitionLocation, inserted_lines: list[int]
    ) -> DefinitionLocation:
        """Return a location of the probe text as it would be without the lines of probes."""
        if location.file != self._file:
            return location
        return location._replace(line=location.line - bisect_left(inserted_lines, location.line))

    def _is_visible(self, location: DefinitionLocation, point: InsertionPoint) -> bool:
        """Return whether a definition is in another file, or above the insertion point."""
        return location.file != self._file or location.line < point.line

    def _list_or_count_failure(self, answer: list[T] | Failure) -> list[T]:
        if answer is Failure.FAILED:
            self._answers.failures += 1
            return []
        return answer


def _batches(states: Iterable[CursorState]) -> Iterator[Batch]:
    """Yield the distinct questions of each probe batch, from the top of the file down."""
    questions: dict[InsertionPoint, set[Question]] = defaultdict(set)
    for state in states:
        for value in (state.expression, state.receiver):
            if value:
                questions[state.point].add(Question(value, is_call=False))
        if state.callee:
            questions[state.point].add(Question(state.callee, is_call=True))
    for _, points in groupby(sorted(questions), key=lambda point: point.batch):
        yield {point: sorted(questions[point]) for point in points}


def _has_members(info: SymbolInfo) -> bool:
    """Return whether a value's members are worth listing: its type is known, and no signature."""
    return bool(info.type and not info.type.startswith("("))


def _undefined_attributes_of_self(findings: list[_Finding]) -> set[str]:
    """Return each `name` for which `self.name` was probed and has no definition."""
    return {
        finding.info.name
        for finding in findings
        if finding.probe.expression == f"self.{finding.info.name}" and not finding.info.definition
    }
