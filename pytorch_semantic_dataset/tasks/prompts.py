"""Write a prompt and its completion in a model's template, within a number of tokens."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..errors import OptionError
from ..python.context import ContextFile
from ..rows.tokens import Tokenizer
from .templates import Template

DOES_NOT_FIT = "does not fit max_tokens"
LIKE_A_CONTROL_TOKEN = "holds the text of a control token"

# A tokenizer may put a token before a text, and a trainer its own end token after it.
_SPARE_TOKENS = 2
# This share is kept for any completion, so that a prompt's length says nothing of a usual one's.
_COMPLETIONS_SHARE = 1 / 8
_SUFFIXES_SHARE = 1 / 4
# A prompt that must be cut to less code than this is not worth a row.
_FEWEST_TOKENS = 16
# So many characters for each token are sure to fill a prompt, unless the code is mostly white space.
CHARACTERS_PER_TOKEN = 10


class Gap(NamedTuple):
    """The code around what is to be written.

    Attributes:
        before: The text before it.
        after: The text after it.
        marker: What stands in its place, where the model must be asked for it after the whole text.
        question: The words that ask for it there. Without any, such a model sees only `before`.
        is_in_place: Whether the target belongs into the gap itself. If not, every model is asked.
    """

    before: str
    after: str
    marker: str = ""
    question: str = ""
    is_in_place: bool = True


class Example(NamedTuple):
    prompt: str
    completion: str


def repository_name(source: str) -> str:
    """Return a source's name as a model knows those of repositories, without a package's version."""
    return source.removeprefix("pip:").partition("==")[0]


class PromptWriter:
    """Writes examples that a trainer may tokenize as they are.

    Such a trainer would take code that looks like a control token for one. So the code in a prompt
    stops short of any such text.

    Raises:
        OptionError: The tokenizer lacks one of the template's control tokens.
    """

    def __init__(self, template: Template, tokenizer: Tokenizer, max_tokens: int) -> None:
        self._template, self._tokenizer, self._max_tokens = template, tokenizer, max_tokens
        missing = [one for one in template.control_tokens if one not in tokenizer.control_tokens]
        end = template.end or tokenizer.end_token or ""
        if missing or not end:
            raise OptionError(
                f"The tokenizer {tokenizer.name} lacks the template's {', '.join(missing) or 'end token'}. "
                "Give the model's own with `tokenizer`, or the template that was made for this one. "
                "`plain` needs only an end token."
            )
        self.end = end
        longest_first = sorted({*tokenizer.control_tokens, end}, key=len, reverse=True)
        self._control = re.compile("|".join(map(re.escape, longest_first)))

    def example(
        self, gap: Gap, target: str, files: Sequence[ContextFile], path: str, repository: str
    ) -> Example | str:
        """Return an example, or else the reason why there is none. `files` is its context."""
        own_line = gap.before.rpartition("\n")[2][-self._max_tokens * CHARACTERS_PER_TOKEN :]
        texts = (own_line + gap.marker + target, path, repository)
        if any(map(self._control.search, texts)):
            return LIKE_A_CONTROL_TOKEN
        kept = max(self.count(target + self.end), int(self._max_tokens * _COMPLETIONS_SHARE))
        limit = self._max_tokens - _SPARE_TOKENS
        room = limit - kept
        while (prompt := self._prompt(gap, files, path, repository, room)) is not None:
            # Tokens may come out otherwise where two parts meet.
            if (excess := self.count(prompt + target + self.end) - limit) <= 0:
                cut = self._last_split(prompt, target)
                return Example(prompt[:cut], prompt[cut:] + target + self.end)
            room -= excess
        return DOES_NOT_FIT

    def prompt(
        self, gap: Gap, files: Sequence[ContextFile], path: str, repository: str
    ) -> str | None:
        """Return the prompt of an example with a short target, or None if there is no room for code."""
        path, repository = (self._control.sub("", name) for name in (path, repository))
        room = self._max_tokens - _SPARE_TOKENS - int(self._max_tokens * _COMPLETIONS_SHARE)
        return self._prompt(gap, files, path, repository, room)

    def ids(self, text: str) -> list[int]:
        """Return a text's tokens, where the text of a control token is that token."""
        ids = self._tokenizer.encode((parts := self._control.split(text))[0]).ids.tolist()
        for control, part in zip(self._control.findall(text), parts[1:], strict=True):
            ids += [
                self._tokenizer.backend.token_to_id(control),
                *self._tokenizer.encode(part).ids.tolist(),
            ]
        return list(ids)

    def count(self, text: str) -> int:
        return len(self.ids(text))

    def tail(self, prompt: str) -> str:
        """Return what follows a prompt's last control token."""
        return self._control.split(prompt)[-1]

    def _prompt(
        self, gap: Gap, files: Sequence[ContextFile], path: str, repository: str, tokens: int
    ) -> str | None:
        """Return a prompt of about so many tokens, or None if they leave no room for its code."""
        is_asked = bool(gap.question) and not (gap.is_in_place and self._template.has_suffix)
        marker, question = (gap.marker, gap.question) if is_asked else ("", "")
        files = [one for one in files if not self._control.search(f"{one['path']}\n{one['text']}")]

        def room_beside(files: Sequence[ContextFile]) -> int:
            frame = self._template.render(marker + question, "", files, path, repository)
            return tokens - self.count(frame)

        while (room := room_beside(files)) < tokens // 3 and files:
            files = files[:-1]
        if room < 1:
            return None
        reach = room * CHARACTERS_PER_TOKEN
        before = self._control.split(gap.before[-reach:])[-1]
        shown_after = gap.after if is_asked or self._template.has_suffix else ""
        after = self._control.split(shown_after[:reach])[0]
        of_before, of_after = self._tokenizer.encode(before), self._tokenizer.encode(after)
        if room < min(_FEWEST_TOKENS, len(of_before) + len(of_after)):
            return None

        share = 1 / 2 if is_asked else _SUFFIXES_SHARE
        for_after = min(len(of_after), max(int(room * share), room - len(of_before)))
        if (surplus := len(of_before) - (room - for_after)) > 0:
            before = before[of_before.starts[surplus] :]
        if for_after < len(of_after):
            after = after[: of_after.starts[for_after]]
        # A far end is cut between two lines, unless the gap's own line is all that there is room for.
        if len(before) < len(gap.before) and "\n" in before:
            before = before.partition("\n")[2]
        if len(after) < len(shown_after):
            after = after[: after.rfind("\n") + 1] or after
        prefix, suffix = (before + marker + after + question, "") if is_asked else (before, after)
        return self._template.render(prefix, suffix, files, path, repository)

    def _last_split(self, prompt: str, target: str) -> int:
        """Return the length of the longest start of a prompt whose tokens the target does not change."""
        tail = self.tail(prompt)
        joint = self._tokenizer.encode(tail + target)
        for count in range(int(np.searchsorted(joint.ends, len(tail), "right")), 0, -1):
            end = int(joint.ends[count - 1])
            if np.array_equal(self._tokenizer.encode(tail[:end]).ids, joint.ids[:count]):
                return len(prompt) - len(tail) + end
        return len(prompt) - len(tail)
