"""What each row group of a shard holds, so that any window can be found without reading the rest."""

import json
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, NoReturn

import numpy as np
import torch

from ..cache.tables import local_cache
from ..digests import value_digest
from ..errors import DataError, SemanticDatasetError
from ..progress import logger, progress_bar
from .shards import ShardFormat, explaining_read_errors, open_shard

_INDEX_VERSION = 2
# How much of a shard's end goes into its key. Parquet's footer is there.
_TAIL_BYTES = 2**16


class FallbackWarning:
    """Warns at most once for a dataset, in whichever of its processes first meets a problem."""

    def __init__(self) -> None:
        # In shared memory, because each epoch's DataLoader workers would meet the problem again.
        self._is_given = torch.zeros((), dtype=torch.bool).share_memory_()

    def give(self, problem: object) -> None:
        """Warn of a problem, which is one or more whole sentences, unless that has been done."""
        if not self._is_given:
            self._is_given.fill_(True)
            logger.warning("%s Packing goes on from the Parquet shards, which is slower.", problem)


class ShardIndex(NamedTuple):
    """The size of each row group of a shard, and bounds of its tokens.

    The checksum covers only the tokens and where documents end, so a shard may be moved or copied.
    """

    token_counts: list[int]
    document_counts: list[int]
    checksum: int
    lower_bound: int
    upper_bound: int


@dataclass
class IndexedShard:
    """A shard as it was when a dataset was opened.

    Attributes:
        stamp: The `file_stamp` with which the file was last seen to match the index.
        check_store: For a store's shard, raises the store's own error if it has been rebuilt.
    """

    path: Path
    format: ShardFormat
    stamp: tuple[int, int, int]
    index: ShardIndex
    warning: FallbackWarning
    check_store: Callable[[], object] | None

    def group_sizes(self, separator_id: int | None) -> list[int]:
        """Return how many tokens each row group gives, with its separators."""
        if separator_id is None:
            return self.index.token_counts
        counts = zip(self.index.token_counts, self.index.document_counts, strict=True)
        return [tokens + documents for tokens, documents in counts]

    def require_unchanged(self) -> None:
        """Raise an error unless the shard has the same tokens. It may have been written anew."""
        try:
            stamp = file_stamp(self.path)
            if stamp == self.stamp:
                return
            (index,) = _indexes([self.path], self.format, self.warning)
        except DataError:
            self.fail_as_changed()
        if index != self.index:
            self.fail_as_changed()
        self.stamp = stamp

    def fail_as_changed(self) -> NoReturn:
        """Raise the error for a shard that is no longer what its dataset opened."""
        if self.check_store:
            self.check_store()
        raise DataError(
            f"The shard {self.path} has changed since it was opened: it is gone or has other rows. "
            "Put it back, or make a new PackedDataset to read the new data."
        )

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Explain any failure to read the shard, and see that it is unchanged before and after."""
        self.require_unchanged()
        try:
            with explaining_read_errors(self.path):
                yield
        finally:
            # A change during the read is the real cause of any error, and spoils any result.
            self.require_unchanged()


def index_shards(
    paths: list[Path],
    shard_format: ShardFormat,
    warning: FallbackWarning,
    check_store: Callable[[], object] | None,
) -> list[IndexedShard]:
    """Return the shards with their indexes, reading only those that are new or have changed.

    Indexes are kept in the cache, because the shards' own folder may be read-only. If the cache cannot
    be used, `warning` says so.
    """
    stamps = [file_stamp(path) for path in paths]
    indexes = _indexes(paths, shard_format, warning)
    return [
        IndexedShard(path, shard_format, stamp, index, warning, check_store)
        for path, stamp, index in zip(paths, stamps, indexes, strict=True)
    ]


def file_stamp(path: Path) -> tuple[int, int, int]:
    """Return numbers that differ once the file has been written, replaced or touched."""
    with explaining_read_errors(path):
        status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _indexes(
    paths: list[Path], shard_format: ShardFormat, warning: FallbackWarning
) -> list[ShardIndex]:
    shard_format = replace(shard_format, id_column=None)
    keys = [_cache_key(path, shard_format) for path in paths]
    found: dict[bytes, bytes] = {}
    with _optional_cache(warning):
        found = local_cache("packing", "index").get(keys)
    with progress_bar("Indexing", len(paths), " shards") as bar:
        for path, key in zip(paths, keys, strict=True):
            if key not in found:
                found[key] = json.dumps(_index_shard(path, shard_format)).encode()
                with _optional_cache(warning):
                    local_cache("packing", "index").put({key: found[key]})
            bar.update()
    return [ShardIndex(*json.loads(found[key])) for key in keys]


@contextmanager
def _optional_cache(warning: FallbackWarning) -> Iterator[None]:
    try:
        yield
    except SemanticDatasetError as error:
        warning.give(error)


def _cache_key(path: Path, shard_format: ShardFormat) -> bytes:
    stamp = size, _, _ = file_stamp(path)
    # Some file systems keep times in whole seconds, where a quick rewrite may keep its stamp.
    with explaining_read_errors(path), path.open("rb") as file:
        file.seek(max(0, size - _TAIL_BYTES))
        tail = zlib.crc32(file.read(_TAIL_BYTES))
    return value_digest(_INDEX_VERSION, str(path), stamp, tail, repr(shard_format)).encode()


def _index_shard(path: Path, shard_format: ShardFormat) -> ShardIndex:
    token_counts, document_counts = [], []
    token_crc = length_crc = lower_bound = upper_bound = 0
    with explaining_read_errors(path), open_shard(path) as file:
        for group in range(file.num_row_groups):
            documents = shard_format.read(file, path, group)
            tokens = np.ascontiguousarray(documents.tokens, "<i8")
            token_counts.append(len(tokens))
            document_counts.append(len(documents.lengths))
            token_crc = zlib.crc32(tokens.data, token_crc)
            length_crc = zlib.crc32(np.ascontiguousarray(documents.lengths, "<i8").data, length_crc)
            lower_bound = int(tokens.min(initial=lower_bound))
            upper_bound = int(tokens.max(initial=upper_bound))
    checksum = token_crc << 32 | length_crc
    return ShardIndex(token_counts, document_counts, checksum, lower_bound, upper_bound)
