"""Show the analyzer the packages of the user's own environment. Only those that are used are copied."""

import os
import re
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from ...digests import value_digest
from ...options import Options
from ...progress import announce, logger
from ...python.packages.installed import Distribution, read_installed, site_folders
from ...python.packages.requirements import is_cuda_runtime
from ...python.project.layout import read_copy
from ...python.project.python_files import MODULE_SUFFIXES, module_files
from ...python.syntax.import_statements import import_statements
from ..fetch import address_of
from ..read.entries import Entry
from ..read.gitignore import IgnoredFiles
from ..select import path_matcher
from ..tree import Dependency, SourceTree
from .declarations import read_declarations
from .library import Library, open_library, with_libraries

_TEST_FILE = re.compile(r"(?:^|/)(?:_?test(?:s|ing)?/|conftest\.py)")


class Environment:
    """The packages that are installed in a folder. Threads may share an instance."""

    def __init__(self, options: Options) -> None:
        """List the packages of the `environment`, or raise an OptionError if it is none."""
        sites = site_folders(Path(str(options.environment)).expanduser())
        self._installed = read_installed(sites)
        self._sites = [site.resolve() for site in sites]
        self._sources = [Path(address_of(source)) for source in options.source_list]
        self._is_excluded = path_matcher("exclude", options.exclude)
        self._ignored = IgnoredFiles() if options.gitignore else ()
        self._providers: dict[str, list[str]] = defaultdict(list)
        for project, distribution in self._installed.items():
            for module in distribution.modules():
                self._providers[module].append(project)
        self._libraries: dict[str, Library] = {}
        self._imports: dict[str, set[str]] = {}
        self._lock = threading.Lock()

    def attach(self, tree: SourceTree, pins: Iterable[Dependency] = ()) -> SourceTree:
        """Return a tree with the packages that it uses in its layout.

        The environment is read as it is now. `pins` are what an earlier build was analysed with, and
        a warning names those that have changed.
        """
        with self._lock:
            libraries = [self._open(project) for project in sorted(self._used_by(tree))]
        now = {library.dependency for library in libraries}
        if changed := [pin.name for pin in pins if pin not in now]:
            logger.warning(
                "%s was analysed with %s, which changed or went out of use. The environment is read "
                "as it is now.",
                tree.name, ", ".join(changed),
            )  # fmt: skip
        return with_libraries(tree, libraries)

    def _used_by(self, tree: SourceTree) -> set[str]:
        """Return the projects that a source imports, with those that they need and their stubs."""
        own_projects = read_declarations(tree).projects

        def is_wanted(project: str) -> bool:
            return (
                project in self._installed
                and project not in own_projects
                and not is_cuda_runtime(project)
                and not _is_copy_of(tree, self._installed[project])
            )

        def providers(modules: Iterable[str], suffixes: Iterable[str]) -> set[str]:
            names = [module + suffix for suffix in suffixes for module in modules]
            return {project for name in names for project in self._providers.get(name, ())}

        imported = _imported_modules(tree.layout.read(file.path) for file in tree.files)
        foreign = {module for module in imported if not _has_module(tree, module)}
        used = set(filter(is_wanted, providers(foreign, ("", "-stubs"))))
        # A package may build on one that it does not require, as torch does on NumPy.
        built_upon = {module for project in used for module in self._imports_of(project)}
        waiting = [*used, *filter(is_wanted, providers(built_upon, ("",)) - used)]
        used.update(waiting)
        while waiting:
            distribution = self._installed[waiting.pop()]
            modules = [name for name in distribution.modules() if not _has_module(tree, name)]
            needed = {*distribution.requires, *providers(modules, ("-stubs",))}
            further = list(filter(is_wanted, needed - used))
            used.update(further)
            waiting += further
        return used

    def _imports_of(self, project: str) -> set[str]:
        """Return the top-level modules that a project imports unconditionally, outside its tests."""
        if project not in self._imports:
            library = self._open(project)
            texts = (
                read_copy(library.base / path)
                for path in library.files
                if path.endswith(MODULE_SUFFIXES) and not _TEST_FILE.search(path)
            )
            self._imports[project] = _imported_modules(texts, only_unconditional=True)
        return self._imports[project]

    def _open(self, project: str) -> Library:
        if project not in self._libraries:
            distribution = self._installed[project]
            files = distribution.files()
            # An editable install leads into somebody's working folder.
            unrecorded = files.keys() - distribution.recorded.keys()
            left_out = {
                path for path in unrecorded if self._is_left_out(Path(files[path]).resolve())
            }
            fingerprints = [(path, _fingerprint(file)) for path, file in files.items()]
            self._libraries[project] = open_library(
                distribution.name,
                value_digest(fingerprints, sorted(left_out)),
                lambda: _read_files(distribution.name, files, left_out),
            )
        return self._libraries[project]

    def _is_left_out(self, file: Path) -> bool:
        """Return whether git ignores a file, or it is an excluded file of a source."""
        # Environments are ignored as a whole.
        if any(map(file.is_relative_to, self._sites)):
            return False
        in_sources = (file.relative_to(one) for one in self._sources if file.is_relative_to(one))
        return (
            any(self._is_excluded(path.as_posix()) for path in in_sources) or file in self._ignored
        )


def _imported_modules(texts: Iterable[str], *, only_unconditional: bool = False) -> set[str]:
    """Return the top-level modules that some texts import. A false one costs only a needless copy."""
    return {
        found.parts[0]
        for text in texts
        for statement in import_statements(text)
        if not only_unconditional or text.startswith(("import", "from"), statement.start)
        for found in statement.imports
        if not found.level
    }


def _has_module(tree: SourceTree, name: str) -> bool:
    """Return whether the source has a module or regular package that comes before any library's."""
    files = (file for root in tree.layout.import_roots for file in module_files(root / name))
    return any(file.suffix == ".py" for file in files)


def _is_copy_of(tree: SourceTree, distribution: Distribution) -> bool:
    """Return whether a distribution is the source itself, installed: most of its files are there."""
    roots = tree.layout.import_roots + tree.layout.sibling_roots
    if not any(os.path.exists(root / name) for root in roots for name in distribution.modules()):
        return False
    paths = distribution.files()
    shared = [path for path in paths if any(os.path.isfile(root / path) for root in roots)]
    return 2 * len(shared) > len(paths)


def _fingerprint(file: str) -> tuple[str, int, int, int] | None:
    """Return what changes when a file does. Some installers give all files one modification time."""
    try:
        status = os.stat(file)
    except OSError:
        return None
    return file, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _read_files(name: str, files: Mapping[str, str], left_out: set[str]) -> Iterator[Entry]:
    announce(f"Copying {name} from the environment ...")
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
