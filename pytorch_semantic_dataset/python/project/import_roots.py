"""Work out from which folders the files of a source import, as Python would for each of them.

That depends on how a file is run, which nothing records. So it is told from the settings of the
projects, from the names of files and folders, and from the import statements.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ..syntax.import_statements import imports_in
from ..target import PRELOADED_MODULES, STANDARD_MODULES
from .declared_roots import SETTINGS_FILES, declared_roots
from .layout import Layout, OwnRoot, is_wheel_library, read_copy
from .notebooks import is_notebook
from .python_files import MODULE_SUFFIXES

# Folders at the top of a project that often hold packages without being one.
CODE_FOLDERS = ("src", "lib", "python")

_MAIN_GUARD = re.compile(r"""__name__ *== *["']__main__""")
_TEST_NAME = re.compile(r"test_.*|.*_test|conftest")

# The names along a path below the source's root, which itself is ().
Parts = tuple[str, ...]


class ImportingFile(NamedTuple):
    """What a file shows of how it is run.

    Attributes:
        folder: Its folder.
        stem: The name by which it can be imported. It is empty for a script without a suffix.
        absolute: The dotted names that it imports without a leading dot.
        depth: The most dots that one of its imports begins with.
        is_script: Whether it is a notebook, has a shebang, or asks whether it is the main program.
    """

    folder: Parts
    stem: str
    absolute: frozenset[Parts]
    depth: int
    is_script: bool

    @property
    def relative_packages(self) -> list[Parts]:
        """The folders that its relative imports take for packages."""
        return _upwards(self.folder)[: self.depth]


def read_importing_files(root: Path, paths: Iterable[str]) -> list[ImportingFile]:
    """Read the imports of these files below `root`."""
    files = []
    for path in map(PurePosixPath, sorted(paths)):
        text = read_copy(root / path)
        imports = imports_in(text)
        files.append(
            ImportingFile(
                folder=path.parent.parts,
                stem=path.stem if path.suffix in MODULE_SUFFIXES else "",
                absolute=frozenset(found.parts for found in imports if not found.level),
                depth=max((found.level for found in imports), default=0),
                is_script=is_notebook(path.name)
                or text.startswith("#!")
                or bool(_MAIN_GUARD.search(text)),
            )
        )
    return files


def imports_from_top(files: Iterable[ImportingFile]) -> bool:
    """Return whether a relative import takes the source's own folder for a package."""
    return any(() in file.relative_packages for file in files)


def source_layout(
    base: Path, root: Path, files: list[ImportingFile], other_texts: Mapping[str, str]
) -> Layout:
    """Return the layout of a source whose copy is at `root`.

    Args:
        base: The cache's folder for the source, which is `root` or its parent.
        root: The folder that the source's paths are relative to.
        files: Its Python files.
        other_texts: The texts of its other files by path, among which are its projects' settings.
    """
    source = _Source(files, other_texts)

    def located(folders: Iterable[Parts]) -> tuple[Path, ...]:
        return tuple(root.joinpath(*folder) for folder in folders)

    # The parent of a source that is a package comes first, so that relative imports start from it.
    above = (base,) if base != root else ()
    shared = source.projects[()]
    siblings = [folder for roots in source.projects.values() for folder in roots]
    own_roots = source.own_roots()
    return Layout(
        base=base,
        root=root,
        import_roots=(*above, *located(shared)),
        sibling_roots=located(dict.fromkeys(folder for folder in siblings if folder not in shared)),
        naming_roots=located(source.naming_roots(own_roots)),
        own_roots={
            "/".join(folder): tuple(OwnRoot("/".join(own), names) for own, names in roots.items())
            for folder, roots in own_roots.items()
        },
    )


