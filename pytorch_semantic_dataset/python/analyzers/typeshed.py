"""Find names in the stubs of the standard library that ty carries: typeshed's, with docstrings."""

import io
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from tree_sitter import Node
from ty import find_ty_bin

from ...errors import SemanticDatasetError
from ..project.layout import read_copy
from ..project.python_files import possible_files
from ..syntax.parsed_file import ParsedFile
from ..syntax.tree import DEFINITIONS, Position, undecorated
from ..target import TARGET_PYTHON
from .resolver import DefinitionLocation

# Only these can read an archive that is compressed with Zstandard.
if sys.version_info >= (3, 14):
    from zipfile import BadZipFile, ZipFile
else:
    from backports.zstd.zipfile import BadZipFile, ZipFile

# The record that ends a zip archive without a comment.
_END_OF_ARCHIVE = re.compile(rb"PK\x05\x06.{16}\0\0", re.DOTALL)
_VERSION_TEST = re.compile(r"sys\.version_info (>=|<) \(3, (\d+)")
_PLATFORM_TEST = re.compile(r'sys\.platform (==|!=) "(\w+)"')
_MINOR_VERSION = int(TARGET_PYTHON.partition(".")[2])


class _Binding(NamedTuple):
    """One of a name's bindings in a stub. The least of them stands for all."""

    is_for_other_python: bool
    # Such an overload comes first, but is the special case.
    is_for_literals: bool
    position: Position
    qualified_name: str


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
        name = _stub_name(module)
        return Path(self._archive.extract(name, self._folder)) if name else None


@cache
def is_exported(module: str, name: str) -> bool:
    """Return whether a standard module has a submodule of this name, or lists it in `__all__`."""
    stub = _stub_name(module)
    is_listed = stub is not None and f'"{name}"'.encode() in _archive().read(stub)
    return is_listed or _stub_name(f"{module}.{name}") is not None


def _stub_name(module: str) -> str | None:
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
    worst_first = sorted(_bindings(stub, stub.root, "", is_skipped=False), reverse=True)
    return {binding.qualified_name: binding.position for binding in worst_first}


def _bindings(stub: ParsedFile, body: Node, prefix: str, *, is_skipped: bool) -> Iterator[_Binding]:
    """Yield the bindings in a block. It `is_skipped` if the target Python on Linux does not run it."""
    for statement in body.named_children:
        if statement.type == "if_statement":
            is_decided = is_skipped
            for clause in (statement, *statement.children_by_field_name("alternative")):
                test = clause.child_by_field_name("condition")
                is_taken = not is_decided and (test is None or _holds(stub, test))
                block = next(child for child in clause.children if child.type == "block")
                yield from _bindings(stub, block, prefix, is_skipped=not is_taken)
                is_decided = is_decided or is_taken
            continue
        node = undecorated(statement)
        if node.type in DEFINITIONS:
            name = node.child_by_field_name("name")
        else:
            name = node.children[0].child_by_field_name("left") if node.children else None
        if name is None:
            continue
        qualified_name = prefix + stub.source(name)
        is_for_literals = "LiteralString" in (stub.field(node, "parameters") or "")
        yield _Binding(is_skipped, is_for_literals, stub.position(name), qualified_name)
        if node.type == "class_definition":
            members = node.children[-1]
            yield from _bindings(stub, members, f"{qualified_name}.", is_skipped=is_skipped)


def _holds(stub: ParsedFile, test: Node) -> bool:
    """Return whether a test of the version or the platform is true of the target Python on Linux."""
    if test.type in ("boolean_operator", "parenthesized_expression"):
        parts = [_holds(stub, part) for part in test.named_children if not part.is_extra]
        return any(parts) if stub.field(test, "operator") == "or" else all(parts)
    if match := _VERSION_TEST.match(stub.source(test)):
        return (int(match[2]) <= _MINOR_VERSION) == (match[1] == ">=")
    if match := _PLATFORM_TEST.match(stub.source(test)):
        return (match[2] == "linux") == (match[1] == "==")
    return False
