"""Find keys, tokens and passwords: with Kingfisher, and with a few rules for what it passes over."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from .kingfisher import run_kingfisher
from .matches import SECRET, SECRET_PLACEHOLDER, Match

# Kingfisher reports either half of an AWS credential only if it finds the other half nearby.
_AWS_KEY_ID = re.compile(r"A(?:KIA|SIA|BIA|CCA)[0-9A-Z]{16}\b(?<!EXAMPLE)")
# A name that promises a secret, and the one word in quotes that it is given. Or a header's token.
_NAMED_VALUE = re.compile(
    r"""(?: (?:secret|passw(?:or)?d|pwd|token|(?:api|access|private|secret|auth|signing)[_-]?key)
            _?\d{0,2} ["']?\]? (?:\ ?:\ ?[\w|\ ]{1,20}?)? \ *[:=,] [\s(]{0,80} [bfru]{0,2} ["']
          | bearer\  )
    (?P<value>[^\s"'\\{}]{16,512}) (?:["']|\\n)""",
    re.VERBOSE,
)
_MADE_UP = re.compile(r"example|sample|dummy|fake|your|test|xxxx|1234|abcd|://", re.IGNORECASE)
# Names of models, paths and patterns are made of shorter parts.
_UNBROKEN_PART = re.compile(r"[^-_./\[\]]{12}")
_RUN_OF_ONE_CLASS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+")
# Random text changes between capitals, small letters and digits far more often than words do.
_LONGEST_MEAN_RUN = 3.5
_CAPITALISED_WORD = re.compile(r"[A-Z][a-z]{2,}")
_MOST_IN_WORDS = 0.65
# A value with one of these spans more than one piece of code or of a string, as a PEM block does.
_SYNTAX = re.compile(r"""[\s"'\\{}]""")
_ESCAPE_OR_LONG_WORD = re.compile(r"\\[nrt]|([\w-]{20,200})", re.ASCII)
_LONG_RUN = re.compile("[A-Za-z0-9]{16}")
_ESCAPE_OR_PIECE = re.compile(r"\\.|([A-Za-z0-9+/=]{16,})")


def find_secrets(texts: Sequence[str]) -> list[list[Match]]:
    """Return the secrets of each text, in no particular order."""
    found = [list(_by_own_rules(text)) for text in texts]
    for index, line, value, rule in run_kingfisher(list(map(_with_loose_words, texts))):
        if SECRET_PLACEHOLDER in value or not replaceable_parts(value):
            continue
        text = texts[index]
        *above, rest = text.split("\n", line - 1)
        is_loose_word = len(above) < line - 1
        if is_loose_word:
            starts = [place.start() for place in re.finditer(re.escape(value), text)]
        else:
            starts = [text.find(value, len(text) - len(rest))]
        found[index] += [Match(at, at + len(value), SECRET, rule) for at in starts if at >= 0]
    return found


def replaceable_parts(value: str) -> list[tuple[int, int]]:
    """Return the ranges of a secret that can give way to a plain word, and leave valid code."""
    if not _SYNTAX.search(value):
        return [(0, len(value))]
    return [piece.span() for piece in _ESCAPE_OR_PIECE.finditer(value) if piece[1]]


def looks_random(value: str) -> bool:
    """Return whether a value is more like a generated key than like words."""
    in_words = sum(map(len, _CAPITALISED_WORD.findall(value)))
    if not _UNBROKEN_PART.search(value) or in_words > _MOST_IN_WORDS * len(value):
        return False
    runs = _RUN_OF_ONE_CLASS.findall(value)
    has_digits_within = any(one.isdigit() and not other.isdigit() for one, other in pairwise(runs))
    is_mixed = has_digits_within or (value.isalpha() and not (value.islower() or value.isupper()))
    return is_mixed and sum(map(len, runs)) <= _LONGEST_MEAN_RUN * len(runs)


def _with_loose_words(text: str) -> str:
    """Return a text with each word that may be a key once more, in quotes, on lines after its end.

    Many of Kingfisher's rules want a quote or a space on either side, which a key in a URL or at the
    end of a sentence does not have.
    """
    words = (match[1] for match in _ESCAPE_OR_LONG_WORD.finditer(text) if match[1])
    loose = filter(_LONG_RUN.search, dict.fromkeys(words))
    return "\n".join([text, *(f'"{word}"' for word in loose)])


def _by_own_rules(text: str) -> Iterator[Match]:
    for key in _AWS_KEY_ID.finditer(text):
        yield Match(*key.span(), SECRET, "aws-access-key-id")
    # This lowers only ASCII letters, so that offsets stay. It is much quicker than ignoring case.
    for named in _NAMED_VALUE.finditer(text.encode().lower().decode()):
        start, end = named.span("value")
        if looks_random(text[start:end]) and not _MADE_UP.search(text, start, end):
            yield Match(start, end, SECRET, "named-secret")
