"""Find the copy that was made of a source last time, if the source is still the same.

An archive is told by its digest, and is not opened again. A folder's files are always read, so no
edit can go unnoticed, whatever it does to their sizes and dates.
"""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

from ...cache.file_digests import cached_file_digest
from ...cache.folder import Kind, mark_used
from ...cache.tables import Table
from ...digests import value_digest
from ..fetch import Fetched
from ..read.entries import Entry, Skip, unreadable_source
from ..read.folder import repository_notices
from ..read.reading import read_entries
from .copying import TREES, Copy, file_list_of, make_copy, other_text

# The digest of what was read, and the copy. Python decides which archives and encodings can be read,
# and the grammar which cells of a notebook are valid.
_SAVED = Table(
    Kind("copies", "which copy belongs to a source"),
    "sources",
    tuple[str, Copy],
    code=[__name__],
    libraries=("python", "tree-sitter", "tree-sitter-python"),
)
# More of a folder's code than this waits on the disk until it is known whether it must be copied.
_IN_MEMORY_BYTES = 64 * 2**20


def find_or_make_copy(fetched: Fetched, *, gitignore: bool) -> Copy:
    """Return a whole copy of a source as it is now.

    Raises:
        SourceError: The source cannot be read.
        OSError: The cache cannot be used.
    """
    entries = read_entries(fetched.location, gitignore=gitignore, is_checkout=fetched.is_checkout)
    if fetched.location.is_file():
        return _copy_of_file(fetched, entries)
    if fetched.repository:
        entries = chain(entries, repository_notices(fetched.repository))
    return copy_of_entries(fetched, entries)


def copy_of_entries(fetched: Fetched, entries: Iterable[Entry | Skip]) -> Copy:
    """Return a whole copy of these entries, which are all read. A fault of the cache is an OSError."""
    with SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=str(TREES.folder())) as spool:
        held = _HeldEntries(entries, spool)
        if copy := _find(fetched, held.digest):
            for entry in held:
                if isinstance(entry, Entry) and entry.path in copy.other_texts:
                    copy.other_texts[entry.path] = other_text(entry)
            return copy
        copy = make_copy(fetched, held)
    # The other texts are at hand every time, and may hold an index's password or a licence key.
    _save(fetched, held.digest, replace(copy, other_texts=dict.fromkeys(copy.other_texts, "")))
    return copy


class _HeldEntries:
    """Entries that have been read once, with their content in a spool file.

    Attributes:
        digest: A digest of all of them, with their content.
    """

    def __init__(self, entries: Iterable[Entry | Skip], spool: IO[bytes]) -> None:
        self._spool = spool
        # Each entry without its content, and the size of that.
        self._outlines: list[tuple[Entry | Skip, int]] = []
        digest = hashlib.sha256()
        for entry in entries:
            data = b""
            if isinstance(entry, Entry):
                entry, data = replace(entry, data=b""), entry.data
            self._outlines.append((entry, spool.write(data)))
            digest.update(f"{entry!a} {len(data)}\n".encode())
            digest.update(data)
        self.digest = digest.hexdigest()

    def __iter__(self) -> Iterator[Entry | Skip]:
        self._spool.seek(0)
        for entry, size in self._outlines:
            if isinstance(entry, Entry):
                yield replace(entry, data=self._spool.read(size))
            else:
                yield entry


def _copy_of_file(fetched: Fetched, entries: Iterable[Entry | Skip]) -> Copy:
    content = _digest_of(fetched.location)
    if copy := _find(fetched, content):
        return copy
    copy = make_copy(fetched, entries)
    # A file that was replaced meanwhile must not be saved under its earlier digest.
    if _digest_of(fetched.location) == content:
        _save(fetched, content, copy)
    return copy


def _digest_of(file: Path) -> str:
    try:
        return cached_file_digest(file)
    except OSError as error:
        raise unreadable_source(file, error) from error


def _key(fetched: Fetched) -> str:
    """Return the key of a source's record. Only the latest version of each source has one."""
    return value_digest(fetched.spec, fetched.name)


def _save(fetched: Fetched, content: str, copy: Copy) -> None:
    _SAVED.open().put({_key(fetched): (content, copy)})


def _find(fetched: Fetched, content: str) -> Copy | None:
    """Return the copy that was saved for this content, if it is still whole."""
    saved_content, copy = _SAVED.open().get(_key(fetched)) or (None, None)
    if not (copy and saved_content == content and copy.is_whole()):
        return None
    mark_used(file_list_of(copy.base))
    return copy
