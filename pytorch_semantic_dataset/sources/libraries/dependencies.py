"""Fetch the declared packages that a source imports, so that the analyzer can follow calls into them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import starmap

from packaging.utils import canonicalize_name

from ...cache.folder import cache_threads
from ...errors import SourceError
from ...progress import Progress, logger, progress_bar
from ...python.packages.declared.declarations import Declarations
from ...python.packages.import_names import (
    is_stubs_of,
    module_names,
    namesakes,
    provides,
    resembles,
)
from ...python.packages.requirements import Need, is_cuda_runtime
from ...python.packages.uv import Uv
from ...python.packages.versions import FROM_ELSEWHERE, Choice, Versions, reason_of
from ...python.packages.wheels import PipSource
from ...python.resolve.unseen_packages import UnseenPackages
from ..tree import Dependency, SourceTree
from .declarations import read_declarations
from .fetched import FetchedLibraries
from .library import Library, with_libraries
from .usage import foreign_imports, reached_imports, top_of

_DOWNLOADS_AT_ONCE = 4
_REMEDY = "give an environment in which the packages are installed"


class Libraries:
    """Opens each wheel once, however many sources depend on it. Threads may share an instance."""

    def __init__(self) -> None:
        self._uv = Uv()
        self._fetched = FetchedLibraries(self._uv)

    def attach(self, tree: SourceTree, pins: Iterable[Dependency]) -> SourceTree:
        """Return a tree with the dependencies that it uses, and theirs, in its layout.

        `pins` are what an earlier build was analysed with. Any other dependency that cannot be
        fetched gets a warning, and is listed in the tree's `missing_dependencies`.

        Raises:
            SourceError: A pinned wheel cannot be fetched, or now holds other code.
        """
        declared = read_declarations(tree)
        _warn_of_problems(tree, declared)
        # The other pins are those of an environment.
        wheels = {_release_of(pin): pin for pin in pins if pin.name.startswith("pip:")}
        versions = Versions(declared, {wheel.name: wheel.version for wheel in wheels}, self._uv)
        with progress_bar("Fetching dependencies", None, " packages") as bar:
            fetcher = _Fetcher(tree, versions, self._fetched, wheels, bar)
            _Search(tree, declared, versions, fetcher).run()
        _warn_of_conflicts(tree, fetcher.choice)
        missing = {f"{need.project}{need.versions}": why for need, why in fetcher.missing.items()}
        _warn_of_missing(tree, missing)
        libraries = [fetcher.libraries[project] for project in sorted(fetcher.libraries)]
        return with_libraries(tree, libraries, missing)


class _Fetcher:
    """Fetches what some of a source's requirements need.

    Attributes:
        choice: The versions for the requirements that were given last.
        libraries: Those that could be fetched, by project.
        missing: Why each of the others cannot be had, by its requirement.
    """

    def __init__(
        self,
        tree: SourceTree,
        versions: Versions,
        fetched: FetchedLibraries,
        pins: Mapping[PipSource, Dependency],
        bar: Progress,
    ) -> None:
        self.choice = Choice()
        self.libraries: dict[str, Library] = {}
        self.missing: dict[Need, str] = {}
        self._tree, self._versions, self._fetched, self._bar = tree, versions, fetched, bar
        self._pins = pins

    def fetch(self, needs: Iterable[Need]) -> None:
        """Fetch all that some requirements need, in place of what earlier ones did."""
        self.choice = self._versions.choose(needs)
        self.missing = {}
        projects = [project for project in self.choice.versions if not is_cuda_runtime(project)]
        with cache_threads(_DOWNLOADS_AT_ONCE) as threads:
            opened = dict(zip(projects, threads.map(self._open, projects), strict=True))
        self.libraries = {project: library for project, library in opened.items() if library}
        for need, reason in self.choice.missing.items():
            self.give_up(need, reason)

    def give_up(self, need: Need, reason: str) -> None:
        """Note that uv has no release for a requirement. A pin that still holds must be met anyway."""
        release = PipSource(need.project, self._versions.limit_of(need.project).pin or "")
        if release in self._pins and reason != FROM_ELSEWHERE:
            self.libraries[need.project] = self._open_pinned(release)
        else:
            self.missing[need] = reason

    def _open(self, project: str) -> Library | None:
        release, library = PipSource(project, self.choice.versions[project]), None
        if release in self._pins:
            library = self._open_pinned(release)
        else:
            try:
                library = self._fetched.open(release)
            except SourceError as error:
                self.missing[Need.exactly(project, release.version)] = reason_of(error)
        self._bar.update(project not in self.libraries)
        return library

    def _open_pinned(self, release: PipSource) -> Library:
        try:
            return self._fetched.open_pinned(self._pins[release])
        except SourceError as error:
            raise SourceError(
                f"{self._tree.name} was analysed with {release.address}. {error} "
                "A new store would choose anew."
            ) from error


class _Search:
    """Finds which of the projects that a source declares it uses, and has those fetched.

    No index says which project has a module. So names are compared first, which asks nothing about
    the other projects. Only while an import is unexplained are the lists of their wheels' files read.
    """

    def __init__(
        self, tree: SourceTree, declared: Declarations, versions: Versions, fetcher: _Fetcher
    ) -> None:
        self._tree, self._versions, self._fetcher = tree, versions, fetcher
        self._declared = [need for need in declared.needs if need.project not in declared.projects]
        self._imports = foreign_imports(tree)
        unseen = UnseenPackages(tree).among(dict.fromkeys(map(top_of, self._imports), 1))
        self._unexplained = {name for name in self._imports if top_of(name) in unseen}
        self._used: list[Need] = []
        # Why the files of each of these could not be listed.
        self._unlisted: dict[Need, str] = {}
        self._listed: set[str] = set(versions.elsewhere)

    def run(self) -> None:
        self._take_at_their_names(self._versions.elsewhere)
        self._use(self._named_like(self._imports))
        self._use(self._providers_by_resemblance(self._declared))
        self._use(self._providers_among(self._declared))
        if self._unexplained:
            # A source may import what only one of its unused requirements brings.
            indirect = self._versions.choose(self._declared).versions
            self._use(self._providers_by_resemblance(starmap(Need.exactly, indirect.items())))

        reached = reached_imports(self._tree, self._imports, self._fetcher.libraries.values())
        self._use(self._named_like(reached))
        subjects = {*self._fetcher.choice.versions, *namesakes(self._imports)}
        self._use(need for need in self._declared if is_stubs_of(need.project, subjects))

        wanted = {need.project for need in self._declared} | namesakes(reached)
        for project in sorted(self._versions.elsewhere & wanted):
            self._fetcher.give_up(Need(project), FROM_ELSEWHERE)
        for need, reason in self._unlisted.items():
            if self._unexplained and need not in self._fetcher.missing:
                self._fetcher.give_up(need, reason)

    def _named_like(self, imports: Iterable[str]) -> list[Need]:
        names = namesakes(imports)
        return [need for need in self._declared if need.project in names]

    def _providers_by_resemblance(self, needs: Iterable[Need]) -> list[Need]:
        """Try the projects that are named somewhat like an import, one by one and the closest first."""
        found = []
        for need in sorted(needs, key=lambda need: (len(need.project), need.project)):
            if any(resembles(need.project, name) for name in self._unexplained):
                found += self._providers_among([need])
        return found

    def _providers_among(self, needs: Iterable[Need]) -> list[Need]:
        """Return the first requirement whose wheel holds each unexplained import."""
        candidates, found = [], []
        for need in needs if self._unexplained else ():
            if need.project not in self._listed:
                self._listed.add(need.project)
                candidates.append(need)
        with cache_threads(_DOWNLOADS_AT_ONCE) as threads:
            listed = threads.map(self._modules_of, candidates)
            for need, modules in zip(candidates, listed, strict=True):
                if self._explain_by(modules):
                    found.append(need)
        return found

    def _modules_of(self, need: Need) -> set[str]:
        try:
            return self._versions.contents_of(self._versions.newest(need)).modules
        except SourceError as error:
            self._unlisted[need] = reason_of(error)
            return set()

    def _explain_by(self, modules: set[str]) -> bool:
        """Strike the imports that lie in some modules, and return whether there were any."""
        explained = {name for name in self._unexplained if provides(modules, name)}
        self._unexplained -= explained
        return bool(explained)

    def _use(self, needs: Iterable[Need]) -> None:
        """Fetch the projects of some more requirements, and strike the imports that they explain."""
        known = {need.project for need in self._used}
        if not (new := [need for need in needs if need.project not in known]):
            return
        projects = known | {need.project for need in new}
        # In the order of their declarations, which decides a conflict.
        declared = [need for need in self._declared if need.project in projects]
        self._used = list(dict.fromkeys([*declared, *self._used, *new]))
        self._fetcher.fetch(self._used)

        libraries = self._fetcher.libraries
        self._listed |= {*projects, *libraries}
        self._explain_by(module_names(path for one in libraries.values() for path in one.files))
        readable = {project for project, library in libraries.items() if library.files}
        self._take_at_their_names(projects - readable)

    def _take_at_their_names(self, projects: set[str]) -> None:
        """Strike the imports that are named like some projects which are missing, or all compiled."""
        self._unexplained = {name for name in self._unexplained if not namesakes([name]) & projects}


def _release_of(pin: Dependency) -> PipSource:
    release = PipSource.parse(pin.name)
    return PipSource(canonicalize_name(release.name), release.version)


def _warn_of_problems(tree: SourceTree, declared: Declarations) -> None:
    for problem in declared.problems:
        logger.warning(
            "Some dependencies of %s are unknown. %s. Mend that file, or %s.",
            tree.name, problem, _REMEDY,
        )  # fmt: skip
    if not (declared.lines or declared.projects or declared.problems):
        logger.warning(
            "%s declares no dependencies. Add a requirements.txt, or %s.", tree.name, _REMEDY
        )


def _warn_of_conflicts(tree: SourceTree, choice: Choice) -> None:
    for parent, need in choice.unmet:
        logger.warning(
            "%s is analysed with %s %s, although %s requires %s. To change that, make the "
            "requirements agree, or %s.",
            tree.name, need.project, choice.versions[need.project], parent or "it also", need, _REMEDY,
        )  # fmt: skip


def _warn_of_missing(tree: SourceTree, missing: Mapping[str, str]) -> None:
    by_reason = defaultdict(list)
    for requirement, reason in sorted(missing.items()):
        by_reason[reason].append(requirement)
    for reason, requirements in by_reason.items():
        other_remedy = ", or add its index to pip's settings" if reason == FROM_ELSEWHERE else ""
        logger.warning(
            "Calls from %s into %s stay unresolved: %s. To see it, %s%s.",
            tree.name, ", ".join(requirements), reason, _REMEDY, other_remedy,
        )  # fmt: skip
