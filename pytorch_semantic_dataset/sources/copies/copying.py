"""Copy a source's Python files into the cache as clean UTF-8.

Analyzers see only this copy. So they meet no settings file, link or compiled module,
they agree on every position, and an edit during a build cannot reach them.
"""

import errno
import hashlib
import json
import os
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ...cache.folder import DIGEST, Form, Kind
from ...cache.scratch import SCRATCH, scratch_folder
from ...digests import value_digest
from ...policy.left_out import without_values
from ...python.project.decode import UndecodableError, decode_project_file, decode_source
from ...python.project.import_roots import (
    CODE_FOLDERS,
    ImportingFile,
    imports_from_top,
    read_importing_files,
)
from ...python.project.notebooks import (
    INVALID_CELL,
    UnusableNotebookError,
    is_notebook,
    notebook_module,
)
from ...python.project.project import SourceFile
from ...python.project.python_files import is_project_file
from ..fetch import Fetched
from ..read.entries import Entry, Skip, printable
from ..read.languages import OTHER_LANGUAGE, other_language

# The folder that makes a package of a source with relative imports at its top, and no `__init__.py`.
_NAMESPACE_PACKAGE = "__source__"
_NESTED = "-nested"
_CLASH = "another file or folder of the source has its name"
# An archive can hold names that no folder can. Any other error of a write is the cache's fault.
_NAME_FAULTS = {
    errno.EEXIST: _CLASH,
    errno.EISDIR: _CLASH,
    errno.ENOTDIR: _CLASH,
    errno.ENAMETOOLONG: "its name is too long for a file",
    errno.EILSEQ: "the cache's file system does not allow its name",
}


def _has_only_listed_files(copy: Path, files: Collection[str]) -> bool:
    return set(files) <= set(paths_in(copy))


_COPY = Form(f"{DIGEST}(?:{_NESTED})?", _has_only_listed_files, companions=(".files", ".lock"))
TREES = Kind("trees", "copies of sources and libraries", _COPY)
# The Ray engine fills this. It is declared here, since Ray need not be installed.
SHIPPED = Kind("shipped", "sources sent to this Ray node", _COPY)


@dataclass(frozen=True)
class Copy:
    """All that was learnt from copying a source.

    Attributes:
        digest: A digest of its Python files.
        folder_name: The name of its folder among the cache's trees.
        package: The subfolder of that one which holds the files, if the source is itself a package.
        files: Its Python files, sorted by path.
        skipped: The files and folders that were not copied.
        other_texts: The texts of the files that were read but are not Python, by path.
        importing_files: What its files import. It is empty for a library.
        other_languages: How many of its files are in each other programming language.
    """

    digest: str
    folder_name: str
    package: str
    files: tuple[SourceFile, ...]
    skipped: tuple[Skip, ...]
    other_texts: dict[str, str]
    importing_files: list[ImportingFile]
    other_languages: dict[str, int]

    @property
    def base(self) -> Path:
        return TREES.folder() / self.folder_name

    @property
    def root(self) -> Path:
        """The folder that the source's paths are relative to."""
        return self.base / self.package

    def is_whole(self) -> bool:
        """Return whether the cache still holds every file unchanged."""
        root = self.root
        return all(_is_in_place(file, root) for file in self.files)


def make_copy(
    fetched: Fetched, entries: Iterable[Entry | Skip], *, is_library: bool = False
) -> Copy:
    """Copy a source's entries into the cache. A fault of the cache is an OSError.

    The copy's folder is named by the digest of its content, which is only known at the end. So the
    files go to a scratch copy first, and are moved from there. A library is used as it would be
    installed: all of its entries are copied, and its import roots are not looked for.
    """
    trees = TREES.folder()
    # Making a scratch folder lists its parent, and there can be many thousands of trees.
    with scratch_folder(SCRATCH.folder()) as scratch:
        copy = _ScratchCopy(scratch)
        for entry in entries:
            copy.add(entry, as_python=is_library)
        copy.strip_wrapper(_wrapper_folder(fetched, copy.files))
        files = sorted(copy.files.values(), key=lambda file: file.path)
        package = _package_name(fetched.short_name) if "__init__.py" in copy.files else ""
        # Ignored files have no say in the import roots, so that a stale copy can shadow nothing.
        own_paths = [file.path for file in files if not file.is_ignored]
        ignored_paths = [file.path for file in files if file.is_ignored]
        digest = copy_digest(
            package, {file.path: file.text_digest for file in files}, ignored_paths
        )
        importing_files = [] if is_library else read_importing_files(copy.folder, own_paths)
        if not package and imports_from_top(importing_files):
            base, package = trees / (digest[:32] + _NESTED), _NAMESPACE_PACKAGE
        else:
            base = trees / digest[:32]
        if files:
            write_file_list(base, [posixpath.join(package, file.path) for file in files], scratch)
        copy.move_python_files(base / package)
    skipped, languages = [], Counter[str]()
    for skip in copy.skipped:
        if skip.reason == OTHER_LANGUAGE:
            languages[str(other_language(skip.path))] += 1
        else:
            skipped.append(replace(skip, path=printable(skip.path)))
    return Copy(
        digest, base.name, package, tuple(files), tuple(skipped), copy.other_texts, importing_files,
        dict(languages),
    )  # fmt: skip


