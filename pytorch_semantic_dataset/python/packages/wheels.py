"""Download single wheels from the user's package index with pip, and look into wheels."""

import os
import re
import subprocess
import sys
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email.parser import BytesHeaderParser
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

from filelock import FileLock
from packaging.requirements import InvalidRequirement, Requirement
from packaging.tags import Tag
from packaging.utils import parse_wheel_filename

from ...cache.file_digests import cached_file_digest
from ...cache.folder import unusable_cache
from ...cache.scratch import scratch_folder
from ...cache.tables import Table
from ...digests import file_digest
from ...errors import SourceError
from ...options import PYTORCH
from ...progress import announce
from .import_names import module_names
from .index import WHEELS, Index, run
from .requirements import WHEEL_PYTHONS
from .uv import ONLY_AN_SDIST, NoWheelError, Release, Uv

# The SHA-256 that the wheel of each of these sources must have.
PINNED_DIGESTS = {PYTORCH: "e76f9bcecc52b8ff711239a2f7547d5353df95878ab232f0773c1d95928b92f8"}

# The platforms and Python versions that pip is asked for, in turn. Being fixed, they give every host
# the same wheel, and for PyTorch the smallest. Stores pin what these give, so their order must stay.
_WHEEL_TARGETS = (
    ("macosx_14_0_arm64", "3.11"),
    ("manylinux_2_28_x86_64", "3.11"),
    ("manylinux2014_x86_64", "3.11"),
    ("macosx_14_0_arm64", "3.14"),
)
# uv does not list the wheels for these Pythons.
_OLD_PYTHONS = ("3.5", "2.7")
# These settings of pip guard the user's environment, which a download does not touch.
_OVERRIDES = {
    "PIP_CONSTRAINT": os.devnull,
    "PIP_REQUIRE_HASHES": "0",
    "PIP_REQUIRE_VIRTUALENV": "0",
}

_PYTHON_TAG = re.compile(r"([a-z]+)(\d)(\d*)")
# The platforms, in order of preference.
_PLATFORMS = (
    "any",
    "macosx.*(arm64|universal2)",
    "manylinux.*x86_64",
    "macosx.*",
    ".*linux.*",
    ".*",
)
_PREFERRED_MINOR = int(WHEEL_PYTHONS[0].partition(".")[2])


class Contents(NamedTuple):
    """A wheel's `module_names`, and its `Requires-Dist` lines."""

    modules: set[str]
    requirements: list[str]


_CONTENTS = Table(WHEELS, "contents", Contents, code=[__name__])


@dataclass(frozen=True)
class PipSource:
    """The parts of `pip:NAME[EXTRAS]==VERSION`."""

    name: str
    version: str
    extras: tuple[str, ...] = ()

    @classmethod
    def parse(cls, source: str) -> "PipSource":
        """Read a pinned requirement in any form that pip takes, or raise a SourceError."""

        def refusal(remedy: str) -> SourceError:
            return SourceError(f"Cannot read {source!r}. {remedy}, as in {PYTORCH}.")

        try:
            wanted = Requirement(source.removeprefix("pip:").strip())
        except InvalidRequirement:
            # That error is not chained, because it repeats the text with any password in it.
            raise refusal("Pin one version and give no option of pip") from None
        if wanted.marker:
            raise refusal("Leave out the marker, since a source is the same on every host")
        pins = list(wanted.specifier)
        if len(pins) != 1 or pins[0].operator != "==" or pins[0].version.endswith("*"):
            raise refusal("Pin one version with ==")
        return cls(wanted.name, pins[0].version, tuple(sorted(wanted.extras)))

    @property
    def address(self) -> str:
        """The source without its extras, which only add dependencies. It names the wheel."""
        return f"pip:{self.name}=={self.version}"

    @property
    def spec(self) -> str:
        """The whole source, in its normal form."""
        extras = f"[{','.join(self.extras)}]" if self.extras else ""
        return f"pip:{self.name}{extras}=={self.version}"


def fetch_wheel(source: PipSource, *, is_announced: bool = True) -> Path:
    """Return a source's wheel in the cache. It is downloaded unless a whole copy is there."""
    folder = _folder_of(source)
    with FileLock(folder / "download.lock"):
        for wheel in folder.glob("*.whl"):
            if cached_file_digest(wheel) == wheel.stem:
                return wheel
        if is_announced:
            announce(f"Downloading {source.address} ...")
        with _downloaded(source.address) as wheel:
            return _add_to_cache(wheel, source)


def contents_of(release: Release, index: Index) -> Contents:
    """Return what a release's wheel holds. It is only downloaded if its server cannot send parts.

    Raises:
        SourceError: The wheel cannot be fetched, or is damaged.
    """

    def read() -> Contents:
        # Many kinds of error can stop this, such as a password that only pip knows where to find.
        with suppress(Exception), index.open(release.urls[0]) as file:
            return _contents(file)
        wheel = fetch_wheel(PipSource(release.project, release.version), is_announced=False)
        try:
            return _contents(wheel)
        except (zipfile.BadZipFile, zlib.error) as error:
            raise SourceError(f"its wheel is damaged ({error})") from error

    return _CONTENTS.open().cached(release.file_names[0], read)


