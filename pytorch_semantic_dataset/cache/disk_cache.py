"""A table of bytes in an SQLite file, which several builds can share."""

import fcntl
import sqlite3
import tempfile
import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

from ..progress import logger
from .folder import cache_root, cache_without_locks, make_folder, mark_used, unusable_cache
from .locks import hold

T = TypeVar("T")

_DEFINITION = "entries (key BLOB PRIMARY KEY, value BLOB, checksum INT)"
_LARGEST_PAGE = 2**16
_WAIT_FOR_LOCK_SECONDS = 600
_LOCK_ERRORS = ("SQLITE_BUSY", "SQLITE_IOERR_LOCK", "SQLITE_IOERR_RDLOCK", "SQLITE_IOERR_UNLOCK")


class DiskCache:
    """Values by key in one SQLite file. A damaged entry reads as a missing one.

    Every call opens its own connection, so an instance can cross threads and forks. A file of the
    cache that has been read or written is not pruned while this process runs.
    """

    def __init__(self, path: Path) -> None:
        self._path = path

    def get(self, keys: Iterable[bytes]) -> dict[bytes, bytes]:
        wanted = list(keys)

        def read(database: sqlite3.Connection) -> dict[bytes, bytes]:
            query = "SELECT CAST(value AS BLOB), checksum FROM entries WHERE key = ?"
            found = {}
            for key in wanted:
                value, checksum = database.execute(query, (key,)).fetchone() or (None, None)
                if value is not None and checksum == _checksum(key, value):
                    found[key] = value
            return found

        return self._run(read)

    def put(self, entries: Mapping[bytes, bytes]) -> None:
        rows = [(key, value, _checksum(key, value)) for key, value in entries.items()]
        self._run(
            lambda database: database.executemany("REPLACE INTO entries VALUES (?,?,?)", rows)
        )

    def _run(self, action: Callable[[sqlite3.Connection], T]) -> T:
        """Return an action's result. If the file is damaged, start a new one and try again."""
        folder = self._path.parent
        if folder.parent == cache_root():
            hold(folder.parent, f"{folder.name}/{self._path.name}")
            mark_used(self._path)
        make_folder(folder)
        require_locks(folder)
        try:
            return self._transact(action)
        except sqlite3.DatabaseError as error:
            logger.warning("The cache %s is damaged (%s); computing it again.", self._path, error)
            self._path.unlink(missing_ok=True)
            return self._transact(action)

    def _transact(self, action: Callable[[sqlite3.Connection], T]) -> T:
        """Run an action in one transaction.

        Raises:
            sqlite3.DatabaseError: The file is damaged.
            SemanticDatasetError: The file cannot be locked, opened or written.
        """
        try:
            with (
                closing(sqlite3.connect(self._path, timeout=_WAIT_FOR_LOCK_SECONDS)) as database,
                database,
            ):
                # Checksums catch what a power cut could tear, so there is no need to wait for the disk.
                database.execute("PRAGMA synchronous = OFF")
                database.execute(f"CREATE TABLE IF NOT EXISTS {_DEFINITION}")
                return action(database)
        except sqlite3.OperationalError as error:
            # This code means a garbled schema, and not a fault of the disk.
            if error.sqlite_errorcode == sqlite3.SQLITE_ERROR:
                raise sqlite3.DatabaseError(error) from error
            if error.sqlite_errorname.startswith(_LOCK_ERRORS):
                raise cache_without_locks(self._path, error) from error
            raise unusable_cache(self._path, error) from error


@cache
def require_locks(folder: Path) -> None:
    """Refuse a cache folder without locks at once. SQLite would take it for a busy one, and wait."""
    # A cache that is full or read-only takes no trial file, but can still be read.
    with suppress(OSError), tempfile.TemporaryFile(dir=folder) as trial:
        try:
            fcntl.lockf(trial, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            raise cache_without_locks(folder, error) from error


def is_disk_cache(file: Path) -> bool:
    """Return whether a `DiskCache` wrote a file. SQLite keeps a table's definition on the first page."""
    with file.open("rb") as opened:
        return _DEFINITION.encode() in opened.read(_LARGEST_PAGE)


def _checksum(key: bytes, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(key))
