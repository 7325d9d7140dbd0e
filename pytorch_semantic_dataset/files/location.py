"""Where a store or another output lies: in a folder, or behind an fsspec URL."""

import hashlib
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock

from ..cache.folder import DIGEST, Form, Kind, files_like, unusable_cache
from ..credentials import cause_to_show, has_unescaped_password, split_query, without_credentials
from ..digests import file_digest, value_digest
from ..errors import OptionError, SemanticDatasetError, StoreError, first_line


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


class UnreachableError(StoreError):
    """A request failed, which says nothing about what the URL holds."""


@dataclass(frozen=True)
class Url:
    """A file or folder behind an fsspec URL, with transfers and the few `Path` methods a store needs.

    It holds no connection, so it can be pickled and used after a fork. It is shown without its
    credentials, and any request that fails raises UnreachableError.

    Attributes:
        address: The URL without its query.
        query: The query, with its "?". A signed URL needs it after the name of each file.
    """

    address: str
    query: str = ""

    def __str__(self) -> str:
        return without_credentials(self.address)

    def __repr__(self) -> str:
        return f"Url({str(self)!r})"

    def __truediv__(self, name: str) -> "Url":
        return Url(f"{self.address}/{name}", self.query) if name else self

    @property
    def is_in_hub_repo(self) -> bool:
        """Whether this lies in a repo of the Hugging Face Hub, where every change is a commit."""
        return self.address.startswith("hf://") and not self.address.startswith("hf://buckets/")

    def is_file(self) -> bool:
        with self.opened() as (system, path):
            # fsspec's own `isfile` would also say no when the request is refused.
            try:
                return bool(system.info(path)["type"] == "file")
            except FileNotFoundError:
                return False

    def size(self) -> int:
        with self.opened() as (system, path):
            return int(system.size(path))

    def digest(self) -> str:
        """Return the file's SHA-256, for which all of it is read."""
        with self.opened() as (system, path), system.open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def read_bytes(self) -> bytes:
        with self.opened() as (system, path):
            return bytes(system.cat_file(path))

    def write_bytes(self, data: bytes) -> None:
        with self.opened(to_write=True) as (system, path):
            system.pipe_file(path, data)

    def upload(self, file: Path) -> None:
        with self.opened(to_write=True) as (system, path):
            system.put_file(str(file), path)

    def move(self, target: "Url") -> None:
        with target.opened(to_write=True) as (_, new_path), self.opened() as (system, path):
            # fsspec's general `mv` would read both paths as globs.
            try:
                system.cp_file(path, new_path)
            except NotImplementedError:
                # A file system that cannot copy, such as SFTP, has a `mv` of its own, which renames.
                system.mv(path, new_path)
            else:
                system.rm_file(path)

    def cached_copy(self, sha256: str, *, anew: bool = False) -> Path | None:
        """Return a copy of this file in the cache, which is downloaded if need be, or else if `anew`.

        Return None if the file is missing, or its content does not have this digest.
        """
        folder = _STORES.folder(value_digest(sha256)[:32])
        copy = folder / self.address.rpartition("/")[2]
        download = folder / ".download"
        try:
            # Ranks and workers all want the same files at once.
            with FileLock(folder / ".lock"):
                if not anew and copy.is_file() and file_digest(copy) == sha256:
                    return copy
                if not self.is_file():
                    return None
                with self.opened() as (system, path):
                    system.get_file(path, str(download))
                return download.replace(copy) if file_digest(download) == sha256 else None
        except OSError as error:
            raise unusable_cache(folder, error) from error

    def names(self) -> set[str]:
        """Return the relative path of every file below this. A file gives one empty name."""
        with self.opened() as (system, path):
            files = (found for found in system.find(path) if not found.endswith("/"))
            return {file.removeprefix(path).lstrip("/") for file in files}

    def remove(self, names: Iterable[str]) -> None:
        """Remove the files that have these paths below this."""
        for name in names:
            with (self / name).opened() as (system, path):
                system.rm_file(path)

    @contextmanager
    def opened(self, *, to_write: bool = False) -> Iterator[tuple[Any, str]]:
        """Yield fsspec's file system and this path in it. Any error becomes an UnreachableError."""
        url = self.address + self.query
        try:
            system, path = _fsspec().url_to_fs(url)
            # Other machines write here too, so no earlier listing can be trusted.
            system.invalidate_cache()
            # Object stores have no folders, and would make a bucket of a mistyped name.
            if to_write and not system.async_impl:
                system.makedirs(path.rpartition("/")[0], exist_ok=True)
            yield system, path
        except UnreachableError:
            raise
        except (ImportError, ValueError) as error:
            raise UnreachableError(
                f"Cannot open {self} ({self._cause(error)}). Check the URL, and install fsspec's package "
                "for its kind; for S3 that is this package's extra `s3`."
            ) from cause_to_show(error, url)
        except Exception as error:
            # Each file system has errors of its own.
            raise UnreachableError(
                f"Cannot use {self} ({self._cause(error)}). Check the URL, the network and the credentials."
            ) from cause_to_show(error, url)

    def _cause(self, error: Exception) -> str:
        """Return the first line of a client's error, without this URL's credentials."""
        # Clients also repeat a URL without its scheme, where `without_credentials` cannot find it.
        private = self.address.partition("://")[2]
        public = str(self).partition("://")[2]
        message = first_line(error).replace(self.query, "").replace(private, public)
        return without_credentials(message)


