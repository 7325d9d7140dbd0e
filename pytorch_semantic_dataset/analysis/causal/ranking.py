"""Pick the few members worth naming, as an editor does: those used lately come first."""

from bisect import bisect_left
from collections import defaultdict
from heapq import nlargest
from itertools import islice

from .probes import Members
from .reader import Mention

LISTED = 8


class Recency:
    def __init__(self) -> None:
        self._clock = 0
        self._anywhere: dict[str, int] = {}
        self._by_receiver: dict[tuple[str | None, str], dict[str, int]] = defaultdict(dict)

    def note(self, mention: Mention) -> None:
        self._clock += 1
        if not mention.name.startswith("__"):  # every type has most of these
            self._anywhere[mention.name] = self._clock
        if mention.receiver:
            self._by_receiver[_key(mention.receiver, mention.owner)][mention.name] = self._clock

    def likeliest(self, receiver: str, owner: str | None, members: Members, typed: str = "") -> str:
        """Members that are longer than `typed` and begin with it.

        They are listed by name, so that the text changes less often than the ranks do.
        """

        def fits(name: str) -> bool:
            return name.startswith(typed) and name != typed and name not in chosen

        chosen: list[str] = []
        own = self._by_receiver.get(_key(receiver, owner), {})
        chosen += nlargest(LISTED, filter(fits, own), key=own.__getitem__)
        if len(chosen) < LISTED and members.names:
            familiar = filter(fits, self._anywhere.keys() & members.names)
            chosen += nlargest(LISTED - len(chosen), familiar, key=self._anywhere.__getitem__)
        # The first few of hundreds of names would say nothing.
        if len(chosen) < LISTED and (typed or len(members.public) <= 3 * LISTED):
            at = bisect_left(members.public, typed)
            chosen += list(
                islice(filter(fits, members.public[at : at + 3 * LISTED]), LISTED - len(chosen))
            )
        return " ".join(f".{name}" for name in sorted(chosen))


def _key(receiver: str, owner: str | None) -> tuple[str | None, str]:
    return (owner if receiver.partition(".")[0] in ("self", "cls") else None), receiver
