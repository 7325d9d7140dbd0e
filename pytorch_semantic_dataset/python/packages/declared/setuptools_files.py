"""Read setup.cfg, and the literal arguments in setup.py, which is parsed and never run."""

import ast
import configparser
import re
import warnings
from collections.abc import Mapping
from typing import Any

from .declarations import ProjectFile, as_list
from .requirement_files import add_each, add_lines, include
from .version_ranges import python_marker

_REQUIREMENT_ARGUMENTS = ("install_requires", "tests_require", "extras_require")


def read_setup_cfg(file: ProjectFile) -> None:
    settings = configparser.ConfigParser(interpolation=None, delimiters=("=", ":"), strict=False)
    settings.read_string(file.text)
    file.name_project(settings.get("metadata", "name", fallback=None))
    with file.part("python_requires"):
        file.run_under(python_marker(settings.get("options", "python_requires", fallback="")))
    _add_links(file, settings.get("options", "dependency_links", fallback=""))
    values = [settings.get("options", key, fallback="") for key in _REQUIREMENT_ARGUMENTS[:2]]
    if settings.has_section("options.extras_require"):
        values += settings["options.extras_require"].values()
    for value in values:
        if value.startswith("file:"):
            for path in value.removeprefix("file:").split(","):
                include(file, path.strip())
        else:
            # setuptools splits a value of one line at semicolons. `%(extra)s` is read anyway.
            lines = value.split("\n" if "\n" in value else ";")
            add_lines(file, "\n".join(line for line in lines if not line.startswith("%(")))


def read_setup_py(file: ProjectFile) -> None:
    """Read the arguments of `setup` that are literals, or variables that were given literals."""
    with warnings.catch_warnings(action="ignore"):
        nodes = list(ast.walk(ast.parse(file.text)))
    variables = _variables(nodes)
    arguments = {
        keyword.arg: keyword.value
        for node in nodes
        if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == "setup"
        for keyword in node.keywords
    }
    for name in ("name", "python_requires", "dependency_links", *_REQUIREMENT_ARGUMENTS):
        if name not in arguments:
            continue
        try:
            value = _literal(arguments[name], variables)
        except (TypeError, ValueError):
            # Such code nearly always reads the requirements file, which counts anyway.
            if name == "install_requires" and not file.beside("requirements.txt"):
                file.report("its install_requires is computed, and setup.py is never run")
            continue
        with file.part(name):
            match name:
                case "name":
                    file.name_project(value)
                case "python_requires":
                    file.run_under(python_marker(value))
                case "dependency_links":
                    _add_links(file, value)
                case _:
                    _add_requirements(file, name, value)


def _add_requirements(file: ProjectFile, name: str, value: Any) -> None:
    groups = value if name == "extras_require" else {"": value}
    for key, lines in groups.items():
        # An old way to give a marker is in the extra's name, as in `:python_version < "3"`.
        marker = key.partition(":")[2]
        add_each(file, name, [f"{line} ; {marker}" for line in as_list(lines)] if marker else lines)


def _add_links(file: ProjectFile, links: Any) -> None:
    """Note the projects that old releases of setuptools took from a URL, as in `#egg=name-1.0`."""
    for name in re.findall(r"[#&]egg=([\w.-]+)", " ".join(as_list(links))):
        file.take_from(re.sub(r"-\d.*", "", name))


def _variables(nodes: list[ast.AST]) -> dict[str, ast.expr]:
    """Return the first expression that is assigned to each name."""
    variables: dict[str, ast.expr] = {}
    for node in nodes:
        match node:
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=value)
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
            ):
                variables.setdefault(name, value)
    return variables


def _literal(node: ast.expr, variables: Mapping[str, ast.expr]) -> Any:
    """Return the value of a literal, which may hold variables and sums. Else raise a ValueError."""
    match node:
        case ast.Name(id=name) if name in variables:
            others = {other: value for other, value in variables.items() if other != name}
            return _literal(variables[name], others)
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            return _literal(left, variables) + _literal(right, variables)
        case ast.List(elts=items) | ast.Tuple(elts=items):
            values: list[Any] = []
            for item in items:
                is_starred = isinstance(item, ast.Starred)
                value = _literal(item.value if isinstance(item, ast.Starred) else item, variables)
                values += as_list(value) if is_starred else [value]
            return values
        case ast.Dict(keys=keys, values=items):
            pairs = zip(keys, items, strict=True)
            return {
                _literal(key, variables): _literal(item, variables) for key, item in pairs if key
            }
    return ast.literal_eval(node)
