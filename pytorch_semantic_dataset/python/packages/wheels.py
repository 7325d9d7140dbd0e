"""Download wheels from the user's package index with pip, and keep them in the cache."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from filelock import FileLock
from packaging.requirements import InvalidRequirement, Requirement
from packaging.tags import Tag
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename

from ...cache.file_digests import cached_file_digest
from ...cache.folder import Form, Kind, files_like, unusable_cache
from ...cache.scratch import scratch_folder
from ...cache.tables import Table
from ...credentials import without_credentials
from ...digests import file_digest
from ...errors import SourceError
from ...options import PYTORCH
from ...progress import announce
from .requirements import WHEEL_PYTHON

_UV_FILES = r"CACHEDIR\.TAG|\.gitignore|\.lock|(?:[a-z-]+-v\d+|\.tmp\w+)/.+"
UV_FOLDER = "uv-metadata"
WHEELS = Kind(
    "wheels",
    "downloaded wheels and versions",
    Form(r"[\w.-]+-v?\d[\w.!+-]*", files_like(r"[0-9a-f]{64}\.whl|download\.lock")),
    Form(UV_FOLDER, files_like(_UV_FILES), has_links=True),
    is_download=True,
)
_PINS = Table(WHEELS, "pins", str, code=())

# The SHA-256 that the wheel of each of these sources must have.
PINNED_DIGESTS = {PYTORCH: "e76f9bcecc52b8ff711239a2f7547d5353df95878ab232f0773c1d95928b92f8"}

# The platforms and Python versions that pip is asked for, in turn. Being fixed, they give every host
# the same wheel, and for PyTorch the smallest. Stores pin what these give, so their order must stay.
_WHEEL_TARGETS = (
    ("macosx_14_0_arm64", WHEEL_PYTHON),
    ("manylinux_2_28_x86_64", WHEEL_PYTHON),
    ("manylinux2014_x86_64", WHEEL_PYTHON),
    ("macosx_14_0_arm64", "3.14"),
)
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
_PREFERRED_MINOR = int(WHEEL_PYTHON.partition(".")[2])


class NoWheelError(SourceError):
    """No wheel can be had. `reason` is the cause alone, since a dependency has another remedy."""

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = without_credentials(reason)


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


def fetch_wheel(source: PipSource) -> Path:
    """Return a source's wheel in the cache. It is downloaded unless a whole copy is there."""
    folder = _folder_of(source)
    with FileLock(folder / "download.lock"):
        for wheel in folder.glob("*.whl"):
            if cached_file_digest(wheel) == wheel.stem:
                return wheel
        with _downloaded(source.address) as wheel:
            return _add_to_cache(wheel, source)


def pin_requirement(requirement: str) -> str:
    """Return the `pip:` source of the newest wheel that fits. The cache keeps the first answer."""
    return _PINS.open().cached(requirement, lambda: _fetch_newest(requirement))


