"""All documents end to end, as one long run of tokens that can be read at any offset."""

import os
import random
from bisect import bisect_right
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import torch

from ..errors import DataError
from ..progress import logger
from .config import DatasetConfig
from .decoder import BackgroundDecoder, TokenSlice, join_slices, row_groups
from .index import index_shards
from .shards import Array, ShardFormat, find_shards, splits_in
from .token_cache import BLOCK_TOKENS, TokenCache

# A block of the token cache or a decoded row group, with the offsets at which it starts and stops.
_Piece = tuple[int, int, TokenSlice]
_NO_PIECE: _Piece = (0, 0, TokenSlice(np.zeros(0, np.int64), np.zeros(0, bool), None))


def _warn_once(is_given: torch.Tensor, problem: object) -> None:
    """Warn of a problem, which is one or more whole sentences, unless the dataset has done that."""
    if not is_given:
        is_given.fill_(True)
        logger.warning("%s Packing goes on from the Parquet shards, which is slower.", problem)


class TokenStream:
    """The documents of all shards, joined. The seed decides the order of the shards.

    Tokens come from the token cache. Where that lacks them, they are decoded from Parquet.

    Attributes:
        shards: The shards, in the order in which they are joined.
        group_starts: The offset at which each non-empty row group starts, and then the total length.
    """

    def __init__(
        self,
        config: DatasetConfig,
        shard_format: ShardFormat,
        check_store: Callable[[], object] | None,
    ) -> None:
        separator_id = self._separator_id = config.separator_id
        paths = find_shards(config.shard_paths)
        random.Random(config.seed).shuffle(paths)
        # The flag is in shared memory, because each epoch's workers would meet the problem again.
        warn = partial(_warn_once, torch.zeros((), dtype=torch.bool).share_memory_())
        self.shards = index_shards(paths, shard_format, warn, check_store)
        self._groups = [group for shard in self.shards for group in row_groups(shard, separator_id)]
        if not self._groups:
            raise DataError(
                f"No row of the split {config.split!r} has two tokens or more. "
                f"The shards' splits are: {', '.join(sorted(splits_in(paths))) or 'none'}."
            )
        self.group_starts = [0, *accumulate(group.size for group in self._groups)]

        with_tokens = [shard for shard in self.shards if any(shard.index.token_counts)]
        shard_sizes = (sum(shard.group_sizes(separator_id)) for shard in with_tokens)
        self._shard_starts = [0, *accumulate(shard_sizes)]
        self._cache: TokenCache | None = None
        if config.token_cache:
            self._cache = TokenCache(with_tokens, separator_id, warn)
            self._cache.fill()

        self._latest = _NO_PIECE
        self._decoder: BackgroundDecoder | None = None
        self._decoder_process: int | None = None

    def __len__(self) -> int:
        return self.group_starts[-1]

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the decoder and what has been read. The copy makes its own."""
        return self.__dict__ | {"_latest": _NO_PIECE, "_decoder": None}

    def check_again(self) -> None:
        """Have the coming reads look at the cache's files and their shards anew."""
        self._latest = _NO_PIECE
        if self._cache is not None:
            self._cache.unmap()

    def read(
        self, start: int, length: int, held_tokens: int = 0
    ) -> tuple[Array, Array, Array | None]:
        """Return the parts of the window at an offset, as views that must not be changed.

        They are `length + 1` tokens, and the end flags and description ids of all but the last, which
        is only a label. For `held_tokens`, see `BackgroundDecoder.decoded`.
        """
        # This runs for every window, so the usual case calls nothing.
        piece_start, piece_stop, piece = self._latest
        if not piece_start <= start < piece_stop - length:
            piece_start, piece = self._covering(start, start + length + 1, held_tokens)
        tokens, ends_document, ids = piece
        first = start - piece_start
        last = first + length
        ids = None if ids is None else ids[first:last]
        return tokens[first : last + 1], ends_document[first:last], ids

    def _covering(self, start: int, stop: int, held_tokens: int) -> tuple[int, TokenSlice]:
        """Return a slice that holds the tokens from `start` up to `stop`, after its own offset."""
        piece_start, piece_stop, piece = self._latest
        if not piece_start <= start < piece_stop:
            piece_start, piece_stop, piece = self._latest = self._piece_at(start, held_tokens)
        if stop <= piece_stop:
            return piece_start, piece

        parts = [piece.cut(start - piece_start, stop - piece_start)]
        while piece_stop < stop:
            offset = piece_stop
            piece_start, piece_stop, piece = self._latest = self._piece_at(offset, held_tokens)
            parts.append(piece.cut(offset - piece_start, stop - piece_start))
        return start, join_slices(parts)

    def _piece_at(self, offset: int, held_tokens: int) -> _Piece:
        """Return the block that holds an offset, or else its row group."""
        if self._cache is not None:
            shard = bisect_right(self._shard_starts, offset) - 1
            number, offset_in_block = divmod(offset - self._shard_starts[shard], BLOCK_TOKENS)
            block = self._cache.block(shard, number, is_in_order=not held_tokens)
            if block is not None:
                start = offset - offset_in_block
                return start, start + len(block.tokens), block

        # Neither threads nor open files survive a fork well.
        if self._decoder is None or self._decoder_process != os.getpid():
            self._decoder = BackgroundDecoder(self._groups, self._separator_id)
            self._decoder_process = os.getpid()
        group = bisect_right(self.group_starts, offset) - 1
        tokens = self._decoder.decoded(group, held_tokens)
        return self.group_starts[group], self.group_starts[group + 1], tokens
