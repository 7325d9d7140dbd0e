"""Fetch packages, and run their own tests to learn which types their names really have.

Unlike the product, this runs the packages' code: their build scripts, and their tests.
"""

import ast
import json
import os
import subprocess
import sys
import sysconfig
import tarfile
from pathlib import Path
from typing import NamedTuple

from pytorch_semantic_dataset.cache.folder import Kind

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
HERE = Path(__file__).parent
TEST_FOLDERS = ("test", "tests", "testing")
# Further names that stubs and annotations have for a class.
ALIASES = {
    "NoneType": ["None"],
    "type": ["Type"],
    "generator": ["GeneratorType"],
    "function": ["FunctionType"],
    "method": ["MethodType"],
    "ndarray": ["NDArray"],
    "HttpResponseBase": ["_MonkeyPatchedWSGIResponse"],
}


class Fact(NamedTuple):
    """What was seen of one parameter, local variable or return value.

    `positions` are the line and column of each binding of the name, or of the function's own name.
    `classes` names each class of values that was seen, and `values` has all the type names that fit it.
    """

    path: str
    kind: str
    name: str
    positions: list[tuple[int, int]]
    classes: list[str]
    values: list[set[str]]


def unpacked(package):
    """Return the folder of a package's source distribution. Of models, it holds the wheel's files."""
    home = _home(package)
    source = home / "source"
    if not source.exists():
        if package.tests:
            pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", home]
            subprocess.run([*pip, "--no-binary", package.name, package.requirement], check=True)
            with tarfile.open(next(home.glob("*.tar.gz"))) as archive:
                archive.extractall(source, filter="data")
        else:
            _install(source / package.name, "--no-deps", package.requirement)
    (folder,) = source.iterdir()
    return folder


def environment_of(package):
    """Return an environment with what a package needs. That of models includes the running one."""
    environment, site = _home(package) / "environment", _site(package)
    if not site.exists():
        if package.needs:
            _install(site, *package.needs)
        site.mkdir(parents=True, exist_ok=True)
    if not package.tests:
        settings = f"home = {sysconfig.get_path('scripts')}\ninclude-system-site-packages = true\n"
        (environment / "pyvenv.cfg").write_text(settings)
    return environment


def scored_paths(package):
    """Return the folders whose names are scored. An application's tests count too."""
    return sorted({package.code, package.tests}) if package.is_application else [package.code]


def facts_of(package):
    """Return the facts about a package, with paths from the folder that `unpacked` gives.

    These are left out as too easy: `self` and `cls`, the return value of a test, and the annotated
    names of a package that has few.
    """
    folder = unpacked(package)
    functions, facts = {}, []
    for path, line, kind, name, values in sorted(_trace(package)):
        is_in_tests = not set(TEST_FOLDERS).isdisjoint(Path(path).parent.parts)
        # A template is traced too, as the code that it is compiled to.
        if name in ("self", "cls") or not (path.endswith(".py") and (folder / path).is_file()):
            continue
        if is_in_tests and not package.is_application:
            continue
        if is_in_tests and kind == "return" and name.startswith("test"):
            continue
        if path not in functions:
            functions[path] = _functions_by_first_line(folder / path)
        function = functions[path].get(line)
        if not function or (_is_annotated(function, kind, name) and not package.is_annotated):
            continue
        if positions := _positions(function, kind, name):
            classes = [names[0] for names in values]
            facts.append(Fact(path, kind, name, positions, classes, list(map(_fitting, values))))
    return facts


def _home(package):
    return Kind("traced", "types seen in test runs").folder() / package.requirement


def _site(package):
    python = f"python{sysconfig.get_python_version()}"
    return _home(package) / "environment" / "lib" / python / "site-packages"


def _install(target, *arguments):
    """Install into a folder, which exists only once that has worked."""
    partial = target.with_name("partial")
    uv = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--python", sys.executable]
    subprocess.run([*uv, "--target", partial, *arguments], check=True)
    partial.rename(target)


def _trace(package):
    folder = unpacked(package)
    output = _home(package) / "classes.json"
    if not output.exists():
        environment_of(package)
        roots = [(folder / package.code).parent, _site(package), HERE]
        variables = {
            "PYTHONPATH": os.pathsep.join(map(str, roots)),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "TRACE_PATHS": os.pathsep.join(f"{folder / path}/" for path in scored_paths(package)),
            "TRACE_OUTPUT": str(output),
        }
        pytest = [sys.executable, "-m", "pytest", "-p", "tracer", "-c", os.devnull, "--rootdir=."]
        # A few tests fail for want of a tool or a plugin, and the others still count.
        flags = ["-q", "--tb=no", "-rN", "--disable-warnings", "--continue-on-collection-errors"]
        tests = package.tests or f"{HERE / 'model_runs.py'}::Test_{package.code}"
        subprocess.run(
            [*pytest, *flags, *package.flags, tests],
            cwd=folder,
            env=os.environ | variables,
            stdout=sys.stderr,
        )
    return json.loads(output.read_text())


def _fitting(names):
    return {*names, *(alias for name in names for alias in ALIASES.get(name, ()))}


def _is_annotated(function, kind, name):
    if kind == "return":
        return function.returns is not None
    if kind == "parameter":
        return any(node.arg == name and node.annotation for node in _parameters(function))
    declarations = [node for node in ast.walk(function) if isinstance(node, ast.AnnAssign)]
    return any(ast.unparse(node.target) == name for node in declarations)


def _parameters(function):
    return [node for node in ast.walk(function.args) if isinstance(node, ast.arg)]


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
        parameters = _parameters(function)
        return [(node.lineno, node.col_offset) for node in parameters if node.arg == name][:1]
    found, pending = [], list(function.body)
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store):
            found.append((node.lineno, node.col_offset))
        elif not isinstance(node, (*FUNCTIONS, *COMPREHENSIONS, ast.ClassDef, ast.Lambda)):
            pending += ast.iter_child_nodes(node)
    return sorted(found)
