"""Make what a model starts from: the end of a file as it is, or a prompt like a row of `infill`."""

from collections.abc import Sequence
from typing import NamedTuple

from ..errors import OptionError
from ..python.context import ContextFile, context_text
from ..rows.align import cursors_after
from ..rows.tokens import Tokenizer, Tokens
from ..tasks.prompts import CHARACTERS_PER_TOKEN, Gap, PromptWriter
from ..tasks.templates import TEMPLATES, Template

NO_CODE_BEFORE = "There is no code before this position for the model to continue."
# The tokens at a text's end are those of this many of its last characters.
_TAIL = 256
# Twice as many characters take only some milliseconds to tokenize.
_SHORTEST_STEP = 2**15


class Prompt(NamedTuple):
    """What the model starts from.

    Attributes:
        path: The file.
        ids: The tokens.
        cursors: The offset in the file after each, or 0 for one that has none.
        text: The file's text up to their end.
        prefix: The file's text as far as it is given. The model must write the rest of it first.
        shown: The text of the tokens, if they are in a template.
    """

    path: str
    ids: list[int]
    cursors: list[int]
    text: str
    prefix: str
    shown: str = ""


def own_template(tokenizer: Tokenizer) -> Template | None:
    """Return the first template for filling in the middle whose control tokens a tokenizer has."""
    fitting = (
        template
        for template in TEMPLATES.values()
        if template.has_suffix and tokenizer.control_tokens.issuperset(template.control_tokens)
    )
    return next(fitting, None)


def healed_length(tokenizer: Tokenizer, text: str) -> int:
    """Return how many of a text's last characters the model is to write again."""
    tail = text[-_TAIL:]
    return len(tail) - int(cursors[-1]) if (cursors := _kept(tokenizer.encode(tail), tail)) else 0


def _kept(tokens: Tokens, text: str) -> Sequence[int]:
    """Return the cursors of a text's tokens, without the last if that may be the start of a longer one.

    Outside ASCII nothing is healed, since a character there may take several tokens.
    """
    cursors = cursors_after(tokens)
    is_healed = len(cursors) > 1 and cursors[-2] and text[cursors[-2] :].isascii()
    return cursors[:-1] if is_healed else cursors


class Window:
    """Writes prompts for a model without a template. Their start moves in steps of `stride` tokens."""

    def __init__(self, tokenizer: Tokenizer, start_ids: list[int], stride: int | None) -> None:
        self._tokenizer, self._start_ids, self._stride = tokenizer, start_ids, stride

    def prompt(
        self, path: str, gap: Gap, files: Sequence[ContextFile] | None, length: int
    ) -> Prompt:
        """Return any context, and as much of the text's end as fits into `length` tokens."""
        # Only the end of a long text is tokenized. Where that begins moves seldom, for the cache's sake.
        step = max(length * CHARACTERS_PER_TOKEN, _SHORTEST_STEP)
        skipped = max(0, len(gap.before) // step - 1) * step
        tokens = self._tokenizer.encode(end := gap.before[skipped:])
        if not len(tokens):
            raise OptionError(NO_CODE_BEFORE)
        cursors = _kept(tokens, end)
        context = "" if files is None else f"{context_text(files)}# {path}\n"
        head = self._start_ids + self._tokenizer.encode(context).ids.tolist()
        if (room := length - len(head)) < 1:
            raise OptionError(
                f"The context of {len(head)} tokens leaves no room for code. Lower it."
            )
        start = max(0, len(cursors) - room)
        # With a context, the head changes from call to call, and the cache is of no use.
        if files is None:
            start += -start % min(self._stride or max(1, room // 4), room)
        return Prompt(
            path=path,
            ids=head + tokens.ids[start : len(cursors)].tolist(),
            cursors=[0] * len(head) + [at and skipped + at for at in cursors[start:]],
            text=gap.before[: skipped + cursors[-1]],
            prefix=gap.before,
        )


class InTemplate:
    """Writes the prompts that the rows of `infill` have in a template."""

    def __init__(
        self, template: Template, tokenizer: Tokenizer, start_ids: list[int], repository: str
    ) -> None:
        self._template, self._tokenizer = template, tokenizer
        self._start_ids, self._repository = start_ids, repository
        # This refuses a tokenizer that lacks the control tokens.
        self.end = PromptWriter(template, tokenizer, 1).end

    def prompt(
        self, path: str, gap: Gap, files: Sequence[ContextFile] | None, length: int
    ) -> Prompt:
        """Return the prompt of a row whose `max_tokens` is `length`."""
        writer = PromptWriter(self._template, self._tokenizer, length)
        shown = writer.prompt(gap, files or (), path, self._repository)
        if shown is None:
            raise OptionError(f"A context_length of {length} leaves no room for code. Raise it.")
        ends_in_code = self._template.prompt.endswith("{prefix}")
        healed = healed_length(self._tokenizer, writer.tail(shown)) if ends_in_code else 0
        healed = healed if gap.before.endswith(shown[len(shown) - healed :]) else 0
        shown, text = shown[: len(shown) - healed], gap.before[: len(gap.before) - healed]
        ids = self._start_ids + writer.ids(shown)
        return Prompt(path, ids, [0] * len(ids), text, gap.before, shown)
