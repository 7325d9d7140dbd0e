"""Keep the shards' decoded tokens in the cache's folder `tokens`, and read them from memory maps.

The folder has one file for each shard, and any of them may be removed at any time. Files are written
only while a dataset is opened, so DataLoader workers only read. A file appears whole, by a rename, and
is never changed afterwards.
"""

import fcntl
import shutil
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_digest

from ..cache.folder import Form, Kind, mark_used, unusable_cache
from ..cache.scratch import scratch_folder
from ..digests import value_digest
from ..errors import SemanticDatasetError
from ..progress import progress_bar
from ..version import code_digest
from .decoder import TokenSlice, decode_shard, join_slices
from .index import IndexedShard

BLOCK_TOKENS = 2**16
_CHECKSUM_BYTES = 8
_ID_TYPE = np.dtype("<i4")
_TOKENS = Kind(
    "tokens",
    "decoded tokens of packed shards",
    Form(r"[0-9a-f]{64}\.tokens", lambda entry, files: True, is_folder=False),
)
_LOCK = ".lock"
_TO_GO_WITHOUT = "With token_cache=False, no tokens are kept there."
# A dataset takes at most this share of the free space, because checkpoints may need the same disk.
_SHARE_OF_FREE_SPACE = 0.5
_LEAST_FREE_BYTES = 2 * 2**30
# Everything is unmapped once this many blocks are in use, which bounds the resident memory and the
# number of maps. The larger number is enough for a shuffle's pool of small row groups.
_MOST_BLOCKS = 2**11
_MOST_BLOCKS_IN_ORDER = 2**7


