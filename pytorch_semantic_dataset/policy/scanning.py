"""Find the secrets and e-mail addresses of many texts, in batches and through the cache."""

import hashlib
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from typing import TypeVar

import msgspec

from ..cache.tables import local_cache
from ..digests import value_digest
from ..processes.batching import batched_by_size
from ..version import code_digest
from .emails import find_emails
from .matches import Match, without_overlaps
from .secrets import find_secrets

Key = TypeVar("Key")

# The packages whose versions decide what is found.
SCANNERS = ("kingfisher-bin", "tree-sitter", "tree-sitter-python")

_CHARACTERS_AT_ONCE = 2**23


def scan(
    texts: Iterable[tuple[Key, str]], *, is_code: bool = True
) -> Iterator[tuple[Key, str, list[Match]]]:
    """Yield each key and text, with the text's matches. These are in order, and do not overlap.

    The cache holds only where the matches are, and never their values.
    """
    cache = local_cache("scans", scans_table_name())
    for batch in batched_by_size(texts, lambda item: len(item[1]), _CHARACTERS_AT_ONCE):
        digests = [hashlib.sha256(f"{is_code}{text}".encode()).digest() for _, text in batch]
        known = cache.get(digests)
        new = {one: text for one, (_, text) in zip(digests, batch, strict=True) if one not in known}
        if new:
            found = find_secrets(list(new.values()), is_code=is_code)
            for digest, secrets in zip(new, found, strict=True):
                matches = without_overlaps([*secrets, *find_emails(new[digest], is_code=is_code)])
                known[digest] = msgspec.msgpack.encode(matches)
            cache.put({digest: known[digest] for digest in new})
        for (key, text), digest in zip(batch, digests, strict=True):
            yield key, text, msgspec.msgpack.decode(known[digest], type=list[Match])


def scans_table_name() -> str:
    return value_digest(code_digest("policy"), list(map(version, SCANNERS)))[:32]
