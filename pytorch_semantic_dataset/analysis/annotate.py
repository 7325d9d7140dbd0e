"""The span stream's task: join an analyzer's answers and the syntax into symbol infos."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from ..sources.layout import Layout
from .analyzers.resolver import NO_VALUE, Failure, Resolver
from .analyzers.wide_expressions import OpenFile
from .definition_index import DefinitionIndex, Target
from .local_bindings import Candidates, LocalBindings
from .other_platforms import with_tests_undecided
from .python.boundaries import find_boundaries
from .python.definitions import SELF_TYPED_KINDS
from .python.syntax import Identifier, ParsedFile
from .symbol_types import lacks_result, symbol_type
from .symbols import FileAnalysis, SymbolInfo
from .task import Reach
from .unseen_packages import count_unfollowed_imports

# The start and end of ranges of characters.
Spans = Sequence[tuple[int, int]]
Targets = dict[Identifier, Target | None]
RawTypes = dict[Identifier, str | Failure | None]

# The kind of an identifier whose definition is not known.
_KIND_FROM_ROLE = {"member": "attribute", "keyword": "parameter"}
# The kind of the name in a `class` or `def` statement itself.
_KIND_AT_DEFINITION = {
    "class": "class_def",
    "function": "function_def",
    "method": "function_def",
    "property": "function_def",
}


@dataclass(frozen=True)
class AnnotateTask:
    """The task of describing a file's identifiers. Its result is a `FileAnalysis`, as bytes.

    Attributes:
        path: The file, relative to the source.
        spans: If given, only the identifiers that overlap one of these are described.
        text: What to analyse in place of the file's saved text.
    """

    path: str
    spans: Spans | None = None
    text: str | None = None
    reach: ClassVar[Reach] = Reach.CODE

    def __call__(
        self, layout: Layout, resolver: Resolver | None, definition_index: DefinitionIndex
    ) -> bytes:
        return annotate(self, layout, resolver, definition_index).to_bytes()


def annotate(
    task: AnnotateTask, layout: Layout, resolver: Resolver | None, definition_index: DefinitionIndex
) -> FileAnalysis:
    """Return the symbol info of each identifier that the task asks for.

    Without a resolver this is a last resort: it only lists the identifiers, and is marked as cut
    short.
    """
    file = layout.root / task.path
    parsed = ParsedFile(layout.read(task.path) if task.text is None else task.text)
    definition_index.open(file, parsed)
    all_identifiers = parsed.identifiers()
    wanted = _within_spans(all_identifiers, task.spans)
    if resolver is None:
        infos = [symbol_info(identifier, None, None) for identifier in wanted]
        return _file_analysis(parsed, wanted, infos, failures=0, cut_short=True)

    # Find the candidate definitions, from the syntax where that is enough.
    local_bindings = LocalBindings(parsed, all_identifiers, file, layout.module_name(file))
    candidates = local_bindings.candidates()
    unlocated = [identifier for identifier in wanted if identifier not in candidates]

    def ask(text: ParsedFile, about: Container[Identifier]) -> tuple[Targets, RawTypes]:
        """Choose the definitions of some identifiers, and infer the types that those do not give."""
        open_file = OpenFile(resolver, file, text)
        located = open_file.ask(resolver.locate, [one for one in unlocated if one in about])
        candidates.update(local_bindings.completed(located))
        targets = _choose_targets(wanted, candidates, parsed.text, definition_index)
        untyped = [
            identifier
            for identifier, target in targets.items()
            if identifier in about and needs_inference(identifier, target, resolver)
        ]
        return targets, open_file.ask(resolver.infer, untyped)

    targets, raw_types = ask(parsed, set(wanted))
    if unreached := {one for one, raw_type in raw_types.items() if raw_type == NO_VALUE}:
        undecided = with_tests_undecided(parsed.text, all_identifiers, raw_types)
        if undecided != parsed.text:
            targets, more_types = ask(ParsedFile(undecided), unreached)
            raw_types |= more_types

    infos = [
        symbol_info(identifier, targets.get(identifier), raw_types.get(identifier), task.path)
        for identifier in wanted
    ]
    failures = [*candidates.values(), *raw_types.values()].count(Failure.FAILED)
    analysis = _file_analysis(parsed, wanted, infos, failures=failures, cut_short=False)
    unfollowed = count_unfollowed_imports(wanted, targets, parsed.text)
    return replace(analysis, unfollowed_imports=unfollowed)


def needs_inference(identifier: Identifier, target: Target | None, resolver: Resolver) -> bool:
    """Return whether the analyzer must be asked for an identifier's type."""
    # A keyword argument's name has no value of its own, only its parameter's annotation.
    if identifier.role == "keyword":
        return False
    if target is None:
        return True
    definition = target.definition
    defines_property = definition.kind == "property" and identifier.role == "binding"
    if definition.kind in SELF_TYPED_KINDS or defines_property:
        return resolver.gives_return_types and lacks_result(definition)
    return True


