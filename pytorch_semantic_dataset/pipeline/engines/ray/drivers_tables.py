"""An actor's view of the tables in the driver's cache.

One cache server answers all actors, and a call costs it far more than an entry does. So writes are sent
together, and an actor need not ask for what cannot be there.
"""

import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ....cache.disk_cache import DiskCache
from ....cache.folder import Kind
from ....cache.tables import kept_elsewhere
from .cache_server import CacheServer

# A node that is lost loses this much more of its work.
_SECONDS_BETWEEN_WRITES = 10


class DriversTables:
    """The tables of some kinds. Threads may share an instance.

    A table writes through the instance under which it was opened, so keep that for as long as the table.
    """

    def __init__(self, server: CacheServer, *kinds: Kind) -> None:
        self._server, self._kinds = server, kinds
        self._unsent: dict[Path, dict[bytes, bytes]] = {}
        self._sent_at = time.monotonic()
        self._asks = True
        self._lock = threading.Lock()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Tables that are opened inside this are the driver's. At its end, all writes have reached them."""
        with ExitStack() as stack:
            stack.callback(self._send)
            for kind in self._kinds:
                stack.enter_context(kept_elsewhere(kind, partial(_Table, self)))
            yield

    @contextmanager
    def without_asking(self) -> Iterator[None]:
        """Inside this, the driver is taken to have nothing."""
        self._asks = False
        try:
            yield
        finally:
            self._asks = True

    def get(self, table: str, keys: Iterable[bytes]) -> dict[bytes, bytes]:
        """Return the values that the table at this path below the cache's root has."""
        file, wanted = self._server.root / table, list(keys)
        unsent = self._unsent.get(file, {})
        found = {key: unsent[key] for key in wanted if key in unsent}
        if self._asks and (others := [key for key in wanted if key not in found]):
            found |= self._server.call(DiskCache(file).get, others)
        return found

    def put(self, table: str, entries: Mapping[bytes, bytes]) -> None:
        with self._lock:
            self._unsent.setdefault(self._server.root / table, {}).update(entries)
        if time.monotonic() - self._sent_at > _SECONDS_BETWEEN_WRITES:
            self._send()

    def _send(self) -> None:
        with self._lock:
            if self._unsent:
                self._server.call(_write, self._unsent)
            self._unsent, self._sent_at = {}, time.monotonic()


class _Table(NamedTuple):
    """The `Storage` of one of the tables."""

    tables: DriversTables
    path: str

    def get(self, keys: Iterable[bytes]) -> dict[bytes, bytes]:
        return self.tables.get(self.path, keys)

    def put(self, entries: Mapping[bytes, bytes]) -> None:
        self.tables.put(self.path, entries)


def _write(tables: dict[Path, dict[bytes, bytes]]) -> None:
    for file, entries in tables.items():
        DiskCache(file).put(entries)
