"""Greedy decoding that computes the causal stream of its own output as it goes.

It uses token healing. The last token of the user's text may be the start of a longer one, as `.st`
is of `.start`. That token is left out of the prompt, and the model must write its text again, in
tokens of its own choice.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from ..analysis.causal.cursor_context import CursorContext
from ..analysis.symbols import DESCRIPTION_VERSION
from ..embedding.embedder import Embedder
from ..errors import DataError, OptionError
from ..options import DECLARATIONS, Options
from ..provenance import provenance
from ..rows.align import cursors_after
from ..rows.tokens import Tokenizer
from .config import SemanticCodeConfig
from .live import LiveAnalysis
from .model import SemanticCodeModel

NO_CODE_BEFORE = "There is no code before this position for the model to continue."

# How many tokens the model may spend on writing the end of the prefix again.
_HEALING_TOKENS = 16
# How many tokens of the prompt are decoded with the new ones, whose text can depend on those before.
_ANCHOR_TOKENS = 4
# What a tokenizer decodes a character to while some of its bytes are still to come.
_PARTIAL_CHARACTER = "\ufffd"
# A dot, and in group 1 the name that follows it, which may be empty.
_MEMBER = re.compile(r"\.(?=(\w*))")
# How far back from new text to look for the dot of the name that it continues, in characters.
_LONGEST_NAME = 200


def stream_options(config: SemanticCodeConfig, device: str | None = None) -> Options:
    """Return the options that make the stream which a model was trained on. It must be causal."""
    if not config.provenance or config.provenance["alignment"] != "causal":
        raise DataError(
            "Only a model that was trained on the causal alignment, and given its provenance, can "
            "complete: no other stream can be made for unfinished text."
        )
    trained_on = provenance(config.provenance)
    options = {name: value for name, value in trained_on.items() if name in DECLARATIONS}
    if trained_on["embedding_precision"] != "float32":
        # This device may only emulate bfloat16, and float32 gives nearly the same vectors.
        options["embedding_precision"] = "auto"
    return Options().changed(options | {"device": device})


class _Prompt(NamedTuple):
    """The tokens that the model starts from, the cursor after each, and the file up to their end."""

    ids: list[int]
    cursors: tuple[int, ...]
    text: str


class _GrowingText:
    """The file's text, as the prompt and the tokens that the model has written after it."""

    def __init__(self, prefix: str, prompt: _Prompt, tokenizer: Tokenizer) -> None:
        self.prefix = prefix
        self.text = prompt.text
        self._prompt_text = prompt.text
        self._decode = partial(tokenizer.backend.decode, skip_special_tokens=False)
        self._ids = prompt.ids[-_ANCHOR_TOKENS:]
        self._anchor_length = len(self._decode(self._ids))

    @property
    def completion(self) -> str:
        """What has been written beyond the user's prefix."""
        return self.text[len(self.prefix) :]

    @property
    def cursor(self) -> int:
        """The offset after the last token, or 0 if that ends inside a character."""
        return 0 if self.text.endswith(_PARTIAL_CHARACTER) else len(self.text)

    def with_token(self, token: int) -> str:
        """Return what the text would be if this token came next."""
        decoded: str = self._decode([*self._ids, token])
        return self._prompt_text + decoded[self._anchor_length :]

    def append(self, token: int) -> None:
        self.text = self.with_token(token)
        self._ids.append(token)


