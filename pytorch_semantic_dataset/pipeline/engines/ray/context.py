"""What every actor and task of a build is told, and the checks that its node is fit for the work."""

import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version

from ....errors import EngineError
from ....files.location import Location
from ....options import Options
from ....progress import logger
from ....python.analyzers.registry import ANALYZERS
from ....version import code_digest
from .cache_server import CacheServer
from .spill import SPILL_FOLDER, write_file

MARKER = f"{SPILL_FOLDER}/marker"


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
        if self.staging and not (self.staging / MARKER).is_file():
            raise EngineError(
                f"{node} does not see {self.staging}. Put the store in a folder that all nodes share "
                "under one path, or give a URL that they all reach."
            )


def leave_marker(staging: Location) -> None:
    """Put a file in the staging area, by which a node can tell that it sees the same one."""
    write_file(staging / MARKER, b"")


def installed_software(options: Options) -> dict[str, str]:
    """Return the version of everything on this machine that shapes a store's tables."""
    packages = {package: version(package) for package in ("tokenizers", "pyarrow")}
    return {
        "pytorch-semantic-dataset": code_digest(),
        **packages,
        **ANALYZERS[options.analyzer].versions(),
    }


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
