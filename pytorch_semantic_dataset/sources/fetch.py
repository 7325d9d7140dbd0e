"""Turn one source into a local folder or archive."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ..cache.scratch import scratch_folder
from ..credentials import without_credentials
from ..errors import SourceError
from ..files.location import is_url
from ..options import DATASET, ROWS
from ..python.packages.wheels import PipSource, fetch_wheel
from .git import GitSource, check_out
from .read.entries import unreadable_source

_FORMS = "a folder, a wheel, zip or tar file, pip:NAME==VERSION, git+URL@REF, or rows:PATH"


@dataclass(frozen=True)
class Fetched:
    """A source that is now on this machine.

    Attributes:
        location: Its folder, archive or Python file.
        name: A name that is safe to publish, with no local folder and no password in it.
        spec: What fetches the same code again, from any working directory.
        version: The version of a wheel, or the commit of a repository.
        repository: The whole checkout, if `location` is only a part of it.
        is_checkout: Whether git has just checked it out.
        is_repository: Whether it is one of the repositories in some rows. It then has no `location`.
    """

    location: Path
    name: str
    spec: str
    version: str | None = None
    repository: Path | None = None
    is_checkout: bool = False
    is_repository: bool = False

    @property
    def short_name(self) -> str:
        """Its name without that of a repository's owner."""
        return self.name.rstrip("/").rpartition("/")[2]


@contextmanager
def fetch(source: str) -> Iterator[Fetched]:
    """Yield a source as local files. A checkout of a repository is removed afterwards.

    Raises:
        SourceError: The source is not in a known form, does not exist, or cannot be fetched.
    """
    if source.startswith("pip:"):
        pin = PipSource.parse(source)
        yield Fetched(fetch_wheel(pin), pin.address, pin.spec, pin.version)
    elif source.startswith("git+"):
        git = GitSource.parse(source)
        with scratch_folder() as checkout:
            commit = check_out(git, checkout)
            folder = git.folder_in(checkout)
            repository = None if folder == checkout else checkout
            yield Fetched(
                folder, name_of(source), git.spec(commit), commit, repository, is_checkout=True
            )
    elif is_url(source):
        raise SourceError(
            f"The source {source} is a URL, which is not fetched. Download it and give the file, "
            "or write git+URL@REF for a repository, or rows:URL for Parquet or JSON Lines."
        )
    else:
        location = Path(address_of(source))
        try:
            location.stat()
        except (FileNotFoundError, NotADirectoryError):
            raise SourceError(f"The source {source} does not exist. Give {_FORMS}.") from None
        except OSError as error:
            raise unreadable_source(location, error) from error
        yield Fetched(location, location.name, str(location))


def address_of(source: str) -> str:
    """Return where a source comes from, without credentials, even if it is malformed.

    All the ways of writing one source give the same address, and so do all commits of a repository.
    """
    with suppress(SourceError):
        if source.startswith("git+"):
            return GitSource.parse(source).spec(commit=None)
        if source.startswith("pip:"):
            return PipSource.parse(source).address
    shown = without_credentials(source)
    if source.startswith(ROWS):
        return ROWS + address_of(shown.removeprefix(ROWS))
    if source.startswith(DATASET):
        return source
    if source.startswith(("git+", "pip:")) or is_url(source):
        return shown
    return os.path.realpath(os.path.expanduser(shown))


def name_of(source: str) -> str:
    """Return a short name that is safe to publish, also for a source that cannot be fetched."""
    address = address_of(source)
    if source.startswith(ROWS):
        return ROWS + name_of(source.removeprefix(ROWS))
    if source.startswith("pip:"):
        return "pip:" + re.split(r"[\s@:/]", address.removeprefix("pip:").strip())[0]
    if source.startswith("git+"):
        return re.split(r"/|#subdirectory=", address.rstrip("/"))[-1].removesuffix(".git")
    return address.rstrip("/").rpartition("/")[2]
