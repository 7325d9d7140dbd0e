"""Greedy decoding with any causal language model, which computes its own stream as it goes.

It uses token healing. The last token of the user's text may be the start of a longer one, as `.st`
is of `.start`. That token is left out of the prompt, and the model must write its text again, in
tokens of its own choice.

Most names are right by themselves. So the model writes on while another thread checks its tokens against
the analyzer's offers, and goes back to one that was wrong. The result is as if it had waited for each.
"""

import re
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from copy import copy
from threading import Event
from typing import Any, NamedTuple, Self

import torch
from rapidfuzz.distance import Prefix
from torch import Tensor
from transformers import DynamicLayer

from .constraint import (
    PARTIAL_CHARACTER,
    Offers,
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


class _Draft:
    """The file's text, as the prompt and the tokens that the model has written after it."""

    def __init__(self, prompt: Prompt, vocabulary: Vocabulary) -> None:
        self.ids, self.cursors, self.text = prompt.ids, prompt.cursors, prompt.text
        self._written, self._has_ended = 0, False
        self._prompt, self._decode = prompt, vocabulary.decode
        self._anchor = max(0, len(self.ids) - _ANCHOR_TOKENS)
        self._anchor_length = len(self._decode(self.ids[self._anchor :]))

    @property
    def completion(self) -> str:
        """The whole characters that have been written beyond the prefix."""
        return self.text[len(self._prompt.prefix) :].rstrip(PARTIAL_CHARACTER)

    def is_over(self, max_new_tokens: int) -> bool:
        is_spent = len(self.ids) - len(self._prompt.ids) == max_new_tokens + HEALING_TOKENS
        return self._has_ended or self._written == max_new_tokens or is_spent

    def then(self, token: int | None) -> Self:
        """Return the draft with one more token. None ends it."""
        new = copy(self)
        if token is None:
            new._has_ended = True
            return new
        new.ids = [*self.ids, token]
        new.text = self._prompt.text + self._decode(new.ids[self._anchor :])[self._anchor_length :]
        new.cursors = [*self.cursors, 0 if new.text.endswith(PARTIAL_CHARACTER) else len(new.text)]
        # A token that only heals the prefix is not counted.
        new._written += len(new.text) > len(self._prompt.prefix)
        return new


class _Guess(NamedTuple):
    """The token that was put after a draft, and the one that the constraint will put there."""

    draft: _Draft
    token: int | None
    right: Future[int | None]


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
        offers: Offers | None = None,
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
        draft, guesses = _Draft(prompt, self._vocabulary), deque[_Guess]()
        with ThreadPoolExecutor(1) as checker:
            while not (cancelled and cancelled.is_set()):
                is_over = draft.is_over(max_new_tokens) or (stop and stop.search(draft.completion))
                if guesses and (is_over or guesses[0].right.done() or not self._can_go_back()):
                    guess = guesses.popleft()
                    if guess.right.result() != guess.token:
                        draft = guess.draft.then(guess.right.result())
                        _drop(guesses)
                elif is_over:
                    break
                else:
                    scores = self._next_scores(prompt, draft, offers)
                    token = self._best(scores)
                    if offers:
                        right = checker.submit(self._best_offered, scores, draft.text, offers)
                        guesses.append(_Guess(draft, token, right))
                    draft = draft.then(token)
            checked = guesses[0].draft if guesses else draft
            _drop(guesses)
        stopped = stop.search(checked.completion) if stop else None
        return checked.completion[: stopped.start() if stopped else None]

    def forget(self) -> None:
        """Drop the cache, as one must if the model's weights may have changed."""
        self._cache, self._cached_ids = None, []

    def _best(self, scores: Tensor) -> int | None:
        token = int(scores.argmax())
        return None if scores[token].isinf() or token in self._end_ids else token

    def _best_offered(self, scores: Tensor, text: str, offers: Offers) -> int | None:
        return self._best(constrained(scores, text, self._vocabulary, offers))

    def _next_scores(self, prompt: Prompt, draft: _Draft, offers: Offers | None) -> Tensor:
        inputs, is_healed = {}, draft.text.startswith(prompt.prefix)
        text = draft.text if is_healed else prompt.prefix + draft.text[len(prompt.prefix) :]
        # The pointer has learnt to lift its few names above all that may not exist. Among names that
        # all exist, that would only hold back the others.
        if self._stream and not (offers and offered_rests(text, offers)):
            # The cache covers the tokens so far, but the fusion needs all their vectors each time.
            inputs = self._stream.inputs(prompt.path, draft.text, draft.ids, draft.cursors)
        cache, cached = self._take_cache_for(draft.ids)
        inputs["input_ids"] = torch.tensor([draft.ids[cached:]])
        on_device = {name: values.to(self._model.device) for name, values in inputs.items()}
        output = self._model(**on_device, cache=cache, use_cache=True, logits_to_keep=1)
        if output.get("cache") is not None:
            self._cache, self._cached_ids = output.cache, draft.ids
        scores = self._vocabulary.padded(output.logits[0, -1].float().cpu())
        return scores if is_healed else self._healing(scores, draft, prompt.prefix)

    def _can_go_back(self) -> bool:
        """Return whether a wrong guess would cost only the passes that have followed it."""
        return self._stream is None and self._cache is not None and _can_be_cropped(self._cache)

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
        if not _can_be_cropped(cache):
            return None, 0
        cache.crop(shared - len(cached_ids))
        return cache, shared

    def _healing(self, scores: Tensor, draft: _Draft, prefix: str) -> Tensor:
        """Return the scores with -inf for each token that would not keep to the prefix."""
        allowed = self._vocabulary.agreeing_with(prefix[len(draft.text) :])
        masked = torch.full_like(scores, -torch.inf)
        masked[allowed] = scores[allowed]
        return masked


def _can_be_cropped(cache: Any) -> bool:
    """Other kinds of layer, such as sliding windows and recurrent states, cannot go back."""
    return all(type(layer) is DynamicLayer for layer in cache.layers)


def _drop(guesses: deque[_Guess]) -> None:
    while guesses:
        guesses.pop().right.cancel()
