"""Read the projects and the requirements that a source declares. Nothing of it is run."""

import configparser
import re
from collections.abc import Callable, Iterator

import yaml

from ...python.packages.declared import pyproject, requirement_files, setuptools_files
from ...python.packages.declared.declarations import Declarations, ProjectFile
from ...python.packages.wheels import PipSource
from ..tree import SourceTree

_Reader = Callable[[ProjectFile], None]

# The reader of each kind of file. Where two requirements conflict, the first one read is met.
_READERS: dict[str, _Reader] = {
    r"pyproject\.toml": pyproject.read_pyproject,
    r"setup\.cfg": setuptools_files.read_setup_cfg,
    r"setup\.py": setuptools_files.read_setup_py,
    r"Pipfile": pyproject.read_pipfile,
    r"constraints.*\.txt": requirement_files.read_constraints,
    r".*\.(txt|in)": requirement_files.read_requirements,
    r"environment\.ya?ml": requirement_files.read_conda_file,
    r"(uv|poetry|pdm)\.lock": pyproject.read_toml_lock,
    r"pylock.*\.toml": pyproject.read_pylock,
    r"Pipfile\.lock": pyproject.read_pipfile_lock,
}
_SYNTAX_ERRORS = (ValueError, SyntaxError, RecursionError, configparser.Error, yaml.YAMLError)
# What a well-formed file gives when one of its values is missing or has the wrong type.
_SHAPE_ERRORS = (AttributeError, LookupError, TypeError)


def read_declarations(tree: SourceTree) -> Declarations:
    """Return what all the projects of a source declare.

    A wheel declares what its metadata says, with only the extras that its `pip:` line names. Any
    other source needs all its extras and dependency groups, since its tests and scripts use them.
    A file or line that cannot be read is listed under `problems`, and the others still count.
    """
    found = Declarations()
    is_pip = tree.spec.startswith("pip:")
    is_wheel = is_pip or tree.spec.endswith(".whl")
    if not is_wheel:
        for file, read in _project_files(tree, found):
            try:
                read(file)
            except _SYNTAX_ERRORS as error:
                file.report(f"it cannot be parsed{_place_of(error)}")
            except _SHAPE_ERRORS:
                file.report("one of its values is missing or has the wrong type")

    metadata = ProjectFile("METADATA" if is_wheel else "PKG-INFO", {}, found)
    metadata.name_project(tree.metadata.name)
    extras = PipSource.parse(tree.spec).extras if is_pip else ()
    for line in tree.metadata.requirements:
        metadata.require(line, extras=extras if is_wheel else None)
    return found


def _project_files(tree: SourceTree, found: Declarations) -> Iterator[tuple[ProjectFile, _Reader]]:
    """Yield each project file with its reader, with the nearest to the top first."""
    texts = dict(tree.project_files)
    for file in tree.files:
        if file.path.rpartition("/")[2] == "setup.py":
            texts[file.path] = tree.layout.read(file.path)

    known = []
    for path in texts:
        for rank, (pattern, read) in enumerate(_READERS.items()):
            if re.fullmatch(pattern, path.rpartition("/")[2]):
                known.append((path.count("/"), rank, path, read))
                break
    for _, _, path, read in sorted(known):
        yield ProjectFile(path, texts, found), read


def _place_of(error: Exception) -> str:
    """Return the line that a parser's error names. The rest of it may quote a password."""
    line = re.search(r"\bline:? +(\d+)", str(error))
    return f" at line {line[1]}" if line else ""
