"""Keep a table's files on the disk, so that they can be read one repository at a time."""

import sqlite3
from collections.abc import Iterator
from functools import partial
from io import BytesIO
from pathlib import Path

from ...python.project.notebooks import is_notebook
from ...python.project.python_files import has_python_shebang, may_be_script
from ..read.entries import MAX_FILE_BYTES, Entry, printable, read_entry
from ..read.members import Member
from .repository import SpooledFile
from .shapes import FileRow

# PyTorch has about 40 MiB of Python, in 2,500 files. Only the files that are read count.
MAX_REPOSITORY_BYTES = 256 * 2**20
MAX_REPOSITORY_FILES = 50_000


class Spool:
    """A temporary database of files. Any method may raise a `sqlite3.Error`, as on a full disk."""

    def __init__(self, file: Path) -> None:
        self._database = sqlite3.connect(file)
        # Paths are bytes, since one with a lone surrogate must be kept until it is reported.
        self._database.executescript(
            """PRAGMA journal_mode = OFF;
            PRAGMA synchronous = OFF;
            PRAGMA cache_size = -16384;
            CREATE TABLE repositories (name TEXT UNIQUE, size INT, file_count INT);
            CREATE TABLE files (repository INT, path BLOB, is_counted INT, is_text INT, size INT,
                licence TEXT, content BLOB);
            CREATE INDEX by_repository ON files (repository, path);"""
        )

    def add(self, row: FileRow) -> None:
        """Keep a file whose repository and path are strings. Of others than Python's, keep the path."""
        name, is_text = printable(row.repo), isinstance(row.content, str)
        number, size_so_far, count_so_far = self._repository(name)
        if _is_too_large(size_so_far, count_so_far):
            return
        member = Member(row.path, 0, is_regular=True, open=BytesIO)
        path = str(member.path)
        data = _as_bytes(row.content) if member.is_wanted or may_be_script(path) else b""
        is_counted = member.is_counted or (may_be_script(path) and has_python_shebang(data or b""))
        if data and is_notebook(path):
            # Its outputs count toward no limit. One that is refused here is named when it is read again.
            entry = read_entry(path, len(data), partial(BytesIO, data))
            data = entry.data if isinstance(entry, Entry) else data
        size = None if data is None else len(data)
        if not is_counted or ((size or 0) > MAX_FILE_BYTES and not is_notebook(path)):
            data = None
        if is_counted:
            self._database.execute(
                "UPDATE repositories SET size = size + ?, file_count = file_count + 1 WHERE rowid = ?",
                (len(data or b""), number),
            )
        values = (number, _as_bytes(path), is_counted, is_text, size, row.licence, data)
        self._database.execute("INSERT INTO files VALUES (?,?,?,?,?,?,?)", values)

    def repository_count(self) -> int:
        """Return how many repositories have a file to read or count."""
        query = "SELECT count(*) FROM repositories WHERE file_count"
        return int(self._database.execute(query).fetchone()[0])

    def repositories(self) -> Iterator[tuple[str, list[SpooledFile]]]:
        """Yield the name and the files of each of those, by name. One that is too large has no files."""
        query = "SELECT rowid, * FROM repositories WHERE file_count ORDER BY name"
        for number, name, size, file_count in self._database.execute(query):
            yield name, [] if _is_too_large(size, file_count) else self._files(number)

    def close(self) -> None:
        self._database.close()

    def _repository(self, name: str) -> tuple[int, int, int]:
        """Return a repository's number, and the size and the number of its counted files so far."""
        query = "SELECT rowid, size, file_count FROM repositories WHERE name = ?"
        found: tuple[int, int, int] | None = self._database.execute(query, (name,)).fetchone()
        if found:
            return found
        self._database.execute("INSERT INTO repositories VALUES (?, 0, 0)", (name,))
        return self._repository(name)

    def _files(self, number: int) -> list[SpooledFile]:
        rows = self._database.execute(
            "SELECT path, is_counted, is_text, size, licence, content FROM files "
            "WHERE repository = ? ORDER BY path, rowid",
            (number,),
        )
        return [
            SpooledFile(path.decode(errors="surrogatepass"), bool(is_counted), bool(is_text), *rest)
            for path, is_counted, is_text, *rest in rows
        ]


def _is_too_large(size_bytes: int, file_count: int) -> bool:
    return size_bytes > MAX_REPOSITORY_BYTES or file_count > MAX_REPOSITORY_FILES


def _as_bytes(value: object) -> bytes | None:
    if isinstance(value, str):
        return value.encode(errors="surrogatepass")
    return value if isinstance(value, bytes) else None
