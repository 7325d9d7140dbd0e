"""Read the versions in lock files. The indexes and URLs in them are never used."""

import json
import tomllib

from .declarations import ProjectFile, requirement_line
from .pyproject import pipenv_line

# The keys with which a pylock.toml says that a package comes from no index.
_PYLOCK_URL_KEYS = {"vcs", "directory", "archive"}


def read_toml_lock(file: ProjectFile) -> None:
    """Read the lock of uv, Poetry or PDM.

    It lists the packages of all platforms. So where a pyproject.toml says which are needed, the lock
    only gives their versions.
    """
    gives_only_versions = file.beside("pyproject.toml") is not None
    for package in tomllib.loads(file.text).get("package", []):
        origin = package.get("source", {})
        if "." in (origin.get("editable"), origin.get("virtual")):
            file.name_project(package["name"])
            continue
        is_from_index = not origin or "registry" in origin or origin.get("type") == "legacy"
        forks = " or ".join(f"({marker})" for marker in package.get("resolution-markers", []))
        # Poetry gives a table here if the marker differs between groups.
        marker = package.get("markers") if isinstance(package.get("markers"), str) else None
        line = requirement_line(
            package["name"],
            f"=={package.get('version')}",
            markers=[forks, marker],
            is_url=not is_from_index or "git" in package or "path" in package,
        )
        _add(file, line, is_needed=not gives_only_versions)


def read_pylock(file: ProjectFile) -> None:
    for package in tomllib.loads(file.text).get("packages", []):
        marker = package.get("marker", "")
        # All extras and groups count, and only a lock's own reader knows these two variables.
        selects_groups = "extras" in marker or "dependency_groups" in marker
        line = requirement_line(
            package["name"],
            f"=={package['version']}" if "version" in package else "",
            markers=[] if selects_groups else [marker],
            is_url=not _PYLOCK_URL_KEYS.isdisjoint(package),
        )
        _add(file, line, is_needed=True)


def read_pipfile_lock(file: ProjectFile) -> None:
    for section, packages in json.loads(file.text).items():
        if section != "_meta":
            for name, table in packages.items():
                _add(file, pipenv_line(name, table), is_needed=True)


def _add(file: ProjectFile, line: str, *, is_needed: bool) -> None:
    file.require(line, is_constraint=True)
    if is_needed:
        file.require(line)