def _fetch_newest(requirement: str) -> str:
    with _downloaded(f"pip:{requirement}") as wheel:
        name, version, *_ = parse_wheel_filename(wheel.name)
        source = PipSource(name, str(version))
        _add_to_cache(wheel, source)
    return source.address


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

    The fixed targets are tried first, and then the best of the other wheels that pip has seen.
    """
    announce(f"Downloading {source} ...")
    requirement = source.removeprefix("pip:")
    failures = []

    def try_target(*target: str) -> Path | None:
        result = _pip_download(requirement, destination, target)
        if result.returncode:
            failures.append(result)
            return None
        (wheel,) = destination.glob("*.whl")
        return wheel

    # A pinned digest is that of the first target's wheel, so no other could be used.
    is_pinned = source in PINNED_DIGESTS
    targets = _WHEEL_TARGETS[:1] if is_pinned else _WHEEL_TARGETS
    wanted = Requirement(requirement)
    for platform, python in targets:
        if wheel := try_target("--platform", platform, "--python-version", python):
            return wheel
        # The log names the wheels for all targets, so it shows whether another is worth a try.
        other_target = _target_of_best_wheel(wanted, failures[0].stdout)
        if other_target is None:
            break

    if other_target and not is_pinned and (wheel := try_target(*other_target)):
        return wheel
    if other_target is None and (sdist := _fitting_sdist(wanted, failures[0].stdout)):
        reason = "it has only an sdist, whose build code pip would run"
        remedy = f"Download {sdist} yourself, and give that file as the source."
    else:
        reason = _cause(failures[-1].stderr)
        remedy = "Check the name, the version and the network, or give a local copy as the source."
    raise NoWheelError(f"pip cannot download a wheel for {source}: {reason}. {remedy}", reason)


def _pip_download(
    requirement: str, destination: Path, target: tuple[str, ...]
) -> subprocess.CompletedProcess[str]:
    """Run `pip download` for one wheel. `target` holds the flags that choose its platform."""
    command = [sys.executable, "-m", "pip", "download", requirement, "--dest", str(destination)]
    # Only wheels will do, because fetching an sdist would run its build code.
    command += ["--no-deps", "--only-binary=:all:", "--no-input", *target]
    # At this verbosity the log names every file of the project, also those that pip passes over.
    environment = os.environ | _OVERRIDES | {"PIP_VERBOSE": "2", "PIP_QUIET": "0"}
    return subprocess.run(
        command, cwd=destination, env=environment, capture_output=True, text=True, errors="replace"
    )


def _cause(stderr: str) -> str:
    """Return pip's last error, without the traceback or the advice that may follow it."""
    lines = stderr.strip().splitlines()
    errors = [line for line in lines if line.startswith("ERROR:")] or lines
    return errors[-1].removeprefix("ERROR: ").rstrip(".") if errors else "pip gives no cause"


# Choosing among the files that pip's log names, the same way on every host.


def _target_of_best_wheel(wanted: Requirement, log: str) -> tuple[str, ...] | None:
    """Return the pip arguments that select the best wheel that fits `wanted`, if there is one."""
    wheels = []
    for file in _file_names(log, r"\.whl"):
        with suppress(ValueError):
            name, version, _, tags = parse_wheel_filename(file)
            if name == canonicalize_name(wanted.name):
                wheels += [(version, tag) for tag in tags if _PYTHON_TAG.fullmatch(tag.interpreter)]
    newest = max(wanted.specifier.filter(version for version, _ in wheels), default=None)
    if newest is None:
        return None
    tag = min((tag for version, tag in wheels if version == newest), key=_rank)
    implementation, major, minor = _python_of(tag)
    return (
        f"--platform={tag.platform}",
        f"--implementation={implementation}",
        f"--python-version={major}{minor}",
        f"--abi={tag.abi}",
        # The code is read, and never run.
        "--ignore-requires-python",
    )


def _fitting_sdist(wanted: Requirement, log: str) -> str | None:
    """Return the file name of the newest sdist that fits `wanted`, if there is one."""
    sdists = {}
    for file in _file_names(log, r"\.tar\.gz|\.zip"):
        with suppress(ValueError):
            name, version = parse_sdist_filename(file)
            if name == canonicalize_name(wanted.name):
                sdists[version] = file
    newest = max(wanted.specifier.filter(sdists), default=None)
    return None if newest is None else sdists[newest]


def _file_names(log: str, suffixes: str) -> list[str]:
    """Return the names that end the URLs in a log, and whose ends match the pattern `suffixes`."""
    names = re.findall(rf"/([\w.!+%-]+(?:{suffixes}))(?![\w.])", log)
    return sorted({unquote(name) for name in names})


def _python_of(tag: Tag) -> tuple[str, ...]:
    """Return a tag's implementation, major and minor version: `cp311` gives "cp", "3" and "11"."""
    match = _PYTHON_TAG.fullmatch(tag.interpreter)
    assert match
    return match.groups()


def _rank(tag: Tag) -> tuple[bool, bool, int, int, str]:
    """Return a sort key: Python 3, CPython, the nearest version and the usual platforms come first."""
    implementation, major, minor = _python_of(tag)
    distance = abs(int(minor or _PREFERRED_MINOR) - _PREFERRED_MINOR)
    platform = next(
        index for index, pattern in enumerate(_PLATFORMS) if re.fullmatch(pattern, tag.platform)
    )
    return major != "3", implementation not in ("py", "cp"), distance, platform, str(tag)