Location = Path | Url


@cache
def _fsspec() -> Any:
    """Import fsspec on first use, and make it safe to use after a fork."""
    import fsspec.asyn

    # Its event loop runs in a thread, for which a DataLoader's worker would wait for ever.
    os.register_at_fork(after_in_child=fsspec.asyn.reset_lock)
    return fsspec


def is_url(text: str) -> bool:
    """Return whether the text begins with a scheme, or with a chain of them as fsspec writes it."""
    return bool(re.match(r"[\w+:-]+://", text))


def is_git_folder(repository: str) -> bool:
    """Return whether git would take this for a local path: no colon stands before its first slash."""
    return ":" not in repository.partition("/")[0]


def locate(store: str | os.PathLike[str] | Url) -> Location:
    """Return the absolute path or the URL that a user's text names.

    Raises:
        OptionError: The text is a URL that has lost a slash to `pathlib`, or has an unescaped password.
        StoreError: The URL has nothing after its scheme.
    """
    if isinstance(store, Url):
        return store
    # These schemes name a local path. As in fsspec, escapes like %20 are not read.
    text = re.sub(r"^(?:file|local)://", "", os.fspath(store))
    if not is_url(text):
        _refuse_collapsed_url(text)
        return Path(text).expanduser().absolute()
    refuse_unescaped_password(text, OptionError)
    address, query = split_query(text)
    if not address.partition("://")[2].strip("/"):
        raise StoreError(f"{address} names no store. Write it like s3://BUCKET/NAME.")
    return Url(address.rstrip("/"), query)


def locate_on_disk(output: str | os.PathLike[str] | Url, command: str) -> Path:
    """Return the absolute path of an output. For a URL, raise an OptionError that names `command`."""
    location = locate(output)
    if isinstance(location, Url):
        raise OptionError(
            f"{command} cannot write to the URL {location}. Name a local path, and copy the result."
        )
    return location


def refuse_unescaped_password(url: str, error: type[SemanticDatasetError]) -> None:
    """Refuse a URL like `https://me:42/rest@host`, for which a client would send `/rest` to `me`."""
    if has_unescaped_password(url):
        raise error(
            f"The password of {url} seems to hold a /, ? or #. Write these as %2F, %3F and %23. "
            "If the URL has no password, write its @ as %40."
        )


def _refuse_collapsed_url(text: str) -> None:
    """Refuse `s3:/bucket`, which is what `Path` makes of a URL, and would make a folder `s3:`."""
    scheme, separator, _ = text.partition(":/")
    if separator and scheme in _fsspec().available_protocols() and not os.path.exists(f"{scheme}:"):
        raise OptionError(
            f"This path begins with {scheme}:/, like a URL that has lost a slash. "
            f"Give the URL as a string that begins with {scheme}://."
        )
