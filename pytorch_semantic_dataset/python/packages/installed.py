"""List what is installed in a Python environment, by reading its files as data. Nothing is run."""

import ast
import csv
import json
import os
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from email.parser import HeaderParser
from importlib.metadata import PathDistribution
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.utils import canonicalize_name

from ...errors import OptionError
from ...progress import logger
from ..project.python_files import MODULE_SUFFIXES, is_library_file, module_stem
from .requirements import extras_named_in, leading_name

_SITE_NAMES = ("site-packages", "dist-packages")
# In the order of Python's search. Debian has pip install below `local`.
_SITE_PATTERNS = (
    "local/lib*/python*/*-packages", "lib*/python*/*-packages", "lib/pypy*/site-packages",
    "Lib/site-packages",
)  # fmt: skip
_VERSION = re.compile(r"\d\.\d+")
# The module that an editable install has Python run at its start, to redirect imports.
_HOOK = re.compile(r"_\w*\.py")


@dataclass
class Distribution:
    """An installed project, or a module that no project's metadata claims.

    Attributes:
        project: Its normalised name.
        version: Its version, if it has metadata.
        requires: The projects that it needs without any extra, on any platform.
        recorded: Where each file lies that its RECORD lists, by its path below an import root.
        unrecorded: Where each of its other top-level packages and modules lies, by its file name.
    """

    project: str
    version: str | None = None
    requires: tuple[str, ...] = ()
    recorded: dict[str, str] = field(default_factory=dict)
    unrecorded: dict[str, Path] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """The name under which a manifest pins it."""
        return f"{self.project}=={self.version}" if self.version else self.project

    def modules(self) -> set[str]:
        """Return the top-level names that it provides. Those of stubs end in `-stubs`."""
        return {top_level_name(path) for path in (*self.recorded, *self.unrecorded)}

    def files(self) -> dict[str, str]:
        """Return where each file that analyzers read lies, by its path below an import root."""
        files = dict(self.recorded)
        for name, location in self.unrecorded.items():
            if name.endswith(MODULE_SUFFIXES):
                files[name] = str(location)
            for folder, subfolders, file_names in os.walk(location):
                subfolders[:] = [one for one in subfolders if _may_be_package(Path(folder, one))]
                for file in (Path(folder, file_name) for file_name in file_names):
                    path = f"{name}/{file.relative_to(location).as_posix()}"
                    if is_library_file(path):
                        files[path] = str(file)
        # A few careless wheels have this, and it would turn the import root into a package.
        files.pop("__init__.py", None)
        return dict(sorted(files.items()))


def top_level_name(path: str) -> str:
    """Return the top-level module or package of a path below an import root."""
    return path.partition("/")[0].partition(".")[0]


def site_folders(environment: Path) -> list[Path]:
    """Return the folders that hold an environment's packages, in the order of Python's search.

    Raises:
        OptionError: The folder is no environment, or has the packages of several Pythons and does
            not say which is its own.
    """
    remedy = (
        "Give the folder of a virtual or conda environment, or a site-packages folder. With the "
        "environment active, `python -c 'import sys; print(sys.prefix)'` prints it."
    )
    if not os.path.isdir(environment):
        raise OptionError(f"The environment {environment} is not a folder. {remedy}")
    if not os.access(environment, os.R_OK | os.X_OK):
        raise OptionError(f"The environment {environment} cannot be read. Check its permissions.")
    if environment.name in _SITE_NAMES or any(environment.glob("*.dist-info")):
        return [environment]
    sites = _sites_below(environment)
    if not sites:
        if inner := sorted(environment.glob("*/pyvenv.cfg")):
            remedy = f"Did you mean {inner[0].parent}?"
        raise OptionError(f"{environment} is no environment: it has no site-packages. {remedy}")
    # An environment that was made again for a newer Python keeps the old one's packages.
    if (own := _python_of(environment)) in map(_version_of, sites):
        sites = [site for site in sites if _version_of(site) in (own, None)]
    pythons = {site.parent.name for site in sites if _version_of(site)}
    if len(pythons) > 1:
        raise OptionError(
            f"The environment {environment} has packages for {' and '.join(sorted(pythons))}. "
            f"Give one of its site-packages folders, such as {sites[-1]}."
        )
    return sites + _system_sites(environment, {*pythons, "python3"})


