"""Read pyproject.toml, with the tables of uv, Poetry and PDM, and the same settings inside a script."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from fnmatch import fnmatch
from typing import Any

from packaging.utils import canonicalize_name

from ..requirements import leading_name
from .declarations import NO_INDEX, ProjectFile, as_list, requirement_line
from .requirement_files import add_each, include
from .version_ranges import poetry_versions, python_marker

_Table = Mapping[str, Any]

# The keys with which a requirement's table says that it comes from no index.
URL_KEYS = frozenset({"git", "hg", "svn", "bzr", "path", "url", "file", "workspace"})
# As PEP 723 has it.
_SCRIPT_SETTINGS = re.compile(r"^# /// script *$\s((?:^#(?: .*)?$\s)+?)^# /// *$", re.MULTILINE)


def read_pyproject(file: ProjectFile) -> None:
    content = tomllib.loads(file.text)
    with file.part("project"):
        project = content.get("project", {})
        file.name_project(project.get("name"))
        _read_requirements(file, project)
    tools = content.get("tool", {})
    for read in (_read_poetry, _read_dynamic):
        with file.part("tool"):
            read(file, tools)
    for path in ("project.optional-dependencies", "dependency-groups", "tool.pdm.dev-dependencies"):
        for group, entries in _items(file, content, path):
            with file.part(f"{path}.{group}"):
                # A table includes another group, which is read anyway.
                lines = [entry for entry in as_list(entries) if not isinstance(entry, dict)]
                add_each(file, f"{path}.{group}", lines)
    for read in (_read_uv, _read_pdm):
        with file.part("tool"):
            read(file, tools)


def read_script(file: ProjectFile) -> None:
    """Read the settings that a script has in a comment, if it has any."""
    if block := _SCRIPT_SETTINGS.search(file.text.replace("\r\n", "\n")):
        # With these lines before it, an error names the line of the script.
        above = "\n" * block.string.count("\n", 0, block.start(1))
        content = tomllib.loads(above + re.sub(r"(?m)^# ?", "", block[1]))
        _read_requirements(file, content)
        with file.part("tool"):
            _read_uv(file, content.get("tool", {}))


def _read_requirements(file: ProjectFile, project: _Table) -> None:
    with file.part("requires-python"):
        file.run_under(python_marker(project.get("requires-python", "")))
    add_each(file, "dependencies", project.get("dependencies"))


def _items(file: ProjectFile, table: _Table, path: str) -> Iterator[tuple[str, Any]]:
    """Yield the keys and values of the table at a dotted path, if there is one."""
    items = []
    with file.part(path):
        for key in path.split("."):
            table = table.get(key, {})
        items = list(table.items())
    yield from items


def _alternatives(value: Any) -> list[Any]:
    """A requirement may have a table for each platform."""
    return value if isinstance(value, list) else [value]


def _read_uv(file: ProjectFile, tools: _Table) -> None:
    uv = tools.get("uv", {})
    indexes = {}
    with file.part("tool.uv.index"):
        indexes = {index.get("name"): index["url"] for index in uv.get("index", [])}
        defaults = [index["url"] for index in uv.get("index", []) if index.get("default")]
        defaults += as_list(uv.get("index-url")) + [NO_INDEX] * bool(uv.get("no-index"))
        # A lock says where each package comes from.
        for url in defaults if not file.beside("uv.lock") else ():
            file.take_all_from(url)
    for name, value in _items(file, tools, "uv.sources"):
        for source in _alternatives(value):
            index = source.get("index") if isinstance(source, dict) else None
            file.take_from(name, indexes.get(str(index), NO_INDEX))
    add_each(file, "tool.uv.dev-dependencies", uv.get("dev-dependencies"))
    for key in ("override-dependencies", "constraint-dependencies"):
        add_each(file, f"tool.uv.{key}", uv.get(key), is_constraint=True)


def _read_pdm(file: ProjectFile, tools: _Table) -> None:
    for name, version in _items(file, tools, "pdm.resolution.overrides"):
        if "/" in str(version):
            file.take_from(name)
    for source in tools.get("pdm", {}).get("source", []):
        url = source.get("url", NO_INDEX)
        if source.get("name") == "pypi":
            file.take_all_from(url)
        for pattern in as_list(source.get("include_packages")):
            declared = (canonicalize_name(leading_name(line.text)) for line in file.found.lines)
            for name in (pattern, *declared):
                if fnmatch(canonicalize_name(name), canonicalize_name(pattern)):
                    file.take_from(name, url)


def _read_poetry(file: ProjectFile, tools: _Table) -> None:
    poetry = tools.get("poetry", {})
    file.name_project(poetry.get("name"))
    indexes = {}
    with file.part("tool.poetry.source"):
        sources = poetry.get("source", [])
        # Only PyPI may be listed without a URL. If it is not listed, a primary source replaces it.
        indexes = {source["name"].lower(): source.get("url") for source in sources}
        if "pypi" not in indexes and not file.beside("poetry.lock"):
            for source in filter(_is_primary, sources):
                file.take_all_from(source["url"])

    entries = [*_items(file, poetry, "dependencies"), *_items(file, poetry, "dev-dependencies")]
    for _, group in _items(file, poetry, "group"):
        entries += _items(file, group, "dependencies")
    for name, value in entries:
        for entry in _alternatives(value):
            with file.part(f"the requirement for {name}"):
                table = {"version": entry} if isinstance(entry, str) else entry
                _add_poetry_entry(file, name, table, {"pypi": None} | indexes)


def _is_primary(source: _Table) -> bool:
    priority = source.get("priority", "secondary" if source.get("secondary") else "primary")
    return priority in ("primary", "default")


def _add_poetry_entry(
    file: ProjectFile, name: str, table: _Table, indexes: Mapping[str, str | None]
) -> None:
    if name == "python":
        file.run_under(python_marker(table["version"]))
        return
    is_url = not URL_KEYS.isdisjoint(table)
    origin = NO_INDEX if is_url else indexes.get(table.get("source", "pypi").lower(), NO_INDEX)
    if origin is not None:
        file.take_from(name, origin)
    platform = f"sys_platform == '{table['platform']}'" if "platform" in table else None
    line = requirement_line(
        name,
        poetry_versions(table.get("version", "*")),
        extras=table.get("extras"),
        markers=[table.get("markers"), platform, python_marker(table.get("python", "*"))],
        is_url=is_url,
    )
    file.require(line)


def _read_dynamic(file: ProjectFile, tools: _Table) -> None:
    """Read the files from which setuptools, or Hatch's plugin, takes the dependencies."""
    dynamic = tools.get("setuptools", {}).get("dynamic", {})
    tables = [dynamic.get("dependencies", {}), *dynamic.get("optional-dependencies", {}).values()]
    hooks = tools.get("hatch", {}).get("metadata", {}).get("hooks", {})
    groups = [table.get("file") for table in tables]
    groups.append(hooks.get("requirements_txt", {}).get("files"))
    for paths in groups:
        for path in as_list(paths):
            include(file, path)
