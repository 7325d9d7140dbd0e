"""The user's own package index, as pip's configuration files and variables give it."""

import ast
import netrc
import os
import ssl
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote, urlsplit

from ...cache.folder import Form, Kind, files_like
from ...cache.scratch import scratch_folder
from ...credentials import without_credentials

_UV_FILES = r"CACHEDIR\.TAG|\.gitignore|\.lock|(?:[a-z-]+-v\d+|\.tmp\w+)/.+"
UV_FOLDER = "uv-metadata"
WHEELS = Kind(
    "wheels",
    "downloaded wheels and versions",
    Form(r"[\w.-]+-v?\d[\w.!+-]*", files_like(r"[0-9a-f]{64}\.whl|download\.lock")),
    Form(UV_FOLDER, files_like(_UV_FILES), has_links=True),
    is_download=True,
)
_URL_SETTINGS = ("index-url", "extra-index-url", "find-links")
# The list of most wheels' files fits in one block.
_BLOCK_BYTES = 2**16


class Index:
    """pip's settings, which are read when they are first needed."""

    @cached_property
    def settings(self) -> dict[str, str]:
        """The settings that `pip download` takes from pip's files and variables."""
        listing = _python("-m", "pip", "config", "list")
        settings = {}
        for section in ("global.", "download.", ":env:."):
            for line in listing.splitlines():
                if line.startswith(section):
                    name, _, quoted = line.removeprefix(section).partition("=")
                    if value := ast.literal_eval(quoted):
                        settings[name] = value
        return settings

    @property
    def public_settings(self) -> dict[str, str] | None:
        """The settings that say where packages come from, or None if that takes a login or a local folder.

        Machines with equal ones get the same packages.
        """
        has_login = "client-cert" in self.settings or "keyring-provider" in self.settings
        if has_login or not all(map(_is_public, self._urls)):
            return None
        return {name: self.settings.get(name, "") for name in (*_URL_SETTINGS, "no-index")}

    def includes(self, url: str) -> bool:
        """Return whether an index that a source names is one of the user's, or the public one."""
        try:
            host, path = _place(url)
        except ValueError:
            return False
        # The public index's older address lies in Python's own domain.
        is_public = host.replace(".python.", ".") == _public_host()
        return bool(url) and (is_public or (host, path) in map(_place, self._urls))

    def open(self, url: str) -> IO[bytes]:
        """Open one of the index's files. Only the parts that are read are downloaded.

        Raises:
            OSError: The file cannot be had.
            ValueError: Its server cannot send parts of it. Reading may raise either error too.
        """
        parts = urlsplit(url)
        if parts.scheme == "file":
            return Path(unquote(parts.path)).open("rb")
        from fsspec.implementations.http import HTTPFileSystem

        for own in map(urlsplit, self._urls):
            if (own.scheme, own.netloc.rpartition("@")[2]) == (parts.scheme, parts.netloc):
                # With the index's password, if it has one.
                url = parts._replace(netloc=own.netloc).geturl()
        server = HTTPFileSystem(client_kwargs={"trust_env": True}, encoded=True)
        file: IO[bytes] = server.open(url, block_size=_BLOCK_BYTES, **self._connection)
        return file

    @property
    def _urls(self) -> list[str]:
        return " ".join(self.settings.get(name, "") for name in _URL_SETTINGS).split()

    @cached_property
    def _connection(self) -> dict[str, Any]:
        context = ssl.create_default_context(cafile=self.settings.get("cert"))
        if "client-cert" in self.settings:
            context.load_cert_chain(self.settings["client-cert"])
        return {"ssl": context, "proxy": self.settings.get("proxy")}


def run(
    command: list[str], folder: Path, environment: Mapping[str, str]
) -> subprocess.CompletedProcess[str]:
    """Run pip or uv in a folder of our own, and return what it wrote."""
    return subprocess.run(
        command,
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )


def _python(*arguments: str) -> str:
    environment = os.environ | {"PIP_QUIET": "0", "PIP_VERBOSE": "0"}
    with scratch_folder() as folder:
        return run([sys.executable, *arguments], folder, environment).stdout


@cache
def _public_host() -> str | None:
    """Return the host of pip's default index. Importing pip here would change the caller's logging."""
    code = "from pip._internal.models.index import PyPI; print(PyPI.netloc)"
    return _python("-c", code).strip() or None


def _is_public(url: str) -> bool:
    if not url.startswith(("http://", "https://")) or without_credentials(url) != url:
        return False
    with suppress(OSError, ValueError, netrc.NetrcParseError):
        return not netrc.netrc(os.environ.get("NETRC")).authenticators(urlsplit(url).hostname or "")
    return True


def _place(url: str) -> tuple[str, str]:
    """Return the host and the path of a URL, which are the same however it is written."""
    parts = urlsplit(url)
    return parts.netloc.rpartition("@")[2].lower(), parts.path.rstrip("/")
