"""Recognise the folders of a source that do not hold its own code, on the disk or in an archive."""

import re
from collections.abc import Callable, Collection
from pathlib import PurePosixPath

from ...python.project.decode import decode_project_file
from .entries import Skip

# Returns the names in a folder of the source. There are none if it does not exist.
ListFolder = Callable[[PurePosixPath], Collection[str]]

SUBMODULE_LIST = ".gitmodules"

_REASON = "hidden folder or virtual environment"
_PACKAGE_FOLDERS = ("site-packages", "dist-packages", "__pypackages__", "node_modules")
_STANDARD_LIBRARY = re.compile(r"(?:python|pypy)\d\.\d+t?")
_SUBMODULE_PATH = re.compile(r'^[ \t]*path[ \t]*=[ \t]*"?(.+?)"?[ \t]*$', re.MULTILINE)


def skip_if_foreign(folder: PurePosixPath, names_in: ListFolder) -> Skip | None:
    """Return the skip of a folder that is hidden or holds installed packages, and None for others."""
    if folder.name.startswith((".", "__MACOSX")) or _holds_packages(folder, names_in):
        return Skip(str(folder), _REASON)
    if _is_install_target(folder, names_in):
        # Unlike an environment, such a folder may hold the project's own code too.
        detail = "packages were installed into it. To read it, give it as a source of its own"
        return Skip(str(folder), _REASON, detail)
    return None


def submodule_paths(submodule_list: bytes) -> list[str]:
    """Return the paths that a `.gitmodules` file names, which are relative to its folder."""
    return _SUBMODULE_PATH.findall(decode_project_file(submodule_list))


def missing_submodule(path: str) -> Skip:
    """Return the skip of a git submodule whose files are not in the source."""
    detail = (
        "it is a git submodule whose files are not there. To read it, give a clone in which "
        "`git submodule update --init` has been run"
    )
    return Skip(path, "git submodule", detail)


def is_environment(folder: PurePosixPath, names_in: ListFolder) -> bool:
    """Return whether a folder is a virtual or conda environment."""
    names = names_in(folder)
    if "pyvenv.cfg" in names or "conda-meta" in names:
        return True
    # Before version 20, virtualenv wrote no pyvenv.cfg.
    return any(
        name in names and "activate_this.py" in names_in(folder / name)
        for name in ("bin", "Scripts")
    )


def _holds_packages(folder: PurePosixPath, names_in: ListFolder) -> bool:
    if folder.name in _PACKAGE_FOLDERS or is_environment(folder, names_in):
        return True
    return bool(_STANDARD_LIBRARY.fullmatch(folder.name)) and "os.py" in names_in(folder)


def _is_install_target(folder: PurePosixPath, names_in: ListFolder) -> bool:
    """Return whether `pip install --target` filled a folder, other than to vendor into a package."""
    names = names_in(folder)
    was_filled = any(
        name.endswith(".dist-info") and "INSTALLER" in names_in(folder / name) for name in names
    )
    return was_filled and "__init__.py" not in {*names, *names_in(folder.parent)}
