"""A source's Python files, copied into the cache as clean UTF-8.

Analyzers see only this copy. So they meet no settings file, link or compiled module,
they agree on every position, and an edit during a build cannot reach them.
"""

import errno
import hashlib
import json
import os
import posixpath
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path, PurePosixPath

from packaging.utils import canonicalize_name

from ..cache import cache_folder, unusable_cache
from ..digests import file_digest, value_digest
from ..scratch import scratch_folder
from .decode import UndecodableError, decode_project_file, decode_source
from .entries import Entry, Skip, printable
from .fetch import Fetched, fetch
from .folder import repository_notices
from .import_roots import CODE_FOLDERS, imports_from_top, read_importing_files, source_layout
from .layout import Layout
from .metadata import METADATA_FILE, Metadata, read_metadata
from .notices import is_notice
from .project_files import is_project_file
from .reading import read_entries

# The folder that makes a package of a source with relative imports at its top, and no `__init__.py`.
_NAMESPACE_PACKAGE = "__source__"
_CLASH = "another file or folder of the source has its name"
# An archive can hold names that no folder can. Any other error of a write is the cache's fault.
_NAME_FAULTS = {
    errno.EEXIST: _CLASH,
    errno.EISDIR: _CLASH,
    errno.ENOTDIR: _CLASH,
    errno.ENAMETOOLONG: "its name is too long for a file",
    errno.EILSEQ: "the cache's file system does not allow its name",
}


@dataclass(frozen=True)
class SourceFile:
    """A Python file of a source.

    Attributes:
        path: Its path, relative to the source.
        size_bytes: Its size as it was saved, before decoding.
        text_digest: The SHA-256 of its copy in the cache.
        is_ignored: Whether git ignores it. It is then only for the analyzer to see.
    """

    path: str
    size_bytes: int
    text_digest: str
    is_ignored: bool = False


@dataclass(frozen=True)
class Dependency:
    """A package that a source was analysed with, and the digest of its code.

    Its name is `pip:NAME==VERSION` for a wheel, and `NAME==VERSION` for a package of an environment.
    """

    name: str
    digest: str


@dataclass(frozen=True)
class SourceTree:
    """A source that has been copied into the cache.

    Attributes:
        name: A short name that is safe to publish.
        project: A name that is the same for all its releases, as far as that can be told.
        spec: What fetches the same code again, from any working directory.
        version: Its version or commit, if it has one.
        digest: A digest of all its Python files, whether they give rows or not.
        layout: Where the copy lies.
        files: Its Python files, sorted by path.
        skipped: The files and folders that were not copied.
        licences: The text of each licence notice, by path.
        metadata: What it says about itself.
        project_files: The text of each settings, requirements or lock file, by path.
        dependencies: The packages that are in `layout.libraries`.
        missing_dependencies: The requirements for which no wheel could be fetched.
    """

    name: str
    project: str
    spec: str
    version: str | None
    digest: str
    layout: Layout
    files: tuple[SourceFile, ...]
    skipped: tuple[Skip, ...]
    licences: dict[str, str]
    metadata: Metadata
    project_files: dict[str, str]
    dependencies: tuple[Dependency, ...] = ()
    missing_dependencies: tuple[str, ...] = ()


def open_source(source: str, *, gitignore: bool = True) -> SourceTree:
    """Fetch a source, and copy its Python files into the cache.

    With `gitignore`, the files of a folder that git ignores are left out, except for generated ones.

    Raises:
        SourceError: The source cannot be fetched or read.
        SemanticDatasetError: The cache cannot be written to.
    """
    with fetch(source) as fetched:
        entries = read_entries(
            fetched.location, gitignore=gitignore, is_checkout=fetched.is_checkout
        )
        if fetched.repository:
            entries = chain(entries, repository_notices(fetched.repository))
        try:
            return copy_tree(fetched, entries)
        except OSError as error:
            raise unusable_cache(cache_folder("trees"), error) from error


def empty_tree(name: str, path: str) -> SourceTree:
    """Return a source with no code, for texts that are analysed against the standard library alone.

    Each text is given to a task as the content of `path`. That file exists and is empty, because
    Jedi looks for modules on the disk, and a text may import its own module.
    """
    return copy_tree(Fetched(Path(), name, spec=""), [Entry(path, b"")])


