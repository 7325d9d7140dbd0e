"""A piece of sensitive text, and the words that stand in for one."""

from collections.abc import Mapping
from typing import NamedTuple

from ..progress import counted

SECRET, EMAIL = "secret", "e-mail address"
SECRET_PLACEHOLDER = "REDACTED_SECRET"
EMAIL_PLACEHOLDER = "redacted@example.com"


class Match(NamedTuple):
    """Where a secret or an e-mail address stands in a text.

    Attributes:
        start: The offset of its first character.
        end: The offset after its last.
        kind: `SECRET` or `EMAIL`.
        rule: For a secret, the name of the rule that found it.
    """

    start: int
    end: int
    kind: str
    rule: str = ""


def list_matches(counts: Mapping[str, int]) -> str:
    """Return counts by kind as text, like "1 secret and 2 e-mail addresses"."""
    addresses = counts.get(EMAIL, 0)
    ending = "" if addresses == 1 else "es"
    return f"{counted(counts.get(SECRET, 0), SECRET)} and {addresses:,} {EMAIL}{ending}"
