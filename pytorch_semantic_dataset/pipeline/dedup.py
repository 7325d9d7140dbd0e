"""Find the test files that a training file all but repeats.

A text is taken as the set of its shingles, which are its runs of five tokens. MinHash proposes pairs of
texts, and the exact Jaccard index of their shingles decides.
"""

import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from datasketch import MinHash, MinHashLSH
from numpy.typing import NDArray

from ..cache.folder import Kind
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
_SIGNATURES = Table(
    Kind("signatures", "hashes that find near copies"),
    "minhash",
    bytes,
    code=[__name__],
    libraries=["datasketch"],
)

Shingles = NDArray[np.uint32]


class Text(NamedTuple):
    """A text that is read only when its signature is not cached, or a pair is proposed."""

    digest: str
    read: Callable[[], str]


def near_copies(train: Sequence[Text], test: Sequence[Text], limit: float) -> dict[str, str]:
    """Return the digests of the test texts that are more similar than `limit` to a training text.

    Each is given with the digest of the first such text. Only the test texts' signatures are held in memory.
    """
    index = MinHashLSH(num_perm=_PERMUTATIONS, params=_bands(limit))
    found: dict[str, str] = {}
    with progress_bar("Comparing", len(train) + len(test), " files") as bar:
        for position, signature in enumerate(_signatures(test)):
            index.insert(position, signature, check_duplication=False)
            bar.update()
        for text, signature in zip(train, _signatures(train), strict=True):
            proposed = [test[position] for position in index.query(signature)]
            undecided = [other for other in proposed if other.digest not in found]
            if undecided:
                shingles = _shingles(text.read())
                for other in undecided:
                    if _jaccard(shingles, _shingles(other.read())) > limit:
                        found[other.digest] = text.digest
            bar.update()
    return found


def _bands(limit: float) -> tuple[int, int]:
    """Return the number and length of the LSH bands: the longest that seldom miss a pair at `limit`."""
    for length in range(_PERMUTATIONS // 2, 1, -1):
        count = _PERMUTATIONS // length
        if (1 - limit**length) ** count <= _MISS_CHANCE:
            return count, length
    return _PERMUTATIONS, 1


def _signatures(texts: Iterable[Text]) -> Iterator[MinHash]:
    """Yield each text's MinHash signature, from the cache where possible."""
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
            yield signature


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
