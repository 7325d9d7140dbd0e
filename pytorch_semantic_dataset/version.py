"""The release number, and digests of the code that shapes cached results."""

import hashlib
from functools import cache
from pathlib import Path

__version__ = "0.7.0"

PACKAGE_FOLDER = Path(__file__).parent


@cache
def code_digest(subpackage: str = "") -> str:
    """Digest a subpackage, or all of the package, so that an edit outdates cached results."""
    paths = sorted((PACKAGE_FOLDER / subpackage).rglob("*.py"))
    if not paths:
        raise ValueError(f"There is no subpackage {subpackage!r} to digest.")
    digest = hashlib.sha256()
    for path in paths:
        digest.update(f"{path.relative_to(PACKAGE_FOLDER).as_posix()}\0".encode())
        digest.update(path.read_bytes())
    return digest.hexdigest()
