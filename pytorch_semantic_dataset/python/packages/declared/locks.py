"""Read lock files, and Pipenv's Pipfile, which has the form of its lock. Their URLs are never used."""

import json
import re
import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from packaging.version import Version

from .declarations import NO_INDEX, ProjectFile, any_of, as_list, requirement_line
from .pyproject import URL_KEYS
from .version_ranges import python_marker

_Table = Mapping[str, Any]

# The keys with which a pylock.toml says that a package comes from no index.
_PYLOCK_URL_KEYS = {"vcs", "directory", "archive"}
_GROUP_TEST = re.compile(r"""(["'])[^"']*\1\s*(?:not\s+)?in\s+(?:extras|dependency_groups)\b""")
_ALWAYS = "os_name != ''"
_PIPFILE_SETTINGS = ("_meta", "source", "requires", "scripts", "pipenv")


def read_toml_lock(file: ProjectFile) -> None:
    """Read the lock of uv, Poetry or PDM.

    It lists the packages of all platforms. So where a pyproject.toml says which are needed, the lock
    only gives their versions.
    """
    content = tomllib.loads(file.text)
    with file.part("requires-python"):
        pythons = content.get("metadata", {}).get("python-versions", "")
        file.run_under(python_marker(content.get("requires-python", pythons)))
    is_needed = file.beside("pyproject.toml") is None
    packages = sorted(as_list(content.get("package")), key=_version_of, reverse=True)
    releases = Counter(package.get("name") for package in packages)
    for package in packages:
        with file.part("a package"):
            name, origin = package["name"], package.get("source", {})
            if "." in (origin.get("editable"), origin.get("virtual")):
                file.name_project(name)
                continue
            index = origin["url"] if origin.get("type") == "legacy" else origin.get("registry")
            if index:
                file.take_from(name, index)
            line = requirement_line(
                name,
                f"=={package.get('version')}",
                markers=_markers_of(package, is_fork=releases[name] > 1),
                is_url=bool(origin and not index) or not URL_KEYS.isdisjoint(package),
            )
            _add_locked(file, line, is_needed=is_needed)


def _markers_of(package: _Table, *, is_fork: bool) -> Iterator[str]:
    """Yield the conditions under which a locked release is the one that is installed."""
    yield any_of(as_list(package.get("resolution-markers")))
    # Poetry gives a table here if the marker differs between groups, and omits a group without one.
    marker = package.get("markers", package.get("marker", ""))
    if isinstance(marker, str):
        yield marker
    elif marker.keys() >= set(package.get("groups", ())):
        yield any_of(marker.values())
    # Its older locks tell forks apart only by the Pythons that each release supports.
    if is_fork:
        with suppress(ValueError):
            yield python_marker(package.get("python-versions", package.get("requires_python", "")))


def _version_of(package: _Table) -> Version:
    """Of a project's releases that all apply, the newest is read first, and so is taken."""
    try:
        return Version(str(package.get("version")))
    except ValueError:
        return Version("0")


def read_pylock(file: ProjectFile) -> None:
    content = tomllib.loads(file.text)
    with file.part("requires-python"):
        file.run_under(python_marker(content.get("requires-python", "")))
    for package in sorted(as_list(content.get("packages")), key=_version_of, reverse=True):
        with file.part("a package"):
            if "index" in package:
                file.take_from(package["name"], package["index"])
            files = [*package.get("wheels", []), *filter(None, [package.get("sdist")])]
            is_local = "index" not in package and any("path" in one for one in files)
            line = requirement_line(
                package["name"],
                f"=={package['version']}" if "version" in package else "",
                # All extras and groups count.
                markers=[_GROUP_TEST.sub(_ALWAYS, package.get("marker", ""))],
                is_url=is_local or not _PYLOCK_URL_KEYS.isdisjoint(package),
            )
            _add_locked(file, line, is_needed=True)


def read_pipfile(file: ProjectFile) -> None:
    content = tomllib.loads(file.text)
    for line in _pipenv_lines(file, content, content.get("source")):
        file.require(line)


def read_pipfile_lock(file: ProjectFile) -> None:
    content = json.loads(file.text)
    for line in _pipenv_lines(file, content, content.get("_meta", {}).get("sources")):
        _add_locked(file, line, is_needed=True)


def _pipenv_lines(file: ProjectFile, content: _Table, sources: Any) -> list[str]:
    """Return the PEP 508 line for each entry of a Pipfile or its lock. The first index is the default."""
    indexes = {source.get("name"): source["url"] for source in as_list(sources)}
    if indexes:
        file.take_all_from(next(iter(indexes.values())))
    entries = []
    for section in (section for section in content if section not in _PIPFILE_SETTINGS):
        with file.part(section):
            entries += content[section].items()
    lines = []
    for name, value in entries:
        with file.part(f"the requirement for {name}"):
            table = {"version": value} if isinstance(value, str) else value
            if "index" in table and (indexes or table["index"] != "pypi"):
                file.take_from(name, indexes.get(table["index"], NO_INDEX))
            versions = table.get("version", "*")
            line = requirement_line(
                name,
                "" if versions == "*" else versions,
                extras=table.get("extras"),
                markers=[table.get("markers")],
                is_url=not URL_KEYS.isdisjoint(table),
            )
            lines.append(line)
    return lines


def _add_locked(file: ProjectFile, line: str, *, is_needed: bool) -> None:
    file.require(line, is_constraint=True)
    if is_needed:
        file.require(line)
