"""Keep `semantic-dataset cache` from removing what a running process uses.

Each folder and each table of the cache has one byte of a lock file. A process that uses it takes a
shared lock on that byte until it ends, since paths into the cache are handed out for good. Pruning
needs the exclusive lock, and never waits for it. The kernel frees a lock however its owner ends.
"""

import fcntl
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

LOCK_FILE = ".in-use.lock"

# These are never closed, because closing any descriptor of a file frees all of a process's locks on it.
_descriptors: dict[Path, int] = {}


class InUseError(Exception):
    """Another process uses this part of the cache."""


def hold(root: Path, name: str) -> None:
    """Keep a folder or a table, named by its path below the root, for as long as this process runs."""
    # A cache that is read-only or has no locks cannot be pruned either.
    with suppress(OSError):
        descriptor = _descriptors.get(root)
        # The user may have deleted the whole cache since it was opened.
        if descriptor is None or os.fstat(descriptor).st_nlink == 0:
            root.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(root / LOCK_FILE, os.O_RDONLY | os.O_CREAT, 0o666)
            _descriptors[root] = descriptor
        fcntl.lockf(descriptor, fcntl.LOCK_SH, 1, _byte(name))


@contextmanager
def exclusively(root: Path, names: Iterable[str]) -> Iterator[None]:
    """Keep other processes from holding these names. The caller's own holds end with this.

    Raises:
        InUseError: Another process holds one of them.
        OSError: The lock file cannot be written to, or its file system has no locks.
    """
    with (root / LOCK_FILE).open("ab") as file:
        try:
            for name in names:
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, _byte(name))
        except (BlockingIOError, PermissionError) as error:
            raise InUseError from error
        yield


def _byte(name: str) -> int:
    return zlib.crc32(os.fsencode(name))
