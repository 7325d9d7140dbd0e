"""Find the test files that a training file all but repeats.

A text is taken as the set of its shingles, which are its runs of five tokens. MinHash sets aside the
texts that are like none of the other split. Among the rest, the exact Jaccard index of the shingles decides.
MinHash is not asked for pairs, because it would propose nearly all pairs of files from one template.
"""

import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from datasketch import MinHash
from numpy.typing import NDArray

from ..cache.folder import Kind
from ..cache.spilled import TemporaryDatabase
from ..cache.tables import Table
from ..processes.batching import batched
from ..progress import progress_bar

_TOKEN = re.compile(rb"[\w\x80-\xff]+|\S")
_SHINGLE_LENGTH = 5
_HASH_MULTIPLIER = np.uint32(0x9E3779B1)
_PERMUTATIONS = 128
_MISS_CHANCE = 1e-3
# The library makes a matrix of shingles by permutations.
_SHINGLES_AT_ONCE = 2**13
_FILES_AT_ONCE = 256
SIGNATURES = Kind("signatures", "hashes that find near copies")
_SIGNATURES = Table(
    SIGNATURES,
    "minhash",
    bytes,
    code=[__name__],
    libraries=["datasketch"],
)

Shingles = NDArray[np.uint32]


class Text(NamedTuple):
    """A text that is read only when its signature is not cached, or it may have a near copy."""

    digest: str
    read: Callable[[], str]


def near_copies(train: Iterable[Text], test: Iterable[Text], limit: float) -> dict[str, str]:
    """Return the digests of the test texts that are more similar than `limit` to a training text.

    Each is given with the digest of the first such text. Both splits are gone through more than
    once. Memory grows only with the texts that may have a near copy, and holds the shingles of the test ones.
    """
    train, test = _suspects(train, test, limit)
    if not test:
        return {}
    index = _ShingleIndex([_shingles(text.read()) for text in test], limit)
    found: dict[str, str] = {}
    with progress_bar("Comparing closely", len(train), " files") as bar:
        for text in train:
            for position in index.take_similar(_shingles(text.read())):
                found[test[position].digest] = text.digest
            bar.update()
    return found


def cache_signatures(texts: Iterable[Text]) -> None:
    """Work out the texts' signatures, so that `near_copies` finds them in the cache."""
    for _ in _signatures(texts):
        pass


def _suspects(
    train: Iterable[Text], test: Iterable[Text], limit: float
) -> tuple[list[Text], list[Text]]:
    """Return the texts of each split that share a band of their signatures with one of the other."""
    count, length = _bands(limit)

    def bands_of(signature: MinHash) -> list[int]:
        bands = signature.hashvalues[: count * length].reshape(count, length)
        return [hash((number, *band)) for number, band in enumerate(bands.tolist())]

    in_test = TemporaryDatabase("CREATE TABLE bands (hash INTEGER PRIMARY KEY, is_shared INT)")
    add = f"REPLACE INTO bands VALUES {','.join(['(?, 0)'] * count)}"
    among = f"hash IN ({','.join('?' * count)})"
    train_suspects, test_suspects = [], []
    total = sum(1 for _ in train) + 2 * sum(1 for _ in test)
    with progress_bar("Comparing", total, " files") as bar:
        for _, signature in _signatures(test):
            in_test.run(add, *bands_of(signature))
            bar.update()
        for text, signature in _signatures(train):
            bands = bands_of(signature)
            if in_test.run(f"SELECT 1 FROM bands WHERE {among} LIMIT 1", *bands):
                train_suspects.append(text)
                in_test.run(f"UPDATE bands SET is_shared = 1 WHERE {among}", *bands)
            bar.update()
        for text, signature in _signatures(test):
            query = f"SELECT 1 FROM bands WHERE is_shared AND {among} LIMIT 1"
            if in_test.run(query, *bands_of(signature)):
                test_suspects.append(text)
            bar.update()
    return train_suspects, test_suspects


