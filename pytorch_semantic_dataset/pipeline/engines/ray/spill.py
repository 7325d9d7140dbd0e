"""Spill files: results that wait in a store's staging area for the task that writes them as shards.

Ray's own object store would lose them with their node. Here they outlive it, and no actor is needed again.
"""

import hashlib
import pickle
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from ....errors import StoreError
from ....files.location import Location

SPILL_FOLDER = "spill"


class SpillFile(NamedTuple):
    """What is needed to read a spilled value: its file's digest, and its size before compression."""

    digest: str
    size: int


def spill(value: object, staging: Location) -> SpillFile:
    """Write a value into the staging area."""
    pickled = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    data = pa.compress(pickled, "lz4", asbytes=True)
    digest = hashlib.sha256(data).hexdigest()
    write_file(staging / SPILL_FOLDER / digest, data)
    return SpillFile(digest, len(pickled))


def read_spill(spilled: SpillFile, staging: Location) -> Any:
    """Return a spilled value, or raise a StoreError if its file has changed."""
    file = staging / SPILL_FOLDER / spilled.digest
    data = file.read_bytes()
    # The digest came through Ray, so only what an actor of this build wrote is ever unpickled.
    if hashlib.sha256(data).hexdigest() != spilled.digest:
        raise StoreError(f"{file} changed during the build. Run the same command again.")
    return pickle.loads(pa.decompress(data, spilled.size, "lz4"))


def write_file(file: Location, data: bytes) -> None:
    """Write a file, and on a disk the folders above it."""
    if isinstance(file, Path):
        file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(data)
