"""Give each distinct description an id, without holding them all in memory."""

import hashlib
import sqlite3
from collections.abc import Iterable
from pathlib import Path


class Numbering:
    """Ids count from 1 in order of first appearance, so they do not depend on workers or timing."""

    def __init__(self, scratch_file: Path) -> None:
        self._database = sqlite3.connect(scratch_file)
        self._database.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -32768;"
            "CREATE TABLE ids (digest BLOB PRIMARY KEY, id INT) WITHOUT ROWID"
        )
        self.count = 0

    def number(self, texts: Iterable[str]) -> tuple[list[int], list[str]]:
        """The id of each text, and the texts that are new, in order of their ids."""
        ids, new = [], []
        try:
            for text in texts:
                digest = hashlib.sha256(text.encode()).digest()[:16]
                row = self._database.execute(
                    "SELECT id FROM ids WHERE digest = ?", (digest,)
                ).fetchone()
                if row is None:
                    self.count += 1
                    self._database.execute("INSERT INTO ids VALUES (?, ?)", (digest, self.count))
                    new.append(text)
                ids.append(row[0] if row else self.count)
        except sqlite3.OperationalError as error:  # how SQLite reports a full disk
            raise OSError(error) from error
        return ids, new

    def close(self) -> None:
        self._database.close()
