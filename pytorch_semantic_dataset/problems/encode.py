"""Tokenize problems: each prompt once, and each solution as it reads after the prompt.

Many tokenizers put a space in front of any text. So a solution is tokenized behind a short *anchor*,
whose tokens are then cut off. This gives the ids that the solution would have in the joined text.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..errors import ModelError
from ..rows.tokens import Ints, Tokenizer, Tokens
from .prompts import PROMPT_END, Problem

# The first anchor that does not merge into one token with the start of the solution is used.
# The empty one never merges.
_ANCHORS = (PROMPT_END, "0", "a", "")


class Solution(NamedTuple):
    """One row of the output.

    Attributes:
        input_ids: Any start token, the prompt, the solution and the end token, cut to `max_length`.
        prompt_length: How many of the ids come before the solution.
        text: The solution's text.
        tokens: The tokens of that text which are in the row, if offsets were asked for.
    """

    input_ids: Ints
    prompt_length: int
    text: str
    tokens: Tokens | None


class ProblemEncoder:
    """Turns problems into rows. Several threads may use one encoder at once.

    Args:
        tokenizer: A tokenizer that has an end token.
        max_length: The most tokens in a row.
        with_offsets: Whether to keep each solution's token offsets, which a semantic stream needs.
            Tokenizing is faster without them.
    """

    def __init__(self, tokenizer: Tokenizer, max_length: int, *, with_offsets: bool) -> None:
        end_id = tokenizer.pretrained.eos_token_id
        if end_id is None:
            raise ModelError(
                f"The tokenizer {tokenizer.name} has no end token. Choose one for a language model."
            )
        self._tokenizer = tokenizer
        self._max_length = max_length
        self._with_offsets = with_offsets
        self._start_ids = _start_ids(tokenizer)
        self._end_ids = np.array([end_id], dtype=np.int32)
        self._anchor_ids = dict(zip(_ANCHORS, tokenizer.encode_ids(_ANCHORS), strict=True))

    def encode(self, problems: Sequence[Problem]) -> tuple[list[Solution], Counter[str]]:
        """Return a row for each solution, and counts of the `problems` and of what was dropped or cut."""
        notes = Counter(problems=len(problems))
        problems = [problem for problem in problems if problem.solutions]
        prompts = self._tokenizer.encode_ids([problem.prompt for problem in problems])
        rows: list[Solution] = []
        for problem, prompt_ids in zip(problems, prompts, strict=True):
            prompt = np.concatenate([self._start_ids, prompt_ids])
            rows += self._rows_after(prompt, problem.solutions, notes)
        return rows, notes

    def _rows_after(self, prompt: Ints, texts: list[str], notes: Counter[str]) -> list[Solution]:
        """Return the rows of one problem, given the ids of its prompt and its solutions' texts."""
        room = self._max_length - len(prompt)
        if room < 1:
            notes["dropped: prompt too long"] += len(texts)
            return []
        rows = []
        for text, (ids, tokens) in zip(texts, self._tokenize(texts), strict=True):
            if len(ids) == 0:
                notes["dropped: empty solution"] += 1
                continue
            if len(ids) + len(self._end_ids) > room:
                notes["truncated"] += 1
            input_ids = np.concatenate([prompt, ids, self._end_ids])[: self._max_length]
            tokens_in_row = None if tokens is None else tokens[:room]
            rows.append(Solution(input_ids, len(prompt), text, tokens_in_row))
        return rows

    def _tokenize(self, texts: list[str]) -> list[tuple[Ints, Tokens | None]]:
        """Return the ids of each solution, and its tokens with their offsets if those are wanted."""
        if self._with_offsets:
            return [(tokens.ids, tokens) for tokens in map(self._tokens_after_anchor, texts)]
        # Without offsets, all texts are tried behind the first anchor in one fast call.
        anchor_ids = self._anchor_ids[PROMPT_END]
        anchored = self._tokenizer.encode_ids([PROMPT_END + text for text in texts])
        results: list[tuple[Ints, Tokens | None]] = []
        for text, ids in zip(texts, anchored, strict=True):
            if _starts_with(ids, anchor_ids):
                results.append((ids[len(anchor_ids) :], None))
            else:
                results.append((self._tokens_after_anchor(text).ids, None))
        return results

    def _tokens_after_anchor(self, text: str) -> Tokens:
        """Return the text's tokens as they read after an anchor, with offsets into the text itself."""
        for anchor, anchor_ids in self._anchor_ids.items():
            anchored = self._tokenizer.encode(anchor + text)
            if _starts_with(anchored.ids, anchor_ids):
                break
        tokens = anchored[len(anchor_ids) :]
        starts = np.maximum(tokens.starts - len(anchor), 0)
        ends = np.maximum(tokens.ends - len(anchor), 0)
        return Tokens(tokens.ids, starts, ends)


def _start_ids(tokenizer: Tokenizer) -> Ints:
    """Return the special tokens that the tokenizer puts in front of any text, which may be none."""
    with_special = tokenizer.pretrained.encode("a")
    bare = tokenizer.pretrained.encode("a", add_special_tokens=False)
    return np.array(with_special[: with_special.index(bare[0])], dtype=np.int32)


def _starts_with(ids: Ints, start: Ints) -> bool:
    return ids[: len(start)].tobytes() == start.tobytes()
