"""Pick the few members that a cursor context names. As in an editor, recent ones come first.

The ranking is told of each mention as the scanner passes it, so it knows nothing beyond the cursor.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Set
from itertools import islice

from .known import Members
from .scanner import Mention

# The most names in any list of a cursor context.
MAX_LISTED = 8
# The first few of hundreds of names would say nothing, so only a type with at most this many
# public members has its list filled up from the start of the alphabet.
_FEW_MEMBERS = 3 * MAX_LISTED
_INDEXED_LETTERS = 8


class _RecentNames:
    """When each name was last used, by prefix, so that a look-up need not pass over all names."""

    def __init__(self) -> None:
        self._by_prefix: dict[str, dict[str, int]] = defaultdict(dict)

    def note(self, name: str, time: int) -> None:
        for length in range(min(len(name), _INDEXED_LETTERS) + 1):
            times = self._by_prefix[name[:length]]
            # Taking the name out first moves it to the end.
            times.pop(name, None)
            times[name] = time

    def like(self, typed: str) -> dict[str, int]:
        """Return the time of each name that may begin with `typed`, with the latest last."""
        return self._by_prefix.get(typed[:_INDEXED_LETTERS], {})


class MemberRanking:
    """Ranks members by the mentions that it has been told of so far."""

    def __init__(self) -> None:
        self._clock = 0
        self._anywhere = _RecentNames()
        self._by_receiver: dict[tuple[str | None, str], _RecentNames] = defaultdict(_RecentNames)

    def note(self, mention: Mention) -> None:
        """Make this the most recent mention."""
        self._clock += 1
        # Every type has most of the special methods, so their use elsewhere says nothing.
        if not mention.name.startswith("__"):
            self._anywhere.note(mention.name, self._clock)
        if mention.receiver:
            key = _receiver_key(mention.receiver, mention.point.owner)
            self._by_receiver[key].note(mention.name, self._clock)

    def likeliest(self, receiver: str, owner: str | None, members: Members, typed: str = "") -> str:
        """Return up to MAX_LISTED members that continue `typed`, in the form ".power .start".

        First choice are the names last used on this very receiver, even if the analyzer does not
        know them. Next are the members last used anywhere, and then others by the alphabet. The
        result is sorted by name, so that the text changes less often than the ranks do.
        """
        on_receiver = self._by_receiver.get(_receiver_key(receiver, owner))
        if on_receiver is None and not members.names:
            return ""
        chosen: list[str] = []

        def fits(name: str) -> bool:
            return name.startswith(typed) and name != typed and name not in chosen

        if on_receiver:
            chosen += list(islice(filter(fits, reversed(on_receiver.like(typed))), MAX_LISTED))
        if len(chosen) < MAX_LISTED:
            chosen += self._used_anywhere(members, typed, fits, MAX_LISTED - len(chosen))
        if len(chosen) < MAX_LISTED and (typed or len(members.public) <= _FEW_MEMBERS):
            first = bisect_left(members.public, typed)
            by_alphabet = filter(fits, members.public[first : first + _FEW_MEMBERS])
            chosen += list(islice(by_alphabet, MAX_LISTED - len(chosen)))
        return f".{' .'.join(sorted(chosen))}" if chosen else ""

    def _used_anywhere(
        self, members: Members, typed: str, fits: Callable[[str], bool], count: int
    ) -> list[str]:
        """Return the `count` members that fit and were mentioned last, on whatever receiver."""
        if not members.names:
            return []
        times = self._anywhere.like(typed)
        # Either can hold thousands of names. Each form passes over the collection on its right.
        used: Set[str]
        if len(times) < len(members.names):
            used = members.names.intersection(times)
        else:
            used = times.keys() & members.names
        latest_first = sorted(used, key=times.__getitem__, reverse=True)
        return list(islice(filter(fits, latest_first), count))


def _receiver_key(receiver: str, owner: str | None) -> tuple[str | None, str]:
    """Return what identifies a receiver. `self` and `cls` are other things in each class."""
    depends_on_class = receiver.partition(".")[0] in ("self", "cls")
    return (owner if depends_on_class else None), receiver
