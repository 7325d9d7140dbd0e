"""What each row group of a shard holds, so that any window can be found without reading the rest."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, NoReturn

import numpy as np

from ..cache.folder import Kind
from ..cache.tables import OnFault, Table
from ..digests import value_digest
from ..errors import DataError
from ..progress import progress_bar
from .shards import ShardFormat, explaining_read_errors, open_shard

# How much of a shard's end goes into its key. Parquet's footer is there.
_TAIL_BYTES = 2**16


class ShardIndex(NamedTuple):
    """The size of each row group of a shard, and bounds of its tokens.

    The checksum covers only the tokens and where documents end, so a shard may be moved or copied.
    """

    token_counts: list[int]
    document_counts: list[int]
    checksum: int
    lower_bound: int
    upper_bound: int


_INDEXES = Table(Kind("packing", "indexes of packed shards"), "index", ShardIndex, code=[__name__])


@dataclass
class IndexedShard:
    """A shard as it was when a dataset was opened.

    Attributes:
        stamp: The `file_stamp` with which the file was last seen to match the index.
        on_fault: Is told if the cache of indexes cannot be used.
        check_store: For a store's shard, raises the store's own error if it has been rebuilt.
    """

    path: Path
    format: ShardFormat
    stamp: tuple[int, int, int]
    index: ShardIndex
    on_fault: OnFault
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
            (index,) = _indexes([self.path], self.format, self.on_fault)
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
    on_fault: OnFault,
    check_store: Callable[[], object] | None,
) -> list[IndexedShard]:
    """Return the shards with their indexes, reading only those that are new or have changed.

    Indexes are kept in the cache, because the shards' own folder may be read-only. If the cache cannot
    be used, `on_fault` is told.
    """
    stamps = [file_stamp(path) for path in paths]
    indexes = _indexes(paths, shard_format, on_fault)
    return [
        IndexedShard(path, shard_format, stamp, index, on_fault, check_store)
        for path, stamp, index in zip(paths, stamps, indexes, strict=True)
    ]


def file_stamp(path: Path) -> tuple[int, int, int]:
    """Return numbers that differ once the file has been written, replaced or touched."""
    with explaining_read_errors(path):
        status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _indexes(paths: list[Path], shard_format: ShardFormat, on_fault: OnFault) -> list[ShardIndex]:
    shard_format = replace(shard_format, id_column=None)
    keys = [_cache_key(path, shard_format) for path in paths]
    table = _INDEXES.open(on_fault=on_fault)
    found = table.get_many(keys)
    with progress_bar("Indexing", len(paths), " shards") as bar:
        for path, key in zip(paths, keys, strict=True):
            if key not in found:
                found[key] = _index_shard(path, shard_format)
                # One at a time, so that a run that is stopped keeps what it has done.
                table.put({key: found[key]})
            bar.update()
    return [found[key] for key in keys]


def _cache_key(path: Path, shard_format: ShardFormat) -> str:
    stamp = size, _, _ = file_stamp(path)
    # Some file systems keep times in whole seconds, where a quick rewrite may keep its stamp.
    with explaining_read_errors(path), path.open("rb") as file:
        file.seek(max(0, size - _TAIL_BYTES))
        tail = zlib.crc32(file.read(_TAIL_BYTES))
    return value_digest(str(path), stamp, tail, repr(shard_format))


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
