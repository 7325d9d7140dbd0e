"""Read the projects and the requirements that a source declares. Nothing of it is run."""

import configparser
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

import yaml

from ...errors import SourceError
from ...python.packages.declared import locks, pyproject, requirement_files, setuptools_files
from ...python.packages.declared.declarations import Declarations, ProjectFile
from ...python.packages.wheels import PipSource
from ...python.project.decode import decode_project_file
from ...python.project.python_files import is_project_file
from ..fetch import fetch
from ..read.archive import archive_member
from ..read.entries import Entry, Skip, read_entry
from ..read.gitignore import IgnoredFiles
from ..tree import SourceTree

_Reader = Callable[[ProjectFile], None]

# The reader of each kind of file. Where two requirements conflict, the first one read is met.
_PROJECT_READERS: dict[str, _Reader] = {
    r"pyproject\.toml": pyproject.read_pyproject,
    r"setup\.cfg": setuptools_files.read_setup_cfg,
    r"setup\.py": setuptools_files.read_setup_py,
}
_READERS: dict[str, _Reader] = _PROJECT_READERS | {
    r"Pipfile": locks.read_pipfile,
    r"constraints.*\.txt": requirement_files.read_constraints,
    r".*\.(txt|in)": requirement_files.read_requirements,
    r"environment\.ya?ml": requirement_files.read_conda_file,
    r"(uv|poetry|pdm)\.lock": locks.read_toml_lock,
    r"pylock.*\.toml": locks.read_pylock,
    r"Pipfile\.lock": locks.read_pipfile_lock,
}
_SYNTAX_ERRORS = (ValueError, SyntaxError, RecursionError, configparser.Error, yaml.YAMLError)


def read_declarations(tree: SourceTree) -> Declarations:
    """Return what all the projects and scripts of a source declare.

    A wheel declares what its metadata says, with only the extras that its `pip:` line names. Any
    other source needs all its extras and dependency groups, since its tests and scripts use them.
    A file or line that cannot be read is listed under `problems`, and the others still count.
    """
    found, texts = Declarations(), _project_texts(tree)

    @cache
    def text_at(path: str) -> str | None:
        is_at_hand = is_project_file(path) or path.endswith(".py")
        return texts.get(path) if is_at_hand else _text_of_other_file(tree, path)

    if not _is_wheel(tree):
        for path, read in _with_readers(texts, _READERS):
            _read(ProjectFile(path, texts[path], text_at, found), read)
        for path in (file.path for file in tree.files if not file.is_ignored):
            _read(ProjectFile(path, tree.layout.read(path), text_at, found), pyproject.read_script)

    metadata = ProjectFile("METADATA" if _is_wheel(tree) else "PKG-INFO", "", text_at, found)
    metadata.name_project(tree.metadata.name)
    extras = PipSource.parse(tree.spec).extras if tree.spec.startswith("pip:") else ()
    for line in tree.metadata.requirements:
        metadata.require(line, extras=extras if _is_wheel(tree) else None)
    return found


def own_projects(tree: SourceTree) -> set[str]:
    """Return the names of a source's own projects, without the cost of reading its locks."""
    found, texts = Declarations(), {} if _is_wheel(tree) else _project_texts(tree)
    for path, read in _with_readers(texts, _PROJECT_READERS):
        _read(ProjectFile(path, texts[path], texts.get, found), read)
    ProjectFile("PKG-INFO", "", texts.get, found).name_project(tree.metadata.name)
    return found.projects


def _is_wheel(tree: SourceTree) -> bool:
    return tree.spec.startswith("pip:") or tree.spec.endswith(".whl")


def _project_texts(tree: SourceTree) -> dict[str, str]:
    scripts = [file.path for file in tree.files if file.path.rpartition("/")[2] == "setup.py"]
    return tree.project_files | {path: tree.layout.read(path) for path in scripts}


def _with_readers(
    texts: Mapping[str, str], readers: Mapping[str, _Reader]
) -> Iterator[tuple[str, _Reader]]:
    """Yield the path of each file that has a reader, with the nearest to the top first."""
    known = []
    for path in texts:
        for rank, (pattern, read) in enumerate(readers.items()):
            if re.fullmatch(pattern, path.rpartition("/")[2]):
                known.append((path.count("/"), rank, path, read))
                break
    for _, _, path, read in sorted(known):
        yield path, read


def _read(file: ProjectFile, read: _Reader) -> None:
    with file.part("the file"):
        try:
            read(file)
        except _SYNTAX_ERRORS as error:
            file.report(f"it cannot be parsed{_place_of(error)}")


def _place_of(error: Exception) -> str:
    """Return the line that a parser's error names. The rest of it may quote a password."""
    line = re.search(r"\bline:? +(\d+)", str(error))
    return f" at line {line[1]}" if line else ""


def _text_of_other_file(tree: SourceTree, path: str) -> str | None:
    """Return the text of a file that `-r` names, and that was not read with the source for its name."""
    if tree.is_repository or path.startswith(("/", "../")) or "\0" in path:
        return None
    # The source may be a single Python file, or have changed since it was read.
    with suppress(SourceError, OSError, RuntimeError), fetch(tree.spec) as fetched:
        read = _file_below if fetched.location.is_dir() else archive_member
        if isinstance(entry := read(fetched.location, path), Entry):
            return decode_project_file(entry.data)
    return None


def _file_below(folder: Path, path: str) -> Entry | Skip | None:
    """Return a folder's file, unless git ignores it or a link leads out of the folder."""
    file, ignored = (folder / path).resolve(), IgnoredFiles()
    if not (file.is_relative_to(folder) and file.is_file()):
        return None
    if file in ignored and folder not in ignored:
        return None
    return read_entry(path, file.stat().st_size, lambda: file.open("rb"))
