"""The causal stage's work on one file."""

from dataclasses import dataclass
from pathlib import Path

import orjson

from ...sources.tree import Layout
from ..catalogue import Catalogue
from ..resolver import Resolver
from ..syntax import ParsedFile
from .outlook import NO_OUTLOOK, Outlook, Outlooks
from .probes import Answers, Members, Prober
from .ranking import LISTED, Recency
from .reader import Mention, Situation, read


@dataclass(frozen=True)
class Foresee:
    """Find what is known at each cursor. Cursors are character offsets, as `read` takes them."""

    path: str
    cursors: tuple[int, ...]
    text: str | None = None  # instead of the saved one

    def __call__(self, layout: Layout, resolver: Resolver | None, catalogue: Catalogue) -> bytes:
        text = layout.read(self.path) if self.text is None else self.text
        events = list(read(text, self.cursors))
        situations = [event for event in events if isinstance(event, Situation)]
        answers = _probe(layout.root / self.path, text, situations, resolver, catalogue)

        recency = Recency()
        distinct: dict[Outlook, int] = {}
        indexes = []
        for event in events:
            if isinstance(event, Mention):
                recency.note(event)
            else:
                outlook = event and _outlook(event, answers, recency)
                indexes.append(
                    distinct.setdefault(outlook, len(distinct)) if outlook else NO_OUTLOOK
                )
        return Outlooks(indexes, list(distinct), answers.failures, resolver is None).to_bytes()


def _outlook(situation: Situation, answers: Answers, recency: Recency) -> Outlook | None:
    slot, expression, receiver, name, callee, positionals, keywords = situation
    if callee:
        names = answers.parameters.get((slot, callee), [])
        remaining = [name for name in names[positionals:] if name not in keywords]
        return Outlook(parameters=", ".join(remaining[:LISTED])) if remaining else None

    def likeliest(of: str | None, typed: str = "") -> str:
        return (
            recency.likeliest(of, slot.owner, answers.members.get((slot, of), Members()), typed)
            if of
            else ""
        )

    # Every name gets an outlook, known or not, so having one says nothing of whether it goes on.
    outlook = Outlook(members=likeliest(expression), completions=likeliest(receiver, name or ""))
    if expression and (meaning := answers.meanings.get((slot, expression))):
        outlook = outlook._replace(type=meaning.type)
        if expression.endswith(meaning.name):
            outlook = outlook._replace(name=meaning.name, kind=meaning.kind)
    return outlook


@dataclass(frozen=True)
class Offer:
    """List the names that may follow the dot that ends `text`, as JSON. Empty unless all are known."""

    path: str
    text: str

    def __call__(self, layout: Layout, resolver: Resolver | None, catalogue: Catalogue) -> bytes:
        *_, situation = read(self.text, [len(self.text)])
        if not (isinstance(situation, Situation) and situation.expression):
            return b"[]"
        answers = _probe(layout.root / self.path, self.text, [situation], resolver, catalogue)
        members = answers.members.get((situation.slot, situation.expression), Members())
        return orjson.dumps(sorted(members.names) if members.is_complete else [])


def _probe(
    file: Path,
    text: str,
    situations: list[Situation],
    resolver: Resolver | None,
    catalogue: Catalogue,
) -> Answers:
    if resolver is None or not situations:
        return Answers()
    # An unfinished last statement would garble the parse of the blocks around it.
    last = max(situation.slot for situation in situations)
    catalogue.open(
        file, ParsedFile("\n".join([*text.split("\n")[: last.line - 1], f"{last.indent}pass"]))
    )
    return Prober(file, text, resolver, catalogue).ask(situations)
