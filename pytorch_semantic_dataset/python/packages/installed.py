"""List what is installed in a Python environment, by reading its files as data. Nothing is run."""

import ast
import csv
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.metadata import PathDistribution
from pathlib import Path

from packaging.utils import canonicalize_name

from ...errors import OptionError
from ...progress import logger
from ..project.python_files import MODULE_SUFFIXES, is_library_file
from .requirements import extras_named_in, leading_name

_SITE_NAMES = ("site-packages", "dist-packages")
_SITE_PATTERNS = ("lib*/python*/*-packages", "lib/pypy*/site-packages", "Lib/site-packages")
# The finder that setuptools writes for an editable install holds a literal table of its modules.
_EDITABLE_FINDER = re.compile(r"__editable__.*_finder\.py")
_EDITABLE_TABLE = re.compile(r"^MAPPING\b.*?= *(\{.*\})$", re.MULTILINE)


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
                subfolders[:] = filter(str.isidentifier, subfolders)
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
        OptionError: The folder is no environment, or has the packages of several Pythons.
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
    pythons = {site.parent.name for site in sites} - {"python3"}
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
    found = {site.resolve() for pattern in _SITE_PATTERNS for site in prefix.glob(pattern)}
    return sorted(site for site in found if site.is_dir())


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
    about = PathDistribution(folder)
    if not any(map(about.read_text, ("METADATA", "PKG-INFO", ""))) or "Name" not in about.metadata:
        raise ValueError("it names no project")
    required = [line for line in about.requires or [] if not extras_named_in(line)]
    distribution = Distribution(
        project=canonicalize_name(about.name),
        version=about.version,
        requires=tuple(canonicalize_name(leading_name(line)) for line in required),
    )
    paths = [row[0] for row in csv.reader((about.read_text("RECORD") or "").splitlines()) if row]
    for path in (path.replace("\\", "/") for path in paths):
        if _EDITABLE_FINDER.fullmatch(path):
            distribution.unrecorded |= _editable_modules(site / path)
        elif is_library_file(path) and not path.startswith("/") and ".." not in path.split("/"):
            distribution.recorded[path] = os.path.join(site, path)
    if not paths:
        # conda and system packages may have no RECORD.
        modules = (about.read_text("top_level.txt") or about.name.replace("-", "_")).split()
        for name in (module + suffix for module in modules for suffix in ("", *MODULE_SUFFIXES)):
            if _is_module_name(name) and os.path.exists(site / name):
                distribution.unrecorded[name] = site / name
    return distribution, [path for path in paths if path.endswith(".pth")]


def _modules_in(root: Path) -> Iterator[tuple[str, Path]]:
    """Yield the name and location of each module and package in an import root."""
    for entry in sorted(root.glob("*")):
        if _is_module_name(entry.name) and (entry.suffix or os.path.isdir(entry)):
            yield entry.name, entry


def _is_module_name(name: str) -> bool:
    return bool(re.fullmatch(r"(?!__)\w+(?:-stubs|\.pyi?)?", name))


def _paths_in(path_file: Path) -> list[Path]:
    """Return the folders that a `.pth` file lists. Its `import` lines are code, and are passed over."""
    lines = [line.rstrip() for line in _read_text(path_file).splitlines()]
    paths = [line for line in lines if line and not line.startswith(("#", "import ", "import\t"))]
    return [path_file.parent / path for path in paths if os.path.isdir(path_file.parent / path)]


def _editable_modules(finder: Path) -> dict[str, Path]:
    """Return the modules in a finder's table. Raise a ValueError if that is not a literal."""
    table = _EDITABLE_TABLE.search(_read_text(finder))
    try:
        locations = ast.literal_eval(table[1]) if table else {}
    except SyntaxError:
        raise ValueError(f"{finder.name} is malformed") from None
    modules = {}
    for module, location in locations.items():
        suffix = "" if os.path.isdir(location) else ".py"
        modules[module.replace(".", "/") + suffix] = Path(location.removesuffix(suffix) + suffix)
    return modules


def _read_text(file: Path) -> str:
    """Return a file's text. As for Python itself, one that cannot be opened is empty."""
    try:
        return file.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ""
