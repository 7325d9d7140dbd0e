"""Tokenize problems: each prompt once, and each solution as it reads after the prompt."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..errors import ModelError
from ..rows.tokens import Ints, Tokenizer, Tokens
from .prompts import PROMPT_END, Problem

# A solution is tokenized after the end of the prompt, so that it gets no leading space of its own.
# If the two merge into one token, it follows the first of the others with which it does not.
_ANCHORS = (PROMPT_END, "0", "a", "")


class Solution(NamedTuple):
    input_ids: Ints
    prompt_length: int
    text: str
    tokens: Tokens | None  # those of the text that are in the row, if offsets were asked for


class ProblemEncoder:
    def __init__(self, tokenizer: Tokenizer, max_length: int, *, with_offsets: bool) -> None:
        pretrained = tokenizer.pretrained
        if pretrained.eos_token_id is None:
            raise ModelError(
                f"The tokenizer {tokenizer.name} has no end token. Choose one for a language model."
            )
        self._tokenizer, self._max_length, self._with_offsets = tokenizer, max_length, with_offsets
        self._end = np.array([pretrained.eos_token_id], dtype=np.int32)
        marked, bare = pretrained.encode("a"), pretrained.encode("a", add_special_tokens=False)
        self._start = np.array(marked[: marked.index(bare[0])], dtype=np.int32)
        self._anchor_ids = dict(zip(_ANCHORS, tokenizer.encode_ids(_ANCHORS), strict=True))

    def encode(self, problems: Sequence[Problem]) -> tuple[list[Solution], Counter[str]]:
        rows: list[Solution] = []
        notes: Counter[str] = Counter()
        problems = [problem for problem in problems if problem.solutions]
        for problem, ids in zip(
            problems, self._tokenizer.encode_ids([p.prompt for p in problems]), strict=True
        ):
            prompt = np.concatenate([self._start, ids])
            room = self._max_length - len(prompt)
            if room < 1:
                notes["dropped: prompt too long"] += len(problem.solutions)
                continue
            for text, (own, tokens) in zip(
                problem.solutions, self._solutions(problem.solutions), strict=True
            ):
                if not len(own):
                    notes["dropped: empty solution"] += 1
                    continue
                notes["truncated"] += len(own) >= room
                input_ids = np.concatenate([prompt, own, self._end])[: self._max_length]
                rows.append(Solution(input_ids, len(prompt), text, tokens and tokens[:room]))
        return rows, +notes

    def _solutions(self, texts: list[str]) -> list[tuple[Ints, Tokens | None]]:
        if self._with_offsets:
            return [(tokens.ids, tokens) for tokens in map(self._after_anchor, texts)]
        anchor = self._anchor_ids[PROMPT_END]
        joined = self._tokenizer.encode_ids([PROMPT_END + text for text in texts])
        return [
            (
                ids[len(anchor) :] if _starts_with(ids, anchor) else self._after_anchor(text).ids,
                None,
            )
            for text, ids in zip(texts, joined, strict=True)
        ]

    def _after_anchor(self, text: str) -> Tokens:
        for anchor, anchor_ids in self._anchor_ids.items():
            tokens = self._tokenizer.encode(anchor + text)
            own = tokens[len(anchor_ids) :]
            if _starts_with(tokens.ids, anchor_ids):
                break
        return Tokens(
            own.ids, np.maximum(own.starts - len(anchor), 0), np.maximum(own.ends - len(anchor), 0)
        )


def _starts_with(ids: Ints, start: Ints) -> bool:
    return ids[: len(start)].tobytes() == start.tobytes()
