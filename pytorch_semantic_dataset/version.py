"""The release number, and digests of the code that shapes cached results."""

import hashlib
from functools import cache
from pathlib import Path

__version__ = "0.1.0"


@cache
def code_digest(*subpackages: str) -> str:
    """Digest the named subpackages, or all of the package, so that an edit outdates caches."""
    package = Path(__file__).parent
    digest = hashlib.sha256()
    for folder in subpackages or ("",):
        for path in sorted((package / folder).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()
