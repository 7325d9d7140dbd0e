"""Choose among a project's files, as pip's log names them, the same way on every host."""

import re
from contextlib import suppress
from urllib.parse import unquote

from packaging.requirements import Requirement
from packaging.tags import Tag
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename

_PYTHON_TAG = re.compile(r"([a-z]+)(\d)(\d*)")
_PLATFORMS = (
    "any",
    "macosx.*(arm64|universal2)",
    "manylinux.*x86_64",
    "macosx.*",
    ".*linux.*",
    ".*",
)
_PREFERRED_MINOR = 11


def target_of_best_wheel(wanted: Requirement, log: str) -> tuple[str, ...] | None:
    """Return the pip arguments that select the best wheel that fits `wanted`, if there is one."""
    wheels = []
    for file in _file_names(log, r"\.whl"):
        with suppress(ValueError):
            name, version, _, tags = parse_wheel_filename(file)
            if name == canonicalize_name(wanted.name):
                wheels += [(version, t) for t in tags if _PYTHON_TAG.fullmatch(t.interpreter)]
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
        "--ignore-requires-python",  # the code is read, never run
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
    return sorted(set(map(unquote, re.findall(rf"/([\w.!+%-]+(?:{suffixes}))(?![\w.])", log))))


def _python_of(tag: Tag) -> tuple[str, ...]:
    match = _PYTHON_TAG.fullmatch(tag.interpreter)
    assert match
    return match.groups()


def _rank(tag: Tag) -> tuple[bool, bool, int, int, str]:
    """Python 3, CPython, the nearest Python version and the usual platforms come first."""
    implementation, major, minor = _python_of(tag)
    distance = abs(int(minor or _PREFERRED_MINOR) - _PREFERRED_MINOR)
    platform = next(n for n, kind in enumerate(_PLATFORMS) if re.fullmatch(kind, tag.platform))
    return major != "3", implementation not in ("py", "cp"), distance, platform, str(tag)
