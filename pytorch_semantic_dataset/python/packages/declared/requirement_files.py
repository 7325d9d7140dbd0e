"""Read pip's requirements and constraints files, also as conda writes them, and conda's environments."""

import re
from typing import Any

import yaml

from .declarations import NO_INDEX, ProjectFile, as_list, requirement_line

_COMMENT = re.compile(r"(^|\s)#.*")
_INCLUDE = re.compile(r"(?P<flag>-r|--requirement|-c|--constraint)[\s=]*(?P<path>.+)")
_EDITABLE = re.compile(r"^(?:-e|--editable)[\s=]*")
_OTHER_INDEX = re.compile(r"(?:^|\s)(?:(?:-i|--index-url|--default-index)[\s=]*(\S+)|--no-index)")
# Such as `--hash`, after a requirement.
_TRAILING_OPTIONS = re.compile(r"\s+--?[a-zA-Z].*")
_URL = re.compile(r"[\w+]+://|git\+|git@")
_NAME_IN_URL = re.compile(
    r"[#&]egg=([\w.-]+)|[/\\](\w[\w.]*)-\d[^/]*\.whl\b|[/\\](\w[\w.-]*?)-\d[^/]*\.(?:tar\.gz|zip)\b"
)
_PATH = re.compile(r"[.~/]|file:|[^\s@;]*(?:[/\\]|\.(?:whl|zip|tar\.gz)$)")
# What `pip freeze` writes for a package that conda installed: the folder in which that was built.
_CONDA_BUILD_FOLDER = re.compile(r"\s*@\s*file://\S*[_-]\d{10,}/work\b\S*")
# What `conda list --export` and `conda env export` write.
_CONDA_RELEASE = re.compile(r"(?P<name>[\w.-]+)=(?P<version>\w[\w.+!]*)=(?P<build>[\w.]+)")


def read_requirements(file: ProjectFile) -> None:
    add_lines(file, file.text)


def read_constraints(file: ProjectFile) -> None:
    add_lines(file, file.text, is_constraint=True)


def read_conda_file(file: ProjectFile) -> None:
    """Read the `pip:` list, and the exact releases. A bare name may mean another project on an index."""
    content = yaml.safe_load(file.text)
    for entry in as_list(content.get("dependencies") if isinstance(content, dict) else None):
        with file.part("dependencies"):
            if isinstance(entry, dict):
                add_each(file, "pip", entry.get("pip"))
            elif _CONDA_RELEASE.fullmatch(entry):
                add_lines(file, entry)
            elif not re.match(r"(python|pip)(?![\w-])", entry):
                file.report("conda's packages cannot be fetched without their versions and builds")


def add_each(file: ProjectFile, name: str, lines: Any, *, is_constraint: bool = False) -> None:
    """Add a setting's list of lines in pip's format. `name` is what a problem calls the setting."""
    with file.part(name):
        for line in as_list(lines):
            with file.part(name):
                add_lines(file, line, is_constraint=is_constraint)


def add_lines(file: ProjectFile, text: str, *, is_constraint: bool = False) -> None:
    """Add the lines of a text in pip's format. Another index is noted, and never used."""
    without_comments = "\n".join(_COMMENT.sub("", line) for line in text.splitlines())
    for whole_line in without_comments.replace("\\\n", "").split("\n"):
        line = _EDITABLE.sub("", whole_line.strip())
        if found := _INCLUDE.fullmatch(line):
            constrains = is_constraint or found["flag"] in ("-c", "--constraint")
            include(file, found["path"].strip("\"'"), is_constraint=constrains)
        elif line.startswith("-"):
            if index := _OTHER_INDEX.search(line):
                file.take_all_from((index[1] or NO_INDEX).strip("\"'"))
        elif line:
            _add_requirement(file, _TRAILING_OPTIONS.sub("", line), is_constraint)


def include(file: ProjectFile, path: str, *, is_constraint: bool = False) -> None:
    """Add the lines of the requirements file that another file names."""
    if _URL.match(path):
        file.report("it includes a URL, which is not fetched")
    elif not (included := file.beside(path)):
        file.report(f"it includes {path}, which is missing from the source")
    elif included.path not in included.included_by:
        add_lines(included, included.text, is_constraint=is_constraint)


def _add_requirement(file: ProjectFile, line: str, is_constraint: bool) -> None:
    is_url = _URL.match(line) and not line.startswith("file:")
    if release := _CONDA_RELEASE.fullmatch(line):
        # The other builds are of programs and compiled libraries.
        if re.search(r"py(?:\d|h|pi|_)", release["build"]):
            file.require(f"{release['name']}=={release['version']}", is_constraint=is_constraint)
    elif not (is_url or _PATH.match(line)):
        file.require(_CONDA_BUILD_FOLDER.sub("", line), is_constraint=is_constraint)
    elif name := _NAME_IN_URL.search(f"/{line}"):
        project = re.sub(r"-\d+\..*", "", name[1] or name[2] or name[3])
        file.require(requirement_line(project, is_url=True), is_constraint=is_constraint)
    else:
        _add_unnamed(file, re.split(r"[\[;]", line)[0].strip(), is_url=bool(is_url))


def _add_unnamed(file: ProjectFile, place: str, *, is_url: bool) -> None:
    """Take note of a URL or a folder that does not say which project it holds."""
    folder = re.sub(r"^file:(?:/*\$\{PROJECT_ROOT\})?", "./", place)
    if not is_url and _is_own_project(file, folder):
        return
    # A repository or a folder is usually named after its project.
    last = re.split(r"[/\\=]", re.sub(r"(?:\.git)?(?:@[^/]*)?$", "", place.rstrip("/")))[-1]
    file.take_from(last)
    if is_url:
        file.report("a requirement is given by a URL, which is not fetched")
    else:
        file.report("a requirement is given by a path that is no project of the source")


def _is_own_project(file: ProjectFile, folder: str) -> bool:
    """Return whether a folder holds a project. pip may be run beside the file, or above it."""
    return set(re.split(r"[/\\]", folder)) <= {".", ""} or any(
        file.beside(f"{'../' * levels}{folder}/{name}")
        for levels in range(file.path.count("/") + 1)
        for name in ("pyproject.toml", "setup.cfg", "setup.py")
    )
