"""Read requirements for one fixed platform, so that every host sees the same packages."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

# The Pythons that wheels are chosen for, with the preferred one first. Their code is still analysed
# for `target.TARGET_PYTHON`.
WHEEL_PYTHONS = ("3.11", "3.12", "3.13", "3.14", "3.15", "3.10", "3.9", "3.8", "3.7", "3.6")
# This is the first of the targets that wheels are fetched for. On it, torch needs no CUDA wheel.
_PLATFORM = {
    "os_name": "posix", "sys_platform": "darwin", "platform_system": "Darwin",
    "platform_machine": "arm64", "platform_release": "23.0.0", "platform_version": "",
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

# A line is read for several Pythons.
_requirement = lru_cache(maxsize=4096)(Requirement)


@dataclass(frozen=True)
class Need:
    """A requirement that applies to the fixed platform.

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

    @classmethod
    def exactly(cls, project: str, version: str) -> "Need":
        return cls(project, SpecifierSet(f"=={version}"))

    def __str__(self) -> str:
        extras = f"[{','.join(sorted(self.extras))}]" if self.extras else ""
        return f"{self.project}{extras}{self.versions}"

    @property
    def pin(self) -> str | None:
        """The one version that will do, if it names one."""
        pins = (one.version for one in self.versions if one.operator == "==")
        return min((pin for pin in pins if "*" not in pin), default=None)

    def accepts(self, version: str) -> bool:
        return self.versions.contains(version, prereleases=True)


def parse_need(line: str, python: str, extras: Iterable[str] = ()) -> Need | None:
    """Return what a PEP 508 line needs under a Python with these extras, or None if it does not apply.

    Raises:
        ValueError: The line is no requirement. The message may hold a password, so do not show it.
    """
    wanted = _requirement(line)
    project = canonicalize_name(wanted.name)
    if is_cuda_runtime(project) or (wanted.marker and not applies(wanted.marker, python, extras)):
        return None
    # A local version, such as `2.1.0+cu118`, has the public one's Python code and another index.
    versions = SpecifierSet(re.sub(r"\+[\w.-]+", "", str(wanted.specifier)))
    return Need(project, versions, frozenset(wanted.extras), is_url=bool(wanted.url))


def applies(marker: Marker, python: str, extras: Iterable[str] = ()) -> bool:
    """Return whether a marker holds under a Python such as "3.11.4", with no extra or one of these.

    Raises:
        ValueError: The marker cannot be evaluated.
    """
    values = _PLATFORM | {
        "python_version": python.rpartition(".")[0],
        "python_full_version": python,
        "implementation_version": python,
    }
    try:
        return any(marker.evaluate(values | {"extra": extra}) for extra in ("", *extras))
    except KeyError as error:
        raise ValueError("the marker has a variable that only lock files know") from error


def last_release(python: str) -> str:
    """Return a release of a Python such as "3.11" that is later than any which a project asks for."""
    return f"{python}.99"


def extras_named_in(text: str) -> list[str]:
    """Return the extras that the markers in a text test for."""
    return re.findall(r"""\bextra\s*==\s*["']([^"']*)""", text)


def leading_name(line: str) -> str:
    """Return the name that a line begins with. The rest may be a URL with a password."""
    return re.split(r"[^\w.-]", line.strip())[0]


def is_cuda_runtime(project: str) -> bool:
    return bool(_CUDA_RUNTIME.fullmatch(project))
