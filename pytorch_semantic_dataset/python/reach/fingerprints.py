"""A digest for each file that changes whenever an answer about that file can.

It is a Merkle digest over the import graph, in which files that import each other count as one.
"""

from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeVar

from ...digests import value_digest
from ..syntax.import_statements import imports_in
from .import_graph import ImportGraph, Node

T = TypeVar("T", bound=Hashable)


class Fingerprint(NamedTuple):
    """Two digests of a file and all that it can reach. Neither depends on where the source lies.

    Attributes:
        of_code: Enough to decide where its names are defined, and what their types are.
        with_listings: Also covers which files each package has, as a list of members shows that.
    """

    of_code: str
    with_listings: str


class Fingerprints:
    """The fingerprints of one source's files, worked out when they are asked for."""

    def __init__(self, graph: ImportGraph, extra_code: Mapping[str, str] | None = None) -> None:
        """`extra_code` has, for some paths, further code that the analyzer is shown with that file.

        It is digested with the file, and what it imports is reached from there.
        """
        project, extra_code = graph.project, extra_code or {}
        self._graph, self._layout = graph, project.layout
        self._contents = {
            f"{project.layout.root}/{file.path}": (file.text_digest, extra_code.get(file.path))
            for file in project.files
        }
        extra_imports = {
            f"{project.layout.root}/{path}": imports_in(code) for path, code in extra_code.items()
        }
        self._dependencies = [base.name for base in project.layout.library_bases]
        self._known: dict[Node, Fingerprint] = {}
        self._successors = cache(lambda node: graph.successors(node, extra_imports))
        self._own = cache(self._digest_alone)

    def of(self, path: str, text: str | None = None) -> Fingerprint:
        """Return a file's fingerprint. With a `text`, it also covers all that this text can reach."""
        node = self._graph.node(path)
        nodes = {node} if text is None else {node, *self._graph.successors_of_text(path, text)}
        self._digest_all_from(nodes)
        layout = self._graph.layout_of(node)
        # What the libraries hold is in the names of their folders.
        folders = [(layout.root,), layout.import_roots, layout.sibling_roots]
        relative = [[self._relative(str(folder)) for folder in group] for group in folders]
        setting = value_digest(relative, self._dependencies)
        return _combined([Fingerprint(setting, setting), *(self._known[node] for node in nodes)])

    def _digest_all_from(self, starts: Iterable[Node]) -> None:
        """Digest these nodes and all that they reach, unless that has been done."""
        for start in starts:
            for members in components_from_the_leaves(start, self._successors, self._known):
                reached = set().union(*map(self._successors, members)).difference(members)
                own = [self._own(node._replace(view=0)) for node in members]
                fingerprint = _combined([*own, *(self._known[node] for node in reached)])
                self._known.update(dict.fromkeys(members, fingerprint))

    def _digest_alone(self, node: Node) -> Fingerprint:
        """Return the fingerprint of a node without its edges, which is the same in every view."""
        name = self._relative(node.path)
        if node.path not in self._contents:
            return Fingerprint(value_digest(name), value_digest(name, self._graph.listing(node)))
        module = self._layout.module_name(Path(node.path))
        digest = value_digest(name, module, self._contents[node.path])
        return Fingerprint(digest, digest)

    def _relative(self, path: str) -> str:
        return path.removeprefix(str(self._layout.base))


def _combined(parts: list[Fingerprint]) -> Fingerprint:
    """Return one fingerprint for several, whatever their order."""
    return Fingerprint(
        value_digest(sorted({part.of_code for part in parts})),
        value_digest(sorted({part.with_listings for part in parts})),
    )


def components_from_the_leaves(
    start: T, successors: Callable[[T], Iterable[T]], without: Container[T] = ()
) -> Iterator[list[T]]:
    """Yield the strongly connected components that `start` reaches, each after all that it reaches.

    The walk does not enter the nodes of `without`. This is the path-based algorithm, as a loop,
    because chains of imports can be longer than the limit on recursion. networkx needs a copy of the
    whole graph first, which takes far longer than this walk.
    """
    finished: set[T] = set()
    # The nodes that have no component yet, in the order of their visits, and their places there.
    unassigned: list[T] = []
    places: dict[T, int] = {}
    # The places at which a component may begin.
    boundaries: list[int] = []
    path: list[tuple[T, Iterator[T]]] = []

    def enter(node: T) -> None:
        places[node] = len(unassigned)
        boundaries.append(len(unassigned))
        unassigned.append(node)
        path.append((node, iter(successors(node))))

    if start not in without:
        enter(start)
    while path:
        node, others = path[-1]
        for other in others:
            if other in finished or other in without:
                continue
            if other not in places:
                enter(other)
                break
            # The edge closes a cycle, so all that was visited since is in one component.
            while boundaries[-1] > places[other]:
                boundaries.pop()
        else:
            path.pop()
            if boundaries[-1] == places[node]:
                first = boundaries.pop()
                component = unassigned[first:]
                del unassigned[first:]
                finished.update(component)
                yield component
