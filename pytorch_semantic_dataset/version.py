"""The release number, and digests of the code that shapes cached results."""

import hashlib
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

__version__ = "0.7.0"

PACKAGE_FOLDER = Path(__file__).parent

# Parsing every module would slow each start. The package imports its own only in this form.
_OWN_IMPORT = re.compile(rb"^ *from (\.+)([\w.]*) import (\([^)]*|.*)", re.MULTILINE)


@cache
def code_digest(subpackage: str = "") -> str:
    """Digest a subpackage and all that it imports, so that an edit outdates cached results."""
    digest = hashlib.sha256()
    for path in modules_behind(subpackage):
        digest.update(f"{path.relative_to(PACKAGE_FOLDER).as_posix()}\0".encode())
        digest.update(path.read_bytes())
    return digest.hexdigest()


def modules_behind(subpackage: str) -> list[Path]:
    """Return the files of a subpackage, and those of the package that it imports, however indirectly."""
    found = set((PACKAGE_FOLDER / subpackage).rglob("*.py"))
    if not found:
        raise ValueError(f"There is no subpackage {subpackage!r} to digest.")
    pending = list(found) if subpackage else []
    while pending:
        imported = _imported_by(pending.pop()) - found
        found |= imported
        pending += imported
    return sorted(found)


@cache
def _imported_by(module: Path) -> set[Path]:
    return {file for file in _possible_imports(module) if file.is_file()}


def _possible_imports(module: Path) -> Iterator[Path]:
    for dots, dotted_name, names in _OWN_IMPORT.findall(module.read_bytes()):
        origin = module.parents[len(dots) - 1].joinpath(*dotted_name.decode().split("."))
        if origin.is_dir():
            yield origin / "__init__.py"
            # As in `from . import checks`.
            yield from (origin / f"{name.decode()}.py" for name in re.findall(rb"\w+", names))
        else:
            yield origin.with_suffix(".py")
