"""Find the secrets and e-mail addresses of many texts, in batches and through the cache."""

import hashlib
from collections.abc import Iterable, Iterator
from functools import partial
from typing import TypeVar

from ..cache.folder import Kind
from ..cache.tables import Table
from ..processes.batching import batched_by_size
from .emails import find_emails
from .matches import Match, without_overlaps
from .secrets import find_secrets

Key = TypeVar("Key")

# The packages whose versions decide what is found.
SCANNERS = ("kingfisher-bin", "tree-sitter", "tree-sitter-python")
SCANS = Kind("scans", "where secrets and addresses are")

_MATCHES = Table(SCANS, "texts", list[Match], code=[__name__], libraries=SCANNERS)
_CHARACTERS_AT_ONCE = 2**23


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
