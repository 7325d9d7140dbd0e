"""What every actor and task of a build is told, and the spill files through which they hand on results.

A spill file waits in the store's staging area for the task that writes it as shards. Ray's own object
store would lose a result with its node. Here it outlives that, and no actor is needed again.
"""

import hashlib
import logging
import pickle
import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from ....errors import EngineError, StoreError
from ....files.location import Location
from ....options import Options
from ....progress import logger
from ....store.package_commit import DISTRIBUTION
from ....version import code_digest
from ...tools import table_tools
from .cache_server import CacheServer

SPILL_FOLDER = "spill"
_MARKER = "marker"


class SpillFile(NamedTuple):
    """What is needed to read a spilled value: its file's digest, and its size before compression."""

    digest: str
    size: int


@dataclass(frozen=True)
class Context:
    """What the driver tells every actor and task.

    Attributes:
        staging: Where the store's new files wait. None if the work only fills the caches.
        software: The driver's `installed_software`.
    """

    options: Options
    cache_server: CacheServer
    staging: Location | None
    software: dict[str, str]

    def check_node(self) -> None:
        """Raise an EngineError unless this node has the driver's software, and sees the store."""
        node, own = f"The Ray node {socket.gethostname()}", installed_software(self.options)
        if other := [name for name in self.software if own.get(name) != self.software[name]]:
            raise EngineError(
                f"{node} has another version of {', '.join(other)} than this machine, so its results "
                "could differ. Install the same versions on every node."
            )
        if self.staging and not self._spill_file(_MARKER).is_file():
            raise EngineError(
                f"{node} does not see {self.staging}. Put the store in a folder that all nodes share "
                "under one path, or give a URL that they all reach."
            )

    def leave_marker(self) -> None:
        """Put a file in the staging area, by which a node can tell that it sees the same one."""
        if self.staging:
            self._write(_MARKER, b"")

    def spill(self, value: object) -> SpillFile | None:
        """Write a value into the staging area, if there is one."""
        if not self.staging:
            return None
        pickled = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        data = pa.compress(pickled, "lz4", asbytes=True)
        digest = hashlib.sha256(data).hexdigest()
        self._write(digest, data)
        return SpillFile(digest, len(pickled))

    def read_spill(self, spilled: SpillFile) -> Any:
        """Return a spilled value, or raise a StoreError if its file has changed."""
        file = self._spill_file(spilled.digest)
        data = file.read_bytes()
        # The digest came through Ray, so only what an actor of this build wrote is ever unpickled.
        if hashlib.sha256(data).hexdigest() != spilled.digest:
            raise StoreError(f"{file} changed during the build. Run the same command again.")
        return pickle.loads(pa.decompress(data, spilled.size, "lz4"))

    def _spill_file(self, name: str) -> Location:
        assert self.staging
        return self.staging / SPILL_FOLDER / name

    def _write(self, name: str, data: bytes) -> None:
        file = self._spill_file(name)
        if isinstance(file, Path):
            file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)


def installed_software(options: Options) -> dict[str, str]:
    """Return the version of everything on this machine that shapes a store's tables."""
    return table_tools(options) | {DISTRIBUTION: code_digest()}


@contextmanager
def caught_warnings() -> Iterator[list[str]]:
    """Collect this package's warnings, to go back with a result. Nobody reads a node's log."""
    messages: list[str] = []

    def catch(record: logging.LogRecord) -> bool:
        messages.append(record.getMessage())
        return False

    logger.addFilter(catch)
    try:
        yield messages
    finally:
        logger.removeFilter(catch)


def repeat_warnings(messages: Iterable[str]) -> None:
    """Log on the driver what a node has caught."""
    for message in messages:
        logger.warning("%s", message)
