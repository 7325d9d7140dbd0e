"""Which identifier each token carries."""

import numpy as np

from .tokens import Ints, Tokens

NO_SYMBOL = -1


def align_spans(tokens: Tokens, symbol_starts: Ints, symbol_ends: Ints) -> Ints:
    """For each token, the index of the identifier that it overlaps most, the first on a tie.

    Identifiers are in order and do not overlap one another.
    """
    first = np.searchsorted(symbol_ends, tokens.starts, side="right")
    count = np.searchsorted(symbol_starts, tokens.ends, side="left") - first
    count[tokens.ends <= tokens.starts] = 0
    chosen = np.where(count > 0, first, NO_SYMBOL).astype(np.int32)
    for token in np.flatnonzero(count > 1):
        touched = slice(first[token], first[token] + count[token])
        overlap_ends = np.minimum(symbol_ends[touched], tokens.ends[token])
        chosen[token] += np.argmax(
            overlap_ends - np.maximum(symbol_starts[touched], tokens.starts[token])
        )
    return chosen


def cursors_after(tokens: Tokens) -> tuple[int, ...]:
    """The character offset just after each token; 0 for one that ends inside a character.

    Such a token's offsets cover the whole character, of which it knows only a part.
    """
    ends = np.maximum.accumulate(tokens.ends)
    ends[:-1][tokens.starts[1:] < ends[:-1]] = 0
    return tuple(ends.tolist())
