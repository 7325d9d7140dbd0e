"""Where the copy of a source lies, and from which folders its modules are imported."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ..target import STANDARD_MODULES
from .python_files import dotted_name, importable_names, is_regular_package


class OwnRoot(NamedTuple):
    """A folder that Python would search early for some files, such as their project's `src/`.

    Attributes:
        path: The folder, relative to the source.
        names: The top-level names that those files import from it.
    """

    path: str
    names: frozenset[str]


@dataclass(frozen=True)
class Layout:
    """Where the copy of a source lies, and how its paths become module names.

    An import is looked for in `import_roots`, the standard library, `libraries` and `sibling_roots`,
    in that order. If none of them has it, the `fallback_folders` of the importing file are tried.
    That suits most files. `for_file` gives the layout that suits a particular one.

    Attributes:
        base: The cache's folder for the source: `root`, or its parent if the source is a package.
        root: The folder that the source's paths are relative to.
        import_roots: The folders from which its modules are imported first, such as its `src/`.
        libraries: The import roots of its dependencies, which give no rows.
        sibling_roots: The roots of the projects in its subfolders.
        naming_roots: The folders of the source from which its modules get their dotted names.
        own_roots: The roots that Python would search first for the files of a folder, in that order,
            by the folder's path in the source.
    """

    base: Path
    root: Path
    import_roots: tuple[Path, ...]
    libraries: tuple[Path, ...] = ()
    sibling_roots: tuple[Path, ...] = ()
    naming_roots: tuple[Path, ...] = ()
    own_roots: Mapping[str, tuple[OwnRoot, ...]] = field(default_factory=dict, hash=False)

    @property
    def late_roots(self) -> tuple[Path, ...]:
        """The folders that are searched after the standard library."""
        return self.libraries + self.sibling_roots

    @property
    def search_path(self) -> tuple[Path, ...]:
        return self.import_roots + self.late_roots

    @property
    def library_bases(self) -> list[Path]:
        """The cache's folder of each dependency. Its name changes whenever its content does."""
        return list(dict.fromkeys(map(_base_of_library, self.libraries)))

    def for_file(self, path: str) -> "Layout":
        """Return the layout whose search path gives one file the modules that Python would.

        An analyzer must be started again for each search path. So one of the file's own roots is
        only moved to the front if a name that is imported from it would else be found elsewhere.
        """
        layout = replace(self, own_roots={})
        file = self.root / path
        for own in reversed(self.own_roots.get(path.rpartition("/")[0], ())):
            folder = self.root / own.path
            if not layout._finds_in(folder, own.names, file):
                layout = layout._with_import_roots([folder, *layout.import_roots])
        return layout

    def describe(self) -> dict[str, object]:
        """Return what decides how the source's files import, in plain values without local paths."""

        def relative(folders: Iterable[Path]) -> list[str]:
            return [folder.relative_to(self.base).as_posix() for folder in folders]

        return {
            "import_roots": relative(self.import_roots),
            "sibling_roots": relative(self.sibling_roots),
            "naming_roots": relative(self.naming_roots),
            "own_roots": {
                folder: [own.path for own in roots] for folder, roots in self.own_roots.items()
            },
        }

    def with_extra_roots(self, folders: Sequence[Path]) -> "Layout":
        """Return this layout with some more folders of the source among its import roots."""
        layout = self._with_import_roots([*self.import_roots, *folders])
        return replace(layout, naming_roots=(*self.naming_roots, *folders))

    def fallback_folders(self, file: Path) -> list[Path]:
        """Return the folders above a file that are no packages, nearest first.

        This is ty's own rule, which the other resolvers follow.
        """
        if not file.is_relative_to(self.base):
            return []
        depth = len(file.parts) - len(self.base.parts)
        return [folder for folder in file.parents[:depth] if not is_regular_package(folder)]

    def searched_folders(self, file: Path, level: int = 0) -> Sequence[Path]:
        """Return the folders in which a file's import with `level` dots is looked for, in order."""
        if level:
            return file.parents[level - 1 : level]
        return (*self.search_path, *self.fallback_folders(file))

    def moved(self, new_folder: Callable[[Path], Path]) -> "Layout":
        """Return this layout as it is after a move, such as to another machine.

        `new_folder` is given the base of the source and of each dependency, and returns where that
        folder is now.
        """
        new_base = new_folder(self.base)

        def moved_within_base(folder: Path) -> Path:
            return new_base / folder.relative_to(self.base)

        def moved_library(root: Path) -> Path:
            base = _base_of_library(root)
            return new_folder(base) / root.relative_to(base)

        return replace(
            self,
            base=new_base,
            root=moved_within_base(self.root),
            import_roots=tuple(map(moved_within_base, self.import_roots)),
            libraries=tuple(map(moved_library, self.libraries)),
            sibling_roots=tuple(map(moved_within_base, self.sibling_roots)),
            naming_roots=tuple(map(moved_within_base, self.naming_roots)),
        )

    def read(self, path: str) -> str:
        """Return the text of one of the source's files."""
        return read_copy(self.root / path)

    def relative_path(self, file: Path) -> str | None:
        """Return a file's path within the source, or None if it lies outside."""
        return file.relative_to(self.root).as_posix() if file.is_relative_to(self.root) else None

    def holds(self, file: Path) -> bool:
        """Return whether a file is the source's or a dependency's."""
        return any(file.is_relative_to(folder) for folder in (self.root, *self.libraries))

    def module_name(self, file: Path) -> str:
        """Return the dotted name of a file that the layout holds, from the deepest root above it.

        It is the same in the layout of every file.
        """
        roots = {self.base, *self.naming_roots, *self.libraries}
        # The `__init__.py` of a root has no name in that root.
        names = [dotted_name(file.relative_to(root)) for root in file.parents if root in roots]
        return next(filter(None, names), "")

    def _with_import_roots(self, folders: Iterable[Path]) -> "Layout":
        import_roots = tuple(dict.fromkeys(folders))
        siblings = tuple(root for root in self.sibling_roots if root not in import_roots)
        return replace(self, import_roots=import_roots, sibling_roots=siblings)

    def _finds_in(self, folder: Path, names: frozenset[str], file: Path) -> bool:
        """Return whether a file's imports of these top-level names lead to `folder`."""
        folders = self.searched_folders(file)
        if folder not in folders:
            return False
        if folder not in self.import_roots and not names.isdisjoint(STANDARD_MODULES):
            return False
        earlier = folders[: folders.index(folder)]
        return all(names.isdisjoint(importable_names(root)) for root in earlier)


def read_copy(file: Path) -> str:
    """Return the text of a file that was copied into the cache."""
    return file.read_bytes().decode("utf-8-sig")


def is_wheel_library(folder: PurePosixPath | Path) -> bool:
    """Return whether this is a wheel's `NAME.data/purelib` or `platlib`, which pip puts at the top."""
    return folder.name in ("purelib", "platlib") and folder.parent.suffix == ".data"


def _base_of_library(root: Path) -> Path:
    return root.parents[1] if is_wheel_library(root) else root
