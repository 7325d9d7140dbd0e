"""Tell which modules of other packages a source uses: those that it imports, and what those import."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache

from ...cache.tables import Table
from ...python.project.layout import read_copy
from ...python.project.python_files import (
    MODULE_SUFFIXES,
    module_files,
    module_stem,
)
from ...python.syntax.import_statements import import_statements, imports_in
from ...python.target import STANDARD_MODULES
from ..copies.copying import TREES
from ..tree import SourceTree
from .library import Library

# What each module of a library imports when it is loaded, by its dotted name.
_ImportTable = dict[str, list[str]]
_IMPORTS = Table(TREES, "library-imports", _ImportTable, code=[__name__])

_TEST_MODULE = re.compile(r"(?:^|/)(?:test_[^/]*|[^/]*_test)\.py$")
_TEST_WITH_FIXTURE = re.compile(r"\bdef test\w*\(\s*(?:self\s*,\s*)?(?!self\b)\w")
_TAKES_MOCKER = re.compile(r"[(,]\s*mocker\s*[,:)]")
# The first line of a statement at the top of a module, and whether it begins with one of the words
# whose block is not run by an import.
_TOP_STATEMENT = re.compile(r"^(?:(def |async |class |if __name__)|[a-zA-Z_])", re.MULTILINE)


def foreign_imports(tree: SourceTree) -> set[str]:
    """Return the dotted names that a source imports from outside itself and the standard library.

    A test that takes a fixture uses pytest, and perhaps pytest-mock, without an import.
    """
    names = set()
    for file in tree.files:
        text = tree.layout.read(file.path)
        names |= {".".join(found.parts) for found in imports_in(text) if not found.level}
        if _TEST_MODULE.search(file.path) and _TEST_WITH_FIXTURE.search(text):
            names |= {"pytest", "pytest_mock"} if _TAKES_MOCKER.search(text) else {"pytest"}
    tops = set(map(top_of, names)) - STANDARD_MODULES
    foreign = {top for top in tops if not has_module(tree, top)}
    return {name for name in names if top_of(name) in foreign}


def reached_imports(
    tree: SourceTree, imports: Iterable[str], libraries: Iterable[Library]
) -> set[str]:
    """Return some foreign dotted names, with all that loading them from these libraries would import.

    A package may build on one that it does not require, as torch does on NumPy, and often does so
    under a `try` or an `if`. Give only the libraries that are required: following the options of
    options would soon take in a whole environment.
    """
    table: _ImportTable = defaultdict(list)
    for library in libraries:
        for module, names in _import_table(library).items():
            table[module] += names
    is_own = cache(lambda top: has_module(tree, top))
    reached, waiting = set[str](), list(imports)
    while waiting:
        name = waiting.pop()
        if name and name not in reached and not is_own(top_of(name)):
            reached.add(name)
            waiting += [*table[name], name.rpartition(".")[0]]
    return reached


def has_module(tree: SourceTree, name: str) -> bool:
    """Return whether the source has a module or regular package that comes before any library's."""
    files = (file for root in tree.layout.import_roots for file in module_files(root / name))
    return any(file.suffix == ".py" for file in files)


def top_of(name: str) -> str:
    return name.partition(".")[0]


def _import_table(library: Library) -> _ImportTable:
    def read() -> _ImportTable:
        table: _ImportTable = {}
        for path in (path for path in library.files if path.endswith(MODULE_SUFFIXES)):
            installed = re.sub(r"^([^/]+)-stubs/", r"\1/", path)
            names = _loaded_with(read_copy(library.base / path), installed.split("/")[:-1])
            table.setdefault(module_stem(installed).replace("/", "."), []).extend(set(names))
        return table

    # A copy's folder is named after its content.
    return _IMPORTS.open().cached(library.base.name, read)


def _loaded_with(text: str, package: list[str]) -> Iterator[str]:
    """Yield the absolute names that a module imports outside its functions and classes."""
    statements = list(import_statements(text))
    tops = list(_TOP_STATEMENT.finditer(text, 0, statements[-1].end if statements else 0))
    starts = [top.start() for top in tops]
    for statement in statements:
        position = bisect_right(starts, statement.start)
        if position and tops[position - 1][1]:
            continue
        for found in statement.imports:
            above = package[: max(0, len(package) - found.level + 1)] if found.level else []
            parts = [*above, *found.parts]
            if parts and parts[0] not in STANDARD_MODULES:
                yield ".".join(parts)
