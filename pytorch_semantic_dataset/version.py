"""The release number, and the versions of the code and the libraries that shape cached results."""

import hashlib
import platform
import re
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

__version__ = "0.7.0"

PACKAGE_FOLDER = Path(__file__).parent

# Parsing every module would slow each start. The package imports its own only in this form.
_OWN_IMPORT = re.compile(rb"^ *from (\.+)([\w.]*) import (\([^)]*|.*)", re.MULTILINE)


def installed_version(distribution: str) -> str | None:
    """Return the version of a distribution or of "python", or None if it is not installed."""
    try:
        return platform.python_version() if distribution == "python" else version(distribution)
    except PackageNotFoundError:
        return None


@cache
def code_digest(*names: str) -> str:
    """Digest some of the package's code and all that it imports, or without names the whole package.

    A name is that of a module or a whole subpackage, with or without the package's own in front.
    """
    digest = hashlib.sha256()
    for path in modules_behind(*names):
        digest.update(f"{path.relative_to(PACKAGE_FOLDER).as_posix()}\0".encode())
        digest.update(path.read_bytes())
    return digest.hexdigest()


def modules_behind(*names: str) -> list[Path]:
    """Return the files that `code_digest` covers."""
    if not names:
        return sorted(PACKAGE_FOLDER.rglob("*.py"))
    found = {file for name in names for file in _files_of(name)}
    pending = list(found)
    while pending:
        imported = _imported_by(pending.pop()) - found
        found |= imported
        pending += imported
    return sorted(found)


def _files_of(name: str) -> list[Path]:
    path = PACKAGE_FOLDER.joinpath(*name.removeprefix(f"{__package__}.").split("."))
    return [*path.rglob("*.py")] or [path.with_suffix(".py")]


@cache
def _imported_by(module: Path) -> set[Path]:
    possible = []
    for dots, dotted_name, names in _OWN_IMPORT.findall(module.read_bytes()):
        origin = module.parents[len(dots) - 1].joinpath(*dotted_name.decode().split("."))
        if origin.is_dir():
            possible.append(origin / "__init__.py")
            # As in `from . import checks`.
            for name in re.findall(r"\w+", names.decode()):
                possible += [origin / f"{name}.py", origin / name / "__init__.py"]
        else:
            possible.append(origin.with_suffix(".py"))
    return {file for file in possible if file.is_file()}
