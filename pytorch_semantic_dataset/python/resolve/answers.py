"""Ask an analyzer for the definitions and types of a file's identifiers, with few questions."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from operator import attrgetter
from pathlib import Path

from ...errors import Failure
from ..analyzers.open_file import OpenFile
from ..analyzers.resolver import NO_VALUE, DefinitionLocation, Resolver
from ..syntax.definitions import SELF_TYPED_KINDS
from ..syntax.parsed_file import Identifier, ParsedFile
from ..syntax.scopes import Binding
from .call_sites import CallSites
from .definition_index import Answer, DefinitionIndex, Target
from .repeats import find_repeats
from .symbol_types import lacks_result

# The definitions of the names that stand for another type in each class or function.
_TYPE_VARIABLE = re.compile(r"Self\b|.*\bSelf$|\w+ = [\w.]*(?:TypeVar|ParamSpec)")
_FACTS_OF_THE_HOST = ("platform", "version_info")
# The types of a flag like `WINDOWS = sys.platform == "win32"`, once its test has been decided.
_DECIDED = ("Literal[True]", "Literal[False]")
# Generated code binds one name thousands of times, so only the first and the latest few count.
_LATEST_BINDINGS = 6


def needs_inference(identifier: Identifier, target: Target | None, resolver: Resolver) -> bool:
    """Return whether the analyzer must be asked for an identifier's type."""
    # A keyword argument's name has no value of its own, and `CallSites` finds its type.
    if identifier.role == "keyword":
        return False
    if target is None:
        return True
    definition = target.definition
    defines_property = definition.kind == "property" and identifier.role == "binding"
    if definition.kind in SELF_TYPED_KINDS or defines_property:
        return resolver.gives_return_types and lacks_result(definition)
    return True


class Inquiry:
    """The questions about one file, which must be open in the `definition_index`."""

    def __init__(
        self,
        file: Path,
        parsed: ParsedFile,
        module: str,
        resolver: Resolver,
        definition_index: DefinitionIndex,
    ) -> None:
        self._file, self._parsed = file, parsed
        self._resolver, self._definition_index = resolver, definition_index
        self._identifiers = parsed.identifiers()
        self._firsts, self._same_type, self._receivers = find_repeats(parsed, self._identifiers)
        self._local_bindings = _LocalBindings(parsed, file, module)
        self._answers: dict[Identifier, Answer] = {}
        self._call_sites = CallSites(
            parsed, resolver, definition_index, self._answers, self._receivers
        )

    def run(self, wanted: list[Identifier]) -> list[Answer]:
        """Return an answer for each wanted identifier, the same whichever others are wanted."""
        answers, firsts = self._answers, self._firsts
        needed = wanted if len(wanted) == len(self._identifiers) else self._with_sources(wanted)
        open_file = OpenFile(self._resolver, self._file, self._parsed)
        self._ask(open_file, [one for one in needed if one not in firsts])

        exceptions = []
        for identifier in needed:
            if first := firsts.get(identifier):
                if _holds_for_repeats(answers[first]):
                    answers[identifier] = answers[first]
                else:
                    exceptions.append(identifier)
        self._ask(open_file, exceptions)

        if unreached := [one for one in needed if answers[one].raw_type == NO_VALUE]:
            undecided = _with_tests_undecided(self._parsed, answers)
            if undecided != self._parsed.text:
                self._ask(OpenFile(self._resolver, self._file, ParsedFile(undecided)), unreached)
                open_file = OpenFile(self._resolver, self._file, self._parsed)

        of_calls = self._call_sites.answers(wanted, open_file)
        return [of_calls.get(identifier) or answers[identifier] for identifier in wanted]

    def _with_sources(self, wanted: Iterable[Identifier]) -> list[Identifier]:
        """Return some identifiers in order, with all the others that their answers rest on."""
        found: set[Identifier] = set()
        pending = list(wanted)
        while pending:
            identifier = pending.pop()
            if identifier not in found:
                found.add(identifier)
                sources = self._firsts.get(identifier), self._receivers.get(identifier)
                pending += filter(None, (*sources, self._call_sites.callee_of(identifier)))
        return sorted(found, key=lambda identifier: identifier.start)

    def _ask(self, open_file: OpenFile, identifiers: list[Identifier]) -> None:
        """Choose the definitions of some identifiers, and infer the types that those do not give."""
        local = {one: self._local_bindings.certain(one) for one in identifiers}
        located = open_file.ask(self._resolver.locate, [one for one in local if not local[one]])
        untyped = []
        for identifier in identifiers:
            locations = local[identifier] or located[identifier]
            if locations is Failure.FAILED:
                self._answers[identifier] = Answer(has_failed=True)
                continue
            locations = locations or self._local_bindings.in_sight(identifier)
            receiver = self._receiver_target(identifier)
            target = self._definition_index.choose(identifier, locations, receiver)
            self._answers[identifier] = Answer(target)
            if needs_inference(identifier, target, self._resolver):
                untyped.append(identifier)
        for identifier, raw_type in self._infer(open_file, untyped).items():
            if raw_type is Failure.FAILED:
                self._answers[identifier].has_failed = True
            else:
                self._answers[identifier].raw_type = raw_type

    def _infer(
        self, open_file: OpenFile, identifiers: list[Identifier]
    ) -> dict[Identifier, str | Failure | None]:
        """Return the types of some identifiers, with one question for those that have the same."""
        asked_at = {one: self._same_type.get(one, one) for one in identifiers}
        found = open_file.ask(self._resolver.infer, list(dict.fromkeys(asked_at.values())))
        raw_types = {identifier: found[other] for identifier, other in asked_at.items()}
        # The other may stand in code that is never reached.
        misled = [
            identifier
            for identifier, other in asked_at.items()
            if other is not identifier and found[other] in (NO_VALUE, Failure.FAILED)
        ]
        return raw_types | open_file.ask(self._resolver.infer, misled)

    def _receiver_target(self, identifier: Identifier) -> Target | None:
        receiver = self._receivers.get(identifier)
        if receiver is None:
            return None
        return (self._answers.get(receiver) or self._answers[self._firsts[receiver]]).target


