"""Fetch packages, and run their own tests to learn which types their names really have.

Unlike the product, this runs the packages' code: their build scripts, and their tests.
"""

import ast
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import NamedTuple

from pytorch_semantic_dataset.cache.folder import Kind

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Package(NamedTuple):
    """A release on PyPI, with the folders of its code and its tests in the source distribution."""

    requirement: str
    code: str
    tests: str
    is_annotated: bool = False


class Fact(NamedTuple):
    """What was seen of one parameter, local variable or return value.

    `positions` are the line and column of each binding of the name, or of the function's own name.
    `values` has, for each class of values that was seen, all the type names that fit it.
    """

    path: str
    kind: str
    name: str
    positions: list[tuple[int, int]]
    values: list[set[str]]


def unpacked(package):
    """Return the folder of a package's source distribution."""
    name = package.requirement.partition("==")[0]
    home = Kind("traced", "types seen in test runs").folder() / package.requirement
    if not (home / "source").exists():
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
        subprocess.run([*pip, "--no-binary", name, "--dest", home, package.requirement], check=True)
        with tarfile.open(next(home.glob("*.tar.gz"))) as archive:
            archive.extractall(home / "source", filter="data")
    (folder,) = (home / "source").iterdir()
    return folder


def facts_of(package):
    """Return the facts about a package. `self` and `cls` are left out, as too easy."""
    code = unpacked(package) / package.code
    functions, facts = {}, []
    for path, line, kind, name, values in sorted(_trace(package)):
        if name in ("self", "cls") or "tests/" in path or not (code / path).is_file():
            continue
        if path not in functions:
            functions[path] = _functions_by_first_line(code / path)
        if function := functions[path].get(line):
            positions = _positions(function, kind, name)
            if positions:
                facts.append(Fact(path, kind, name, positions, list(map(set, values))))
    return facts


def _trace(package):
    folder = unpacked(package)
    output = folder.parents[1] / "trace.json"
    if not output.exists():
        code = folder / package.code
        variables = {
            "PYTHONPATH": os.pathsep.join([str(code.parent), str(Path(__file__).parent)]),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "TRACE_FOLDER": str(code),
            "TRACE_OUTPUT": str(output),
        }
        pytest = [sys.executable, "-m", "pytest", "-p", "tracer", "-c", os.devnull, "--rootdir=."]
        # A few tests fail for want of a tool or a plugin, and the others still count.
        flags = ["-q", "--tb=no", "-rN", "--disable-warnings", "--continue-on-collection-errors"]
        subprocess.run(
            [*pytest, *flags, package.tests],
            cwd=folder,
            env=os.environ | variables,
            stdout=sys.stderr,
        )
    return json.loads(output.read_text())


def _functions_by_first_line(file):
    """Return a file's functions. A decorated one begins at its first decorator."""
    return {
        min(part.lineno for part in (node, *node.decorator_list)): node
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, FUNCTIONS)
    }


def _positions(function, kind, name):
    if kind == "return":
        keyword = "async def " if isinstance(function, ast.AsyncFunctionDef) else "def "
        return [(function.lineno, function.col_offset + len(keyword))]
    if kind == "parameter":
        parameters = [node for node in ast.walk(function.args) if isinstance(node, ast.arg)]
        return [(node.lineno, node.col_offset) for node in parameters if node.arg == name][:1]
    found, pending = [], list(function.body)
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store):
            found.append((node.lineno, node.col_offset))
        elif not isinstance(node, (*FUNCTIONS, *COMPREHENSIONS, ast.ClassDef, ast.Lambda)):
            pending += ast.iter_child_nodes(node)
    return sorted(found)
