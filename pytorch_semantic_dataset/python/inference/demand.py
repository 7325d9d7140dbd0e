"""Choose the files of a large source that the inference reads, when only some of it is wanted.

Nearly every file of such a source can reach every other through imports. But types flow only where
one file names what another defines, and the rarer that name is, the likelier they do.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from ..project.project import SourceFile

# Besides the chosen files, as much again is read, and this much more.
OTHER_BYTES = 2**22
_WORD = re.compile(r"\w+")
_DEFINED = re.compile(r"(?:def|class)[ \t]+(\w+)")


class Demand(NamedTuple):
    """What the inference reads.

    Attributes:
        files: The files, in their order in the source.
        named_elsewhere: Those of their functions and classes whose names stand in a file that is
            left out, and that may so have callers of which nothing is known.
    """

    files: Sequence[SourceFile]
    named_elsewhere: frozenset[str] = frozenset()


def is_read_whole(files: Sequence[SourceFile], chosen: Collection[str]) -> bool:
    """Return whether all the files are read, so that the result is the same for any such choice."""
    return _room(files, chosen) >= sum(one.size_bytes for one in files if one.path not in chosen)


def find_demand(
    files: Sequence[SourceFile], chosen: Collection[str], read: Callable[[str], str]
) -> Demand:
    """Return the `chosen` files, with as many of those that share names with them as there is room for."""
    if is_read_whole(files, chosen):
        return Demand(files)
    defined = {one.path: set(_DEFINED.findall(read(one.path))) for one in files}
    all_defined = set().union(*defined.values())
    named = {one.path: all_defined.intersection(_WORD.findall(read(one.path))) for one in files}
    taken = {one.path for one in files if one.path in chosen}
    own = set().union(*(defined[path] for path in taken))
    used = set().union(*(named[path] for path in taken))
    # What each other file may call in the chosen ones, and what these may call in it.
    callers = {path: names & own for path, names in named.items()}
    callees = {path: names & used for path, names in defined.items()}
    worth: Counter[str] = Counter()
    for links in (callers, callees):
        counts = Counter(name for names in links.values() for name in names)
        for path, names in links.items():
            # In whole numbers, whose sum does not depend on their order.
            worth[path] += sum(2**40 // counts[name] ** 2 for name in names)

    room = _room(files, chosen)
    for one in sorted(files, key=lambda one: -worth[one.path] / (one.size_bytes + 1) ** 0.5):
        if one.path not in taken and worth[one.path] and one.size_bytes <= room:
            taken.add(one.path)
            room -= one.size_bytes
    elsewhere = frozenset().union(*(names for path, names in named.items() if path not in taken))
    return Demand([one for one in files if one.path in taken], elsewhere)


def _room(files: Sequence[SourceFile], chosen: Collection[str]) -> int:
    return OTHER_BYTES + sum(one.size_bytes for one in files if one.path in chosen)
