"""Find keys, tokens and passwords: by the names that they are given, and by the forms of known keys."""

import re
from collections.abc import Iterator, Sequence
from itertools import starmap

from ..python.syntax.strings_and_comments import Literals
from .kingfisher import known_keys
from .matches import SECRET, Match
from .promises import promising_names
from .secrets_in_code import secrets_in_code
from .secrets_in_text import secrets_in_joined_strings, secrets_in_text

# Kingfisher reports either half of an AWS credential only if it finds the other half nearby.
_AWS_KEY_ID = re.compile(r"A(?:KIA|SIA|BIA|CCA)[0-9A-Z]{16}\b(?<!EXAMPLE)")


def find_secrets(texts: Sequence[str], *, is_code: bool) -> list[list[Match]]:
    """Return the secrets of each text, in no particular order. They may overlap."""
    return [
        [*keys, *_by_own_rules(text, is_code)]
        for text, keys in zip(texts, known_keys(texts), strict=True)
    ]


def _by_own_rules(text: str, is_code: bool) -> Iterator[Match]:
    for key in _AWS_KEY_ID.finditer(text):
        yield Match(*key.span(), SECRET, "aws-access-key-id")
    names = list(promising_names(text))
    in_text = list(secrets_in_text(text, names))
    if not is_code:
        yield from in_text
        return
    if in_text := [*in_text, *secrets_in_joined_strings(text)]:
        literals = Literals(text)
        yield from (one for one in in_text if all(starmap(literals.is_text, one.pieces)))
    yield from secrets_in_code(text, names)
