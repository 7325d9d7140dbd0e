"""The task that a worker runs for the causal stream: scan a text, probe it, and rank members."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from ...symbols.cursor_context import NO_CONTEXT, CursorContext, CursorContexts
from ..analyzers.resolver import Resolver
from ..project.layout import Layout
from ..resolve.definition_index import DefinitionIndex
from ..resolve.task import Reach
from ..syntax.parsed_file import ParsedFile
from .known import NO_MEMBERS
from .probes import Answers, Prober
from .ranking import MAX_LISTED, MemberRanking
from .scanner import CursorState, Event, Mention, read
from .thinning import Omission


@dataclass(frozen=True)
class CausalTask:
    """The task of finding the context at each cursor. Its result is `CursorContexts`, as bytes.

    Attributes:
        path: The file, relative to the source.
        cursors: Character offsets. They ascend, except that a 0 may stand anywhere.
        text: What to analyse in place of the file's saved text.
    """

    path: str
    cursors: tuple[int, ...]
    text: str | None = None
    reach: ClassVar[Reach] = Reach.CODE_AND_LISTINGS

    def __call__(
        self, layout: Layout, resolver: Resolver | None, definition_index: DefinitionIndex
    ) -> bytes:
        text = layout.read(self.path) if self.text is None else self.text
        events = list(read(text, self.cursors))
        answers = probe(layout.root / self.path, text, events, resolver, definition_index)

        distinct: dict[CursorContext, int] = {}
        indexes = [
            NO_CONTEXT if context is None else distinct.setdefault(context, len(distinct))
            for context in _cursor_contexts(events, answers)
        ]
        result = CursorContexts(indexes, list(distinct), answers.failures, resolver is None)
        return result.to_bytes()


def probe(
    file: Path,
    text: str,
    events: Sequence[Event],
    resolver: Resolver | None,
    definition_index: DefinitionIndex,
) -> Answers:
    """Return what the resolver knows about the cursor states. Without a resolver, nothing is known."""
    states = [event for event in events if isinstance(event, CursorState)]
    if resolver is None or not states:
        return Answers()
    # An unfinished last statement would garble the parse of the blocks around it, so `pass` takes
    # its place.
    last = max(state.point for state in states)
    lines_above = text.split("\n")[: last.line - 1]
    definition_index.open(file, ParsedFile("\n".join([*lines_above, f"{last.indent}pass"])))
    return Prober(file, text, events, resolver, definition_index).ask(states)


def _cursor_contexts(events: list[Event], answers: Answers) -> Iterator[CursorContext | None]:
    """Yield the context of each cursor, with members ranked by the mentions before that cursor."""
    ranking = MemberRanking()
    for event in events:
        if isinstance(event, Mention):
            ranking.note(event)
        elif event is None:
            yield None
        elif isinstance(event, Omission):
            continue
        elif event.callee:
            parameters = answers.parameters.get((event.point, event.callee), [])
            yield _argument_context(event, parameters)
        else:
            yield _expression_context(event, answers, ranking)


def _argument_context(state: CursorState, parameters: list[str]) -> CursorContext | None:
    """Return the context at the start of an argument, or None if no parameter is known to be left."""
    remaining = [name for name in parameters[state.positionals :] if name not in state.keywords]
    return CursorContext(parameters=", ".join(remaining[:MAX_LISTED])) if remaining else None


def _expression_context(
    state: CursorState, answers: Answers, ranking: MemberRanking
) -> CursorContext:
    """Return the context in a name or after a dot.

    There is one even if nothing is known, so that having one does not tell whether a name goes on.
    """
    point, expression, receiver = state.point, state.expression, state.receiver
    completions = ""
    if receiver is not None:
        of_receiver = answers.members.get((point, receiver), NO_MEMBERS)
        completions = ranking.likeliest(receiver, point.owner, of_receiver, state.name or "")
    if expression is None:
        return CursorContext(completions=completions)
    of_value = answers.members.get((point, expression), NO_MEMBERS)
    members = ranking.likeliest(expression, point.owner, of_value)
    info = answers.symbol_infos.get((point, expression))
    if info is None:
        return CursorContext(members=members, completions=completions)
    # A call or a subscript has a type, but its name is only the probe's placeholder.
    if not expression.endswith(info.name):
        return CursorContext(type=info.type, members=members, completions=completions)
    return CursorContext(info.name, info.kind, info.type, members, completions)
