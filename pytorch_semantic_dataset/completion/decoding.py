"""Greedy decoding with any causal language model, which computes its own stream as it goes.

It uses token healing. The last token of the user's text may be the start of a longer one, as `.st`
is of `.start`. That token is left out of the prompt, and the model must write its text again, in
tokens of its own choice.
"""

import re
from functools import partial
from typing import Any, NamedTuple

import torch
from rapidfuzz.distance import Prefix
from torch import Tensor
from transformers import DynamicLayer

from .constraint import PARTIAL_CHARACTER, Offers, Vocabulary, constrained
from .live_stream import LiveStream

# How many tokens the model may spend on writing the end of the prefix again.
HEALING_TOKENS = 16
# How many tokens of the prompt are decoded with the new ones, whose text can depend on those before.
_ANCHOR_TOKENS = 4


class Prompt(NamedTuple):
    """What the model starts from.

    Attributes:
        path: The file.
        ids: The tokens.
        cursors: The offset in the file after each, or 0 for one that has none.
        text: The file's text up to their end.
        prefix: The file's text as far as it is given. The model must write the rest of it first.
    """

    path: str
    ids: list[int]
    cursors: list[int]
    text: str
    prefix: str


class _GrowingText:
    """The file's text, as the prompt and the tokens that the model has written after it."""

    def __init__(self, prompt: Prompt, vocabulary: Vocabulary) -> None:
        self.ids, self.cursors, self.text = list(prompt.ids), list(prompt.cursors), prompt.text
        self._prompt, self._decode = prompt, vocabulary.decode
        self._anchor = max(0, len(self.ids) - _ANCHOR_TOKENS)
        self._anchor_length = len(self._decode(self.ids[self._anchor :]))

    @property
    def completion(self) -> str:
        """What has been written beyond the prefix."""
        return self.text[len(self._prompt.prefix) :]

    def append(self, token: int) -> None:
        self.text = self._prompt.text + self._written_with(token)
        self.ids.append(token)
        self.cursors.append(0 if self.text.endswith(PARTIAL_CHARACTER) else len(self.text))

    def keeps_to_prefix(self, token: int) -> bool:
        """Return whether, with this token, the text starts with the prefix or can still grow into it."""
        written, wanted = self._written_with(token), self._prompt.prefix[len(self._prompt.text) :]
        if written.startswith(wanted):
            return True
        whole_characters = written.rstrip(PARTIAL_CHARACTER)
        if not wanted.startswith(whole_characters):
            return False
        # Part of a character is right only where the prefix goes on with one that has several bytes.
        next_character = wanted[len(whole_characters) :][:1]
        return whole_characters == written or not next_character.isascii()

    def _written_with(self, token: int) -> str:
        return self._decode([*self.ids[self._anchor :], token])[self._anchor_length :]


class Decoder:
    """Runs one model, and keeps its cache for the next prompt that begins with the same tokens.

    `stream` makes the model's vectors, and is None if it reads none.
    """

    def __init__(self, model: Any, vocabulary: Vocabulary, stream: LiveStream | None) -> None:
        self._model, self._vocabulary, self._stream = model, vocabulary, stream
        self._cache: Any = None
        self._cached_ids: list[int] = []

    @torch.inference_mode()
    def write(
        self,
        prompt: Prompt,
        max_new_tokens: int,
        offers: Offers | None = None,
        stop: re.Pattern[str] | None = None,
    ) -> str:
        """Return the text that the model writes after the prompt's prefix.

        Args:
            prompt: What the model starts from.
            max_new_tokens: The most tokens to write, not counting those that only heal the prefix.
            offers: If given, a name after a dot must be one of these.
            stop: The text ends before the first match of this.
        """
        growing, written = _GrowingText(prompt, self._vocabulary), 0
        for _ in range(max_new_tokens + HEALING_TOKENS):
            scores = self._next_scores(prompt.path, growing)
            if not growing.text.startswith(prompt.prefix):
                scores = self._healing(scores, growing, prompt.prefix)
            if offers:
                own_offers = partial(_offers_like_prefix, offers, prompt.prefix)
                scores = constrained(scores, growing.text, self._vocabulary, own_offers)
            token = int(scores.argmax())
            if scores[token].isinf() or token == self._vocabulary.tokenizer.pretrained.eos_token_id:
                break

            growing.append(token)
            if stop and (match := stop.search(growing.completion.rstrip(PARTIAL_CHARACTER))):
                return growing.completion[: match.start()]
            written += bool(growing.completion)
            if written == max_new_tokens:
                break
        return growing.completion.rstrip(PARTIAL_CHARACTER)

    def forget(self) -> None:
        """Drop the cache, as one must if the model's weights may have changed."""
        self._cache, self._cached_ids = None, []

    def _next_scores(self, path: str, growing: _GrowingText) -> Tensor:
        inputs = {}
        if self._stream:
            # The cache covers the tokens so far, but the fusion needs all their vectors each time.
            inputs = self._stream.inputs(path, growing.text, growing.ids, growing.cursors)
        cache, cached = self._take_cache_for(growing.ids)
        inputs["input_ids"] = torch.tensor([growing.ids[cached:]])
        on_device = {name: values.to(self._model.device) for name, values in inputs.items()}
        output = self._model(**on_device, cache=cache, use_cache=True, logits_to_keep=1)
        if output.get("cache") is not None:
            self._cache, self._cached_ids = output.cache, list(growing.ids)
        return self._vocabulary.padded(output.logits[0, -1].float().cpu())

    def _take_cache_for(self, ids: list[int]) -> tuple[Any, int]:
        """Return a cache of the first of these tokens but never the last, and how many it holds."""
        cache, cached_ids = self._cache, self._cached_ids
        # If the model is interrupted, the cache is neither the old one nor the new one.
        self.forget()
        shared = Prefix.similarity(cached_ids, ids[:-1])
        if not shared:
            return None, 0
        if shared == len(cached_ids):
            return cache, shared
        # Other kinds of layer, such as sliding windows and recurrent states, cannot go back.
        if any(type(layer) is not DynamicLayer for layer in cache.layers):
            return None, 0
        cache.crop(shared - len(cached_ids))
        return cache, shared

    def _healing(self, scores: Tensor, growing: _GrowingText, prefix: str) -> Tensor:
        """Return the scores with -inf for each token that would not keep to the prefix."""
        rest = prefix[len(growing.text) :]
        if rest.isascii() and not growing.text.endswith(PARTIAL_CHARACTER):
            allowed = self._vocabulary.agreeing_with(rest)
        else:
            # The text of a token that holds a part of a character depends on those around it.
            allowed = list(filter(growing.keeps_to_prefix, range(len(self._vocabulary.texts))))
        masked = torch.full_like(scores, -torch.inf)
        masked[allowed] = scores[allowed]
        return masked


def _offers_like_prefix(offers: Offers, prefix: str, text_to_dot: str) -> list[str]:
    """Return the names that may follow a dot, and that begin with what the user has typed there.

    If no member begins like that, nothing is offered, and so what the user has typed stands.
    """
    typed = prefix[len(text_to_dot) :]
    return [name for name in offers(text_to_dot) if name.startswith(typed)]
