"""Read the import roots that a project's settings declare, for its build tool or for pytest."""

import configparser
import posixpath
import shlex
import tomllib
from typing import Any

from ...progress import logger

SETTINGS_FILES = ("pyproject.toml", "setup.cfg")

# The keys below `[tool]` whose value is one root, or a list of them.
_ROOT_KEYS = (
    "setuptools.packages.find.where",
    "hatch.build.sources",
    "hatch.build.targets.wheel.sources",
    "pdm.build.package-dir",
    "maturin.python-source",
    "uv.build-backend.module-root",
)
_PYTEST_KEYS = ("pytest.pythonpath", "pytest.ini_options.pythonpath")
# The keys whose value lists the folders of packages, each of which lies in a root.
_PACKAGE_KEYS = ("hatch.build.packages", "hatch.build.targets.wheel.packages")


def declared_roots(path: str, text: str) -> list[str]:
    """Return the folders that a pyproject.toml or setup.cfg names, relative to the source.

    They need not exist. A file that cannot be parsed gets a warning, and declares none.
    """
    try:
        roots = _from_pyproject(text) if path.endswith(".toml") else _from_setup_cfg(text)
    except (ValueError, configparser.Error) as error:
        logger.warning(
            "%s cannot be read for its import roots: %s. Mend it, or name them in import_roots.",
            path,
            str(error).partition("\n")[0].rstrip("."),
        )
        return []
    return [posixpath.normpath(posixpath.join(posixpath.dirname(path), root)) for root in roots]


def _from_pyproject(text: str) -> list[str]:
    tools = tomllib.loads(text).get("tool")
    roots = []
    for key in _PYTEST_KEYS:
        paths = _look_up(tools, key)
        roots += shlex.split(paths) if isinstance(paths, str) else _strings(paths)
    for key in _ROOT_KEYS:
        roots += _strings(_look_up(tools, key))
    for key in _PACKAGE_KEYS:
        roots += [_parent(folder) for folder in _strings(_look_up(tools, key))]
    if isinstance(packages := _look_up(tools, "poetry.packages"), list):
        roots += _strings([_look_up(package, "from") for package in packages])
    if isinstance(folders := _look_up(tools, "setuptools.package-dir"), dict):
        for package, folder in folders.items():
            roots += _roots_of_package(package, str(folder))
    return roots


def _from_setup_cfg(text: str) -> list[str]:
    settings = configparser.ConfigParser(
        interpolation=None, strict=False, inline_comment_prefixes=("#", ";")
    )
    settings.read_string(text)
    roots = shlex.split(settings.get("tool:pytest", "pythonpath", fallback=""))
    roots += settings.get("options.packages.find", "where", fallback="").split()
    for item in settings.get("options", "package_dir", fallback="").replace(",", "\n").split("\n"):
        package, equals, folder = item.partition("=")
        if equals:
            roots += _roots_of_package(package.strip(), folder.strip())
    return roots


def _roots_of_package(package: str, folder: str) -> list[str]:
    """Return the root of an entry of setuptools' `package_dir`, or none if it renames a folder."""
    for name in reversed(package.split(".") if package else []):
        if posixpath.basename(posixpath.normpath(folder)) != name:
            return []
        folder = _parent(folder)
    return [folder]


def _parent(folder: str) -> str:
    return posixpath.dirname(posixpath.normpath(folder))


def _look_up(table: Any, dotted_key: str) -> Any:
    for key in dotted_key.split("."):
        table = table.get(key) if isinstance(table, dict) else None
    return table


def _strings(value: Any) -> list[str]:
    values = value if isinstance(value, list) else [value]
    return [item for item in values if isinstance(item, str)]
