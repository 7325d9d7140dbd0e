"""The names that may follow a dot, where the analyzer's list can be trusted to hold the right one."""

import re
from dataclasses import dataclass
from typing import ClassVar

import orjson

from ..analyzers.resolver import LONGEST_MEMBER_LIST, Resolver
from ..project.layout import Layout
from ..resolve.definition_index import DefinitionIndex
from ..resolve.task import Reach
from ..syntax.type_names import is_informative
from .known import NO_MEMBERS
from .probes import Answers
from .scanner import CursorState, Event, Mention, last_lexeme, open_brackets, read
from .tasks import probe
from .thinning import Omission

_FALLBACK = ".__getattr__"
# This has no type if a class has a base that cannot be found, and so has members that are not listed.
_INHERITED = ".__module__.upper()"
_OWN_CLASS = ("self", "cls", "super()")
# A line on which the name after the last dot may be about to be assigned to.
_TARGETS_SO_FAR = re.compile(r"(?:.*[:;])?\s*(?:[\w.]+, *)*\w+\.")
_F_PREFIX = re.compile(r"(?<!\w)(?:[fF][rR]?|[rR][fF])\Z")
_OPEN_FIELD = re.compile(r"(?<!\{)(?:\{\{)*\{([^{}]+)\Z")


@dataclass(frozen=True)
class CompletionTask:
    """The task of listing the names that may follow the dot at the end of `text`.

    Its result is a sorted JSON list, which is empty if the list cannot be trusted.
    """

    path: str
    text: str
    reach: ClassVar[Reach] = Reach.CODE_AND_LISTINGS

    def __call__(
        self, layout: Layout, resolver: Resolver | None, definition_index: DefinitionIndex
    ) -> bytes:
        text = _outside_f_string(self.text)
        *earlier, state = read(text, [len(text)])
        if not isinstance(state, CursorState) or state.expression is None:
            return orjson.dumps([])
        checks = [
            state._replace(expression=state.expression + end) for end in (_FALLBACK, _INHERITED)
        ]
        omissions = [event for event in earlier if isinstance(event, Omission)]
        events: list[Event] = [*omissions, state, *checks]
        answers = probe(layout.root / self.path, text, events, resolver, definition_index)
        if not _is_trusted(state, answers, text):
            return orjson.dumps([])
        # What has been used on this very receiver may come from a base that the analyzer cannot see.
        used = {
            mention.name
            for mention in earlier
            if isinstance(mention, Mention) and _has_same_receiver(mention, state)
        }
        return orjson.dumps(sorted(answers.members[state.point, state.expression].names | used))


def _has_same_receiver(mention: Mention, state: CursorState) -> bool:
    """`self` means one thing in a whole class, and any other name only in one function."""
    if mention.receiver != state.expression:
        return False
    if str(state.expression).partition(".")[0] in _OWN_CLASS:
        return mention.point.owner == state.point.owner
    return mention.point.scope == state.point.scope


def _is_trusted(state: CursorState, answers: Answers, text: str) -> bool:
    point, receiver = state.point, str(state.expression)
    members = answers.members.get((point, receiver), NO_MEMBERS)
    info = answers.symbol_infos.get((point, receiver))
    # A bare `type` may be any class.
    if info is None or not is_informative(info.type) or info.type == "type":
        return False
    if info.type == "module":
        # Every module is listed with the `__getattr__` of `ModuleType`. Only one of its own counts.
        fallback = answers.symbol_infos.get((point, receiver + _FALLBACK))
        is_lazy = fallback is not None and fallback.module not in (None, "types")
        return bool(members.public) and len(members.names) < LONGEST_MEMBER_LIST - 1 and not is_lazy
    if (point, receiver + _INHERITED) not in answers.symbol_infos:
        return False
    if receiver in _OWN_CLASS:
        # The class is still being written. Most of its new members begin as targets.
        line = text.rpartition("\n")[2]
        may_be_target = _TARGETS_SO_FAR.fullmatch(line) and not open_brackets(text)
        return members.are_all_so_far and not may_be_target
    return members.is_complete


def _outside_f_string(text: str) -> str:
    """Return a text that ends in a field of an f-string with only that field's code in its place."""
    lexeme = last_lexeme(text)
    if lexeme is None or lexeme.lastgroup != "string":
        return text
    prefix = _F_PREFIX.search(text, max(0, lexeme.start() - 2), lexeme.start())
    field = _OPEN_FIELD.search(lexeme[0])
    return f"{text[: prefix.start()]}({field[1]}" if prefix and field else text
