"""Keep the name after a dot to those that the analyzer offers, by masking the tokens that leave them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import LogitsProcessor

from ..rows.tokens import Tokenizer

# Gives the names that may follow a text which ends in a dot, or none if any name may.
Offers = Callable[[str], list[str]]

# What a tokenizer decodes a character to while some of its bytes are still to come.
PARTIAL_CHARACTER = "\ufffd"
# Tokens that are further than this many nats below the likeliest are taken never to be drawn.
_SAMPLING_MARGIN = 12.0
_LONGEST_NAME = 200
_OPEN_MEMBER = re.compile(r"\.(\w*)\Z")
_NEW_MEMBER = re.compile(r"(.*?\.)(.+)", re.DOTALL)
_WORD = re.compile(r"(\w*)(.*)", re.DOTALL)


def open_member(text: str) -> re.Match[str] | None:
    """Return the dot at the end of a text, with the start of a name after it as the first group."""
    return _OPEN_MEMBER.search(text, max(0, len(text) - _LONGEST_NAME))


def offered_rests(text: str, offers: Offers) -> list[str]:
    """Return the ways to finish the member that a text ends in, or none if it may go on in any way."""
    if (match := open_member(text)) is None:
        return []
    typed, names = match[1], offers(text[: match.start(1)])
    return [name.removeprefix(typed) for name in names if name.startswith(typed)]


class OffersAhead:
    """The offers of one completion, which the analyzer works out while the model runs. Close it when done.

    Only those that begin with what the user has typed after a dot are given. If no member begins like
    that, nothing is offered, and so what the user has typed stands.
    """

    def __init__(self, offers: Offers, prefix: str) -> None:
        self._prefix, self._thread = prefix, ThreadPoolExecutor(1)
        self._asked = cache(lambda text_to_dot: self._thread.submit(offers, text_to_dot))
        if match := open_member(prefix):
            self._asked(prefix[: match.start(1)])

    def __call__(self, text_to_dot: str) -> list[str]:
        typed = self._prefix[len(text_to_dot) :]
        return [name for name in self._asked(text_to_dot).result() if name.startswith(typed)]

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)


class _Spellings:
    """Some tokens, by how their text would go on with a name."""

    def __init__(self, texts: Iterable[tuple[int, str]]) -> None:
        # Tokens that are all part of the name, and those that end it, by their part of it.
        self._within: dict[str, list[int]] = defaultdict(list)
        self._ending: dict[str, list[int]] = defaultdict(list)
        ids = []
        for token, text in texts:
            word, rest = _WORD.findall(text)[0]
            if not rest.startswith(PARTIAL_CHARACTER):
                (self._ending if rest else self._within)[word].append(token)
            ids.append(token)
        self.ids = torch.tensor(ids)

    def writing(self, rests: Iterable[str]) -> Iterator[int]:
        """Yield the tokens that write a start of one of these rests of names, or all of it and more."""
        for rest in rests:
            yield from self._ending.get(rest, ())
            for length in range(1, len(rest) + 1):
                yield from self._within.get(rest[:length], ())


class Vocabulary:
    """The text of each of a tokenizer's tokens, which is worked out on first use."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer

    def decode(self, ids: list[int]) -> str:
        text: str = self.tokenizer.backend.decode(ids, skip_special_tokens=False)
        return text

    @cached_property
    def texts(self) -> list[str]:
        """Each token's text. It is decoded after a bracket, as some tokenizers drop a first space."""
        backend, bracket = self.tokenizer.backend, self.tokenizer.encode("(").ids.tolist()
        pairs = [[*bracket, token] for token in range(backend.get_vocab_size())]
        decoded = backend.decode_batch(pairs, skip_special_tokens=False)
        return [text.partition("(")[2] for text in decoded]

    def padded(self, scores: Tensor) -> Tensor:
        """Return the scores with -inf for any added tokens that the model has no logits for."""
        return F.pad(scores, (0, max(0, len(self.texts) - scores.shape[-1])), value=-torch.inf)

    def agreeing_with(self, wanted: str) -> list[int]:
        """Return the tokens whose text is a start of `wanted`, or starts with it."""
        near = self._by_first_character.get(wanted[0], ())
        return [token for token, text in near if text.startswith(wanted) or wanted.startswith(text)]

    @cached_property
    def _by_first_character(self) -> dict[str, list[tuple[int, str]]]:
        groups = defaultdict(list)
        for token, text in enumerate(self.texts):
            groups[text[:1]].append((token, text))
        return groups

    @cached_property
    def spellings(self) -> _Spellings:
        return _Spellings(enumerate(self.texts))

    @cached_property
    def with_new_member(self) -> dict[str, _Spellings]:
        """The tokens that hold a dot and what follows it, by their text up to that dot."""
        groups = defaultdict(list)
        for token, text in enumerate(self.texts):
            if match := _NEW_MEMBER.fullmatch(text):
                groups[match[1]].append((token, match[2]))
        return {lead: _Spellings(tails) for lead, tails in groups.items()}

    @cached_property
    def leads(self) -> dict[int, str]:
        """For each of those tokens, its text up to the dot."""
        groups = self.with_new_member
        return {token: lead for lead in groups for token in groups[lead].ids.tolist()}


