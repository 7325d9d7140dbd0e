"""The bytes in which a task's result leaves its worker and is cached: compressed JSON.

The format is private to one version of this subpackage, whose digest is part of the cache's name.
"""

import zlib
from typing import Any

import orjson


def encode_fields(result: object) -> bytes:
    """Return the fields of a dataclass as bytes. Each named tuple in it becomes a list."""
    return zlib.compress(orjson.dumps(result, default=list), level=1)


def decode_fields(data: bytes) -> dict[str, Any]:
    """Return the encoded fields by name, for the caller to make named tuples of the lists again."""
    fields: dict[str, Any] = orjson.loads(zlib.decompress(data))
    return fields
