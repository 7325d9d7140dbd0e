"""The cache folder, and a table of bytes in it that several builds can share."""

import fcntl
import os
import sqlite3
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Protocol, TypeVar

from ..errors import SemanticDatasetError
from ..progress import logger
from .locks import hold

T = TypeVar("T")

_WAIT_FOR_LOCK_SECONDS = 600
_LOCK_ERRORS = ("SQLITE_BUSY", "SQLITE_IOERR_LOCK", "SQLITE_IOERR_RDLOCK", "SQLITE_IOERR_UNLOCK")

# The folders of what was fetched. All others hold what this package has worked out.
_DOWNLOADS = ("wheels", "commits", "stores")
_private_root: ContextVar[Path | None] = ContextVar("private_root", default=None)


def cache_root() -> Path:
    """Return the cache's folder: SEMANTIC_DATASET_CACHE, or else one in Hugging Face's home."""
    root = os.environ.get("SEMANTIC_DATASET_CACHE") or hugging_face_home() / "semantic-dataset"
    return Path(root).expanduser().resolve()


def hugging_face_home() -> Path:
    xdg_cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.environ.get("HF_HOME") or f"{xdg_cache}/huggingface").expanduser()


def cache_folder(name: str) -> Path:
    """Return a folder of the cache, which is made if it is missing.

    Its kind, which is the first part of its name, is not pruned while this process runs.
    """
    root, (kind, _, entry) = _root_of(name), name.partition("/")
    if root == cache_root():
        hold(root, kind)
    _make_folder(root / name)
    if entry:
        mark_used(root / name)
    return root / name


def mark_used(entry: Path) -> None:
    """Note that an entry of the cache is used now, for pruning by age."""
    # It may not exist yet, or be another user's.
    with suppress(OSError):
        os.utime(entry)


@contextmanager
def private_cache(folder: Path) -> Iterator[None]:
    """Keep all but downloads in `folder`, so that no earlier result is used and none is left behind.

    This holds for the calling thread and for its `cache_threads`. Others keep the usual cache.
    """
    token = _private_root.set(folder)
    try:
        yield
    finally:
        _private_root.reset(token)


def cache_threads(count: int) -> ThreadPoolExecutor:
    """Return a pool of threads that open the same cache as the caller, even a `private_cache`."""
    return ThreadPoolExecutor(count, initializer=_private_root.set, initargs=(_private_root.get(),))


def _root_of(name: str) -> Path:
    """Return the root under which the calling thread keeps a folder of the cache."""
    private = _private_root.get()
    is_download = name.partition("/")[0] in _DOWNLOADS
    return private if private and not is_download else cache_root()


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise unusable_cache(folder, error) from error


class Cache(Protocol):
    """A table of values by key, on this machine or another."""

    def get(self, keys: Iterable[bytes]) -> dict[bytes, bytes]:
        """Return the values of those keys that the table has."""

    def put(self, entries: Mapping[bytes, bytes]) -> None:
        """Store these values, in place of any that their keys had."""


# A function like `local_cache`, which opens a table by its folder and its name.
OpenCache = Callable[[str, str], Cache]


def local_cache(folder: str, name: str) -> Cache:
    """Return the table `name` in a folder of this machine's cache."""
    return open_disk_cache(_root_of(folder) / folder / f"{name}.sqlite")


def open_disk_cache(file: Path) -> Cache:
    """Return the table in an SQLite file, whose folder is made if it is missing.

    If it is one of the cache's, it is not pruned while this process runs.

    Raises:
        SemanticDatasetError: The folder cannot be made.
    """
    if file.parent.parent == cache_root():
        hold(file.parent.parent, f"{file.parent.name}/{file.name}")
        mark_used(file)
    _make_folder(file.parent)
    return DiskCache(file)


class DiskCache:
    """Values by key in one SQLite file. A damaged entry reads as a missing one.

    Every call opens its own connection, so an instance can cross threads and forks.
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
        require_locks(self._path.parent)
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
                database.execute(
                    "CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, value BLOB, checksum INT)"
                )
                return action(database)
        except sqlite3.OperationalError as error:
            # This code means a garbled schema, and not a fault of the disk.
            if error.sqlite_errorcode == sqlite3.SQLITE_ERROR:
                raise sqlite3.DatabaseError(error) from error
            if error.sqlite_errorname.startswith(_LOCK_ERRORS):
                raise _without_locks(self._path, error) from error
            raise unusable_cache(self._path, error) from error


@cache
def require_locks(folder: Path) -> None:
    """Refuse a cache folder without locks at once. SQLite would take it for a busy one, and wait."""
    try:
        with tempfile.TemporaryFile(dir=folder) as trial:
            try:
                fcntl.lockf(trial, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                raise _without_locks(folder, error) from error
    except OSError:
        # No trial file can be made, but a cache that is full or read-only can still be read.
        pass


def _without_locks(path: Path, error: Exception) -> SemanticDatasetError:
    return SemanticDatasetError(
        f"Cannot lock the cache at {path}: {error}. It needs working file locks, which network "
        f"file systems often lack. Name a folder on a local disk in {_variable_for(path)}."
    )


def _checksum(key: bytes, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(key))


def unusable_cache(path: Path, error: Exception) -> SemanticDatasetError:
    """Return the error for a failed write to the cache."""
    return SemanticDatasetError(
        f"Cannot use the cache at {path}: {error}. "
        f"Make room there, or name another folder in {_variable_for(path)}."
    )


def _variable_for(path: Path) -> str:
    """Return the variable that moves this part of the cache. A private one is a temporary folder."""
    private = _private_root.get()
    return "TMPDIR" if private and path.is_relative_to(private) else "SEMANTIC_DATASET_CACHE"
