"""The strongly connected components of a graph whose edges are found as it is walked.

networkx needs a copy of the whole graph first, which takes far longer than this walk.
"""

from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def components_from_the_leaves(
    start: T, successors: Callable[[T], Iterable[T]], without: Container[T] = ()
) -> Iterator[list[T]]:
    """Yield the components that `start` reaches, each after all that it reaches itself.

    The walk does not enter the nodes of `without`. This is the path-based algorithm, as a loop,
    because chains of imports can be longer than the limit on recursion.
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
