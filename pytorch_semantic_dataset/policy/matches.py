"""A piece of sensitive text, and the words that stand in for one."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from ..progress import counted

SECRET, EMAIL = "secret", "e-mail address"
SECRET_PLACEHOLDER = "REDACTED_SECRET"
EMAIL_PLACEHOLDER = "redacted@example.com"
# The rule that goes by a name alone. One that knows the service says more.
NAMED_SECRET = "named-secret"


class Match(NamedTuple):
    """Where a secret or an e-mail address stands in a text.

    Attributes:
        start: The offset of its first character.
        end: The offset after its last.
        kind: `SECRET` or `EMAIL`.
        rule: For a secret, the name of the rule that found it.
        gaps: The ranges within it that must stay, such as the quotes between two joined strings.
    """

    start: int
    end: int
    kind: str
    rule: str = ""
    gaps: tuple[tuple[int, int], ...] = ()

    @property
    def pieces(self) -> list[tuple[int, int]]:
        """The ranges to replace."""
        edges = [self.start, *(edge for gap in self.gaps for edge in gap), self.end]
        return list(zip(edges[::2], edges[1::2], strict=True))


def secret_in_pieces(pieces: Sequence[tuple[int, int]], rule: str) -> Match:
    """Return the match of a secret that stands in these ranges, which are in order."""
    gaps = tuple((one[1], other[0]) for one, other in pairwise(pieces))
    return Match(pieces[0][0], pieces[-1][1], SECRET, rule, gaps)


def without_overlaps(matches: Iterable[Match]) -> list[Match]:
    """Return matches in order. Those that overlap become one, which is a secret if any of them is."""
    merged: list[Match] = []
    for match in sorted(matches):
        if merged and match.start < merged[-1].end:
            merged[-1] = _united(merged[-1], match)
        else:
            merged.append(match)
    return merged


def _united(one: Match, other: Match) -> Match:
    pieces: list[tuple[int, int]] = []
    for start, end in sorted([*one.pieces, *other.pieces]):
        if pieces and start <= pieces[-1][1]:
            pieces[-1] = pieces[-1][0], max(pieces[-1][1], end)
        else:
            pieces.append((start, end))
    best = min(one, other, key=lambda match: (match.kind != SECRET, match.rule == NAMED_SECRET))
    return secret_in_pieces(pieces, best.rule)._replace(kind=best.kind)


def list_matches(counts: Mapping[str, int]) -> str:
    """Return counts by kind as text, like "1 secret and 2 e-mail addresses"."""
    addresses = counts.get(EMAIL, 0)
    ending = "" if addresses == 1 else "es"
    return f"{counted(counts.get(SECRET, 0), SECRET)} and {addresses:,} {EMAIL}{ending}"