def symbol_info(
    identifier: Identifier,
    target: Target | None,
    raw_type: str | Failure | None,
    path: str | None = None,
) -> SymbolInfo:
    """Return all that is known about an identifier.

    Args:
        identifier: The identifier.
        target: The definition that it refers to, if one was found.
        raw_type: Its type as the analyzer wrote it, if the analyzer was asked.
        path: Its file, if it could be the name in the defining statement itself.
    """
    found = symbol_type(
        target.definition if target else None,
        raw_type if isinstance(raw_type, str) else None,
        is_at_definition=identifier.role == "binding",
    )
    if target is None:
        is_module = found.text == "module"
        kind = "module" if is_module else _KIND_FROM_ROLE.get(identifier.role, "unknown")
        return SymbolInfo(identifier.name, kind, found.text, type_origin=found.origin)

    location, definition = target.location, target.definition
    kind = definition.kind
    is_in_same_file = path is not None and target.path == path
    if is_in_same_file and location.position == identifier.position:
        kind = _KIND_AT_DEFINITION.get(kind, kind)
    # If the trail ends at an import, the real definition is somewhere else.
    defined_in = None if definition.imported_from else target.path
    is_builtin = (
        location.module == "builtins" and definition.scope == "module" and not location.is_module
    )
    return SymbolInfo(
        name=identifier.name,
        kind=kind,
        type=found.text,
        definition=definition.text,
        docstring=definition.docstring,
        module=definition.imported_from or location.module or None,
        defined_in=defined_in,
        defined_line=max(location.line, 1) if defined_in else None,
        scope="builtin" if is_builtin else definition.scope,
        type_origin=found.origin,
    )


def _file_analysis(
    parsed: ParsedFile,
    identifiers: list[Identifier],
    infos: list[SymbolInfo],
    *,
    failures: int,
    cut_short: bool,
) -> FileAnalysis:
    """Return the identifiers as parallel lists, with each distinct symbol info stored once."""
    distinct: dict[SymbolInfo, int] = {}
    info_indexes = [distinct.setdefault(info, len(distinct)) for info in infos]
    return FileAnalysis(
        starts=[identifier.start for identifier in identifiers],
        lines=[identifier.line for identifier in identifiers],
        columns=[identifier.column for identifier in identifiers],
        info_indexes=info_indexes,
        symbol_infos=list(distinct),
        failures=failures,
        cut_short=cut_short,
        boundaries=find_boundaries(parsed),
    )


def _within_spans(identifiers: list[Identifier], spans: Spans | None) -> list[Identifier]:
    if spans is None:
        return identifiers
    return [identifier for identifier in identifiers if _overlaps(identifier, spans)]


def _overlaps(identifier: Identifier, spans: Spans) -> bool:
    start, end = identifier.start, identifier.end
    return any(start < span_end and span_start < end for span_start, span_end in spans)


def _choose_targets(
    identifiers: list[Identifier],
    candidates: Candidates,
    text: str,
    definition_index: DefinitionIndex,
) -> Targets:
    """Return the definition of each identifier, or None where none fits.

    The identifiers on which the analyzer failed are left out, so that it is not asked again.
    """
    targets: Targets = {}
    previous_target, previous_end = None, 0
    for identifier in identifiers:
        locations = candidates[identifier]
        if locations is not Failure.FAILED:
            follows_dot = identifier.start == previous_end + 1 and text[previous_end] == "."
            receiver = previous_target if follows_dot else None
            targets[identifier] = definition_index.choose(identifier, locations, receiver)
        previous_target, previous_end = targets.get(identifier), identifier.end
    return targets
