"""Read pip's requirements and constraints files, and the pip section of a conda environment file."""

import re
from collections.abc import Iterable

import yaml

from .declarations import ProjectFile, requirement_line

_COMMENT = re.compile(r"(^|\s)#.*")
_INCLUDE = re.compile(r"(?P<flag>-r|--requirement|-c|--constraint)[\s=]*(?P<path>.+)")
_EDITABLE = re.compile(r"^(?:-e|--editable)[\s=]*")
# Such as `--hash`, after a requirement.
_TRAILING_OPTIONS = re.compile(r"\s+--?[a-zA-Z].*")
_URL = re.compile(r"[\w+]+://|git\+|git@")
_NAME_IN_URL = re.compile(r"[#&]egg=([\w.-]+)|/(\w[\w.]*)-\d[^/]*\.whl\b")
_PATH = re.compile(r"[.~/]|file:|[^\s@;]*(?:[/\\]|\.(?:whl|zip|tar\.gz)$)")


def read_requirements(file: ProjectFile) -> None:
    add_lines(file, file.text)


def read_constraints(file: ProjectFile) -> None:
    add_lines(file, file.text, is_constraint=True)


def read_conda_file(file: ProjectFile) -> None:
    """Read the `pip:` list. A conda package's name may mean another project on a package index."""
    content = yaml.safe_load(file.text)
    entries = content.get("dependencies") or [] if isinstance(content, dict) else []
    for entry in entries:
        if isinstance(entry, dict):
            add_lines(file, "\n".join(entry.get("pip") or []))
        elif not re.match(r"(python|pip)(?![\w-])", entry):
            file.report("conda's packages cannot be fetched")


def add_lines(
    file: ProjectFile, text: str, *, is_constraint: bool = False, parents: Iterable[str] = ()
) -> None:
    """Add the lines of a text in pip's format. Options, such as another index, are passed over.

    `parents` are the files that include this one.
    """
    without_comments = "\n".join(_COMMENT.sub("", line) for line in text.splitlines())
    for whole_line in without_comments.replace("\\\n", "").split("\n"):
        line = _EDITABLE.sub("", whole_line.strip())
        if found := _INCLUDE.fullmatch(line):
            constrains = is_constraint or found["flag"] in ("-c", "--constraint")
            include(file, found["path"].strip("\"'"), is_constraint=constrains, parents=parents)
        elif line and not line.startswith("-"):
            _add_requirement(file, _TRAILING_OPTIONS.sub("", line), is_constraint)


def include(
    file: ProjectFile, path: str, *, is_constraint: bool = False, parents: Iterable[str] = ()
) -> None:
    """Add the lines of the requirements file that another file names."""
    included = file.beside(path)
    if _URL.match(path):
        file.report("it includes a URL, which is not fetched")
    elif included is None:
        file.report(f"it includes {path}, which is missing or not named like requirements*.txt")
    elif included.path not in parents:
        chain = [*parents, included.path]
        add_lines(included, included.text, is_constraint=is_constraint, parents=chain)


def _add_requirement(file: ProjectFile, line: str, is_constraint: bool) -> None:
    is_url = _URL.match(line) and not line.startswith("file:")
    if not (is_url or _PATH.match(line)):
        file.require(line, is_constraint=is_constraint)
    elif name := _NAME_IN_URL.search(f"/{line}"):
        file.require(requirement_line(name[1] or name[2], is_url=True), is_constraint=is_constraint)
    elif is_url:
        file.report("a requirement is given by a URL, which is not fetched")
    elif not _is_own_project(file, line.removeprefix("file:").partition("[")[0]):
        file.report("a requirement is given by a path that is no project of the source")


def _is_own_project(file: ProjectFile, folder: str) -> bool:
    """Return whether a folder holds a project. pip may be run beside the file, or above it."""
    return any(
        file.beside(f"{'../' * levels}{folder}/{name}")
        for levels in range(file.path.count("/") + 1)
        for name in ("pyproject.toml", "setup.cfg", "setup.py")
    )