def copy_tree(
    fetched: Fetched, entries: Iterable[Entry | Skip], *, is_library: bool = False
) -> SourceTree:
    """Copy a source's entries into the cache, and return its tree.

    The copy's folder is named by the digest of its content, which is only known at the end. So the
    files go to a scratch copy first, and are moved from there. The import roots of a library are not
    looked for, since it is used as it would be installed.
    """
    trees = cache_folder("trees")
    with scratch_folder(trees) as scratch:
        copy = _ScratchCopy(scratch)
        for entry in entries:
            copy.add(entry)
        copy.strip_wrapper(_wrapper_folder(fetched.location, copy.files))
        files = sorted(copy.files.values(), key=lambda file: file.path)
        package = _package_name(fetched.name) if "__init__.py" in copy.files else ""
        # Ignored files have no say in the import roots, so that a stale copy can shadow nothing.
        own_paths = [file.path for file in files if not file.is_ignored]
        ignored_paths = [file.path for file in files if file.is_ignored]
        digest = value_digest(
            package, [(file.path, file.text_digest) for file in files], *ignored_paths
        )
        importing_files = [] if is_library else read_importing_files(copy.folder, own_paths)
        if not package and imports_from_top(importing_files):
            base, package = trees / f"{digest[:32]}-nested", _NAMESPACE_PACKAGE
        else:
            base = trees / digest[:32]
        root = base / package
        copy.move_python_files(root)
        if files:
            # The list is written each time, and so also shows when the copy was last used.
            draft = scratch / base.name
            draft.write_text(json.dumps([posixpath.join(package, file.path) for file in files]))
            draft.replace(file_list_of(base))

    folders = {folder for file in files for folder in PurePosixPath(file.path).parents}
    metadata, licences = _metadata_and_licences(fetched.name, copy.other_texts, folders)
    return SourceTree(
        name=fetched.name,
        project=canonicalize_name(metadata.name or fetched.name),
        spec=fetched.spec,
        version=fetched.version or metadata.version,
        digest=digest,
        layout=source_layout(base, root, importing_files, copy.other_texts),
        files=tuple(files),
        skipped=tuple(replace(skip, path=printable(skip.path)) for skip in copy.skipped),
        licences=licences,
        metadata=metadata,
        project_files={
            path: text for path, text in copy.other_texts.items() if is_project_file(path)
        },
    )


def file_list_of(copy: Path) -> Path:
    """Return the file that lists a copy's files in JSON. Pruning removes no others."""
    return copy.with_name(f"{copy.name}.files")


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

    def add(self, entry: Entry | Skip) -> None:
        """Write an entry, or note why it is left out."""
        if isinstance(entry, Skip):
            self.skipped.append(entry)
            return
        path = entry.path
        is_python = entry.is_python
        try:
            data = _as_utf8(decode_source(entry.data)) if is_python else entry.data
            digest = self._write(path, data)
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
                self.files[path] = SourceFile(path, len(entry.data), digest, entry.is_ignored)
            elif is_project_file(path):
                self.other_texts[path] = decode_project_file(data)
            else:
                self.other_texts[path] = data.decode(errors="replace")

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
            target = root / file.path
            if not (target.is_file() and file_digest(target) == file.text_digest):
                target.parent.mkdir(parents=True, exist_ok=True)
                os.replace(self.folder / file.path, target)

    def _write(self, path: str, data: bytes) -> str:
        """Write a file, and return its digest. Of an archive's members of one name, the last counts."""
        target = self.folder / path
        target.parent.mkdir(parents=True, exist_ok=True)
        is_repeated = path in self._written
        # Where the file system ignores case, `A.py` must not replace `a.py`.
        with target.open("wb" if is_repeated else "xb") as file:
            file.write(data)
        digest = hashlib.sha256(data).hexdigest()
        if is_repeated and self._written[path] != digest:
            detail = "a later member of that name replaces it"
            self.skipped.append(Skip(path, "duplicate name", detail))
        self._written[path] = digest
        return digest


def _as_utf8(text: str) -> bytes:
    """Return the bytes of a file's copy, which every reader decodes to this same text."""
    # A coding line would now name the wrong encoding, and a BOM outranks it.
    could_be_misread = re.match(r"\ufeff|(?:.*\n)?.*coding[:=]", text) and not text.isascii()
    return text.encode("utf-8-sig" if could_be_misread else "utf-8")


def _wrapper_folder(location: Path, python_paths: Collection[str]) -> str:
    """Return the `project-1.0/` that holds all the code of a release archive, or an empty string."""
    tops = {path.partition("/")[0] for path in python_paths}
    if location.is_dir() or location.suffix == ".whl" or len(tops) != 1:
        return ""
    (top,) = tops
    is_file = top in python_paths
    is_package = f"{top}/__init__.py" in python_paths
    return "" if is_file or is_package or top in CODE_FOLDERS else f"{top}/"


def _package_name(source_name: str) -> str:
    """Return the name by which a source that is itself a package can be imported."""
    return re.sub(r"\W|^(?=\d)", "_", source_name)


def _metadata_and_licences(
    source_name: str, texts: dict[str, str], folders_with_code: set[PurePosixPath]
) -> tuple[Metadata, dict[str, str]]:
    """Sort the files that are not Python into metadata and licence notices. Others are dropped."""
    metadata_files, licences = {}, {}
    for path, text in texts.items():
        if METADATA_FILE.fullmatch(path):
            metadata_files[path] = text
        elif is_notice(path, text, folders_with_code):
            licences[path] = text
    return read_metadata(source_name, metadata_files), licences
