"""Choose the entries of a source that is a list of named files: an archive, or a repository's rows."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import IO

from ...python.project.python_files import lookalike_kind
from .entries import MAX_PATH_BYTES, Entry, Skip, is_wanted, read_entry
from .foreign_folders import SUBMODULE_LIST, missing_submodule, skip_if_foreign, submodule_paths
from .languages import OTHER_LANGUAGE, other_language

# Nothing deeper is read, since its path is too long. Noting every folder above it would be slow.
_MAX_DEPTH = MAX_PATH_BYTES // 2


@dataclass(frozen=True)
class Member:
    """A file or link. It can be read for as long as its archive or table is open."""

    name: str
    size: int
    is_regular: bool
    open: Callable[[], IO[bytes]]
    is_encrypted: bool = False
    is_script: bool = False
    is_text: bool = False

    @cached_property
    def path(self) -> PurePosixPath:
        # Some archives that are made on Windows use backslashes.
        return PurePosixPath(self.name.replace("\\", "/"))

    @property
    def is_safe(self) -> bool:
        """Whether its path stays inside the source."""
        path = self.path
        starts_with_drive = path.parts and path.parts[0].endswith(":")
        return not (path.is_absolute() or ".." in path.parts or starts_with_drive)

    @property
    def is_counted(self) -> bool:
        """Whether it is read, or is skipped with a reason. Other files have nothing to do with Python."""
        return self.is_wanted or bool(lookalike_kind(str(self.path)))

    @property
    def is_in_other_language(self) -> bool:
        return bool(other_language(self.name)) and not self.is_counted

    @property
    def is_wanted(self) -> bool:
        return self.is_script or is_wanted(str(self.path)) or self.path.name == SUBMODULE_LIST


class Folders:
    """The folders of a source, as the paths of its members imply them."""

    def __init__(self, *, may_be_wrapped: bool) -> None:
        """If the source `may_be_wrapped`, a folder that holds all of it is taken for its top."""
        self._may_be_wrapped = may_be_wrapped
        # The names in each folder, by the parts of its path.
        self._names: dict[tuple[str, ...], set[str]] = defaultdict(set)
        self._skips: dict[tuple[str, ...], Skip | None] = {}

    def add(self, path: PurePosixPath) -> None:
        parts = path.parts[:_MAX_DEPTH]
        for depth in reversed(range(len(parts))):
            is_known = parts[:depth] in self._names
            self._names[parts[:depth]].add(parts[depth])
            if is_known:
                break

    def names_in(self, folder: PurePosixPath) -> set[str]:
        return self._names.get(folder.parts, set())

    def skip_above(self, path: PurePosixPath) -> Skip | None:
        """Return the skip of the outermost folder above a member that is not entered, if any."""
        first_depth = 2 if self._may_be_wrapped and len(self._names[()]) == 1 else 1
        for depth in range(first_depth, len(path.parts[:_MAX_DEPTH])):
            folder = path.parts[:depth]
            if folder not in self._skips:
                self._skips[folder] = skip_if_foreign(PurePosixPath(*folder), self.names_in)
            if skip := self._skips[folder]:
                return skip
        return None


def member_entries(members: Iterable[Member], folders: Folders) -> Iterator[Entry | Skip]:
    """Yield what the members give. `folders` must have been told of every safe path by now."""
    skipped_folders = set()
    for member in members:
        if member.is_in_other_language:
            if member.is_safe and not folders.skip_above(member.path):
                yield Skip(str(member.path), OTHER_LANGUAGE)
        elif not member.is_safe:
            yield Skip(member.name, "unsafe path", "it leads outside the source")
        elif skip := folders.skip_above(member.path):
            if skip not in skipped_folders:
                skipped_folders.add(skip)
                yield skip
        elif member.path.name == SUBMODULE_LIST:
            yield from _missing_submodules(member, folders)
        else:
            yield _member_entry(member)


def _missing_submodules(submodule_list: Member, folders: Folders) -> Iterator[Skip]:
    entry = _member_entry(submodule_list)
    if isinstance(entry, Skip):
        yield entry
        return
    for path in map(submodule_list.path.parent.joinpath, submodule_paths(entry.data)):
        if not folders.names_in(path):
            yield missing_submodule(str(path))


def _member_entry(member: Member) -> Entry | Skip:
    path = member.path
    if kind := lookalike_kind(str(path)):
        return Skip(str(path), kind)
    if not member.is_regular:
        return Skip(str(path), "link", "links in archives are not followed")
    if member.is_encrypted:
        return Skip(str(path), "unreadable", "it is encrypted")
    try:
        return read_entry(str(path), member.size, member.open, is_text=member.is_text)
    except NotImplementedError:
        return Skip(str(path), "unreadable", "Python does not know its compression method")