class TokenFile:
    """The place and the layout of a shard's token file, which need not exist.

    It starts with a key, which says what it was decoded from. Blocks of `BLOCK_TOKENS` tokens follow,
    of which the last may be shorter. A block has these parts, in order:

        checksum          8 bytes: XXH3 of the rest of the block, seeded by the key and its number
        tokens            2, 4 or 8 bytes each, whichever is the least that holds them all
        description ids   4 bytes each, if the dataset has a stream
        document ends     1 byte for each token

    A reader checks only the blocks that it uses, so it can start anywhere in a large file at once.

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
        key = value_digest(code_digest(__name__), BLOCK_TOKENS, name, shard.stamp, shard.index)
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

    def block(self, mapped: memoryview, number: int) -> TokenSlice | None:
        """Return a block of what `map` gave as read-only views, or None if it fails its checksum."""
        count = min(BLOCK_TOKENS, self._token_count - number * BLOCK_TOKENS)
        start = len(self._key) + number * (_CHECKSUM_BYTES + BLOCK_TOKENS * self._bytes_per_token)
        checksum = bytes(mapped[start : start + _CHECKSUM_BYTES])
        content = mapped[start + _CHECKSUM_BYTES :][: count * self._bytes_per_token]
        if xxh3_64_digest(content, self._seed + number) != checksum:
            return None
        tokens = np.frombuffer(content, self._token_type, count)
        ids = np.frombuffer(content, _ID_TYPE, count, tokens.nbytes) if self._has_ids else None
        return TokenSlice(tokens, np.frombuffer(content[-count:], bool), ids)


class TokenCache:
    """The token files of a dataset's shards. Whatever is wrong with the cache is only a warning."""

    def __init__(
        self, shards: list[IndexedShard], separator_id: int | None, warn: Callable[[object], None]
    ) -> None:
        self._folder = _TOKENS.path
        self._files = [TokenFile(self._folder, shard, separator_id) for shard in shards]
        self._warn = warn
        # None stands for a shard whose file cannot be used.
        self._maps: dict[int, memoryview | None] = {}
        self._checked_blocks: dict[tuple[int, int], TokenSlice] = {}

    def __getstate__(self) -> dict[str, Any]:
        # Pickling a memory map would copy all of it.
        return self.__dict__ | {"_maps": {}, "_checked_blocks": {}}

    def fill(self) -> None:
        """Write the files that are missing or out of date, if there is room for all of them.

        Raises:
            SemanticDatasetError: A shard cannot be read, or has changed since it was indexed.
        """
        try:
            _TOKENS.folder()
        except SemanticDatasetError as error:
            self._warn(f"{error} {_TO_GO_WITHOUT}")
            return
        for file in self._files:
            mark_used(file.path)
        missing = [file for file in self._files if not file.is_current()]
        if not missing:
            return
        try:
            self._write_all(missing)
        except OSError as error:
            self._warn(f"{unusable_cache(self._folder, error)} {_TO_GO_WITHOUT}")

    def block(self, shard: int, number: int, *, is_in_order: bool) -> TokenSlice | None:
        """Return a block of a shard's tokens, or None if they must be decoded from Parquet.

        Reads that are in order do not come back to a block, so fewer blocks are kept for them.

        Raises:
            SemanticDatasetError: The shard has changed since it was indexed.
        """
        block = self._checked_blocks.get((shard, number))
        if block is None:
            if len(self._checked_blocks) >= (
                _MOST_BLOCKS_IN_ORDER if is_in_order else _MOST_BLOCKS
            ):
                self.unmap()
            block = self._read_block(shard, number)
            if block is not None:
                self._checked_blocks[shard, number] = block
        return block

    def unmap(self) -> None:
        """Let go of all files. They and their shards are checked again when they are next read."""
        self._maps, self._checked_blocks = {}, {}

    def _read_block(self, shard: int, number: int) -> TokenSlice | None:
        file = self._files[shard]
        if shard in self._maps and self._maps[shard] is None:
            return None
        file.shard.require_unchanged()
        # The map of a removed file could be read on, but would keep its room on the disk.
        if shard not in self._maps or not file.has_its_size():
            self._maps[shard] = file.map()
        mapped = self._maps[shard]
        if mapped is None:
            self._give_up(shard, "is gone, incomplete or out of date")
            return None
        block = file.block(mapped, number)
        if block is None:
            with suppress(OSError):
                file.path.unlink()
            self._give_up(shard, "is damaged")
        return block

    def _give_up(self, shard: int, problem: str) -> None:
        self._maps[shard] = None
        self._warn(
            f"The cached file {self._files[shard].path} {problem}. "
            "A new PackedDataset will write it again."
        )

    def _write_all(self, files: list[TokenFile]) -> None:
        """Write files, and share the work with any other ranks that are doing the same."""
        with (
            (self._folder / _LOCK).open("ab") as locks,
            scratch_folder(self._folder) as scratch,
            progress_bar("Caching tokens", len(files), " shards") as bar,
        ):
            # Making the scratch folder has freed the room that killed writers had taken.
            _require_room(self._folder, sum(file.size for file in files))
            busy = []
            for file in files:
                if _write_once(file, scratch, locks, wait=False):
                    bar.update()
                else:
                    busy.append(file)
            for file in busy:
                _write_once(file, scratch, locks, wait=True)
                bar.update()


def _write_once(file: TokenFile, scratch: Path, locks: BinaryIO, *, wait: bool) -> bool:
    """Write a file unless another process has. Without `wait`, return False if one is doing so."""
    # Each file has one byte of the lock file, so that no lock files pile up.
    byte = zlib.crc32(file.path.name.encode())
    try:
        fcntl.lockf(locks, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
    except (BlockingIOError, PermissionError):
        return False
    try:
        if not file.is_current():
            # Other programs may have used the room in the meantime.
            _require_room(scratch, file.size)
            draft = scratch / file.path.name
            with draft.open("wb") as target:
                file.write(target)
            # The checksums catch what a power cut could tear, so there is no need to wait for the disk.
            draft.replace(file.path)
    finally:
        fcntl.lockf(locks, fcntl.LOCK_UN, 1, byte)
    return True


def _require_room(folder: Path, size: int) -> None:
    """Raise an OSError unless the folder's disk can spare this many bytes."""
    free = shutil.disk_usage(folder).free
    needed = max(size / _SHARE_OF_FREE_SPACE, size + _LEAST_FREE_BYTES)
    if free < needed:
        raise OSError(
            f"{size / 2**20:,.0f} MiB of decoded tokens are written only if "
            f"{needed / 2**20:,.0f} MiB are free, and {free / 2**20:,.0f} MiB are"
        )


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
