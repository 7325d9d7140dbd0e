"""Keep a table's files on the disk, so that they can be read one repository at a time."""

import sqlite3
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from io import BytesIO
from itertools import groupby
from pathlib import Path

from ...python.project.notebooks import is_notebook
from ...python.project.python_files import has_python_shebang, may_be_script
from ..read.entries import MAX_FILE_BYTES, Entry, Skip, printable, read_entry
from ..read.members import Folders, Member, member_entries
from .shapes import FileRow

# PyTorch has about 40 MiB of Python, in 2,500 files. Only the files that are read count.
MAX_REPOSITORY_BYTES = 256 * 2**20
MAX_REPOSITORY_FILES = 50_000


@dataclass(slots=True)
class Repository:
    """What is known of a repository without reading its files."""

    number: int
    size_bytes: int = 0
    file_count: int = 0

    @property
    def is_too_large(self) -> bool:
        return self.size_bytes > MAX_REPOSITORY_BYTES or self.file_count > MAX_REPOSITORY_FILES


class Spool:
    """A temporary database of files. Any method may raise a `sqlite3.Error`, as on a full disk.

    Attributes:
        repositories: Each repository that has a file to read or count, by name.
    """

    def __init__(self, file: Path) -> None:
        self.repositories: dict[str, Repository] = {}
        self._numbers: dict[str, int] = {}
        self._database = sqlite3.connect(file)
        # Paths are bytes, since one with a lone surrogate must be kept until it is reported.
        self._database.executescript(
            """PRAGMA journal_mode = OFF;
            PRAGMA synchronous = OFF;
            CREATE TABLE files (repository INT, path BLOB, is_counted INT, is_text INT, size INT,
                licence TEXT, content BLOB);
            CREATE INDEX by_repository ON files (repository, path);"""
        )

    def add(self, row: FileRow) -> None:
        """Keep a file whose repository and path are strings. Of others than Python's, keep the path."""
        name, is_text = printable(row.repo), isinstance(row.content, str)
        number = self._numbers.setdefault(name, len(self._numbers))
        if name in self.repositories and self.repositories[name].is_too_large:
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
            repository = self.repositories.setdefault(name, Repository(number))
            repository.file_count += 1
            repository.size_bytes += len(data or b"")
        values = (number, _as_bytes(path), is_counted, is_text, size, row.licence, data)
        self._database.execute("INSERT INTO files VALUES (?,?,?,?,?,?,?)", values)

    def entries(self, repository: Repository) -> Iterator[Entry | Skip]:
        """Yield what a repository's files give, as an archive's would. Of one path, the first counts."""
        rows = self._database.execute(
            "SELECT path, rowid, is_counted, is_text, size FROM files WHERE repository = ? "
            "ORDER BY path, rowid",
            (repository.number,),
        )
        members, folders = [], Folders(may_be_wrapped=False)
        for path_bytes, same_path in groupby(rows, lambda row: row[0]):
            path = path_bytes.decode(errors="surrogatepass")
            member = Member(path, 0, is_regular=True, open=BytesIO)
            if member.is_safe:
                folders.add(member.path)
            if member.is_in_other_language:
                members.append(member)
            is_taken = False
            for _, row_id, is_counted, is_text, size in same_path:
                if not is_counted:
                    continue
                if size is None:
                    yield Skip(path, "no content", "its content is null, or is not text")
                elif is_taken:
                    yield Skip(path, "duplicate name", "an earlier row has the same path")
                else:
                    is_taken, opener = True, partial(self._content, row_id)
                    members.append(replace(member, size=size, open=opener, is_text=bool(is_text)))
        yield from member_entries(members, folders)

    def licences(self, repository: Repository) -> dict[str, str]:
        """Return the licence that its row gives each file of a repository, by path, if it gives any."""
        rows = self._database.execute(
            "SELECT path, licence FROM files WHERE repository = ? AND is_counted AND size NOT NULL "
            "ORDER BY rowid DESC",
            (repository.number,),
        )
        first = {path.decode(errors="surrogatepass"): licence for path, licence in rows}
        return {path: sys.intern(licence) for path, licence in first.items() if licence}

    def close(self) -> None:
        self._database.close()

    def _content(self, row_id: int) -> BytesIO:
        query = "SELECT content FROM files WHERE rowid = ?"
        return BytesIO(self._database.execute(query, (row_id,)).fetchone()[0])


def _as_bytes(value: object) -> bytes | None:
    if isinstance(value, str):
        return value.encode(errors="surrogatepass")
    return value if isinstance(value, bytes) else None
