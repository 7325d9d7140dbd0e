"""List the Python files of a folder or an archive without ever leaving it."""

import lzma
import os
import re
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

from ..cache import cache_root
from ..errors import SourceError
from .metadata import METADATA_FILE

MAX_ARCHIVE_BYTES = 16 * 2**30
MAX_ARCHIVE_MEMBERS = 1_000_000
MAX_FILE_BYTES = 64 * 2**20

PYTHON_SUFFIXES = (".py", ".pyi")
# Narrow on purpose: notices get published with the data, and a `license.key` or `license-key` must not be.
_LICENCE = re.compile(
    r"(?i:(?:[^/]+/(?:licenses/)?)?(?:licen[cs]e|copying|notice)"
    r"(?![^/]*(?:key|secret|token|serial|passw|credential|activation)[^/]*$))"
    r"(?:-[\w-]+(?:\.\d)?|\.(?:MIT|BSD|APACHE|LESSER))?(?:\.(?:txt|md|rst))?"
    r"|(?:[^/]+/)?LICENSES/[\w.-]+\.txt"
)
_ARCHIVE_ERRORS = (
    zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError,
)  # fmt: skip


@dataclass(frozen=True)
class Entry:
    """A Python file, a licence notice, or a project's metadata."""

    path: str
    data: bytes


@dataclass(frozen=True)
class Skip:
    """Something left out. `reason` is what gets counted; `detail` is for the warning."""

    path: str
    reason: str
    detail: str = ""


def read_entries(location: Path) -> Iterator[Entry | Skip]:
    if location.is_dir():
        yield from _folder_entries(location)
    elif location.suffix in PYTHON_SUFFIXES:
        yield _read(location.name, location.stat().st_size, location.read_bytes)
    else:
        try:
            yield from _archive_entries(location)
        except _ARCHIVE_ERRORS as error:
            raise SourceError(
                f"The archive {location} is damaged ({error}). Get it again."
            ) from error


def _is_wanted(path: str) -> bool:
    return path.endswith(PYTHON_SUFFIXES) or bool(
        _LICENCE.fullmatch(path) or METADATA_FILE.fullmatch(path)
    )


def _read(path: str, size: int, read: Callable[[], bytes]) -> Entry | Skip:
    if size > MAX_FILE_BYTES:
        return Skip(path, "too large", f"it is over {MAX_FILE_BYTES // 2**20} MiB")
    printable = path.encode(errors="replace").decode()
    if printable != path:
        return Skip(printable, "undecodable", "its name is not UTF-8")
    return Entry(path, read())


def _folder_entries(root: Path) -> Iterator[Entry | Skip]:
    pending = [root]
    while pending:
        folder = pending.pop()
        try:
            children = sorted(folder.iterdir())
        except OSError as error:
            yield Skip(folder.relative_to(root).as_posix(), "unreadable", str(error.strerror))
            continue
        for child in children:
            path = child.relative_to(root).as_posix()
            if not os.path.isdir(child):
                if _is_wanted(path):
                    yield _file_entry(root, child, path)
            elif child.is_symlink():
                yield Skip(path, "link", "links to folders are not followed")
            elif child == cache_root():
                yield Skip(path, "this package's cache")
            elif child.name.startswith(".") or os.path.exists(child / "pyvenv.cfg"):
                yield Skip(path, "hidden folder or virtual environment")
            else:
                pending.append(child)


def _file_entry(root: Path, file: Path, path: str) -> Entry | Skip:
    if not Path(os.path.realpath(file)).is_relative_to(root):
        return Skip(path, "link", "it leads outside the source")
    try:
        status = file.stat()
        if not stat.S_ISREG(status.st_mode):
            return Skip(path, "unreadable", "it is not a regular file")
        return _read(path, status.st_size, file.read_bytes)
    except OSError as error:
        return Skip(path, "unreadable", str(error.strerror))


@dataclass(frozen=True)
class _Member:
    name: str
    size: int
    is_regular: bool
    read: Callable[[], bytes]


def _archive_entries(archive: Path) -> Iterator[Entry | Skip]:
    environments = _survey(archive)
    for member in _members(archive):
        path = PurePosixPath(member.name.replace("\\", "/"))
        if not _is_wanted(str(path)):
            continue
        if path.is_absolute() or ".." in path.parts or path.parts[0].endswith(":"):
            yield Skip(member.name, "unsafe path", "it leads outside the archive")
        elif not member.is_regular:
            yield Skip(str(path), "link", "links in archives are not followed")
        elif any(p in environments or p.name.startswith((".", "__MACOSX")) for p in path.parents):
            yield Skip(str(path), "hidden folder or virtual environment")
        else:
            yield _read(str(path), member.size, member.read)


def _survey(archive: Path) -> set[PurePosixPath]:
    """Refuse an oversized archive, and find the virtual environments in any other."""
    environments, unpacked_bytes = set(), 0
    for count, member in enumerate(_members(archive), start=1):
        unpacked_bytes += member.size
        if unpacked_bytes > MAX_ARCHIVE_BYTES or count > MAX_ARCHIVE_MEMBERS:
            raise SourceError(
                f"{archive} holds more than {MAX_ARCHIVE_BYTES / 2**30:g} GiB or "
                f"{MAX_ARCHIVE_MEMBERS:,} files. If you trust it, unpack it and give the folder."
            )
        if member.name.endswith("/pyvenv.cfg"):
            environments.add(PurePosixPath(member.name).parent)
    return environments


def _members(archive: Path) -> Iterator[_Member]:
    # Tar comes first: a tar file that ends with a zip member passes for a zip file too.
    if tarfile.is_tarfile(archive):
        with tarfile.open(archive) as tar:
            for item in tar:
                if not item.isdir():
                    yield _Member(item.name, item.size, item.isreg(), partial(_untar, tar, item))
    elif zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            for info in zipped.infolist():
                if not info.is_dir():
                    is_link = stat.S_ISLNK(info.external_attr >> 16)
                    read = partial(zipped.read, info)
                    yield _Member(info.filename, info.file_size, not is_link, read)
    else:
        raise SourceError(f"{archive} is not a Python file or a whole wheel, zip or tar file.")


def _untar(tar: tarfile.TarFile, item: tarfile.TarInfo) -> bytes:
    file = tar.extractfile(item)
    return file.read() if file else b""
