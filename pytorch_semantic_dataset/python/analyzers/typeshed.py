"""Find names in the stubs of the standard library that ty carries: typeshed's, with docstrings."""

import io
import re
import sys
from contextlib import suppress
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path

from ty import find_ty_bin

from ...errors import SemanticDatasetError
from ..project.layout import read_copy
from ..project.python_files import possible_files
from ..syntax.aliases import assigned_value
from ..syntax.parsed_file import ParsedFile
from ..syntax.platforms import is_for_other_python
from ..syntax.scopes import Binding
from ..syntax.tree import Position
from .resolver import DefinitionLocation

# Only these can read an archive that is compressed with Zstandard.
if sys.version_info >= (3, 14):
    from zipfile import BadZipFile, ZipFile
else:
    from backports.zstd.zipfile import BadZipFile, ZipFile

CACHED_STANDARD_FILES = 128
# The record that ends a zip archive without a comment.
_END_OF_ARCHIVE = re.compile(rb"PK\x05\x06.{16}\0\0", re.DOTALL)


class DocumentedStubs:
    """ty's stubs, each of which is unpacked when it is first needed."""

    def __init__(self, folder: Path) -> None:
        """`folder` is a scratch folder for the stubs."""
        self._folder = folder
        self._archive = _archive()
        # These are made here, so that each instance has caches of its own.
        self._file = cache(self._unpack)
        self._positions = cache(_read_positions)

    def find(self, module: str, qualified_name: str) -> DefinitionLocation | None:
        """Return where a module binds a name like `Path.exists`, or the module itself for ""."""
        file = self._file(module)
        if file is None:
            return None
        if not qualified_name:
            return DefinitionLocation.of_module(file, module)
        position = self._positions(file).get(qualified_name)
        return DefinitionLocation(file, *position, module) if position else None

    def _unpack(self, module: str) -> Path | None:
        name = stub_name(module)
        return Path(self._archive.extract(name, self._folder)) if name else None


@cache
def is_exported(module: str, name: str) -> bool:
    """Return whether a standard module has a submodule of this name, or lists it in `__all__`."""
    stub = stub_name(module)
    is_listed = stub is not None and f'"{name}"'.encode() in _archive().read(stub)
    return is_listed or stub_name(f"{module}.{name}") is not None


@cache
def standard_submodules(package: str) -> frozenset[str]:
    folder = f"stdlib/{package.replace('.', '/')}/"
    inside = (
        name.removeprefix(folder) for name in _archive().namelist() if name.startswith(folder)
    )
    return frozenset(re.split(r"[./]", name)[0] for name in inside) - {"", "__init__"}


@cache
def parsed_stub(module: str) -> ParsedFile:
    """Return the stub of a standard module, whether or not an analyzer has unpacked it."""
    name = stub_name(module)
    return parse_stub(_archive().read(name).decode() if name else "")


@lru_cache(CACHED_STANDARD_FILES)
def parse_stub(text: str) -> ParsedFile:
    """Parse a standard stub. The archive and the file that is unpacked from it share one tree."""
    return ParsedFile(text, is_stub=True)


@cache
def helper_alias(name: str) -> str | None:
    """Return the type that an alias like `OpenTextMode` stands for in all the standard stubs."""
    stub = parsed_stub("_typeshed")
    bindings = stub.scopes.root.bindings.get(name)
    return assigned_value(stub, bindings[0].position) if bindings else None


def stub_name(module: str) -> str | None:
    """Return the path of a standard module's stub in the archive, if there is such a module."""
    for name in possible_files("stdlib/" + module.replace(".", "/")):
        with suppress(KeyError):
            return _archive().getinfo(name).filename
    return None


@cache
def _archive() -> ZipFile:
    """Open the zip archive inside ty's program, which has no command that unpacks it."""
    program = Path(find_ty_bin()).read_bytes()
    for end in _END_OF_ARCHIVE.finditer(program):
        # Machine code can look like that record too.
        with suppress(BadZipFile):
            archive = ZipFile(io.BytesIO(program[: end.end()]))
            if "stdlib/builtins.pyi" in archive.namelist():
                return archive
    raise SemanticDatasetError(
        f"The standard library's docstrings are read from ty's stubs, but ty {version('ty')} does "
        "not hold them as this package expects. Install ty 1.5."
    )


def _read_positions(file: Path) -> dict[str, Position]:
    """Return the position of each name in a stub, by its qualified name."""
    stub = ParsedFile(read_copy(file))

    def rank(binding: Binding) -> tuple[bool, bool, Position]:
        binder = stub.scopes.syntax(binding).binder
        # Such an overload comes first, but is the special case.
        is_for_literals = "LiteralString" in (stub.field(binder, "parameters") or "")
        return is_for_other_python(stub, stub.lineage(binder)), is_for_literals, binding.position

    members = [one for one in stub.scopes.bindings() if not (one.imported or one.scope.is_local)]
    worst_first = sorted(members, key=rank, reverse=True)
    return {".".join((*one.scope.names, one.name)): one.position for one in worst_first}