def _contents(wheel: Path | IO[bytes]) -> Contents:
    with zipfile.ZipFile(wheel) as archive:
        paths = archive.namelist()
        about = [path for path in paths if re.fullmatch(r"[^/]+\.dist-info/METADATA", path)]
        headers = BytesHeaderParser().parsebytes(archive.read(about[0]) if about else b"")
    return Contents(module_names(paths), list(map(str, headers.get_all("Requires-Dist", []))))


def _folder_of(source: PipSource) -> Path:
    return WHEELS.folder(f"{source.name}-{source.version}")


def _add_to_cache(wheel: Path, source: PipSource) -> Path:
    """Move a downloaded wheel into the cache, under the name of its digest, and return that path."""
    digest = file_digest(wheel)
    expected = PINNED_DIGESTS.get(source.address, digest)
    if digest != expected:
        raise SourceError(
            f"{wheel.name} has SHA-256 {digest}, but {expected} is expected. "
            "Check your package index, or give a wheel that you trust as the source."
        )
    return wheel.replace(_folder_of(source) / f"{digest}.whl")


@contextmanager
def _downloaded(source: str) -> Iterator[Path]:
    """Yield a source's wheel, newly downloaded into a scratch folder of the cache."""
    wheels = WHEELS.folder()
    try:
        with scratch_folder(wheels) as scratch:
            yield _download(source, scratch)
    except OSError as error:
        raise unusable_cache(wheels, error) from error


def _download(source: str, destination: Path) -> Path:
    """Download a source's wheel into an empty folder, and return it.

    The fixed targets are tried first, and then the best of the other wheels.
    """
    requirement = source.removeprefix("pip:")
    reasons: list[str] = []
    targets = _targets(requirement, reasons)
    # A pinned digest is that of the first target's wheel, so no other could be used.
    for target in islice(targets, 1 if source in PINNED_DIGESTS else None):
        result = _pip_download(requirement, destination, target)
        if not result.returncode:
            (wheel,) = destination.glob("*.whl")
            return wheel
        reasons.append(_cause(result.stderr))

    if ONLY_AN_SDIST in reasons:
        reason, remedy = ONLY_AN_SDIST, "Download that yourself, and give the file as the source."
    else:
        reason = reasons[0]
        remedy = "Check the name, the version and the network, or give a local copy as the source."
    raise NoWheelError(f"pip cannot download a wheel for {source}: {reason}. {remedy}", reason)


def _targets(requirement: str, reasons: list[str]) -> Iterator[tuple[str, ...]]:
    """Yield the flags of pip that may select a wheel. If uv finds none, `reasons` is told why."""
    first, *others = [("--platform", one, "--python-version", its) for one, its in _WHEEL_TARGETS]
    yield first
    try:
        file_names = Uv().newest(requirement).file_names
    except NoWheelError as error:
        reasons.append(error.reason)
        for python in _OLD_PYTHONS:
            yield ("--platform", "manylinux1_x86_64", "--python-version", python)
    except SourceError:
        # pip passes over an index that is down, where uv fails.
        yield from others
    else:
        yield from others
        yield _target_of_best_wheel(file_names)


def _pip_download(
    requirement: str, destination: Path, target: tuple[str, ...]
) -> subprocess.CompletedProcess[str]:
    """Run `pip download` for one wheel. `target` holds the flags that choose its platform."""
    command = [sys.executable, "-m", "pip", "download", requirement, "--dest", str(destination)]
    # Only wheels will do, because fetching an sdist would run its build code.
    command += ["--no-deps", "--only-binary=:all:", "--no-input", *target]
    return run(command, destination, os.environ | _OVERRIDES)


def _cause(stderr: str) -> str:
    """Return pip's last error, without the traceback or the advice that may follow it."""
    lines = stderr.strip().splitlines()
    errors = [line for line in lines if line.startswith("ERROR:")] or lines
    return errors[-1].removeprefix("ERROR: ").rstrip(".") if errors else "pip gives no cause"


def _target_of_best_wheel(file_names: Iterable[str]) -> tuple[str, ...]:
    """Return the flags of pip that select the best of a release's wheels, the same on every host."""
    tags = [tag for name in file_names for tag in parse_wheel_filename(name)[3]]
    tag = min(tags, key=_rank)
    implementation, major, minor = _python_of(tag)
    return (
        f"--platform={tag.platform}",
        f"--implementation={implementation}",
        f"--python-version={major}{minor}",
        f"--abi={tag.abi}",
        # The code is read, and never run.
        "--ignore-requires-python",
    )


def _python_of(tag: Tag) -> tuple[str, ...]:
    """Return a tag's implementation, major and minor version: `cp311` gives "cp", "3" and "11"."""
    match = _PYTHON_TAG.fullmatch(tag.interpreter)
    return match.groups() if match else (tag.interpreter, "", "")


def _rank(tag: Tag) -> tuple[bool, bool, int, int, str]:
    """Return a sort key: Python 3, CPython, the nearest version and the usual platforms come first."""
    implementation, major, minor = _python_of(tag)
    distance = abs(int(minor or _PREFERRED_MINOR) - _PREFERRED_MINOR)
    platform = next(
        index for index, pattern in enumerate(_PLATFORMS) if re.fullmatch(pattern, tag.platform)
    )
    return major != "3", implementation not in ("py", "cp"), distance, platform, str(tag)