def copy_digest(package: str, digests: Mapping[str, str], ignored_paths: Iterable[str] = ()) -> str:
    """Return the digest that names a copy, from the digest of each file by its path in `package`."""
    return value_digest(package, sorted(digests.items()), *ignored_paths)


def rewrite_copy(base: Path, digests: Mapping[str, str], new_texts: Mapping[str, str]) -> Path:
    """Return the folder of a copy that is like the one at `base`, but in which some files differ.

    Args:
        base: The cache's folder of a source or a library.
        digests: The digest of each file of the new copy, by its path below `base`.
        new_texts: The texts of those that differ, by the same paths.
    """
    suffix = _NESTED if base.name.endswith(_NESTED) else ""
    new_base = base.with_name(value_digest(base.name, digests)[:32] + suffix)

    def read(path: str) -> bytes:
        return as_utf8(new_texts[path]) if path in new_texts else (base / path).read_bytes()

    with scratch_folder(SCRATCH.folder()) as scratch:
        fill_copy(new_base, digests, read, scratch)
    return new_base


def fill_copy(
    base: Path, digests: Mapping[str, str], read: Callable[[str], bytes], scratch: Path
) -> None:
    """Write those of a copy's files that it lacks, or has with another digest. Builds may do this at once.

    `scratch` is on the same disk.
    """
    write_file_list(base, list(digests), scratch)
    for path, digest in digests.items():
        target = os.path.join(base, path)
        if not _has_digest(target, digest):
            (scratch / "file").write_bytes(read(path))
            os.makedirs(os.path.dirname(target), exist_ok=True)
            os.replace(scratch / "file", target)


def has_copy(base: Path, digests: Mapping[str, str]) -> bool:
    """Return whether a copy is listed, and has each of these files with its digest."""
    return file_list_of(base).is_file() and all(
        _has_digest(os.path.join(base, path), digest) for path, digest in digests.items()
    )


def other_text(entry: Entry) -> str:
    """Return the text of a file that is not Python."""
    if is_project_file(entry.path):
        return decode_project_file(entry.data)
    return entry.data.decode(errors="replace")


def file_list_of(copy: Path) -> Path:
    """Return the file that lists a copy's files in JSON. Its date shows when the copy was last used."""
    return copy.with_name(f"{copy.name}.files")


def paths_in(copy: Path) -> list[str]:
    """Return the paths of a copy's files."""
    paths: list[str] = json.loads(file_list_of(copy).read_bytes())
    return paths


def write_file_list(copy: Path, paths: list[str], scratch: Path) -> None:
    """List a copy's files before they are written, so that pruning removes these and no others.

    `scratch` is on the same disk.
    """
    draft = scratch / copy.name
    draft.write_text(json.dumps(paths))
    draft.replace(file_list_of(copy))


