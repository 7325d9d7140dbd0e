"""Greedy decoding with any causal language model, which computes its own stream as it goes.

It uses token healing. The last token of the user's text may be the start of a longer one, as `.st`
is of `.start`. That token is left out of the prompt, and the model must write its text again, in
tokens of its own choice.
"""

import re
from threading import Event
from typing import Any

import torch
from rapidfuzz.distance import Prefix
from torch import Tensor
from transformers import DynamicLayer

from .constraint import (
    PARTIAL_CHARACTER,
    OffersAhead,
    Vocabulary,
    constrained,
    offered_rests,
)
from .live_stream import LiveStream
from .prompting import Prompt

# How many tokens the model may spend on writing the end of the prefix again.
HEALING_TOKENS = 16
# How many tokens of the prompt are decoded with the new ones, whose text can depend on those before.
_ANCHOR_TOKENS = 4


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
        self.ids.append(token)
        self.text = (
            self._prompt.text + self._decode(self.ids[self._anchor :])[self._anchor_length :]
        )
        self.cursors.append(0 if self.text.endswith(PARTIAL_CHARACTER) else len(self.text))


class Decoder:
    """Runs one model, and keeps its cache for the next prompt that begins with the same tokens.

    `stream` makes the model's vectors, and is None if it reads none.
    """

    def __init__(self, model: Any, vocabulary: Vocabulary, stream: LiveStream | None) -> None:
        self._model, self._vocabulary, self._stream = model, vocabulary, stream
        self._cache: Any = None
        self._cached_ids: list[int] = []
        # No control token is code, and a model may end its text with any of them.
        ends = getattr(getattr(model, "generation_config", None), "eos_token_id", None)
        self._end_ids = {
            *vocabulary.tokenizer.control_ids,
            *(ends if isinstance(ends, list) else [ends]),
        }

    @torch.inference_mode()
    def write(
        self,
        prompt: Prompt,
        max_new_tokens: int,
        offers: OffersAhead | None = None,
        stop: re.Pattern[str] | None = None,
        cancelled: Event | None = None,
    ) -> str:
        """Return the text that the model writes after the prompt's prefix.

        Args:
            prompt: What the model starts from.
            max_new_tokens: The most tokens to write, not counting those that only heal the prefix.
            offers: If given, a name after a dot must be one of these. It is chosen without the stream.
            stop: The text ends before the first match of this.
            cancelled: Once this is set, no further token is written.
        """
        growing, written = _GrowingText(prompt, self._vocabulary), 0
        for _ in range(max_new_tokens + HEALING_TOKENS):
            if cancelled and cancelled.is_set():
                break
            stream, text = self._stream, prompt.prefix + growing.completion
            if offers:
                offers.expect(text)
                # The pointer has learnt to lift its few names above all that may not exist. Among names
                # that all exist, that would only hold back the others.
                if stream and offered_rests(text, offers):
                    stream = None
            scores = self._next_scores(prompt.path, growing, stream)
            if not growing.text.startswith(prompt.prefix):
                scores = self._healing(scores, growing, prompt.prefix)
            if offers:
                scores = constrained(scores, growing.text, self._vocabulary, offers)
            token = int(scores.argmax())
            if scores[token].isinf() or token in self._end_ids:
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

    def _next_scores(self, path: str, growing: _GrowingText, stream: LiveStream | None) -> Tensor:
        inputs = {}
        if stream:
            # The cache covers the tokens so far, but the fusion needs all their vectors each time.
            inputs = stream.inputs(path, growing.text, growing.ids, growing.cursors)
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
        allowed = self._vocabulary.agreeing_with(prefix[len(growing.text) :])
        masked = torch.full_like(scores, -torch.inf)
        masked[allowed] = scores[allowed]
        return masked
