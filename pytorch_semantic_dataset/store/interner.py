"""Give each distinct description an id, without holding them all in memory."""

import hashlib
import sqlite3
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from ..files.outputs.staging import StagingArea
from ..rows.tokens import Ints
from .manifest import Shard
from .schemas import SCHEMAS
from .shards import ShardWriter

# A fixed count, so that the table is the same however the texts were handed over.
_GROUP_ROWS = 2**13
# The ids of so many texts, at about 130 bytes each, are held in memory before they move to the disk.
_IDS_IN_MEMORY = 2**19


class Interner:
    """Gives out description ids, and writes the `descriptions` table as it goes.

    Ids count from 1 in order of first appearance, so they do not depend on workers or timing.

    Attributes:
        count: How many distinct texts it has seen, which is also the highest id.
    """

    def __init__(self, staging: StagingArea) -> None:
        # An empty name gives a temporary file. The staging area's disk may be remote.
        self._database = sqlite3.connect("")
        self._database.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -32768;"
            "CREATE TABLE ids (digest BLOB PRIMARY KEY, id INT) WITHOUT ROWID"
        )
        self._writer = ShardWriter(staging, "descriptions/part", SCHEMAS["descriptions"])
        self._recent: dict[bytes, int] = {}
        self._unwritten: list[str] = []
        self.count = 0

    def intern(self, texts: Iterable[str]) -> Ints:
        """Return each text's id. A text that is new gets the next one."""
        try:
            ids = [self._id_of(text) for text in texts]
            if len(self._recent) >= _IDS_IN_MEMORY:
                self._move_to_disk()
        except sqlite3.OperationalError as error:  # how SQLite reports a full disk
            raise OSError(error) from error
        while len(self._unwritten) >= _GROUP_ROWS:
            self._write_group()
        return np.array(ids, dtype=np.int32)

    def finish(self) -> list[Shard]:
        """Write the rest of the table, and return its shards."""
        self._write_group()
        return self._writer.finish()

    def close(self) -> None:
        self._database.close()

    def _id_of(self, text: str) -> int:
        digest = hashlib.sha256(text.encode()).digest()[:16]
        known = self._recent.get(digest) or self._id_on_disk(digest)
        if known:
            return known
        self.count += 1
        self._recent[digest] = self.count
        self._unwritten.append(text)
        return self.count

    def _id_on_disk(self, digest: bytes) -> int | None:
        if len(self._recent) == self.count:
            return None
        row = self._database.execute("SELECT id FROM ids WHERE digest = ?", (digest,)).fetchone()
        return row[0] if row else None

    def _move_to_disk(self) -> None:
        # In the order of the keys, each page of the table is touched once.
        self._database.executemany("INSERT INTO ids VALUES (?, ?)", sorted(self._recent.items()))
        self._recent.clear()

    def _write_group(self) -> None:
        first_id = self.count - len(self._unwritten) + 1
        texts, self._unwritten = self._unwritten[:_GROUP_ROWS], self._unwritten[_GROUP_ROWS:]
        ids = range(first_id, first_id + len(texts))
        self._writer.write(pa.table([ids, texts], schema=SCHEMAS["descriptions"]))