class _ScratchCopy:
    """The entries of a source, written to a scratch folder.

    Files that are not Python are written too, which shows that a store can hold notices of their
    names.

    Attributes:
        folder: Where they are.
        files: The Python files, by path.
        other_texts: The texts of the other files, by path.
        skipped: What is left out.
    """

    def __init__(self, folder: Path) -> None:
        self.files: dict[str, SourceFile] = {}
        self.other_texts: dict[str, str] = {}
        self.skipped: list[Skip] = []
        self.folder = folder
        # The digest of all that has been written, by path.
        self._written: dict[str, str] = {}
        self._made_folders: set[str] = set()

    def add(self, entry: Entry | Skip, *, as_python: bool) -> None:
        """Write an entry, or note why it is left out. With `as_python`, its name does not matter."""
        if isinstance(entry, Skip):
            self.skipped.append(entry)
            return
        path = entry.path
        is_python = as_python or entry.is_python
        try:
            data = as_utf8(self._python_text(entry)) if is_python else entry.data
            digest = self._write(path, data)
        except UnusableNotebookError as error:
            self.skipped.append(Skip(path, error.reason, str(error)))
        except UndecodableError as error:
            # An ignored file has been counted already.
            if not entry.is_ignored:
                self.skipped.append(Skip(path, "undecodable", str(error)))
        except OSError as error:
            if error.errno not in _NAME_FAULTS:
                raise
            self.skipped.append(Skip(path, "unusable name", _NAME_FAULTS[error.errno]))
        else:
            if is_python:
                size = len(data if is_notebook(path) else entry.data)
                self.files[path] = SourceFile(
                    path, size, digest, entry.is_ignored, entry.link_target
                )
            else:
                self.other_texts[path] = other_text(entry)

    def strip_wrapper(self, wrapper: str) -> None:
        """Make the paths relative to `wrapper`, which holds every Python file. Add nothing later."""
        self.folder /= wrapper
        files = [
            replace(file, path=file.path.removeprefix(wrapper)) for file in self.files.values()
        ]
        self.files = {file.path: file for file in files}
        self.other_texts = {
            path.removeprefix(wrapper): text for path, text in sorted(self.other_texts.items())
        }
        self.skipped = [
            replace(skip, path=skip.path.removeprefix(wrapper)) for skip in self.skipped
        ]

    def move_python_files(self, root: Path) -> None:
        """Move each file below `root`, unless it is there and whole. Builds may do this at once."""
        for file in self.files.values():
            if not _is_in_place(file, root):
                target = os.path.join(root, file.path)
                self._make_parent(target)
                os.replace(os.path.join(self.folder, file.path), target)

    def _python_text(self, entry: Entry) -> str:
        if not is_notebook(entry.path):
            text = decode_source(entry.data, "utf-8-sig" if entry.is_text else None)
            return without_values(text) if entry.is_ignored else text
        module = notebook_module(entry.data)
        self.skipped += _cell_skips(entry.path, module.skipped_cells)
        return module.text

    def _write(self, path: str, data: bytes) -> str:
        """Write a file, and return its digest. Of an archive's members of one name, the last counts."""
        target = os.path.join(self.folder, path)
        self._make_parent(target)
        is_repeated = path in self._written
        # Where the file system ignores case, `A.py` must not replace `a.py`.
        with open(target, "wb" if is_repeated else "xb") as file:
            file.write(data)
        digest = hashlib.sha256(data).hexdigest()
        if is_repeated and self._written[path] != digest:
            detail = "a later member of that name replaces it"
            self.skipped.append(Skip(path, "duplicate name", detail))
        self._written[path] = digest
        return digest

    def _make_parent(self, file: str) -> None:
        folder = os.path.dirname(file)
        if folder not in self._made_folders:
            os.makedirs(folder, exist_ok=True)
            self._made_folders.add(folder)


def _is_in_place(file: SourceFile, root: Path) -> bool:
    return _has_digest(os.path.join(root, file.path), file.text_digest)


def _has_digest(target: str, digest: str) -> bool:
    # For thousands of small files, `pathlib` and `file_digest` would take twice as long.
    if not os.path.isfile(target):
        return False
    with open(target, "rb", buffering=0) as opened:
        return hashlib.sha256(opened.read()).hexdigest() == digest


def _cell_skips(path: str, reasons: Mapping[int, str]) -> Iterator[Skip]:
    """Yield the skips of a notebook's cells. One warning tells of all those with syntax errors."""
    invalid = [number for number, reason in reasons.items() if reason == INVALID_CELL]
    for number, reason in reasons.items():
        detail = ""
        if [number] == invalid[:1]:
            detail = "it has a syntax error, so IPython would not run it"
            if others := ", ".join(map(str, invalid[1:])):
                detail += f". The same goes for cell{'s' * (len(invalid) > 2)} {others}"
        yield Skip(f"{path}, cell {number}", reason, detail)


def as_utf8(text: str) -> bytes:
    """Return the bytes of a file's copy, which every reader decodes to this same text."""
    # A coding line would now name the wrong encoding, and a BOM outranks it.
    could_be_misread = re.match(r"\ufeff|(?:.*\n)?.*coding[:=]", text) and not text.isascii()
    return text.encode("utf-8-sig" if could_be_misread else "utf-8")


def _wrapper_folder(fetched: Fetched, python_paths: Collection[str]) -> str:
    """Return the `project-1.0/` that holds all the code of a release archive, or an empty string."""
    tops = {path.partition("/")[0] for path in python_paths}
    location = fetched.location
    if fetched.is_repository or location.is_dir() or location.suffix == ".whl" or len(tops) != 1:
        return ""
    (top,) = tops
    is_file = top in python_paths
    is_package = f"{top}/__init__.py" in python_paths
    return "" if is_file or is_package or top in CODE_FOLDERS else f"{top}/"


def _package_name(source_name: str) -> str:
    """Return the name by which a source that is itself a package can be imported."""
    return re.sub(r"\W|^(?=\d)", "_", source_name)
