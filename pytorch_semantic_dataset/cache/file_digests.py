"""The digests of large files, which would otherwise slow down every start."""

import os
import time
from collections.abc import Iterable
from pathlib import Path

from ..digests import file_digest, value_digest
from .folder import Kind
from .tables import Table, ignore_fault

_DIGESTS = Table(Kind("digests", "the digests of large files"), "files", str, code=())

# A smaller file is read in a few milliseconds.
_LARGE_FILE_BYTES = 4 * 2**20
# File systems keep time in steps of up to this, so two edits within one step can look like one.
_CLOCK_STEP_NS = 2 * 10**9


def cached_file_digest(file: Path) -> str:
    """Return a file's SHA-256. A large file is only read again once it may have changed.

    As in git, that is told from its status. Programs can keep a file's size and set its modification
    time back, but not its change time, which the kernel moves on at every write.
    """
    now, status = time.time_ns(), file.stat()
    if status.st_size < _LARGE_FILE_BYTES or now - status.st_ctime_ns < _CLOCK_STEP_NS:
        return file_digest(file)
    key = value_digest(
        str(file.resolve()), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    )
    return _DIGESTS.open(on_fault=ignore_fault).cached(key, lambda: file_digest(file))


def stamp_of(files: Iterable[str]) -> str:
    """Return a text that changes when one of these files does, without reading them."""
    return value_digest([(file, _status(file)) for file in files])


def _status(file: str) -> tuple[int, int, int] | None:
    """Some installers give all files one modification time, but none can set the change time."""
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
