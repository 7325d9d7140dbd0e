"""Make a library of a release from the user's index."""

import threading
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from packaging.utils import canonicalize_name

from ...errors import SourceError
from ...python.packages.installed import read_installed, site_folders
from ...python.packages.uv import NoWheelError, Uv
from ...python.packages.wheels import PipSource, fetch_wheel
from ...python.project.python_files import is_library_file
from ..read.entries import Entry, Skip
from ..read.reading import read_entries
from ..tree import Dependency
from .library import Library, installed_entries, open_library

_Reader = Callable[[PipSource], Iterator[Entry | Skip]]


class FetchedLibraries:
    """Opens each release once. A thread waits for another that is opening the same one."""

    def __init__(self, uv: Uv) -> None:
        self._uv = uv
        self._opened: dict[tuple[PipSource, str], Library] = {}
        self._locks: dict[PipSource, threading.Lock] = {}

    def open(self, release: PipSource) -> Library:
        """Return a release as uv installs it, or else as its wheel holds it.

        Raises:
            SourceError: It cannot be fetched.
        """
        return self._open(release, "installed", self._installed_files)

    def open_pinned(self, pin: Dependency) -> Library:
        """Return the library that a store has pinned.

        Stores up to release 0.7.0 pin the files as the wheel holds them. Its scripts are among those,
        so a digest cannot be converted, and the wheel is read if the installed files give another.

        Raises:
            SourceError: It cannot be fetched, or now holds other code.
        """
        release = PipSource.parse(pin.name)
        library = self.open(release)
        if not library.meets(pin):
            library = self._open(release, "packed", _packed_files)
        if not library.meets(pin):
            raise SourceError("Its wheel now holds other code.")
        return library

    def _open(self, release: PipSource, form: str, read: _Reader) -> Library:
        with self._locks.setdefault(release, threading.Lock()):
            if (release, form) not in self._opened:
                library = open_library(release.address, form, lambda: read(release))
                self._opened[release, form] = library
            return self._opened[release, form]

    def _installed_files(self, release: PipSource) -> Iterator[Entry | Skip]:
        with suppress(NoWheelError), self._uv.installed(release.name, release.version) as folder:
            distribution = read_installed(site_folders(folder))[canonicalize_name(release.name)]
            # Only these are the wheel's own: its `.pth` files may name any folder of this machine.
            distribution.unrecorded.clear()
            yield from installed_entries(release.address, distribution.files())
            return
        yield from _packed_files(release)


def _packed_files(release: PipSource) -> Iterator[Entry | Skip]:
    wheel = fetch_wheel(release, is_announced=False)
    yield from read_entries(wheel)
    yield from _markers_in(wheel)


def _markers_in(wheel: Path) -> Iterator[Entry]:
    with zipfile.ZipFile(wheel) as archive:
        for path in archive.namelist():
            if path.endswith("/py.typed") and is_library_file(path) and ".." not in path:
                yield Entry(path, archive.read(path))