def read_installed(sites: list[Path]) -> dict[str, Distribution]:
    """Return the distributions in these folders by project. Of two with one name, the first counts."""
    installed: dict[str, Distribution] = {}
    for site in sites:
        for distribution in _read_site(site):
            installed.setdefault(distribution.project, distribution)
    return installed


def _sites_below(prefix: Path) -> list[Path]:
    # `lib64`, and conda's `python3.1`, are links to another of these folders.
    found = (
        Path(os.path.realpath(site))
        for pattern in _SITE_PATTERNS
        for site in sorted(prefix.glob(pattern))
    )
    return [site for site in dict.fromkeys(found) if os.path.isdir(site)]


def _version_of(site: Path) -> str | None:
    """Return the Python that a site folder is for, such as "3.12", if its path says so."""
    version = _VERSION.search(site.parent.name)
    return version[0] if version else None


def _python_of(environment: Path) -> str:
    """Return the version of an environment's Python, or "". The interpreter may be another machine's."""
    settings = _read_text(environment / "pyvenv.cfg")
    stated = re.search(r"^version(?:_info)? *=.*", settings, re.MULTILINE)
    program = os.path.basename(os.path.realpath(environment / "bin/python3"))
    version = _VERSION.search(stated[0] if stated else program)
    return version[0] if version else ""


def _system_sites(environment: Path, pythons: set[str]) -> list[Path]:
    """Return the base Python's folders, if a virtual environment was made to see them."""
    settings = _read_text(environment / "pyvenv.cfg")
    home = re.search(r"^home *= *(.+)", settings, re.MULTILINE)
    if not (home and re.search(r"include-system-site-packages *= *true", settings, re.IGNORECASE)):
        return []
    sites = _sites_below(Path(home[1].strip()).parent)
    return [site for site in sites if site.parent.name in pythons]


def _read_site(site: Path) -> list[Distribution]:
    """Return the distributions that have metadata, and then one for each module that is left."""
    distributions = []
    # The distribution that installed each `.pth` file.
    owners: dict[str, Distribution] = {}
    for folder in sorted([*site.glob("*.dist-info"), *site.glob("*.egg-info")]):
        try:
            distribution, path_files = _read_distribution(site, folder)
        except (OSError, ValueError, csv.Error) as error:
            logger.warning(
                "%s cannot be read (%s), so its modules have no version. Install it again.",
                folder, error,
            )  # fmt: skip
            continue
        distributions.append(distribution)
        owners |= dict.fromkeys(path_files, distribution)

    loose = dict(_modules_in(site))
    for path_file in sorted(site.glob("*.pth")):
        modules = {name: at for root in _paths_in(path_file) for name, at in _modules_in(root)}
        if path_file.name in owners:
            owners[path_file.name].unrecorded |= modules
        else:
            loose = modules | loose
    claimed = {module for distribution in distributions for module in distribution.modules()}
    unclaimed: dict[str, Distribution] = {}
    for name, location in loose.items():
        if (module := top_level_name(name)) not in claimed:
            unclaimed.setdefault(module, Distribution(module)).unrecorded[name] = location
    return [*distributions, *unclaimed.values()]


def _read_distribution(site: Path, folder: Path) -> tuple[Distribution, list[str]]:
    """Return the distribution that a metadata folder describes, and the names of its `.pth` files."""
    text = _read_text(folder / "METADATA") or _read_text(folder / "PKG-INFO") or _read_text(folder)
    # The description after the headers can be long, and parsing it is most of the cost.
    headers = HeaderParser().parsestr(text.partition("\n\n")[0])
    if not headers["Name"]:
        raise ValueError("it names no project")
    lines = headers.get_all("Requires-Dist", [])
    if folder.suffix == ".egg-info" and not lines:
        lines = PathDistribution(folder).requires or []
    required = [line for line in lines if not extras_named_in(line)]
    distribution = Distribution(
        project=canonicalize_name(headers["Name"].strip()),
        version=headers["Version"],
        requires=tuple(canonicalize_name(leading_name(line)) for line in required),
    )
    record = _read_text(folder / "RECORD").replace("\\", "/").replace("\0", "")
    paths = [row[0] for row in csv.reader(record.splitlines()) if row]
    project_folder = _editable_project(folder)
    for path in paths:
        if _HOOK.fullmatch(path) and (project_folder or "editable" in path):
            distribution.unrecorded |= _redirected_modules(site / path)
        elif is_library_file(path) and not path.startswith("/") and ".." not in path.split("/"):
            distribution.recorded[path] = f"{site}/{path}"

    path_files = [path for path in paths if path.endswith(".pth")]
    if not paths:
        # conda and system packages may have no RECORD.
        distribution.unrecorded |= _named_modules(distribution, folder, [site])
    elif project_folder and not any(_paths_in(site / path) for path in path_files):
        # Some hooks, such as meson-python's, hold no paths.
        named = _named_modules(distribution, folder, [project_folder / "src", project_folder])
        distribution.unrecorded = distribution.unrecorded or named
    return distribution, path_files


