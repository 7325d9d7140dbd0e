"""Find the secrets and e-mail addresses of many texts, in batches and through the cache.

A secret is told by the name that it is given, or by the form of a known key.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import starmap
from typing import TypeVar

from ..cache.folder import Kind
from ..cache.tables import Table
from ..processes.batching import batched_by_size
from ..python.syntax.strings_and_comments import Literals
from .emails import find_emails
from .kingfisher import known_keys
from .matches import SECRET, Match, without_overlaps
from .promises import promising_names
from .secrets_in_code import secrets_in_code
from .secrets_in_text import secrets_in_joined_strings, secrets_in_text

Key = TypeVar("Key")

# The packages whose versions decide what is found.
SCANNERS = ("kingfisher-bin", "tree-sitter", "tree-sitter-python")
SCANS = Kind("scans", "where secrets and addresses are")

_MATCHES = Table(SCANS, "texts", list[Match], code=[__name__], libraries=SCANNERS)
_CHARACTERS_AT_ONCE = 2**23
# Kingfisher reports either half of an AWS credential only if it finds the other half nearby.
_AWS_KEY_ID = re.compile(r"A(?:KIA|SIA|BIA|CCA)[0-9A-Z]{16}\b(?<!EXAMPLE)")


def scan(
    texts: Iterable[tuple[Key, str]], *, is_code: bool = True
) -> Iterator[tuple[Key, str, list[Match]]]:
    """Yield each key and text, with the text's matches. These are in order, and do not overlap.

    The cache holds only where the matches are, and never their values.
    """
    table = _MATCHES.open()
    for batch in batched_by_size(texts, lambda item: len(item[1]), _CHARACTERS_AT_ONCE):
        digests = [hashlib.sha256(f"{is_code}{text}".encode()).digest() for _, text in batch]
        by_digest = {digest: text for digest, (_, text) in zip(digests, batch, strict=True)}
        matches = table.cached_many(by_digest, partial(_find_matches, is_code=is_code))
        for (key, text), digest in zip(batch, digests, strict=True):
            yield key, text, matches[digest]


def _find_matches(texts: list[str], is_code: bool) -> Iterator[list[Match]]:
    for text, secrets in zip(texts, find_secrets(texts, is_code=is_code), strict=True):
        yield without_overlaps([*secrets, *find_emails(text, is_code=is_code)])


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
