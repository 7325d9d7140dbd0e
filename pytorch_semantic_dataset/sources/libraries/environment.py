"""Show the analyzer the packages of the user's own environment. Only those that are used are copied."""

import os
import threading
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from ...cache.file_digests import stamp_of
from ...digests import value_digest
from ...options import Options
from ...progress import Progress, logger, progress_bar
from ...python.packages.installed import Distribution, read_installed, site_folders
from ...python.packages.requirements import is_cuda_runtime
from ..fetch import address_of
from ..read.gitignore import IgnoredFiles
from ..select import path_matcher
from ..tree import Dependency, SourceTree
from .declarations import own_projects
from .library import Library, installed_entries, open_library, with_libraries
from .usage import foreign_imports, has_module, reached_imports, top_of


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
        self._lock = threading.Lock()

    def attach(self, tree: SourceTree, pins: Iterable[Dependency] = ()) -> SourceTree:
        """Return a tree with the packages that it uses in its layout.

        The environment is read as it is now. `pins` are what an earlier build was analysed with, and
        a warning names those that have changed.
        """
        with self._lock, progress_bar("Reading the environment", None, " packages") as bar:
            libraries = self._used_by(tree, bar)
        now = {library.dependency for library in libraries}
        if changed := [pin.name for pin in pins if pin not in now]:
            logger.warning(
                "%s was analysed with %s, which changed or went out of use. The environment is read "
                "as it is now.",
                tree.name, ", ".join(changed),
            )  # fmt: skip
        return with_libraries(tree, libraries)

    def _used_by(self, tree: SourceTree, bar: Progress) -> list[Library]:
        """Return the packages that a source's imports reach, with those that they need and their stubs."""
        own = own_projects(tree)
        used: dict[str, Library] = {}

        def use(projects: Iterable[str]) -> None:
            for project in projects:
                distribution = self._installed.get(project)
                if not distribution or project in used or project in own:
                    continue
                if not (is_cuda_runtime(project) or _is_copy_of(tree, distribution)):
                    used[project] = self._open(project)
                    bar.update()
                    modules = (
                        name for name in distribution.modules() if not has_module(tree, name)
                    )
                    stubs = [one for name in modules for one in self._providers[f"{name}-stubs"]]
                    use([*distribution.requires, *stubs])

        def providers(names: Iterable[str]) -> list[str]:
            tops = [top + suffix for top in set(map(top_of, names)) for suffix in ("", "-stubs")]
            return [project for top in tops for project in self._providers[top]]

        imports = foreign_imports(tree)
        use(providers(imports))
        use(providers(reached_imports(tree, imports, used.values())))
        return [used[project] for project in sorted(used)]

    def _open(self, project: str) -> Library:
        if project not in self._libraries:
            distribution = self._installed[project]
            files = distribution.files()
            # An editable install leads into somebody's working folder.
            unrecorded = files.keys() - distribution.recorded.keys()
            left_out = {
                path for path in unrecorded if self._is_left_out(Path(files[path]).resolve())
            }
            self._libraries[project] = open_library(
                distribution.name,
                value_digest(list(files), stamp_of(files.values()), sorted(left_out)),
                lambda: installed_entries(distribution.name, files, left_out),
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


def _is_copy_of(tree: SourceTree, distribution: Distribution) -> bool:
    """Return whether a distribution is the source itself, installed: most of its files are there."""
    roots = tree.layout.import_roots + tree.layout.sibling_roots
    if not any(os.path.exists(root / name) for root in roots for name in distribution.modules()):
        return False
    paths = distribution.files()
    shared = [path for path in paths if any(os.path.isfile(root / path) for root in roots)]
    return 2 * len(shared) > len(paths)
