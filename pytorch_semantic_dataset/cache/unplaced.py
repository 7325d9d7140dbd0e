"""Declarations that are yet to move to the modules that they name, in place of `local_cache`."""

from collections.abc import Collection
from pathlib import Path

from ..digests import file_digest, value_digest
from .folder import DIGEST, Form, Kind, files_like
from .tables import Table

# python/reach/saved_mentions.py: Table(IMPORTS, "mentions", Mentions, code=[__name__])
IMPORTS = Kind("imports", "what each file imports")
_MENTIONS = Table(IMPORTS, None, bytes, code=())

# python/packages/wheels.py, and the resolutions in uv.py
_UV_FILES = r"CACHEDIR\.TAG|\.gitignore|\.lock|(?:[a-z-]+-v\d+|\.tmp\w+)/.+"
WHEELS = Kind(
    "wheels",
    "downloaded wheels and versions",
    Form(r"[\w.-]+-v?\d[\w.!+-]*", files_like(r"[0-9a-f]{64}\.whl|download\.lock")),
    Form("uv-metadata", files_like(_UV_FILES), has_links=True),
    is_download=True,
)
_PINS = Table(WHEELS, "pins", str, code=())
_RESOLUTIONS: Table[dict[str, str] | None] = Table(
    WHEELS, "resolutions", dict[str, str] | None, code=()
)

# sources/git.py
_GIT_FILES = (
    "[A-Z_]*HEAD|config|description|index|packed-refs|shallow"
    "|(?:hooks|info|logs|objects|refs|reftable)/.+"
)
_COMMITS = Kind(
    "commits",
    "downloaded git commits",
    Form("[0-9a-f]{40}", files_like(_GIT_FILES)),
    is_download=True,
)


# files/location.py
def _is_copy_from_store(entry: Path, files: Collection[str]) -> bool:
    """Return whether a folder holds the download that it is named after. Shards are too large to hash."""
    is_shard = files_like(r"[a-z]+-\d{5,}-[0-9a-f]{16}\.(?:parquet|npy)")
    return all(
        file in (".lock", ".download")
        or is_shard(entry, [file])
        or value_digest(file_digest(entry / file)).startswith(entry.name)
        for file in files
    )


_STORES = Kind(
    "stores", "files of stores at a URL", Form(DIGEST, _is_copy_from_store), is_download=True
)

# Their modules must not import torch, as `windows` does, or `semantic-dataset cache` waits for it.
# packing/index.py: Table(..., "index", ShardIndex, code=[__name__]).open(on_fault=warning.give)
_INDEXES = Table(Kind("packing", "indexes of packed shards"), "index", bytes, code=())

# packing/token_cache.py
_TOKENS = Kind(
    "tokens",
    "decoded tokens of packed shards",
    Form(r"[0-9a-f]{64}\.tokens", lambda entry, files: True, is_folder=False),
)