class _Source:
    """The folders of a source, sorted into projects, packages and folders of scripts.

    Attributes:
        projects: The roots of each project, by its folder. The source as a whole is always one.
    """

    def __init__(self, files: list[ImportingFile], other_texts: Mapping[str, str]) -> None:
        self._files_in: dict[Parts, list[ImportingFile]] = defaultdict(list)
        for file in files:
            self._files_in[file.folder].append(file)
        self._folders = {folder for own in self._files_in for folder in _upwards(own)}
        self._regular_packages = {file.folder for file in files if file.stem == "__init__"}
        self._modules = self._regular_packages | {(*file.folder, file.stem) for file in files}
        self._relative_packages = {folder for file in files for folder in file.relative_packages}
        self._imported_packages = self._find_imported_packages()
        self.projects = self._find_projects(other_texts)
        self._project_roots = {folder for roots in self.projects.values() for folder in roots}

    def own_roots(self) -> dict[Parts, dict[Parts, frozenset[str]]]:
        """Return, for the files of each folder, the roots that Python would search first.

        They are in that order, each with the top-level names that are imported from it. Roots from
        which nothing is imported are left out.
        """
        roots_of = {folder: self._roots_of(folder) for folder in self._files_in}
        names: dict[Parts, set[str]] = defaultdict(set)
        for folder, roots in roots_of.items():
            for root in roots:
                names[root] |= self._names_imported_from(root, folder)
                # Analyzers follow a relative import through the name of the top package.
                has_relative = any(file.depth for file in self._files_in[folder])
                if has_relative and root in _upwards(folder)[1:]:
                    names[root].add(folder[len(root)])
        frozen = {root: frozenset(found - PRELOADED_MODULES) for root, found in names.items()}
        own_roots = {
            folder: {root: frozen[root] for root in roots if frozen[root]}
            for folder, roots in roots_of.items()
        }
        return {folder: roots for folder, roots in own_roots.items() if roots}

    def naming_roots(self, own_roots: Mapping[Parts, Iterable[Parts]]) -> list[Parts]:
        """Return the projects' roots, and the other own roots that are no packages."""
        used = {root for roots in own_roots.values() for root in roots}
        return sorted(filter(self._may_be_root, used | self._project_roots))

    # Projects.

    def _find_projects(self, other_texts: Mapping[str, str]) -> dict[Parts, list[Parts]]:
        declared: dict[Parts, list[Parts]] = {(): []}
        for path, text in sorted(other_texts.items()):
            *folder, name = path.split("/")
            if name in SETTINGS_FILES and self._may_be_project(tuple(folder)):
                roots = [PurePosixPath(root).parts for root in declared_roots(path, text)]
                declared.setdefault(tuple(folder), []).extend(roots)
        for own in self._folders - self._imported_packages:
            if (*own, "setup") in self._modules and self._may_be_project(own):
                declared.setdefault(own, [])

        projects = {}
        for project, roots in declared.items():
            usual = [(*project, name) for name in sorted(CODE_FOLDERS)]
            projects[project] = [*roots, *filter(self._is_code_folder, usual)]
            if project not in self._regular_packages:
                projects[project].append(project)
        for own in sorted(self._folders - {()}):
            if is_wheel_library(PurePosixPath(*own)):
                projects[()].insert(0, own)
            elif own[-1] == "src" and own[:-1] not in projects and self._is_code_folder(own):
                projects[own[:-1]] = [own]
        return {project: self._in_search_order(projects[project]) for project in sorted(projects)}

    def _may_be_project(self, folder: Parts) -> bool:
        return not folder or (folder in self._folders and not self._is_in_regular_package(folder))

    def _is_code_folder(self, folder: Parts) -> bool:
        """Return whether a folder like `src/` holds packages, and is not one itself."""
        if folder not in self._folders or self._is_in_regular_package(folder[:-1]):
            return False
        if folder not in self._regular_packages:
            return True
        if folder[-1] != "src":
            return False
        # The `__init__.py` of a `src/` is often there by mistake, so the imports decide.
        if folder not in self._imported_packages and folder not in self._relative_packages:
            return True
        in_project = [own for own in self._files_in if folder[:-1] in _upwards(own)]
        names = {name for own in in_project for name in self._names_imported_from(folder, own)}
        names -= STANDARD_MODULES
        return any((*folder[:-1], name) not in self._modules for name in names)

    def _in_search_order(self, roots: list[Parts]) -> list[Parts]:
        """Return the roots that hold code, each once.

        An analyzer names a file after the first root above it, and a relative import needs a package
        in that name. So a root that such an import takes for a package comes after the others.
        """
        existing = [root for root in dict.fromkeys(roots) if not root or root in self._folders]
        return sorted(existing, key=lambda root: root in self._relative_packages and len(root) + 1)

    # Packages.

    def _find_imported_packages(self) -> set[Parts]:
        """Return the folders that an absolute import passes through, from a folder above its file."""
        imported_below: dict[Parts, set[Parts]] = defaultdict(set)
        for folder, files in self._files_in.items():
            imported = frozenset().union(*(file.absolute for file in files))
            for root in _upwards(folder):
                imported_below[root] |= imported
        packages = set()
        for root, dotted_names in imported_below.items():
            for dotted in dotted_names:
                if (*root, dotted[0]) in self._folders:
                    packages |= self._packages_along(root, dotted)
        return packages

    def _packages_along(self, root: Parts, dotted: Parts) -> set[Parts]:
        """Return the folders on the way to the last module that a dotted name reaches from `root`."""
        paths = [(*root, *dotted[:length]) for length in range(1, len(dotted) + 1)]
        while paths and paths[-1] not in self._modules:
            paths.pop()
        return self._folders.intersection(paths)

    def _is_in_regular_package(self, folder: Parts) -> bool:
        """Return whether a folder, or one above it other than the top, has an `__init__.py`."""
        return not self._regular_packages.isdisjoint(_upwards(folder)[:-1])

    def _is_package(self, folder: Parts) -> bool:
        """Return whether a folder is a regular package, or is used as a namespace package."""
        if folder in self._imported_packages or folder in self._relative_packages:
            return True
        for above in _upwards(folder):
            if above in self._project_roots:
                # All that lies in a folder like `src/` is meant to be imported.
                return above not in self.projects
            if above in self._regular_packages:
                return True
        return False

    def _may_be_root(self, folder: Parts) -> bool:
        return folder in self._project_roots or not self._is_package(folder)

    # The roots of one folder's files.

    def _roots_of(self, folder: Parts) -> list[Parts]:
        """Return the folders that Python would search for a folder's files, nearest first."""
        roots = list(self._run_from(folder))
        # pytest loads every conftest.py above a test, and puts its root on the path as well.
        if any(_TEST_NAME.fullmatch(file.stem) for file in self._files_in[folder]):
            for above in _upwards(folder):
                if above == folder or (*above, "conftest") in self._modules:
                    roots += self._first_without_init(above)
        roots += list(filter(self._may_be_root, _upwards(folder)))[:1]
        for above in _upwards(folder):
            roots += self.projects.get(above, [])
        return list(dict.fromkeys(roots))

    def _run_from(self, folder: Parts) -> Iterator[Parts]:
        """Yield the folder if it holds a script, and each package above from which one is run."""
        for above in _upwards(folder):
            scripts = [file for file in self._files_in.get(above, ()) if file.is_script]
            if above in self._project_roots or not scripts:
                continue
            if above in self._regular_packages or self._is_in_regular_package(above):
                if any(map(self._leans_on_neighbours, scripts)):
                    yield above
            elif above == folder and above not in self._relative_packages:
                yield above

    def _leans_on_neighbours(self, script: ImportingFile) -> bool:
        """Return whether a script in a package is meant to be run by its path, and not with `-m`."""
        names = {dotted[0] for dotted in script.absolute}
        if script.depth or not names.isdisjoint(script.folder):
            return False
        if not any((*script.folder, name) in self._modules for name in names - {script.stem}):
            return False
        # Run by its path, it would lose the standard module to its neighbour.
        return not any((*script.folder, name) in self._modules for name in STANDARD_MODULES)

    def _first_without_init(self, folder: Parts) -> list[Parts]:
        """Return the folder that pytest puts on the path for a file, unless it is above the source."""
        return [above for above in _upwards(folder) if above not in self._regular_packages][:1]

    def _names_imported_from(self, root: Parts, folder: Parts) -> set[str]:
        """Return the top-level names in `root` that the files of a folder import."""
        names = set()
        for file in self._files_in[folder]:
            for dotted in file.absolute:
                path = (*root, dotted[0])
                # A `json.py` that imports `json` means another.
                if path == (*file.folder, file.stem):
                    continue
                if path in self._modules or (
                    path in self._folders and self._packages_along(root, dotted)
                ):
                    names.add(dotted[0])
        return names


def _upwards(folder: Parts) -> list[Parts]:
    """Return a folder and all above it, nearest first."""
    return [folder[:length] for length in range(len(folder), -1, -1)]
