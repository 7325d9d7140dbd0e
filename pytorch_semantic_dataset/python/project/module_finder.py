"""The one search for the files of a module.

`ModuleFinder.find` gives the file that an import means. `ModuleFinder.all_paths` gives every file
and folder that any analyzer may look at on the way, since the cache must allow for each of them.
"""

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from posixpath import splitext
from typing import NamedTuple

from ..syntax.import_statements import Import
from ..target import STANDARD_MODULES
from .layout import Layout
from .python_files import INIT_FILES, MODULE_SUFFIXES, module_files


class SearchFolders(NamedTuple):
    """Where one file's imports are looked for: a layout's search path, and the file's fallback."""

    path: tuple[str, ...]
    fallback: tuple[str, ...]


class Found(NamedTuple):
    """What one folder holds of a dotted name.

    Attributes:
        paths: The files and folders of the module, and of the packages on the way to it.
        length: How many parts of the name lead to any of those.
        is_regular: Whether the first part is no mere namespace, which a later root could outrank.
        is_whole: Whether the module itself is a `.py` file, or a package that has one.
    """

    paths: tuple[str, ...]
    length: int
    is_regular: bool
    is_whole: bool


class ModuleFinder:
    """Looks modules up in copies that never change, and remembers what it has seen.

    Paths are absolute. Where there are very many, they are strings.
    """

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        # These are made here, so that each finder has caches of its own.
        self._file_in = cache(self._find_file_in)
        self.listing = cache(_listing)
        self.submodules = cache(self._submodules)
        self.find_in = cache(self._find_in)
        self._providers = cache(self._index_by_name)
        self._on_path = cache(self._find_on_path)

    def find(self, name: str, importer: Path) -> Path | None:
        """Return the file of the module that a file means by a name like `a.b`, `..a` or `.`.

        Return None unless it is the source's or a dependency's, and for a namespace package.
        """
        level = len(name) - len(name.lstrip("."))
        parts = tuple(filter(None, name.split(".")))
        if name.partition(".")[0] in STANDARD_MODULES:
            folders: Iterable[Path] = self._layout.import_roots
        else:
            folders = self._layout.searched_folders(importer, level)
        for folder in folders:
            file = self._file_in(folder, parts)
            # A package hides those of its name in later folders.
            if file or self._file_in(folder, parts[:1]):
                return file
        return None

    def find_submodule(self, module: Path, name: str) -> Path | None:
        """Return the file of a submodule, if `module` is the `__init__` of a package that has it."""
        return self._file_in(module.parent, (name,)) if module.stem == "__init__" else None

    def _find_file_in(self, folder: Path, parts: tuple[str, ...]) -> Path | None:
        files = module_files(folder.joinpath(*parts))
        # `from . import x` means the folder, and not a file of its name beside it.
        below = (file for file in files if file.is_relative_to(folder))
        return next(filter(self._layout.holds, below), None)

    # All that an analyzer may look at.

    def all_paths(self, found: Import, file: str, search: SearchFolders) -> list[str]:
        """Return all the paths that an import of a file can lead to, and those on the way."""
        if not found.level:
            return self._find_absolute(found.parts, search)
        paths: list[str] = []
        # An analyzer takes the package for a folder, or for a dotted name below any root. That name
        # only counts if the file's own name there leads back to the file.
        for root in (*search.path, *search.fallback):
            if not file.startswith(f"{root}/"):
                continue
            own_name = tuple(splitext(file[len(root) + 1 :])[0].split("/"))
            if found.level <= len(own_name):
                package = own_name[: -found.level]
                paths += self.find_in(root, package + found.parts).paths
                if package:
                    paths += self._find_absolute(package + found.parts, search)
                    paths += self._find_absolute(own_name, search)
        return paths

    def _find_absolute(self, dotted: tuple[str, ...], search: SearchFolders) -> list[str]:
        paths, is_settled = self._on_path(dotted, search.path)
        if is_settled:
            return paths
        # ty tries each fallback folder by itself, whenever the whole name is not found on the path.
        paths = list(paths)
        for folder in search.fallback:
            if folder not in search.path:
                paths += self.find_in(folder, dotted).paths
                paths += self.find_in(folder, (f"{dotted[0]}-stubs", *dotted[1:])).paths
            elif (found := self.find_in(folder, dotted)).length > 1:
                paths += found.paths
        return paths

    def _find_on_path(
        self, dotted: tuple[str, ...], path: tuple[str, ...]
    ) -> tuple[list[str], bool]:
        providers = self._providers(path)
        paths, is_settled = self._in_order(dotted, providers.get(dotted[0], ()))
        # A package of stubs outranks the code, wherever it is.
        stubs = (f"{dotted[0]}-stubs", *dotted[1:])
        for root in providers.get(stubs[0], ()):
            paths += self.find_in(root, stubs).paths
        return paths, is_settled

    def _in_order(self, dotted: tuple[str, ...], roots: Iterable[str]) -> tuple[list[str], bool]:
        """Return the paths in the roots that count, and whether all analyzers find the module there."""
        paths: list[str] = []
        # How many parts of the name lead somewhere in the first root that is no mere namespace.
        first_length = 0
        for root in roots:
            found = self.find_in(root, dotted)
            # That root shadows the later ones, unless one goes further. It may then be a portion of
            # an old-style namespace package.
            if found.length > first_length:
                paths += found.paths
            if found.is_regular and not first_length:
                if found.is_whole:
                    return paths, True
                first_length = found.length
        return paths, False

    def _find_in(self, root: str, dotted: tuple[str, ...]) -> Found:
        paths: list[str] = []
        folder, length, is_whole = root, 0, False
        for name in dotted:
            entries = self.listing(folder)
            here = [
                f"{folder}/{name}{suffix}" for suffix in MODULE_SUFFIXES if name + suffix in entries
            ]
            folder = f"{folder}/{name}"
            if entries.get(name):
                here += [folder, *self.init_files(folder)]
            is_whole = any(path.endswith(".py") for path in here)
            paths += here
            if not here:
                break
            length += 1
        top_files = {
            f"{root}/{name}{end}" for name in dotted[:1] for end in (".py", "/__init__.py")
        }
        return Found(tuple(paths), length, not top_files.isdisjoint(paths), is_whole)

    def init_files(self, folder: str) -> list[str]:
        return [f"{folder}/{name}" for name in INIT_FILES if name in self.listing(folder)]

    def _submodules(self, folder: str) -> frozenset[str]:
        """Return the names of the modules and subfolders in a folder."""
        entries = self.listing(folder)
        stems = (name.rpartition(".")[0] for name in entries if name.endswith(MODULE_SUFFIXES))
        return frozenset({*stems, *(name for name in entries if entries[name])} - {"__init__"})

    def _index_by_name(self, path: tuple[str, ...]) -> dict[str, list[str]]:
        """Return the roots that have each top-level name, in order."""
        providers: dict[str, list[str]] = {}
        for root in path:
            for name in self.submodules(root):
                providers.setdefault(name, []).append(root)
        return providers


def _listing(folder: str) -> dict[str, bool]:
    """Return whether each entry of a folder is a folder itself. Anything else has no entries."""
    try:
        with os.scandir(folder) as entries:
            return {entry.name: entry.is_dir() for entry in entries}
    except (FileNotFoundError, NotADirectoryError):
        return {}
