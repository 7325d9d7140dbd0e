"""The file that holds one shard's decoded tokens, ready to be memory-mapped.

It starts with a key, which says what it was decoded from. Blocks of `BLOCK_TOKENS` tokens follow, of
which the last may be shorter. A block has these parts, in order:

    checksum          8 bytes: XXH3 of the rest of the block, seeded by the key and the block's number
    tokens            2, 4 or 8 bytes each, whichever is the least that holds them all
    description ids   4 bytes each, if the dataset has a stream
    document ends     1 byte for each token

A reader checks only the blocks that it uses, so it can start anywhere in a large file at once.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_digest

from ..digests import value_digest
from .decoder import decode_shard
from .index import IndexedShard
from .slices import TokenSlice, join_slices

BLOCK_TOKENS = 2**16
_FORMAT_VERSION = 1
_CHECKSUM_BYTES = 8
_ID_TYPE = np.dtype("<i4")


class DamagedFileError(Exception):
    """A token file does not hold what was written to it."""


class TokenFile:
    """The place and the layout of a shard's token file, which need not exist.

    Attributes:
        path: It follows from the shard's path and how the shard is read, and not from its content. So
            the file of a rewritten shard takes the place of the old one.
        size: The length of the whole file, in bytes.
    """

    def __init__(self, folder: Path, shard: IndexedShard, separator_id: int | None) -> None:
        self.shard = shard
        self._separator_id = separator_id
        name = value_digest(str(shard.path), repr(shard.format), separator_id)
        self.path = folder / f"{name}.tokens"
        key = value_digest(_FORMAT_VERSION, BLOCK_TOKENS, name, shard.stamp, shard.index)
        self._key = bytes.fromhex(key)
        self._seed = int.from_bytes(self._key[:7])

        self._token_count = sum(shard.group_sizes(separator_id))
        upper_bound = max(shard.index.upper_bound, separator_id or 0)
        self._token_type = _narrowest_type(shard.index.lower_bound, upper_bound)
        self._has_ids = shard.format.id_column is not None
        id_bytes = _ID_TYPE.itemsize if self._has_ids else 0
        self._bytes_per_token = self._token_type.itemsize + id_bytes + 1
        block_count = len(range(0, self._token_count, BLOCK_TOKENS))
        self.size = (
            len(self._key)
            + block_count * _CHECKSUM_BYTES
            + self._token_count * self._bytes_per_token
        )

    def is_current(self) -> bool:
        """Return whether the file is there, has the right size, and was made from this very shard."""
        return self.map() is not None

    def has_its_size(self) -> bool:
        """Return whether the file is still there, and has not been cut short."""
        try:
            return self.path.stat().st_size == self.size
        except OSError:
            return False

    def write(self, target: BinaryIO) -> None:
        """Decode the shard, and write the file's content to `target`."""
        # Through a memory map, a full disk would end the process with a signal.
        target.write(self._key)
        for number, block in enumerate(_blocks(decode_shard(self.shard, self._separator_id))):
            arrays = [block.tokens.astype(self._token_type, copy=False)]
            if block.description_ids is not None:
                arrays.append(block.description_ids.astype(_ID_TYPE, copy=False))
            content = b"".join(array.data for array in [*arrays, block.ends_document])
            target.write(xxh3_64_digest(content, self._seed + number))
            target.write(content)

    def map(self) -> memoryview | None:
        """Return the file's bytes, mapped into memory, or None unless the file is current."""
        try:
            # Unlike Python's own maps, Arrow's hold no file descriptor once the file is closed.
            with pa.memory_map(bytes(self.path)) as file:
                mapped = memoryview(file.read_buffer())
        except OSError:
            return None
        is_current = len(mapped) == self.size and bytes(mapped[: len(self._key)]) == self._key
        return mapped if is_current else None

    def block(self, mapped: memoryview, number: int) -> TokenSlice:
        """Return a block of what `map` gave, as read-only views.

        Raises:
            DamagedFileError: The block does not match its checksum.
        """
        count = min(BLOCK_TOKENS, self._token_count - number * BLOCK_TOKENS)
        start = len(self._key) + number * (_CHECKSUM_BYTES + BLOCK_TOKENS * self._bytes_per_token)
        checksum = bytes(mapped[start : start + _CHECKSUM_BYTES])
        content = mapped[start + _CHECKSUM_BYTES :][: count * self._bytes_per_token]
        if xxh3_64_digest(content, self._seed + number) != checksum:
            raise DamagedFileError
        tokens = np.frombuffer(content, self._token_type, count)
        ids = np.frombuffer(content, _ID_TYPE, count, tokens.nbytes) if self._has_ids else None
        return TokenSlice(tokens, np.frombuffer(content[-count:], bool), ids)


def _narrowest_type(lower_bound: int, upper_bound: int) -> np.dtype[Any]:
    for name in ("<u2", "<i4"):
        limits = np.iinfo(name)
        if limits.min <= lower_bound and upper_bound <= limits.max:
            return np.dtype(name)
    return np.dtype("<i8")


def _blocks(slices: Iterable[TokenSlice]) -> Iterator[TokenSlice]:
    """Cut consecutive slices of any lengths into blocks."""
    parts: list[TokenSlice] = []
    missing = BLOCK_TOKENS
    for rest in slices:
        while len(rest.tokens) >= missing:
            yield join_slices([*parts, rest.cut(0, missing)])
            rest = rest.cut(missing, len(rest.tokens))
            parts, missing = [], BLOCK_TOKENS
        if len(rest.tokens):
            parts.append(rest)
            missing -= len(rest.tokens)
    if parts:
        yield join_slices(parts)
