"""A library is a package that the analyzer reads, from a copy in the cache, and that gives no rows."""

import json
import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from ...cache.tables import cache_folder, local_cache, mark_used, unusable_cache
from ...digests import file_digest
from ...python.project.layout import is_wheel_library
from ...python.project.python_files import MODULE_SUFFIXES, is_library_file
from ...version import code_digest
from ..copies.copying import copy_digest
from ..fetch import Fetched
from ..read.entries import Entry, Skip
from ..tree import Dependency, SourceTree, copy_tree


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
        folders = {PurePosixPath(*path.split("/")[:2]) for path in self.files}
        return (
            *(self.base / folder for folder in sorted(filter(is_wheel_library, folders))),
            self.base,
        )

    @property
    def is_stubs(self) -> bool:
        return any(path.partition("/")[0].endswith("-stubs") for path in self.files)

    def meets(self, pin: Dependency) -> bool:
        """Return whether this is what a store has pinned. Earlier releases left the markers out."""
        modules = {path: self.files[path] for path in self.files if path.endswith(MODULE_SUFFIXES)}
        return pin in (self.dependency, replace(self.dependency, digest=copy_digest("", modules)))


def open_library(name: str, key: str, read: Callable[[], Iterable[Entry | Skip]]) -> Library:
    """Return a library's copy, which is made unless a whole one is in the cache.

    Args:
        name: The name under which it is pinned.
        key: A text that changes whenever its files do.
        read: Gives its files. It is not called if the copy is there.
    """
    copies = local_cache("trees", "libraries")
    trees = cache_folder("trees")
    entry = f"{name} {key} {code_digest('sources')}".encode()
    try:
        known = copies.get([entry]).get(entry)
        record = json.loads(known) if known else None
        if not (record and _is_whole(trees / record["folder"], record["files"])):
            digest, base, files = _copy(name, read())
            record = {"digest": digest, "folder": str(base.relative_to(trees)), "files": files}
            copies.put({entry: json.dumps(record).encode()})
    except OSError as error:
        raise unusable_cache(trees, error) from error
    mark_used(trees / record["folder"])
    return Library(Dependency(name, record["digest"]), trees / record["folder"], record["files"])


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


def _copy(name: str, entries: Iterable[Entry | Skip]) -> tuple[str, Path, dict[str, str]]:
    """Copy a library into the cache. Return its digest, its folder, and each file's digest."""
    tree = copy_tree(Fetched(Path(), name, spec=""), _library_files(entries), is_library=True)
    base = tree.layout.base
    files = {
        (tree.layout.root / file.path).relative_to(base).as_posix(): file.text_digest
        for file in tree.files
    }
    return tree.digest, base, files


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


def _is_whole(base: Path, files: dict[str, str]) -> bool:
    return all(
        (base / path).is_file() and file_digest(base / path) == digest
        for path, digest in files.items()
    )
