"""A library is a package that the analyzer reads, from a copy in the cache, and that gives no rows."""

import os
import posixpath
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ...cache.file_digests import stamp_of
from ...cache.folder import mark_used, unusable_cache
from ...cache.tables import Table
from ...progress import logger
from ...python.project.layout import is_wheel_library
from ...python.project.python_files import MODULE_SUFFIXES, is_library_file
from ..copies.copying import TREES, copy_digest, make_copy
from ..fetch import Fetched
from ..read.entries import Entry, Skip
from ..tree import Dependency, SourceTree


class _Copied(NamedTuple):
    """A library's copy.

    Attributes:
        digest: The digest of its code.
        folder: The name of its folder among the trees.
        files: The digest of each file, by its path below that folder.
        stamp: What `stamp_of` gave for those files when they were known to be whole.
    """

    digest: str
    folder: str
    files: dict[str, str]
    stamp: str


# The other modules here give `open_library` its files.
_COPIED = Table(TREES, "libraries", _Copied, code=["sources.libraries"], libraries=["python"])


@dataclass(frozen=True)
class Library:
    """A package that has been copied into the cache.

    Attributes:
        dependency: Its name and digest, as a manifest pins them.
        base: The folder of the copy.
        files: The digest of each of its files, by its path relative to that folder.
    """

    dependency: Dependency
    base: Path
    files: dict[str, str]

    @property
    def import_roots(self) -> tuple[Path, ...]:
        """The folders that pip would install at the top. A `src/` in a wheel is not one."""
        folders = {PurePosixPath(*path.split("/")[:2]) for path in self.files if ".data/" in path}
        return (
            *(self.base / folder for folder in sorted(filter(is_wheel_library, folders))),
            self.base,
        )

    @property
    def is_stubs(self) -> bool:
        return any(path.partition("/")[0].endswith("-stubs") for path in self.files)

    def meets(self, pin: Dependency) -> bool:
        """Return whether this is what a store has pinned.

        Stores up to release 0.4.0 may pin the digest of the modules alone, without `py.typed`. No
        migration can convert that, since only the files give today's digest. So both are accepted.
        """
        modules = {path: self.files[path] for path in self.files if path.endswith(MODULE_SUFFIXES)}
        return pin in (self.dependency, replace(self.dependency, digest=copy_digest("", modules)))


def open_library(name: str, key: str, read: Callable[[], Iterable[Entry | Skip]]) -> Library:
    """Return a library's copy, which is made unless a whole one is in the cache.

    Args:
        name: The name under which it is pinned.
        key: A text that changes whenever its files do.
        read: Gives its files. It is not called if the copy is there.
    """
    table, trees, entry = _COPIED.open(), TREES.folder(), f"{name} {key}"
    try:
        copied = table.get(entry)
        if not (copied and copied.stamp == _stamp_below(trees / copied.folder, copied.files)):
            copied = _copy(name, read())
            table.put({entry: copied})
    except OSError as error:
        raise unusable_cache(trees, error) from error
    mark_used(trees / copied.folder)
    return Library(Dependency(name, copied.digest), trees / copied.folder, copied.files)


def installed_entries(
    name: str, files: Mapping[str, str], left_out: Container[str] = ()
) -> Iterator[Entry]:
    """Yield the files of an installed package, from where each lies by its path below an import root."""
    unreadable = []
    for path, file in files.items():
        if os.path.isfile(file) and os.access(file, os.R_OK):
            yield Entry(path, Path(file).read_bytes(), is_ignored=path in left_out)
        else:
            unreadable.append(path)
    if unreadable:
        logger.warning(
            "%d of the files of %s cannot be read, such as %s. Install it again.",
            len(unreadable), name, unreadable[0],
        )  # fmt: skip


def with_libraries(
    tree: SourceTree, libraries: Sequence[Library], missing: Iterable[str] = ()
) -> SourceTree:
    """Return a tree whose analyzer sees these libraries. Stubs come first, as PEP 561 has it."""
    searched = sorted(libraries, key=lambda library: not library.is_stubs)
    roots = tuple(root for library in searched if library.files for root in library.import_roots)
    return replace(
        tree,
        layout=replace(tree.layout, libraries=roots),
        dependencies=tuple(library.dependency for library in libraries),
        missing_dependencies=tuple(sorted(set(missing))),
    )


def _copy(name: str, entries: Iterable[Entry | Skip]) -> _Copied:
    copy = make_copy(Fetched(Path(), name, spec=""), _library_files(entries), is_library=True)
    files = {posixpath.join(copy.package, file.path): file.text_digest for file in copy.files}
    return _Copied(copy.digest, copy.folder_name, files, _stamp_below(copy.base, files))


def _library_files(entries: Iterable[Entry | Skip]) -> Iterator[Entry]:
    """Yield the modules, and the markers above them. A marker alone would make an empty package."""
    modules, markers = [], []
    for entry in entries:
        if isinstance(entry, Entry) and entry.path.endswith(MODULE_SUFFIXES):
            modules.append(entry.path)
            yield entry
        elif isinstance(entry, Entry) and is_library_file(entry.path):
            markers.append(entry)
    for marker in markers:
        folder = f"{posixpath.dirname(marker.path)}/"
        if any(path.startswith(folder) for path in modules):
            yield marker


def _stamp_below(base: Path, paths: Iterable[str]) -> str:
    return stamp_of(f"{base}/{path}" for path in paths)