class _LocalBindings:
    """The candidates that a file's own bindings are for its identifiers, without an analyzer.

    The analyzer is left to handle the uses of any name that stands in an import, and any name that
    the file declares `global` or `nonlocal`.
    """

    def __init__(self, parsed: ParsedFile, file: Path, module: str) -> None:
        self._table, self._file, self._module = parsed.scopes, file, module
        in_imports = {one.name for one in parsed.identifiers() if one.role == "dotted"}
        self._left_to_analyzer = in_imports | self._table.declared_outer

    def certain(self, identifier: Identifier) -> list[DefinitionLocation]:
        """Return an identifier's candidates, or none if the analyzer must be asked.

        A binding is its own definition. A plain name refers to the variable of a comprehension
        around it, or to one of the earlier bindings in its scope if the first is on a line above.
        """
        name, position = identifier.name, identifier.position
        if identifier.role == "binding" and name not in self._table.declared_outer:
            return [DefinitionLocation(self._file, *position, self._module)]
        if identifier.role != "name":
            return []
        scope = self._table[identifier.scope]
        if scope.kind == "comprehension":
            latest = scope.latest(name, position)
            return self._locations([latest], 1) if latest else []
        own = scope.bindings.get(name)
        if not own or own[0].line >= identifier.line or name in self._left_to_analyzer:
            return []
        return self._locations(own, bisect_left(own, position, key=attrgetter("position")))

    def in_sight(self, identifier: Identifier) -> list[DefinitionLocation]:
        """Return the candidates for a name that the analyzer missed.

        Analyzers miss names in code that they cannot parse, or that they think cannot run.
        """
        if identifier.role != "name" or identifier.name in self._left_to_analyzer:
            return []
        bindings = self._table.lookup(identifier.name, identifier.position)
        return self._locations(bindings, len(bindings))

    def _locations(self, bindings: list[Binding], count: int) -> list[DefinitionLocation]:
        """Return where the first and the latest few are, of the first `count` bindings."""
        chosen = bindings[:1] + bindings[max(1, count - _LATEST_BINDINGS) : count]
        return [DefinitionLocation(self._file, *one.position, self._module) for one in chosen]


def _holds_for_repeats(answer: Answer) -> bool:
    """Return whether an answer is about the name itself, and not about the place where it stands."""
    if answer.has_failed or answer.raw_type == NO_VALUE:
        return False
    return answer.target is None or not _TYPE_VARIABLE.match(answer.target.definition.text)


def _with_tests_undecided(parsed: ParsedFile, answers: Mapping[Identifier, Answer]) -> str:
    """Return a text in which an analyzer sees the code for other platforms and versions of Python.

    A checker decides a test like `sys.platform == "win32"` for one platform, and gives no types in
    the branch that it rules out. So each name that decides a test becomes an unknown one.
    """
    text, pieces, end = parsed.text, [], 0
    for identifier in parsed.identifiers():
        is_os_name = text.endswith("os.name", 0, identifier.end)
        answer = answers.get(identifier)
        is_flag = answer is not None and (answer.raw_type or "").startswith(_DECIDED)
        decides = identifier.name in _FACTS_OF_THE_HOST or is_os_name or is_flag
        if decides and identifier.role in ("name", "member"):
            pieces += [text[end : identifier.start], "Z" * len(identifier.name)]
            end = identifier.end
    return "".join([*pieces, text[end:]])
