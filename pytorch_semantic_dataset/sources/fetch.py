"""Turn one source into a local folder or archive."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ..errors import SourceError
from .git import check_out, url_and_ref
from .programs import without_secrets
from .wheels import fetch_wheel, name_and_version

_FORMS = "a folder, a wheel, zip or tar file, pip:NAME==VERSION, or git+URL@REF"


@dataclass(frozen=True)
class Fetched:
    location: Path
    name: str  # safe to publish: no local folder and no password
    spec: str  # what fetches the same code again, from any working directory
    version: str | None = None


@contextmanager
def fetch(source: str) -> Iterator[Fetched]:
    if source.startswith("pip:"):
        yield Fetched(fetch_wheel(source), source, source, name_and_version(source)[1])
    elif source.startswith("git+"):
        with tempfile.TemporaryDirectory() as scratch:
            checkout = Path(scratch).resolve()
            commit = check_out(*url_and_ref(source), checkout)
            yield Fetched(checkout, name_of(source), f"{address_of(source)}@{commit}", commit)
    else:
        location = Path(address_of(source))
        if not os.path.exists(location):
            raise SourceError(
                f"The source {without_secrets(source)} does not exist. Give {_FORMS}."
            )
        yield Fetched(location, location.name, str(location))


def address_of(source: str) -> str:
    """Where a source comes from, the same for each of its spellings and commits."""
    if source.startswith("git+"):
        with suppress(SourceError):
            source = f"git+{url_and_ref(source)[0]}"
        return without_secrets(source)
    return source if source.startswith("pip:") else os.path.realpath(os.path.expanduser(source))


def name_of(source: str) -> str:
    if source.startswith("pip:"):
        return re.split(r"[\s@]", source)[0]
    name = re.split(r"/|:\S*@", address_of(source).rstrip("/"))[-1]
    return name.removesuffix(".git") if source.startswith("git+") else name
