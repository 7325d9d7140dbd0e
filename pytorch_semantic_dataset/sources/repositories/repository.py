"""One repository of a table, in a form that any machine can open."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from io import BytesIO
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from ..fetch import Fetched
from ..read.entries import Entry, Skip
from ..read.members import Folders, Member, member_entries
from ..tree import SourceTree, open_entries


class SpooledFile(NamedTuple):
    """What is kept of a file's row.

    Attributes:
        is_counted: Whether it is read, or skipped with a reason.
        size: None if its row has no content.
        content: None if it is not to be read.
    """

    path: str
    is_counted: bool
    is_text: bool
    size: int | None
    licence: str
    content: bytes | None


@dataclass(frozen=True)
class Repository:
    """A repository with all its files.

    Attributes:
        spec: That of its table.
        files: By path, and then in the table's order.
        skips: What is known already to be left out.
    """

    name: str
    spec: str
    files: Sequence[SpooledFile] = ()
    skips: Sequence[Skip] = ()

    @property
    def size_bytes(self) -> int:
        return sum(len(file.content or b"") for file in self.files)

    def open(self) -> SourceTree:
        """Copy it into the cache, and return a tree in which each file has the licence of its row."""
        fetched = Fetched(Path(), self.name, self.spec, is_repository=True)
        tree = open_entries(fetched, self._entries())
        read = [file for file in self.files if file.is_counted and file.size is not None]
        first = {file.path: file.licence for file in reversed(read)}
        of_files = {file.path: first[file.path] for file in tree.files if first.get(file.path)}
        return replace(tree, stated_licences=tree.stated_licences | of_files)

    def _entries(self) -> Iterator[Entry | Skip]:
        """Yield what the files give, as an archive's would. Of one path, the first counts."""
        yield from self.skips
        members, folders = [], Folders(may_be_wrapped=False)
        for path, same_path in groupby(self.files, lambda file: file.path):
            member = Member(path, 0, is_regular=True, open=BytesIO)
            if member.is_safe:
                folders.add(member.path)
            if member.is_in_other_language:
                members.append(member)
            is_taken = False
            for file in same_path:
                if not file.is_counted:
                    continue
                if file.size is None:
                    yield Skip(path, "no content", "its content is null, or is not text")
                elif is_taken:
                    yield Skip(path, "duplicate name", "an earlier row has the same path")
                else:
                    is_taken, content = True, partial(BytesIO, file.content or b"")
                    members.append(
                        replace(member, size=file.size, open=content, is_text=file.is_text)
                    )
        yield from member_entries(members, folders)
