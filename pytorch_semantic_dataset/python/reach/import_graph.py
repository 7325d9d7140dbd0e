"""The graph of all that the analysis of a file can read in its source.

It may have edges that no analyzer follows, but must never lack one. An import that leads nowhere
needs no edge: once a file makes it lead somewhere, the graph has a new one.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property
from itertools import chain
from pathlib import Path
from posixpath import basename, dirname
from typing import NamedTuple

from ..project.layout import Layout, read_copy
from ..project.module_finder import ModuleFinder, SearchFolders
from ..project.project import Project
from ..project.python_files import INIT_FILES, MODULE_SUFFIXES
from ..syntax.import_statements import Import, imports_in
from ..target import STANDARD_MODULES
from .interfaces import SavedInterfaces
from .mentions import Mentions, SavedMentions, read_mentions

# A source's module with one of these names can change what the standard library's stubs say.
_STANDARD_NAMES = STANDARD_MODULES | {"__builtins__", "_typeshed", "typing_extensions"}
# These stand in the graph for all of the standard library, and for all of the dependencies.
_STANDARD_LIBRARY = "<standard library>"
_LIBRARIES = "<libraries>"


class Node(NamedTuple):
    """A file or folder, as an analyzer with one search path sees it.

    Attributes:
        view: The number of that search path in the graph.
        path: The absolute path.
    """

    view: int
    path: str


class ImportGraph:
    """The files and folders of a source, with an edge to each that a file can lead an analyzer to.

    Nothing is read until it is needed, and no edge is worked out twice, so all the runners of a source
    should share one graph. Only one thread may use it.

    Attributes:
        project: The source, with all its files.
        module_name: Returns the dotted name of a file, given its absolute path.
        interfaces: What each of those shows the others.
    """

    def __init__(self, project: Project, processes: int = 1) -> None:
        """Up to so many `processes` read the interfaces."""
        self.project = project
        self.interfaces = SavedInterfaces(project, processes)
        self.module_name = cache(lambda file: project.layout.module_name(Path(file)))
        self._layout = project.layout
        self._root, self._base = str(project.layout.root), str(project.layout.base)
        self._finder = ModuleFinder(project.layout)
        self._saved_mentions = SavedMentions(project)
        self._views: list[Layout] = []
        self._search_paths: list[tuple[str, ...]] = []
        self._view_of_folder: dict[str, int] = {}
        self._node = cache(self._make_node)
        self._own_successors = cache(self._find_own_successors)
        self._mentioned_by = cache(self._find_mentioned_by)
        self._fallback = cache(self._find_fallback)
        self._submodules_named = cache(self._find_submodules_named)
        self._named_below = cache(self._find_named_below)
        self._library_imports = cache(lambda file: imports_in(read_copy(Path(file))))

    def is_unread(self, path: str) -> bool:
        """Return whether no graph, here or in an earlier build, has read this text of a file."""
        return self._saved_mentions.lacks(path)

    def node(self, path: str) -> Node:
        """Return the node of a file as it is seen in its own analysis."""
        folder = dirname(path)
        if folder not in self._view_of_folder:
            layout = self._layout.for_file(path)
            if layout not in self._views:
                self._views.append(layout)
                self._search_paths.append(tuple(map(str, layout.search_path)))
            self._view_of_folder[folder] = self._views.index(layout)
        return Node(self._view_of_folder[folder], f"{self._root}/{path}")

    def layout_of(self, node: Node) -> Layout:
        return self._views[node.view]

    def listing(self, node: Node) -> list[str]:
        """Return what a folder's list of members can be made from. Any other node has nothing."""
        names = self._finder.listing(node.path)
        inits = [init for name in names for init in self._finder.init_files(f"{node.path}/{name}")]
        return sorted([*names, *(init.removeprefix(node.path) for init in inits)])

    def successors(self, node: Node, extra_imports: Mapping[str, set[Import]]) -> set[Node]:
        """Return the nodes that this one leads to directly. The set must not be changed.

        `extra_imports` count as if the files at those absolute paths had them.
        """
        if node.path == _LIBRARIES:
            imports = self._find_library_imports(chain(*extra_imports.values()), self._members)
        else:
            imports = extra_imports.get(node.path, set())
        own = self._own_successors(node)
        return own | self._nodes(node.view, self._imported(node, imports)) if imports else own

    def successors_of_text(self, path: str, text: str) -> set[Node]:
        """Return the nodes that a file leads to directly if it has this text."""
        node = self.node(path)
        mentions = read_mentions(path, text)
        paths = [*self._mentioned(node, mentions), *self._implied(node, mentions)]
        # The rest of the graph was made without these names and imports.
        new_members = sorted(set(mentions.members).difference(self._members))
        paths += [file for file in self._mentions if self._has_a_name(file, new_members)]
        paths += self._imported(
            node, self._find_library_imports(mentions.imports, mentions.members)
        )
        return self._nodes(node.view, paths)

    def imported_paths(self) -> frozenset[str]:
        """Return the files that another may import, or name as a package's member."""
        imported = set()
        for file in self.project.files:
            node = self.node(file.path)
            imported |= self._mentioned_by(node) - {node}
        return frozenset(node.path.removeprefix(f"{self._root}/") for node in imported)

    @cached_property
    def _mentions(self) -> dict[str, Mentions]:
        return {
            f"{self._root}/{path}": found for path, found in self._saved_mentions.read().items()
        }

    @cached_property
    def _members(self) -> list[str]:
        return sorted({name for own in self._mentions.values() for name in own.members})

    def _nodes(self, view: int, paths: Iterable[str]) -> set[Node]:
        return {self._node(view, path) for path in set(paths)}

    def _make_node(self, view: int, path: str) -> Node:
        is_inside = path.startswith((f"{self._base}/", _STANDARD_LIBRARY))
        return Node(view, path if is_inside else _LIBRARIES)

    def _find_own_successors(self, node: Node) -> set[Node]:
        if node.path in self._mentions:
            implied = self._implied(node, self._mentions[node.path])
            return self._mentioned_by(node) | self._nodes(node.view, implied)
        if node.path == _STANDARD_LIBRARY:
            return self._nodes(node.view, self._standard_modules(self.layout_of(node)))
        if node.path == _LIBRARIES:
            return self._nodes(node.view, self._imported(node, self._imports_of_libraries))
        return set()

    def _find_mentioned_by(self, node: Node) -> set[Node]:
        return self._nodes(node.view, self._mentioned(node, self._mentions[node.path]))

    # The edges of a file.

    def _implied(self, node: Node, mentions: Mentions) -> Iterator[str]:
        """Yield what an analyzer reads with a file, although the file does not name it."""
        yield _STANDARD_LIBRARY
        stem = basename(node.path).partition(".")[0]
        if node.path.endswith(MODULE_SUFFIXES):
            yield from self._finder.find_in(dirname(node.path), (stem,)).paths
        folder = node.path
        while folder != self._base:
            folder = dirname(folder)
            yield from self._finder.init_files(folder)
            if mentions.may_use_fixtures:
                yield from self._finder.find_in(folder, ("conftest",)).paths

    def _mentioned(self, node: Node, mentions: Mentions) -> list[str]:
        paths = self._imported(node, mentions.imports)
        by_bound_name = defaultdict(list)
        for found in mentions.imports:
            by_bound_name[found.bound].append(found)

        @cache
        def packages_of(name: str) -> set[str]:
            """Return the source's packages that a plain name of this file may stand for."""
            packages = set(self._packages_named.get(name, ())) if "*" in by_bound_name else set()
            for found in by_bound_name.get(name, ()):
                packages |= self._bound_packages(node, found)
            return packages

        is_package = basename(node.path) in INIT_FILES
        for dotted in mentions.chains:
            first, *rest = dotted.split(".")
            paths += self._follow(packages_of(first), rest)
            # In an `__init__.py`, a submodule is also a plain name.
            if first and is_package:
                paths += self._follow({dirname(node.path)}, [first, *rest])
        return paths

    def _imported(self, node: Node, imports: Iterable[Import]) -> list[str]:
        search = SearchFolders(self._search_paths[node.view], self._fallback(dirname(node.path)))
        paths = []
        for found in imports:
            paths += self._finder.all_paths(found, node.path, search)
        return paths

    def _find_fallback(self, folder: str) -> tuple[str, ...]:
        return tuple(map(str, self._layout.fallback_folders(Path(folder, "file"))))

    def _standard_modules(self, layout: Layout) -> Iterator[str]:
        """Yield the files of the source that shadow the standard library."""
        for root in map(str, layout.import_roots):
            for name in self._finder.submodules(root) & _STANDARD_NAMES:
                found = self._finder.find_in(root, (name,))
                yield from found.paths
                if self._finder.init_files(f"{root}/{name}"):
                    yield from (
                        file for file in self._mentions if file.startswith(f"{root}/{name}/")
                    )

    # Following `package.sub.name`, where `sub` need not be imported.

    def _follow(self, packages: set[str], names: list[str]) -> list[str]:
        """Return the submodules that a chain of names can lead to from any of these packages."""
        paths: list[str] = []
        for name in names:
            if not name:
                return paths
            # Any module can pass a package on under its name.
            further = set(self._packages_named.get(name, ()))
            for package in packages:
                paths += self._submodules_named(package, name)
                if self._finder.listing(package).get(name):
                    further.add(f"{package}/{name}")
            packages = further
        # The chain ends in a package, which may now be stored, returned or passed anywhere.
        for package in packages:
            paths += self._named_below(package)
        return paths

    def _find_submodules_named(self, package: str, name: str) -> list[str]:
        """Return the submodules that a name is, or is while half written in the causal stream."""
        submodules = filter(name.startswith, self._finder.submodules(package))
        return [path for own in submodules for path in self._finder.find_in(package, (own,)).paths]

    def _bound_packages(self, node: Node, found: Import) -> set[str]:
        """Return the source's packages that an import may bind its name to."""
        if not found.parts:
            return set()
        if found.is_renamed or found.bound == found.parts[-1]:
            is_top_level = len(found.parts) == 1 and not found.level
            if not is_top_level:
                return self._packages_named.get(found.parts[-1], set())
        top = found._replace(parts=found.parts[:1])
        return self._packages_named.get(top.parts[0], set()) & {*self._imported(node, [top])}

    @cached_property
    def _packages_named(self) -> dict[str, set[str]]:
        """The source's folders by their names, and by each other name that an import gives them."""
        packages: dict[str, set[str]] = defaultdict(set)
        for folder in {dirname(file) for file in self._mentions}:
            while folder != self._base:
                packages[basename(folder).removesuffix("-stubs")].add(folder)
                folder = dirname(folder)
        imports = (found for own in self._mentions.values() for found in own.imports)
        aliases = {(found.bound, found.parts[-1]) for found in imports if found.is_renamed}
        while unseen := [
            (alias, name)
            for alias, name in aliases
            if name in packages and not packages[name] <= packages.get(alias, set())
        ]:
            for alias, name in unseen:
                packages[alias] |= packages[name]
        return dict(packages)

    def _find_named_below(self, package: str) -> list[str]:
        """Return the modules below a package whose names follow a dot anywhere in the source."""
        paths: list[str] = []
        for name in self._finder.submodules(package):
            if _begins_any(name, self._members):
                paths += self._finder.find_in(package, (name,)).paths
                paths += self._named_below(f"{package}/{name}")
        return paths

    def _has_a_name(self, file: str, members: list[str]) -> bool:
        """Return whether one of the members may name a file, or a package that holds it."""
        names = file.removeprefix(f"{self._base}/").partition(".")[0].split("/")
        return any(_begins_any(name, members) for name in names[1:])

    # A dependency may import the source in turn, as a plugin does.

    @cached_property
    def _imports_of_libraries(self) -> set[Import]:
        imports = (found for own in self._mentions.values() for found in own.imports)
        return self._find_library_imports(imports, self._members)

    def _find_library_imports(self, starts: Iterable[Import], members: list[str]) -> set[Import]:
        """Return the absolute imports of the libraries' files that some imports can lead to."""
        if not self._layout.libraries:
            return set()
        search = SearchFolders(tuple(map(str, self._layout.libraries)), fallback=())
        own = {found for found in starts if not found.level}
        waiting = [path for found in own for path in self._finder.all_paths(found, "", search)]
        seen: set[str] = set()
        absolute: set[Import] = set()
        while waiting:
            path = waiting.pop()
            if path in seen:
                continue
            seen.add(path)
            for name in self._finder.submodules(path):
                if _begins_any(name, members):
                    waiting += self._finder.find_in(path, (name,)).paths
            if path.endswith(MODULE_SUFFIXES):
                for found in self._library_imports(path) - absolute:
                    waiting += self._finder.all_paths(found, path, search)
                    if not found.level:
                        absolute.add(found)
        return {found for found in absolute if found.parts[0] in self._names_in_source}

    @cached_property
    def _names_in_source(self) -> set[str]:
        return {*self._packages_named, *(basename(file).split(".")[0] for file in self._mentions)}


def _begins_any(start: str, sorted_names: list[str]) -> bool:
    index = bisect_left(sorted_names, start)
    return index < len(sorted_names) and sorted_names[index].startswith(start)
