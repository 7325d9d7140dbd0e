"""Wheels from the user's package index, kept in the cache."""

import os
import re
import sys
import tempfile
from pathlib import Path

from filelock import FileLock
from packaging.utils import parse_wheel_filename

from ..cache import cache_folder, local_cache
from ..digests import file_digest
from ..errors import SourceError
from ..options import PYTORCH
from ..progress import report
from .programs import run_program, without_secrets

PINNED_DIGESTS = {PYTORCH: "e76f9bcecc52b8ff711239a2f7547d5353df95878ab232f0773c1d95928b92f8"}

# One fixed target gives every host the same wheel, and for PyTorch it is the smallest.
_WHEEL_TARGETS = (
    ("macosx_14_0_arm64", "3.11"),
    ("manylinux_2_28_x86_64", "3.11"),
    ("manylinux2014_x86_64", "3.11"),
    ("macosx_14_0_arm64", "3.14"),
)


def name_and_version(source: str) -> tuple[str, str]:
    match = re.fullmatch(r"pip:([A-Za-z0-9][\w.-]*)==(\w[\w.!+]*)", source)
    if not match:
        raise SourceError(
            f"Cannot read {without_secrets(source)!r}. Pin one version, as in {PYTORCH}."
        )
    return match[1], match[2]


def fetch_wheel(source: str) -> Path:
    folder = _folder_of(source)
    with FileLock(folder / "download.lock"):
        for wheel in folder.glob("*.whl"):
            if file_digest(wheel) == wheel.stem:
                return wheel
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            return _keep(_download(source, scratch), source)


def pin_requirement(requirement: str) -> str:
    """The `pip:` source of the newest wheel that fits. The cache keeps the first answer."""
    pins, key = local_cache("wheels", "pins"), requirement.encode()
    if known := pins.get([key]):
        return known[key].decode()
    with tempfile.TemporaryDirectory(dir=cache_folder("wheels")) as scratch:
        wheel = _download(f"pip:{requirement}", scratch)
        name, version, *_ = parse_wheel_filename(wheel.name)
        source = f"pip:{name}=={version}"
        _keep(wheel, source)
    pins.put({key: source.encode()})
    return source


def _folder_of(source: str) -> Path:
    return cache_folder("wheels/{}-{}".format(*name_and_version(source)))


def _keep(wheel: Path, source: str) -> Path:
    digest = file_digest(wheel)
    if digest != PINNED_DIGESTS.get(source, digest):
        raise SourceError(
            f"{wheel.name} has SHA-256 {digest}, but {PINNED_DIGESTS[source]} is expected. "
            "Check your package index, or give a wheel that you trust as the source."
        )
    return wheel.replace(_folder_of(source) / f"{digest}.whl")


def _download(source: str, destination: str) -> Path:
    report(f"Downloading {source} ...")
    # Wheels only: fetching an sdist would run its build code.
    command = [sys.executable, "-m", "pip", "download", source.removeprefix("pip:"), "--quiet"]
    command += ["--no-deps", "--only-binary=:all:", "--no-input", "--dest", destination]
    # Constraints are about the user's environment, which this download does not touch.
    environment = os.environ | {"PIP_CONSTRAINT": os.devnull}
    failures = []
    for platform, python in _WHEEL_TARGETS[:1] if source in PINNED_DIGESTS else _WHEEL_TARGETS:
        target = ["--platform", platform, "--python-version", python]
        result = run_program([*command, *target], destination, environment)
        if result.returncode == 0:
            (wheel,) = Path(destination).glob("*.whl")
            return wheel
        failures.append("".join(result.stderr.strip().splitlines()[-1:]))
    raise SourceError(
        f"pip cannot download a wheel for {source} ({failures[0]}). "
        "Check the name, the version and the network, or give a local copy as the source."
    )
