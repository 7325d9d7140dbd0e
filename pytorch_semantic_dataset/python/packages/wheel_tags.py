"""Choose among a project's files, as pip's log names them, the same way on every host."""

import re
from contextlib import suppress
from urllib.parse import unquote

from packaging.requirements import Requirement
from packaging.tags import Tag
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename

from .requirements import WHEEL_PYTHON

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


def target_of_best_wheel(wanted: Requirement, log: str) -> tuple[str, ...] | None:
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


def fitting_sdist(wanted: Requirement, log: str) -> str | None:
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
