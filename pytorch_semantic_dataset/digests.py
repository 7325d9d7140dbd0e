"""SHA-256 digests of files and of plain values, in hexadecimal."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

EMPTY_DIGEST = hashlib.sha256().hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digests_of(files: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    """Return each file's SHA-256, from the `files` of a staging area or a manifest."""
    return {name: entry["sha256"] for name, entry in files.items()}


def value_digest(*values: object) -> str:
    """Return the digest of values that JSON can hold. The order of a dict's keys does not count."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def list_digest(texts: Iterable[str]) -> str:
    """Return the `value_digest` of a list of texts, without holding them all."""
    digest = hashlib.sha256(b"[[")
    for number, text in enumerate(texts):
        digest.update(f"{', ' if number else ''}{json.dumps(text)}".encode())
    digest.update(b"]]")
    return digest.hexdigest()
