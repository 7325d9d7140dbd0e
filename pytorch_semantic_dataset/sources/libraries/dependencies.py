"""Fetch the wheels that a source depends on, so that the analyzer can follow calls into them."""

import threading
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Generic, TypeVar

from packaging.utils import canonicalize_name

from ...errors import SourceError
from ...progress import logger
from ...python.packages.uv import Uv
from ...python.packages.versions import Choice, VersionChooser
from ...python.packages.wheels import PipSource, fetch_wheel, pin_requirement
from ...python.project.python_files import is_library_file
from ..read.entries import Entry, Skip
from ..read.metadata import METADATA_FILE, read_metadata
from ..read.reading import read_entries
from ..tree import Dependency, SourceTree
from .declarations import read_declarations
from .library import Library, open_library, with_libraries

T = TypeVar("T")

_REMEDY = "give an environment in which the packages are installed"


class _OncePerKey(Generic[T]):
    """A function whose results are kept, but not its errors.

    Unlike with `functools.cache`, a thread waits for another that is computing the same result.
    """

    def __init__(self, compute: Callable[[str], T]) -> None:
        self._compute = compute
        self._results: dict[str, T] = {}
        self._locks: dict[str, threading.Lock] = {}

    def __call__(self, key: str) -> T:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._results:
                self._results[key] = self._compute(key)
            return self._results[key]


class Libraries:
    """Opens each wheel once, however many sources depend on it. Threads may share an instance."""

    def __init__(self) -> None:
        self._newest = _OncePerKey(pin_requirement)
        self._wheel = _OncePerKey(lambda source: fetch_wheel(PipSource.parse(source)))
        self._requirements = _OncePerKey(lambda source: _requirements_of(self._wheel(source)))
        self._open = _OncePerKey(lambda source: _open_wheel(source, self._wheel(source)))
        self._uv = Uv()

    def attach(self, tree: SourceTree, pins: Iterable[Dependency]) -> SourceTree:
        """Return a tree with its dependencies, and theirs, in its layout.

        `pins` are what an earlier build was analysed with. Any other dependency that cannot be
        fetched gets a warning, and is listed in the tree's `missing_dependencies`.

        Raises:
            SourceError: A pinned wheel cannot be fetched, or now holds other code.
        """
        declared = read_declarations(tree)
        for problem in declared.problems:
            logger.warning(
                "Some dependencies of %s are unknown. %s. Mend that file, or %s.",
                tree.name, problem, _REMEDY,
            )  # fmt: skip
        if not (declared.needs or declared.projects or declared.problems):
            logger.warning(
                "%s declares no dependencies. Add a requirements.txt, or %s.", tree.name, _REMEDY
            )

        pinned = {}
        # The other pins are those of an environment.
        for pin in (pin for pin in pins if pin.name.startswith("pip:")):
            self._check_pin(pin, tree)
            wheel = PipSource.parse(pin.name)
            pinned[str(canonicalize_name(wheel.name))] = wheel.version
        chooser = VersionChooser(declared, self._newest, self._requirements, self._uv)
        choice = chooser.choose(pinned)
        _warn_of_conflicts(tree, choice)

        missing = {f"{need.project}{need.versions}": why for need, why in choice.missing.items()}
        libraries = []
        for project, version in sorted(choice.versions.items()):
            try:
                libraries.append(self._open(PipSource(project, version).address))
            except SourceError as error:
                missing[f"{project}=={version}"] = str(error).rstrip(".")
        for requirement, reason in missing.items():
            logger.warning(
                "Calls from %s into %s stay unresolved: %s. To see it, %s.",
                tree.name, requirement, reason, _REMEDY,
            )  # fmt: skip
        return with_libraries(tree, libraries, missing)

    def _check_pin(self, pin: Dependency, tree: SourceTree) -> None:
        try:
            if not self._open(pin.name).meets(pin):
                raise SourceError("Its wheel now holds other code.")
        except SourceError as error:
            raise SourceError(
                f"{tree.name} was analysed with {pin.name}. {error} A new store would choose anew."
            ) from error


def _warn_of_conflicts(tree: SourceTree, choice: Choice) -> None:
    for parent, need in choice.unmet():
        logger.warning(
            "%s is analysed with %s %s, although %s requires %s. To change that, make the "
            "requirements agree, or %s.",
            tree.name, need.project, choice.versions[need.project], parent or "it also", need, _REMEDY,
        )  # fmt: skip


def _requirements_of(wheel: Path) -> tuple[str, ...]:
    try:
        with zipfile.ZipFile(wheel) as archive:
            paths = filter(METADATA_FILE.fullmatch, archive.namelist())
            texts = {path: archive.read(path).decode(errors="replace") for path in paths}
    except (zipfile.BadZipFile, zlib.error) as error:
        raise SourceError(f"its wheel is damaged ({error})") from error
    return read_metadata(wheel.parent.name, texts).requirements


def _open_wheel(source: str, wheel: Path) -> Library:
    def read() -> Iterator[Entry | Skip]:
        return chain(read_entries(wheel), _markers_in(wheel))

    # The cache names a wheel by its digest.
    return open_library(source, wheel.name, read)


def _markers_in(wheel: Path) -> Iterator[Entry]:
    with zipfile.ZipFile(wheel) as archive:
        for path in archive.namelist():
            if path.endswith("/py.typed") and is_library_file(path) and ".." not in path:
                yield Entry(path, archive.read(path))
