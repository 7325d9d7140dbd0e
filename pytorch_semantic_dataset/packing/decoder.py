"""Decode the row groups of Parquet shards into slices of the token stream."""

from collections import OrderedDict
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq

from .index import IndexedShard
from .shards import Array, open_shard

# The row group that is being read, and the one that is being decoded ahead of it.
_LEAST_HELD_GROUPS = 2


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


class RowGroup(NamedTuple):
    """A row group that has tokens. Its size counts them, with the separators."""

    shard: IndexedShard
    number_in_shard: int
    size: int


def row_groups(shard: IndexedShard, separator_id: int | None) -> list[RowGroup]:
    """Return those row groups of a shard that have tokens."""
    sizes = shard.group_sizes(separator_id)
    return [RowGroup(shard, number, size) for number, size in enumerate(sizes) if size]


def decode_shard(shard: IndexedShard, separator_id: int | None) -> Iterator[TokenSlice]:
    """Yield all of a shard's tokens, one row group at a time."""
    reader = _GroupReader(separator_id)
    return map(reader.decode, row_groups(shard, separator_id))


class BackgroundDecoder:
    """Decodes row groups on demand in a thread, and holds the latest. It serves one process."""

    def __init__(self, groups: list[RowGroup], separator_id: int | None) -> None:
        self._groups = groups
        self._reader = _GroupReader(separator_id)
        self._thread = ThreadPoolExecutor(1)
        # Row groups by their place in `groups`, with the least recently used first.
        self._held: OrderedDict[int, Future[TokenSlice]] = OrderedDict()
        self._held_tokens = 0

    def decoded(self, group: int, held_tokens: int) -> TokenSlice:
        """Return a whole row group, by its place in `groups`.

        For reads that jump about, up to `held_tokens` tokens stay decoded. With 0, the reads are taken
        to be in order, and the next row group is decoded ahead instead.
        """
        wanted = self._request(group)
        if not held_tokens and group + 1 < len(self._groups):
            self._request(group + 1)
        while self._held_tokens > held_tokens and len(self._held) > _LEAST_HELD_GROUPS:
            evicted, _ = self._held.popitem(last=False)
            self._held_tokens -= self._groups[evicted].size
        return wanted.result()

    def _request(self, group: int) -> Future[TokenSlice]:
        """Start to decode a row group unless it is held, and mark it as the latest used."""
        if group not in self._held:
            self._held[group] = self._thread.submit(self._reader.decode, self._groups[group])
            self._held_tokens += self._groups[group].size
        self._held.move_to_end(group)
        return self._held[group]


class _GroupReader:
    """Decodes row groups, and keeps the latest shard open."""

    def __init__(self, separator_id: int | None) -> None:
        self._separator_id = separator_id
        self._file: pq.ParquetFile | None = None
        self._opened: object = None

    def decode(self, group: RowGroup) -> TokenSlice:
        """Read a row group, add the separators, and mark the end of each document."""
        shard = group.shard
        with shard.reading():
            # A shard that was written anew with the same tokens has another stamp.
            if self._opened != (shard.path, shard.stamp):
                self._file = open_shard(shard.path)
                self._opened = (shard.path, shard.stamp)
            tokens, lengths, ids = shard.format.read(self._file, shard.path, group.number_in_shard)
        ends = np.cumsum(lengths)
        if self._separator_id is not None:
            tokens = np.insert(tokens.astype(np.int64), ends, self._separator_id)
            ids = None if ids is None else np.insert(ids, ends, 0)
            ends = np.cumsum(lengths + 1)
        if len(tokens) != group.size:
            shard.fail_as_changed()
        ends_document = np.zeros(len(tokens), dtype=bool)
        ends_document[ends - 1] = True
        return TokenSlice(tokens, ends_document, ids)