class _ShingleIndex:
    """Finds every text that is more similar than a limit to a given one, and compares few others.

    Each text's shingles are put in one order, the rarest first. Two texts share nothing before their first
    common shingle, so its place in each bounds their similarity. These are the prefix and positional
    filters of a set similarity join. A template's shingles come last, so files that have only those in
    common are compared only if that is enough to pass the limit.
    """

    def __init__(self, texts: list[Shingles], limit: float) -> None:
        self._texts, self._limit = texts, limit
        self._sizes = np.array([len(text) for text in texts])
        self._is_taken = np.zeros(len(texts), dtype=bool)
        self._known, self._counts = np.unique(np.concatenate(texts), return_counts=True)
        keys = [_keys(*self._rarest(text)) for text in texts]
        owners = np.repeat(np.arange(len(texts), dtype=np.uint32), [len(own) for own in keys])
        all_keys = np.concatenate(keys)
        order = np.argsort(all_keys)
        self._keys, self._owners = all_keys[order], owners[order]
        self._wasted_visits = 0

    def take_similar(self, text: Shingles) -> list[int]:
        """Return the positions of the texts that are similar to this one, and to no earlier one."""
        shingles, largest_partners = self._rarest(text)
        starts = self._keys.searchsorted(_keys(shingles, len(text)))
        ends = self._keys.searchsorted(_keys(shingles, 2**32 - 1), "right")
        lengths = ends - starts
        visited = np.repeat(ends - lengths.cumsum(), lengths) + np.arange(lengths.sum())
        owners = self._owners[visited]
        is_taken = self._is_taken[owners]
        fits = self._sizes[owners] <= np.repeat(largest_partners, lengths)
        similar = [
            position
            for position in np.unique(owners[fits & ~is_taken]).tolist()
            if _jaccard(text, self._texts[position]) > self._limit
        ]
        self._is_taken[similar] = True
        # Removing the taken texts' keys costs a pass over all keys, so it waits until they have cost one.
        self._wasted_visits += int(is_taken.sum())
        if self._wasted_visits > len(self._keys):
            kept = ~self._is_taken[self._owners]
            self._keys, self._owners, self._wasted_visits = self._keys[kept], self._owners[kept], 0
        return similar

    def _rarest(self, text: Shingles) -> tuple[Shingles, NDArray[np.uint32]]:
        """Return the shingles that could be the first which a text shares with a similar one.

        With each goes the greatest size that the other text could then have.
        """
        places = self._known.searchsorted(text).clip(max=len(self._known) - 1)
        counts = np.where(self._known[places] == text, self._counts[places], 0)
        most_shared = np.arange(len(text), int(self._limit * len(text)) - 1, -1)[: len(text)]
        largest_partners = np.ceil(most_shared * (1 + 1 / self._limit)) - len(text)
        rarest = text[np.argsort(counts, kind="stable")[: len(most_shared)]]
        return rarest, largest_partners.clip(min=0).astype(np.uint32)


def _keys(shingles: Shingles, sizes: NDArray[np.uint32] | int) -> NDArray[np.uint64]:
    """Return numbers that sort by shingle, and then by size."""
    keys = shingles.astype(np.uint64)
    keys <<= 32
    keys |= sizes
    return keys


def _bands(limit: float) -> tuple[int, int]:
    """Return the number and length of the LSH bands: the longest that seldom miss a pair at `limit`."""
    for length in range(_PERMUTATIONS // 2, 1, -1):
        count = _PERMUTATIONS // length
        if (1 - limit**length) ** count <= _MISS_CHANCE:
            return count, length
    return _PERMUTATIONS, 1


def _signatures(texts: Iterable[Text]) -> Iterator[tuple[Text, MinHash]]:
    """Yield each text with its MinHash signature, from the cache where possible."""
    # The shingles are hashes already.
    blank = MinHash(_PERMUTATIONS, hashfunc=int)

    def hash_values(text: Text) -> bytes:
        signature = blank.copy()
        for shingles in batched(_shingles(text.read()).tolist(), _SHINGLES_AT_ONCE):
            signature.update_batch(shingles)
        return bytes(signature.hashvalues)

    table = _SIGNATURES.open()
    for batch in batched(texts, _FILES_AT_ONCE):
        values = table.cached_many({text.digest: text for text in batch}, partial(map, hash_values))
        for text in batch:
            signature = blank.copy()
            signature.hashvalues = np.frombuffer(values[text.digest], blank.hashvalues.dtype)
            yield text, signature


def _shingles(text: str) -> Shingles:
    """Return a hash of each distinct shingle. A text that is too short for one is padded."""
    tokens = [zlib.crc32(token) for token in _TOKEN.findall(text.encode())]
    padding = [0] * (_SHINGLE_LENGTH - len(tokens))
    token_hashes = np.array(tokens + padding, dtype=np.uint32)
    count = len(token_hashes) - _SHINGLE_LENGTH + 1
    shingles = np.zeros(count, dtype=np.uint32)
    for offset in range(_SHINGLE_LENGTH):
        shingles = shingles * _HASH_MULTIPLIER + token_hashes[offset : offset + count]
    return np.unique(shingles)


def _jaccard(one: Shingles, other: Shingles) -> float:
    shared = len(np.intersect1d(one, other, assume_unique=True))
    return shared / (len(one) + len(other) - shared)
