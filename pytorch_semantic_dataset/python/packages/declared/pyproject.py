"""Read pyproject.toml, in the standard form and in Poetry's, Pipenv's Pipfile, and their locks."""

import json
import re
import tomllib
from collections.abc import Mapping
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from ..requirements import WHEEL_PYTHON
from .declarations import ProjectFile, requirement_line
from .requirement_files import add_lines, include

_URL_KEYS = {"git", "path", "url", "file"}
_POETRY_CLAUSE = re.compile(r"([<>=!~^]*)\s*([^\s,<>=~^]+)")

# The keys with which a pylock.toml says that a package comes from no index.
_PYLOCK_URL_KEYS = {"vcs", "directory", "archive"}


def read_pyproject(file: ProjectFile) -> None:
    content = tomllib.loads(file.text)
    project, tools = content.get("project", {}), content.get("tool", {})
    file.name_project(project.get("name"))
    file.require_each(project.get("dependencies", []))
    _read_poetry(file, tools.get("poetry", {}))
    _read_dynamic(file, tools)
    for lines in project.get("optional-dependencies", {}).values():
        file.require_each(lines)
    for entries in content.get("dependency-groups", {}).values():
        # A table includes another group, which is read anyway.
        file.require_each([entry for entry in entries if not isinstance(entry, dict)])
    # These two are older than the standard groups, and PDM's may hold editable lines.
    file.require_each(tools.get("uv", {}).get("dev-dependencies", []))
    for lines in tools.get("pdm", {}).get("dev-dependencies", {}).values():
        add_lines(file, "\n".join(lines))


def read_pipfile(file: ProjectFile) -> None:
    content = tomllib.loads(file.text)
    for section in ("packages", "dev-packages"):
        for name, value in content.get(section, {}).items():
            file.require(
                _pipenv_line(name, {"version": value} if isinstance(value, str) else value)
            )


def _pipenv_line(name: str, table: Mapping[str, Any]) -> str:
    """Return the PEP 508 line for an entry of a Pipfile or its lock."""
    versions = table.get("version", "*")
    return requirement_line(
        name,
        "" if versions == "*" else versions,
        extras=table.get("extras", []),
        markers=[table.get("markers")],
        is_url=not _URL_KEYS.isdisjoint(table),
    )


def poetry_versions(text: str) -> str:
    """Return a version constraint of Poetry in the standard form. Of alternatives, the last is kept.

    >>> poetry_versions("^0.2.3"), poetry_versions("~1.2"), poetry_versions("1.4")
    ('>=0.2.3,<0.3', '>=1.2,<1.3', '==1.4')
    """
    clauses = []
    for operator, version in _POETRY_CLAUSE.findall(text.rpartition("|")[2]):
        if operator in ("^", "~"):
            clauses += [f">={version}", f"<{_upper_bound(operator, Version(version).release)}"]
        elif version != "*":
            clauses.append(f"=={version}" if operator in ("", "=") else operator + version)
    return ",".join(clauses)


def _upper_bound(operator: str, release: tuple[int, ...]) -> str:
    """Return the next version: `^` keeps the first part that is not zero, and `~` the first two."""
    if operator == "^":
        last_kept = next((index for index, part in enumerate(release) if part), len(release) - 1)
    else:
        last_kept = min(1, len(release) - 1)
    return ".".join(map(str, [*release[:last_kept], release[last_kept] + 1]))


def _read_poetry(file: ProjectFile, poetry: Mapping[str, Any]) -> None:
    file.name_project(poetry.get("name"))
    groups = [poetry.get("dependencies", {}), poetry.get("dev-dependencies", {})]
    groups += [group.get("dependencies", {}) for group in poetry.get("group", {}).values()]
    for group in groups:
        for name, value in group.items():
            if name != "python":
                for entry in value if isinstance(value, list) else [value]:
                    table = {"version": entry} if isinstance(entry, str) else entry
                    _add_poetry_entry(file, name, table)


def _add_poetry_entry(file: ProjectFile, name: str, table: Mapping[str, Any]) -> None:
    try:
        versions = poetry_versions(table.get("version", "*"))
        pythons = [
            SpecifierSet(poetry_versions(part)) for part in table.get("python", "*").split("||")
        ]
    except ValueError:
        file.report(f"the requirement for {name} is malformed")
        return
    if any(WHEEL_PYTHON in allowed for allowed in pythons):
        platform = f"sys_platform == '{table['platform']}'" if "platform" in table else None
        line = requirement_line(
            name,
            versions,
            extras=table.get("extras", []),
            markers=[table.get("markers"), platform],
            is_url=not _URL_KEYS.isdisjoint(table),
        )
        file.require(line)


def _read_dynamic(file: ProjectFile, tools: Mapping[str, Any]) -> None:
    """Read the files from which setuptools, or Hatch's plugin, takes the dependencies."""
    dynamic = tools.get("setuptools", {}).get("dynamic", {})
    tables = [dynamic.get("dependencies", {}), *dynamic.get("optional-dependencies", {}).values()]
    hooks = tools.get("hatch", {}).get("metadata", {}).get("hooks", {})
    groups = [table.get("file", []) for table in tables]
    groups.append(hooks.get("requirements_txt", {}).get("files", []))
    for paths in groups:
        for path in [paths] if isinstance(paths, str) else paths:
            include(file, path)


# Lock files. The indexes and URLs in them are never used.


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
        _add_locked(file, line, is_needed=not gives_only_versions)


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
        _add_locked(file, line, is_needed=True)


def read_pipfile_lock(file: ProjectFile) -> None:
    for section, packages in json.loads(file.text).items():
        if section != "_meta":
            for name, table in packages.items():
                _add_locked(file, _pipenv_line(name, table), is_needed=True)


def _add_locked(file: ProjectFile, line: str, *, is_needed: bool) -> None:
    file.require(line, is_constraint=True)
    if is_needed:
        file.require(line)