class Completer:
    """Completes prefixes of files with one model. `options` come from `stream_options`."""

    def __init__(self, model: SemanticCodeModel, options: Options, context_length: int) -> None:
        self._model = model
        self._options = options
        self._context_length = context_length
        self._tokenizer = Tokenizer(options.tokenizer, options.tokenizer_revision)
        self._embedder = Embedder(options)
        # A tokenizer or embedding model in a local folder may have changed since training, and
        # the live analysis is this release's.
        live_stream = {
            "tokenizer_revision": self._tokenizer.revision,
            "embedding_revision": self._embedder.encoder.revision,
            "description_version": DESCRIPTION_VERSION,
        }
        model.check({**provenance(model.config.provenance), **live_stream})

    @torch.inference_mode()
    def complete(
        self,
        live: LiveAnalysis,
        path: str,
        prefix: str,
        max_new_tokens: int,
        *,
        constrain: bool = False,
        with_stream: bool = True,
        stop_at: re.Pattern[str] | None = None,
    ) -> str:
        """Return the text that the model writes after `prefix`.

        Args:
            live: The analysis of the project that holds the file.
            path: The file, relative to the project.
            prefix: The file's text up to the cursor.
            max_new_tokens: The most tokens to write, not counting those that only heal the prefix.
            constrain: Whether a name after a dot must be one that the analyzer offers.
            with_stream: If false, every vector is zero, which shows what the base would write.
            stop_at: Decoding stops as soon as the completion has a match of this.
        """
        most_steps = max_new_tokens + _HEALING_TOKENS
        prompt = self._prompt(prefix, most_steps)
        growing = _GrowingText(prefix, prompt, self._tokenizer)
        offers = partial(_offers, live, path, prefix) if constrain else None

        # The model's cache covers the tokens so far, but the fusion needs all their vectors each time.
        new_ids, new_cursors = prompt.ids, prompt.cursors
        contexts: list[CursorContext | None] = []
        cache = None
        written = 0
        for _ in range(most_steps):
            if with_stream:
                contexts += live.cursor_contexts(path, growing.text, new_cursors)
            else:
                contexts += [None] * len(new_cursors)

            ranking, cache = self._rank_next_tokens(new_ids, contexts, cache)
            token = _first_allowed(ranking, growing, offers)
            if token is None or token == self._tokenizer.pretrained.eos_token_id:
                break

            growing.append(token)
            new_ids, new_cursors = [token], (growing.cursor,)
            if growing.completion:
                written += 1
            if written == max_new_tokens or (stop_at and stop_at.search(growing.completion)):
                break
        return growing.completion.rstrip(_PARTIAL_CHARACTER)

    def _prompt(self, prefix: str, tokens_to_come: int) -> _Prompt:
        """Return as much of the prefix's end as fits, without the last token, which is healed."""
        tokens = self._tokenizer.encode(prefix)
        if not len(tokens):
            raise OptionError(NO_CODE_BEFORE)
        cursors = cursors_after(tokens)
        # The prompt must end between two characters. If no earlier token does, nothing is healed.
        clean_stops = [index + 1 for index, cursor in enumerate(cursors[:-1]) if cursor]
        stop = clean_stops[-1] if clean_stops else len(tokens)

        room, limit = self._context_length, self._model.max_positions
        if limit:
            room = min(room, limit - tokens_to_come)
        if room < 1:
            raise OptionError(f"max_new_tokens must be below the model's {limit} positions.")
        part = slice(max(0, stop - room), stop)
        return _Prompt(tokens.ids[part].tolist(), cursors[part], prefix[: cursors[stop - 1]])

    def _rank_next_tokens(
        self, new_ids: list[int], contexts: list[CursorContext | None], cache: Any
    ) -> tuple[list[int], Any]:
        """Run the model on new tokens. Return all ids from the likeliest down, and the new cache."""
        input_ids = torch.tensor([new_ids], device=self._model.device)
        output = self._model(
            input_ids, self._vectors(contexts), cache=cache, use_cache=True, logits_to_keep=1
        )
        return output.logits[0, -1].argsort(descending=True).tolist(), output.cache

    def _vectors(self, contexts: list[CursorContext | None]) -> torch.Tensor:
        """Return a batch of one row, with each context's vector and zeros where there is none."""
        fields = self._options.description_fields
        descriptions = [context.describe(fields) for context in contexts if context is not None]
        table = self._embedder.embed_after_zeros(descriptions)
        has_context = np.array([context is not None for context in contexts])
        table_rows = np.where(has_context, np.cumsum(has_context), 0)
        return torch.from_numpy(table[table_rows])[None].to(self._model.device)


def _first_allowed(
    ranking: list[int], growing: _GrowingText, offers: Callable[[str], list[str]] | None
) -> int | None:
    """Return the likeliest token that keeps to the prefix and, if there are any, to the offers."""
    new_from = max(len(growing.text), len(growing.prefix))
    for token in ranking:
        text = growing.with_token(token)
        if not _keeps_to_prefix(text, growing.prefix):
            continue
        if offers is None or _members_are_offered(text, new_from, offers):
            return token
    return None


def _keeps_to_prefix(text: str, prefix: str) -> bool:
    """Return whether `text` starts with the prefix, or can still grow into it."""
    if text.startswith(prefix):
        return True
    whole_characters = text.rstrip(_PARTIAL_CHARACTER)
    if not prefix.startswith(whole_characters):
        return False
    # Part of a character is right only where the prefix goes on with one that has several bytes.
    next_character = prefix[len(whole_characters) :][:1]
    return whole_characters == text or not next_character.isascii()


def _members_are_offered(text: str, new_from: int, offers: Callable[[str], list[str]]) -> bool:
    """Return whether each name after a dot that reaches the new text is one that is offered there.

    A name at the very end may still grow, so it need only begin like one. Where nothing is offered,
    any name will do.
    """
    for match in _MEMBER.finditer(text, max(0, new_from - _LONGEST_NAME)):
        name, name_end = match[1], match.end(1)
        if name_end < new_from:
            continue
        offered = offers(text[: match.end()])
        if name_end == len(text):
            is_offered = any(candidate.startswith(name) for candidate in offered)
        else:
            is_offered = name in offered
        if offered and not is_offered:
            return False
    return True


def _offers(live: LiveAnalysis, path: str, prefix: str, text_to_dot: str) -> list[str]:
    """Return the names that may follow a dot, and that begin with what the user has typed there.

    If no member begins like that, nothing is offered, and so what the user has typed stands.
    """
    typed = re.split(r"\W", prefix[len(text_to_dot) :], maxsplit=1)[0]
    return [name for name in live.offers(path, text_to_dot) if name.startswith(typed)]