def constrained(
    scores: Tensor, text: str, vocabulary: Vocabulary, offers: Offers, margin: float = 0
) -> Tensor:
    """Return the scores of the token after `text`, with -inf for each that leaves the offered names.

    A name that has left them already, as one that the user has typed may, is free. So is everything,
    if no token with a finite score would be left.

    A token such as `.start` or `)._` brings a dot of its own, which costs a question to the analyzer.
    So it is checked only if its score is within `margin` of the best.
    """
    masked = scores.clone()
    if rests := offered_rests(text, offers):
        # A character outside ASCII may have no token of its own, but only tokens for its bytes.
        wide = [vocabulary.tokenizer.first_token(rest) for rest in rests if not rest[:1].isascii()]
        allowed = list({*vocabulary.spellings.writing(rests), *wide})
        masked.fill_(-torch.inf)
        masked[allowed] = scores[allowed]

    checked: set[str] = set()
    while masked.isfinite().any():
        likely = (masked >= masked.max() - margin).nonzero()[:, 0].tolist()
        leads = {vocabulary.leads[token] for token in likely if token in vocabulary.leads} - checked
        if not leads:
            return masked
        checked |= leads
        for lead in leads:
            if names := offers(text + lead):
                group = vocabulary.with_new_member[lead]
                allowed = list(set(group.writing(names)))
                kept = masked[allowed]
                masked[group.ids] = -torch.inf
                masked[allowed] = kept
    return scores


class MemberConstraint(LogitsProcessor):
    """The logits processor that `Completer.constraint` returns.

    Args:
        vocabulary: That of the model which generates.
        offers: The analyzer's names for the file.
        text: The file's text where the prompt ends, or None if the prompt is that text.
    """

    def __init__(self, vocabulary: Vocabulary, offers: Offers, text: str | None) -> None:
        self._vocabulary, self._offers, self._text = vocabulary, offers, text
        self._prompt_lengths: list[int] | None = None

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        # Padding and the token that begins a text are no part of the file.
        texts = self._vocabulary.tokenizer.backend.decode_batch(input_ids.tolist())
        if self._text is not None:
            lengths = self._prompt_lengths = self._prompt_lengths or list(map(len, texts))
            texts = [
                self._text + text[length:] for text, length in zip(texts, lengths, strict=True)
            ]
        rows = [
            constrained(row, text, self._vocabulary, self._offers, _SAMPLING_MARGIN)
            for row, text in zip(self._vocabulary.padded(scores), texts, strict=True)
        ]
        return torch.stack(rows)[:, : scores.shape[1]]
