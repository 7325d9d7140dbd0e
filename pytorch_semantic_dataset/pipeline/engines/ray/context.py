"""What every actor and task of a build is told, and the spill files through which they hand on results.

A spill file waits in the store's staging area for the task that writes it as shards. Ray's own object
store would lose a result with its node. Here it outlives that, and no actor is needed again.
"""

import hashlib
import pickle
import socket
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from ....errors import EngineError, StoreError
from ....files.location import Location
from ....options import Options
from ....python.analyzers.registry import ANALYZERS
from ....version import code_digest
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
    packages = {package: version(package) for package in ("tokenizers", "pyarrow")}
    return {
        "pytorch-semantic-dataset": code_digest(),
        **packages,
        **ANALYZERS[options.analyzer].versions(),
    }
