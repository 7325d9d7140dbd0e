"""Find e-mail addresses, and tell them from matrix products, accounts in URLs and made-up ones."""

import re
from bisect import bisect
from collections.abc import Iterator

from ..literals import STRING_OR_COMMENT
from .matches import EMAIL, Match

# Any two letters may be a country's domain. Longer endings are listed, since `a@b.shape` is code.
_ENDINGS = (
    "[a-z]{2}|com|org|net|edu|gov|mil|int|info|biz|name|pro|dev|app|xyz|tech|email|cloud|online|site"
    "|space|team|club|blog|page|science|software|systems|studio|digital|agency|company|group|ninja"
    "|codes|works|world|zone|live|life|eus|cat|berlin|google"
)
# The search begins at the "@", which is many times quicker than trying every word.
_DOMAIN = re.compile(rf"@((?:[^\W_][\w-]*\.)+(?:{_ENDINGS}))(?![\w(-]|\.\w)", re.IGNORECASE)
# It does not begin in the middle of an escape such as `\n`, or of a format such as `%s`.
_LOCAL_PART = re.compile(r"(?<![\\%])\w[\w.+-]{0,63}\Z")
_LONGEST_LOCAL_PART = 64
_IN_URL = re.compile(r"""://[^\s/"'<>]*\Z""")
_NOT_A_PERSON = re.compile(
    r"(?:git|hg)@.*|.*[@.]example\.\w+|.*@(?:self|np|torch)\..*|.*\.(?:py|so|js|md|mT)",
    re.IGNORECASE,
)


def find_emails(text: str, *, is_code: bool = True) -> list[Match]:
    """Return the addresses in a text. In code, only those in strings and comments count."""
    found = list(_candidates(text))
    if not (found and is_code):
        return found
    edges = [edge for literal in STRING_OR_COMMENT.finditer(text) for edge in literal.span()]
    return [match for match in found if bisect(edges, match.start) % 2]


def _candidates(text: str) -> Iterator[Match]:
    for domain in _DOMAIN.finditer(text):
        at = domain.start()
        local = _LOCAL_PART.search(text, max(0, at - _LONGEST_LOCAL_PART), at)
        if local is None or _IN_URL.search(text, max(0, at - 4 * _LONGEST_LOCAL_PART), at):
            continue
        if not _NOT_A_PERSON.fullmatch(text, local.start(), domain.end()):
            yield Match(local.start(), domain.end(), EMAIL)