def _editable_project(metadata: Path) -> Path | None:
    """Return the folder from which a distribution was installed, if that was done for editing."""
    match json.loads(_read_text(metadata / "direct_url.json") or "{}"):
        case {"url": str(url), "dir_info": {"editable": True}}:
            return Path(unquote(urlsplit(url).path))
    return None


def _named_modules(
    distribution: Distribution, metadata: Path, roots: list[Path]
) -> dict[str, Path]:
    """Return the modules in some roots that `top_level.txt` lists, or else that have the project's name."""
    modules = _read_text(metadata / "top_level.txt") or distribution.project.replace("-", "_")
    wanted = modules.lower().split()
    return {
        name: location
        for root in roots
        for name, location in _modules_in(root)
        if top_level_name(name).lower() in wanted
    }


def _modules_in(root: Path) -> Iterator[tuple[str, Path]]:
    """Yield the name and location of each module and package in an import root."""
    names = os.listdir(root) if os.path.isdir(root) and os.access(root, os.R_OK) else []
    for name in sorted(filter(_is_module_name, names)):
        if os.path.isfile(root / name) if "." in name else _may_be_package(root / name):
            yield name, root / name


def _may_be_package(folder: Path) -> bool:
    """An editable project's folder may hold an environment of its own."""
    is_named_so = folder.name.removesuffix("-stubs").isidentifier()
    return is_named_so and os.path.isdir(folder) and not os.path.exists(folder / "pyvenv.cfg")


def _is_module_name(name: str) -> bool:
    return bool(re.fullmatch(r"(?!__)\w+(?:-stubs|\.pyi?)?", name))


def _paths_in(path_file: Path) -> list[Path]:
    """Return the folders that a `.pth` file lists. Its `import` lines are code, and are passed over."""
    lines = [line.rstrip() for line in _read_text(path_file).splitlines()]
    paths = [line for line in lines if line and not line.startswith(("#", "import ", "import\t"))]
    return [path_file.parent / path for path in paths if os.path.isdir(path_file.parent / path)]


def _redirected_modules(hook: Path) -> dict[str, Path]:
    """Return the modules whose names an editable install's hook pairs with paths, as literals.

    setuptools and scikit-build-core write a table, and `editables`, which Hatch and PDM use, a call
    for each module.

    Raises:
        ValueError: The hook is not valid Python.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(_read_text(hook))))
    except SyntaxError:
        raise ValueError(f"{hook.name} is malformed") from None
    pairs: list[tuple[ast.expr | None, ast.expr]] = []
    for node in nodes:
        match node:
            case ast.Dict(keys=keys, values=values):
                pairs += zip(keys, values, strict=True)
            case ast.Call(args=[first, second]):
                pairs.append((first, second))
    modules = {}
    for pair in pairs:
        match pair:
            case ast.Constant(value=str(name)), ast.Constant(value=str(path)):
                stem, location = name.replace(".", "/"), module_stem(path)
                if not (os.path.isabs(path) and all(map(str.isidentifier, name.split(".")))):
                    continue
                if os.path.isdir(location):
                    modules[stem] = Path(location)
                elif os.path.isfile(f"{location}.py"):
                    modules[f"{stem}.py"] = Path(f"{location}.py")
    return modules


def _read_text(file: Path) -> str:
    """Return a file's text. As for Python itself, one that cannot be opened is empty."""
    try:
        return file.read_text(encoding="utf-8-sig", errors="replace") if file.is_file() else ""
    except OSError:
        return ""
