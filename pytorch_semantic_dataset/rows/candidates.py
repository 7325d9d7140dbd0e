"""The candidates of the causal stream: the tokens with which a cursor context's names go on.

After `motor.st`, the context may list `.start` and `.stop`. The candidates are then the first
tokens of `art` and `op`. They are made from a context and the tokens up to its own, and so know
no more of what follows than the stream does.
"""

import re
from collections.abc import Collection, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from ..python.causal.ranking import MAX_LISTED
from ..symbols.cursor_context import CursorContext
from .tokens import Ints, Tokenizer

NO_CANDIDATE = -1
# A context lists both members and completions, or else parameters.
MAX_CANDIDATES = 2 * MAX_LISTED
# How many tokens are decoded to find the name that is being typed.
_LOOKBACK = 24
_REMEMBERED_TEXTS = 2**18
_TYPED = re.compile(r"(?<!\w)\w*\Z")


class Candidates:
    """Finds the candidates for one tokenizer, among the names that `description_fields` shows."""

    def __init__(self, tokenizer: Tokenizer, description_fields: Collection[str]) -> None:
        self._tokenizer, self._fields = tokenizer, description_fields
        self._first_tokens: dict[str, int] = {}

    def of(
        self, ids: Sequence[int] | Ints, contexts: Sequence[CursorContext | None]
    ) -> NDArray[np.int64]:
        """Return the candidates of consecutive tokens, as (tokens, MAX_CANDIDATES)."""
        found = np.full((len(ids), MAX_CANDIDATES), NO_CANDIDATE, dtype=np.int64)
        for index, context in enumerate(contexts):
            if context:
                before = self._tokenizer.backend.decode(
                    list(ids[max(0, index - _LOOKBACK) : index + 1]), skip_special_tokens=False
                )
                tokens = list(map(self._first_token, self._continuations(context, before)))
                found[index, : len(tokens)] = tokens
        return found

    def _first_token(self, text: str) -> int:
        if text not in self._first_tokens:
            if len(self._first_tokens) >= _REMEMBERED_TEXTS:
                self._first_tokens.clear()
            self._first_tokens[text] = self._tokenizer.first_token(text)
        return self._first_tokens[text]

    def _continuations(self, context: CursorContext, before: str) -> Iterator[str]:
        """Yield the text that must follow `before` to write each name that a context lists."""
        members, completions, parameters = context.listed_names(self._fields)
        for name in members:
            yield name if before.endswith(".") else f".{name}"
        typed = _TYPED.findall(before)[0] if completions else ""
        for name in completions:
            if name.startswith(typed) and name != typed:
                yield name.removeprefix(typed)
        for name in parameters:
            yield f" {name}" if before.endswith(",") else name
