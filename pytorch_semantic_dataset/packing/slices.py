"""A run of consecutive tokens, with what a window needs to know about each."""

from typing import NamedTuple

import numpy as np

from .windows import Array


class TokenSlice(NamedTuple):
    """Consecutive tokens of the token stream. Each array has an entry for each token.

    The arrays may be views of a cache, so they must be copied before they are handed out.
    """

    tokens: Array
    ends_document: Array
    description_ids: Array | None

    def cut(self, start: int, stop: int) -> "TokenSlice":
        tokens, ends_document, ids = self
        return TokenSlice(
            tokens[start:stop], ends_document[start:stop], None if ids is None else ids[start:stop]
        )


def join_slices(parts: list[TokenSlice]) -> TokenSlice:
    """Return one or more slices end to end."""
    if len(parts) == 1:
        return parts[0]
    ids = [part.description_ids for part in parts if part.description_ids is not None]
    return TokenSlice(
        # A signed type and uint64 would otherwise be joined as floats.
        np.concatenate([part.tokens for part in parts], dtype=np.int64),
        np.concatenate([part.ends_document for part in parts]),
        np.concatenate(ids) if ids else None,
    )
