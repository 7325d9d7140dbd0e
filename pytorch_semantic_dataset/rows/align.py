"""Relate tokens to the text: which identifier each one overlaps, and where the cursor is after it."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from ..symbols.symbol import FileAnalysis
from .tokens import Ints, Tokens

NO_SYMBOL = -1


def identifiers_by_token(analysis: FileAnalysis, rows: Sequence[Tokens]) -> list[Ints]:
    """For each token of each row, return the index of its identifier, or NO_SYMBOL."""
    if not rows:
        return []
    starts = np.array(analysis.starts, dtype=np.int32)
    name_lengths = np.array([len(info.name) for info in analysis.symbol_infos], dtype=np.int32)
    ends = starts + name_lengths[analysis.info_indexes]
    # One call for all rows is much quicker than one for each.
    return by_row(align_spans(Tokens.joined(rows), starts, ends), rows)


def by_row(values: Ints, rows: Sequence[Tokens]) -> list[Ints]:
    """Cut an array with a value for each token of all these rows into one for each row."""
    edges = accumulate(map(len, rows), initial=0)
    return [values[start:end] for start, end in pairwise(edges)]


def align_spans(tokens: Tokens, symbol_starts: Ints, symbol_ends: Ints) -> Ints:
    """For each token, return the index of the identifier that it overlaps most, or NO_SYMBOL.

    The first wins a tie. Identifiers must be in order, and must not overlap one another.
    """
    first = np.searchsorted(symbol_ends, tokens.starts, side="right")
    count = np.searchsorted(symbol_starts, tokens.ends, side="left") - first
    count[tokens.ends <= tokens.starts] = 0
    chosen = np.where(count > 0, first, NO_SYMBOL).astype(np.int32)
    for token in np.flatnonzero(count > 1):
        touched = slice(first[token], first[token] + count[token])
        overlap_starts = np.maximum(symbol_starts[touched], tokens.starts[token])
        overlap_ends = np.minimum(symbol_ends[touched], tokens.ends[token])
        chosen[token] += np.argmax(overlap_ends - overlap_starts)
    return chosen


def cursors_after(tokens: Tokens) -> tuple[int, ...]:
    """Return the character offset just after each token, or 0 for one that ends inside a character.

    Such a token's offsets cover the whole character, of which it knows only a part.
    """
    ends = np.maximum.accumulate(tokens.ends)
    ends_inside_character = tokens.starts[1:] < ends[:-1]
    ends[:-1][ends_inside_character] = 0
    return tuple(ends.tolist())
