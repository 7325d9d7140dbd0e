"""Read requirements for one fixed platform and Python, so that every host sees the same packages."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

# The Python that wheels are chosen for. Their code is still analysed for `target.TARGET_PYTHON`.
WHEEL_PYTHON = "3.11"
# This is the first of the targets that wheels are fetched for. On it, torch needs no CUDA wheel.
_MARKERS = {
    "os_name": "posix", "sys_platform": "darwin", "platform_system": "Darwin",
    "platform_machine": "arm64", "platform_release": "23.0.0", "platform_version": "",
    "python_version": WHEEL_PYTHON, "python_full_version": f"{WHEEL_PYTHON}.0",
    "implementation_version": f"{WHEEL_PYTHON}.0",
    "implementation_name": "cpython", "platform_python_implementation": "CPython",
}  # fmt: skip
# Gigabytes of compiled code with no Python interface, which `pip freeze` lists without a marker.
_CUDA_RUNTIME = re.compile(
    r"""nvidia-(?:
        cu(?:blas|dnn|fft|file|rand|solver|sparse|sparselt) | cuda-(?:cupti|nvcc|nvrtc|runtime)
        | nccl | nvjitlink | nvshmem | nvtx
    )(?:-cu\d+)?""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Need:
    """A requirement that applies to the fixed target.

    Attributes:
        project: The normalised name of the project.
        versions: The versions that will do.
        extras: The project's extras that are asked for.
        is_url: Whether it is to come from a URL or a path, which is never followed or shown.
    """

    project: str
    versions: SpecifierSet = SpecifierSet()  # noqa: RUF009
    extras: frozenset[str] = frozenset()
    is_url: bool = False

    def __str__(self) -> str:
        extras = f"[{','.join(sorted(self.extras))}]" if self.extras else ""
        return f"{self.project}{extras}{self.versions}"

    def accepts(self, version: str) -> bool:
        return self.versions.contains(version, prereleases=True)


def parse_need(line: str, extras: Iterable[str] = ()) -> Need | None:
    """Return what a PEP 508 line needs with these extras, or None if it does not apply.

    Raises:
        ValueError: The line is no requirement. The message may hold a password, so do not show it.
    """
    wanted = Requirement(line)
    project = canonicalize_name(wanted.name)
    if is_cuda_runtime(project) or (wanted.marker and not _applies(wanted.marker, extras)):
        return None
    # A local version, such as `2.1.0+cu118`, has the public one's Python code and another index.
    versions = SpecifierSet(re.sub(r"\+[\w.-]+", "", str(wanted.specifier)))
    return Need(project, versions, frozenset(wanted.extras), is_url=bool(wanted.url))


def extras_named_in(text: str) -> list[str]:
    """Return the extras that the markers in a text test for."""
    return re.findall(r"""\bextra\s*==\s*["']([^"']*)""", text)


def leading_name(line: str) -> str:
    """Return the name that a line begins with. The rest may be a URL with a password."""
    return re.split(r"[^\w.-]", line.strip())[0]


def is_cuda_runtime(project: str) -> bool:
    return bool(_CUDA_RUNTIME.fullmatch(project))


def _applies(marker: Marker, extras: Iterable[str] = ()) -> bool:
    """Return whether a marker holds on the fixed target, with no extra or with one of these.

    Raises:
        ValueError: The marker cannot be evaluated.
    """
    try:
        return any(marker.evaluate(_MARKERS | {"extra": extra}) for extra in ("", *extras))
    except KeyError as error:
        raise ValueError("the marker has a variable that only lock files know") from error
