"""The shuffled order of an epoch's windows, which depends only on the seed and the epoch."""

from bisect import bisect_right
from itertools import accumulate, pairwise

import numpy as np

from .shards import Array

# Windows are mixed within pools of about this many tokens, which then stay decoded in memory.
POOL_TOKENS = 2**24
_LEAST_BLOCKS_IN_POOL = 2


class Shuffle:
    """Maps a position in the shuffled order to the number of a window.

    A shuffle of all windows would decode a whole row group for each window, so this one has two
    levels. The windows that start in one row group form a block. The blocks are put in a random order
    and gathered into pools, and the windows of each pool are mixed with each other.

    Attributes:
        held_tokens: How many decoded tokens a reader must keep to decode no group twice in a pool.
    """

    def __init__(self, group_starts: list[int], context_length: int, seed: int, epoch: int) -> None:
        """`group_starts` are the row groups' offsets in the token stream, and then its length."""
        self.epoch = epoch
        self._seed = seed
        blocks = _blocks(group_starts, context_length)
        shuffled_blocks = [blocks[index] for index in self._permutation(len(blocks), draw=0)]
        self._pools = _pools(shuffled_blocks, context_length)
        pool_sizes = [sum(map(len, pool)) for pool in self._pools]
        self._pool_starts = [0, *accumulate(pool_sizes)]

        # A block's last window reaches into the next group, so a pool touches twice its groups.
        largest_group = int(np.diff(group_starts).max())
        self.held_tokens = 2 * (max(pool_sizes) * context_length + largest_group)

        # Only the pool that was asked for last has its windows listed.
        self._listed_pool: int | None = None
        self._listed_windows: Array = np.zeros(0, np.int64)

    def __getitem__(self, position: int) -> int:
        pool = bisect_right(self._pool_starts, position) - 1
        if pool != self._listed_pool:
            blocks = [np.arange(block.start, block.stop) for block in self._pools[pool]]
            windows = np.concatenate(blocks)
            self._listed_windows = windows[self._permutation(len(windows), draw=pool + 1)]
            self._listed_pool = pool
        return int(self._listed_windows[position - self._pool_starts[pool]])

    def _permutation(self, size: int, draw: int) -> Array:
        """Return a random order of `range(size)`. Each `draw` number gives an independent one."""
        # NumPy keeps the raw bits stable across its releases, but not what `permutation` makes of them.
        bits = np.random.PCG64([self._seed, self.epoch, draw]).random_raw(size)
        return np.argsort(bits, kind="stable")


def _blocks(group_starts: list[int], context_length: int) -> list[range]:
    """Return the windows that start in each row group, leaving out the groups where none does."""
    window_count = (group_starts[-1] - 1) // context_length
    first_windows = [
        min((start + context_length - 1) // context_length, window_count) for start in group_starts
    ]
    return [range(first, stop) for first, stop in pairwise(first_windows) if first < stop]


def _pools(blocks: list[range], context_length: int) -> list[list[range]]:
    """Gather consecutive blocks into pools of at least `POOL_TOKENS`. The last may be smaller."""
    pools: list[list[range]] = [[]]
    tokens_in_pool = 0
    for block in blocks:
        if tokens_in_pool >= POOL_TOKENS and len(pools[-1]) >= _LEAST_BLOCKS_IN_POOL:
            pools.append([])
            tokens_in_pool = 0
        pools[-1].append(block)
        tokens_in_pool += len(block) * context_length
    return pools
