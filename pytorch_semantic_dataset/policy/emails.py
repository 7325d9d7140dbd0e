"""Find e-mail addresses, and tell them from matrix products, accounts in URLs and made-up ones."""

import re
from collections.abc import Iterator

from ..python.syntax.strings_and_comments import Literals
from .matches import EMAIL, Match

# The search begins at the "@", which is many times quicker than trying every word.
_DOMAIN = re.compile(r"@((?:[^\W_][\w-]*\.)+)([a-z]{2,24})(?![\w-]|\.\w)", re.IGNORECASE)
# With any other ending, `q@k.shape` or `query@keys.to(device)` is as likely to be a product.
_USUAL_ENDINGS = ("com", "org", "net", "edu", "gov")
_LONGEST_OPERAND = 2
# It does not begin in the middle of an escape such as `\n`, or of a format such as `%s`.
_LOCAL_PART = re.compile(r"(?<![\\%])\w[\w.+-]{0,63}\Z")
_LONGEST_LOCAL_PART = 64
_IN_URL = re.compile(r"""://[^\s/"'<>,]*\Z""")
_NOT_A_PERSON = re.compile(
    r"(?:git|hg)@.*|.*[@.]example\.\w+|.*@(?:self|np|torch)\..*|.*\.(?:py|js|mT|png|jpe?g|gif|svg|json|service)",
    re.IGNORECASE,
)


def find_emails(text: str, *, is_code: bool = True) -> list[Match]:
    """Return the addresses in a text. In code, only those in strings and comments count."""
    found = list(_candidates(text))
    if not (found and is_code):
        return found
    literals = Literals(text)
    return [match for match in found if literals.is_text(match.start, match.end)]


def _candidates(text: str) -> Iterator[Match]:
    for domain in _DOMAIN.finditer(text):
        at = domain.start()
        local = _LOCAL_PART.search(text, max(0, at - _LONGEST_LOCAL_PART), at)
        if local is None or _IN_URL.search(text, max(0, at - 4 * _LONGEST_LOCAL_PART), at):
            continue
        is_operand = (
            len(domain[1]) - len(".") <= _LONGEST_OPERAND and len(local[0]) <= _LONGEST_OPERAND
        )
        is_like_code = is_operand or text.startswith("(", domain.end())
        if is_like_code and domain[2].lower() not in _USUAL_ENDINGS:
            continue
        if not _NOT_A_PERSON.fullmatch(text, local.start(), domain.end()):
            yield Match(local.start(), domain.end(), EMAIL)
