"""Read the wanted files of a folder. No link is followed out of it."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ...cache.folder import cache_root
from ...python.project.python_files import (
    SHEBANG_BYTES,
    has_python_shebang,
    has_python_suffix,
    is_project_file,
    lookalike_kind,
    may_be_script,
)
from .entries import Entry, Skip, is_wanted, read_entry
from .foreign_folders import SUBMODULE_LIST, missing_submodule, skip_if_foreign, submodule_paths
from .gitignore import IgnoredPaths, ignored_below, is_generated, repository_above
from .languages import OTHER_LANGUAGE, other_language
from .notices import may_be_notice

# An ignored folder with more files and folders than this is taken for data, and not searched further.
MAX_IGNORED_NAMES = 5000

_IGNORED = "ignored by git"


def repository_notices(repository: Path) -> Iterator[Entry | Skip]:
    """Yield the notices at the top of a repository, which also cover each of its folders."""
    for file in sorted(repository.iterdir()):
        if may_be_notice(file.name) and not os.path.isdir(file):
            yield _file_entry(repository, file, f"repository/{file.name}")


def is_script(file: Path) -> bool:
    """Return whether a regular file is Python by its shebang line. It may raise an OSError."""
    if not may_be_script(file.name):
        return False
    with file.open("rb") as opened:
        return has_python_shebang(opened.read(SHEBANG_BYTES))


def names_in(root: Path, folder: PurePosixPath) -> set[str]:
    """Return the names in a folder below `root`, or none if it cannot be listed."""
    try:
        return set(os.listdir(root / folder))
    except OSError:
        return set()


class _Folder(NamedTuple):
    """A folder to read, with what is known from the folders above it."""

    location: Path
    ignored: IgnoredPaths = None
    in_package: bool = False


class FolderWalk:
    """One pass over a folder, which is given as a real path.

    With `gitignore`, what git ignores is left out. If the folder `is_checkout`, git has just filled
    it, so it holds only tracked files.
    """

    def __init__(self, root: Path, *, gitignore: bool, is_checkout: bool) -> None:
        self._root = root
        self._gitignore = gitignore and not is_checkout
        self._is_checkout = is_checkout
        self._cache_root = cache_root()
        self._root_length = len(os.path.join(root, ""))
        self._pending = [_Folder(root)]
        # What git ignores in each folder that has been entered.
        self._entered: dict[Path, IgnoredPaths] = {}
        self._links: list[Entry] = []
        self._names_in = lru_cache(8)(partial(names_in, root))

    def entries(self) -> Iterator[Entry | Skip]:
        """Yield the wanted files, and those that are left out.

        Raises:
            OSError: The folder itself cannot be read.
        """
        while self._pending:
            folder = self._pending.pop()
            location = folder.location
            try:
                # Going through "." also fails for a folder that can be listed but not entered.
                names = sorted(os.listdir(os.path.join(location, os.curdir)))
            except OSError as error:
                if location == self._root:
                    raise
                yield Skip(self._path(location), "unreadable", str(error.strerror))
                continue
            if not names and self._is_submodule(location):
                yield missing_submodule(self._path(location))
            if self._gitignore:
                ignored = ignored_below(location, folder.ignored, is_source=location == self._root)
                marker = location / "__init__.py"
                is_package = marker.name in names and str(marker) not in (ignored or ())
                folder = _Folder(location, ignored, folder.in_package or is_package)
            self._entered[location] = folder.ignored
            # Most files of a large folder are passed over, and a `Path` for each would be slow.
            for name in names:
                yield from self._child_entries(folder, os.path.join(location, name))
        # Only now is it known which files have been left out.
        yield from map(self._link_entry, self._links)

    def _child_entries(self, parent: _Folder, child: str) -> Iterator[Entry | Skip]:
        """Yield what a file gives. Put a folder in line to be read, or say why it is not."""
        path = self._path(child)
        try:
            mode = os.lstat(child).st_mode
        except FileNotFoundError:
            # It was removed just now.
            return
        except OSError as error:
            yield Skip(path, "unreadable", str(error.strerror))
            return
        is_ignored = child in (parent.ignored or ())
        is_link = stat.S_ISLNK(mode)
        if not (os.path.isdir(child) if is_link else stat.S_ISDIR(mode)):
            if is_ignored:
                yield from self._ignored_file_entries(parent, Path(child))
            elif entry := self._entry(child, path):
                if is_link and isinstance(entry, Entry):
                    self._links.append(entry)
                else:
                    yield entry
        elif is_link:
            yield Skip(path, "link", "" if is_ignored else "links to folders are not followed")
        elif skip := self._skip_of_folder(Path(child)):
            yield replace(skip, detail="") if is_ignored else skip
        elif is_ignored:
            yield from self._ignored_folder_entries(parent, Path(child))
        else:
            self._pending.append(parent._replace(location=Path(child)))

    def _link_entry(self, link: Entry) -> Entry | Skip:
        """Return the entry of a link within the source, unless its target is left out."""
        target = Path(os.path.realpath(self._root / link.path))
        if target.parent not in self._entered or str(target) in (
            self._entered[target.parent] or ()
        ):
            return Skip(link.path, "link", "it leads to a file that is ignored or hidden")
        return replace(link, link_target=self._path(target))

    def _entry(self, file: str, path: str) -> Entry | Skip | None:
        """Return a file's entry, or its skip, or None if it is neither read nor counted."""
        if kind := lookalike_kind(path):
            return Skip(path, kind)
        try:
            is_read = is_wanted(path) or (may_be_script(path) and self._is_script(Path(file)))
        except OSError as error:
            return Skip(path, "unreadable", str(error.strerror))
        if is_read:
            return _file_entry(self._root, Path(file), path)
        return Skip(path, OTHER_LANGUAGE) if other_language(path) else None

    def _is_script(self, file: Path) -> bool:
        """Return whether a file is a script. A pipe, or a link out of the source, is not opened."""
        if not (may_be_script(file.name) and os.path.isfile(file)):
            return False
        return (not file.is_symlink() or _is_inside(self._root, file)) and is_script(file)

    def _looks_like_python(self, file: Path) -> bool:
        if has_python_suffix(file.name) or lookalike_kind(file.name):
            return True
        try:
            return self._is_script(file)
        except OSError:
            return False

    def _skip_of_folder(self, folder: Path) -> Skip | None:
        if folder == self._cache_root:
            return Skip(self._path(folder), "this package's cache")
        return skip_if_foreign(PurePosixPath(self._path(folder)), self._names_in)

    def _is_submodule(self, empty_folder: Path) -> bool:
        # git makes an empty folder for nothing else, and `.gitmodules` may fail to list one.
        if self._is_checkout:
            return True
        top = repository_above(empty_folder) or self._root
        for folder in empty_folder.parents:
            submodule_list = folder / SUBMODULE_LIST
            if folder.is_relative_to(top) and os.path.isfile(submodule_list):
                with suppress(OSError):
                    paths = submodule_paths(submodule_list.read_bytes())
                    return empty_folder in map(folder.joinpath, paths)
        return False

    def _ignored_file_entries(self, parent: _Folder, file: Path) -> Iterator[Entry | Skip]:
        path = self._path(file)
        # Libraries often ignore their lock file, which still says what they are run with.
        if is_project_file(path):
            yield _file_entry(self._root, file, path)
        elif self._looks_like_python(file):
            yield Skip(path, _IGNORED)
            yield from self._generated_entries(parent, [file])

    def _ignored_folder_entries(self, parent: _Folder, folder: Path) -> Iterator[Entry | Skip]:
        """Yield one skip for an ignored folder that may hold Python, and its generated files."""
        files = self._search(folder)
        # A folder such as `__pycache__` is not counted, so that running the code changes no store.
        if files is None or any(map(self._looks_like_python, files)):
            yield Skip(self._path(folder), _IGNORED)
            yield from self._generated_entries(parent, sorted(files or ()))

    def _generated_entries(self, parent: _Folder, files: list[Path]) -> Iterator[Entry]:
        for file in files:
            from_parent = PurePosixPath(file.relative_to(parent.location))
            if is_generated(from_parent, in_package=parent.in_package):
                entry = _file_entry(self._root, file, self._path(file))
                if isinstance(entry, Entry):
                    yield replace(entry, is_ignored=True)

    def _search(self, ignored_folder: Path) -> list[Path] | None:
        """Return all files below an ignored folder, or None if it is too large or cannot be read."""
        files, pending, room = [], [ignored_folder], MAX_IGNORED_NAMES
        while pending:
            try:
                with os.scandir(pending.pop()) as listing:
                    children = list(islice(listing, room + 1))
            except OSError:
                return None
            if len(children) > room:
                return None
            room -= len(children)
            for child in children:
                if not child.is_dir(follow_symlinks=False):
                    files.append(Path(child))
                elif not self._skip_of_folder(Path(child)):
                    pending.append(Path(child))
        return files

    def _path(self, file: Path | str) -> str:
        # This is several times quicker than `relative_to`, which shows in a large folder of data.
        return str(file)[self._root_length :] or "."


def _is_inside(root: Path, file: Path) -> bool:
    return Path(os.path.realpath(file)).is_relative_to(root)


def _file_entry(root: Path, file: Path, path: str) -> Entry | Skip:
    """Read a file of the folder `root` as the entry `path`. It may be a link within that folder."""
    # The walk enters no link to a folder, so only the file itself can lead outside.
    if os.path.islink(file) and not _is_inside(root, file):
        return Skip(path, "link", "it leads outside the source")
    try:
        status = file.stat()
        if not stat.S_ISREG(status.st_mode):
            return Skip(path, "unreadable", "it is not a regular file")
        return read_entry(path, status.st_size, lambda: file.open("rb"))
    except OSError as error:
        return Skip(path, "unreadable", str(error.strerror))
