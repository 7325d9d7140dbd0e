"""List the Python files of a folder or an archive without ever leaving it."""

import lzma
import os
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
from .notices import may_be_notice

MAX_ARCHIVE_BYTES = 16 * 2**30
MAX_ARCHIVE_MEMBERS = 1_000_000
MAX_FILE_BYTES = 64 * 2**20
MAX_PATH_BYTES = 800  # leaves room for the cache's own path where a whole one may have 1,024

PYTHON_SUFFIXES = (".py", ".pyi")
_ARCHIVE_ERRORS = (
    zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError,
    ValueError,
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
    """Yield the wanted files of a folder, a Python file or an archive, and those that are left out.

    If `location` itself cannot be read, or is a damaged archive, the error is a SourceError.
    """
    try:
        if location.is_dir():
            yield from _folder_entries(location)
        elif not location.is_file():
            raise SourceError(f"The source {location} is not a regular file. Save it as one.")
        elif location.suffix in PYTHON_SUFFIXES:
            yield _read(location.name, location.stat().st_size, location.read_bytes)
        else:
            yield from _archive_entries(location)
    except OSError as error:
        raise unreadable_source(location, error) from error


def repository_notices(repository: Path) -> Iterator[Entry | Skip]:
    """Yield the notices at the top of a repository, which also cover each of its folders."""
    for file in sorted(repository.iterdir()):
        if may_be_notice(file.name) and not os.path.isdir(file):
            yield _file_entry(repository, file, f"repository/{file.name}")


def unreadable_source(location: Path, error: OSError) -> SourceError:
    return SourceError(
        f"The source {location} cannot be read ({error.strerror}). Check its path and permissions."
    )


def printable(path: str) -> str:
    """The path with "?" for each null byte, and for each byte that is not UTF-8."""
    return path.encode(errors="replace").decode().replace("\0", "?")


def _is_wanted(path: str) -> bool:
    return (
        path.endswith(PYTHON_SUFFIXES) or may_be_notice(path) or bool(METADATA_FILE.fullmatch(path))
    )


def _read(path: str, size: int, read: Callable[[], bytes]) -> Entry | Skip:
    if size > MAX_FILE_BYTES:
        return Skip(path, "too large", f"it is over {MAX_FILE_BYTES // 2**20} MiB")
    if "\0" in path:
        return Skip(path, "unusable name", "its name holds a null byte")
    if printable(path) != path:
        return Skip(path, "undecodable", "its name is not UTF-8")
    if len(path.encode()) > MAX_PATH_BYTES:
        return Skip(path, "unusable name", f"its path is over {MAX_PATH_BYTES} bytes long")
    return Entry(path, read())


def _folder_entries(root: Path) -> Iterator[Entry | Skip]:
    pending = [root]
    while pending:
        folder = pending.pop()
        try:
            # Going through "." also fails for a folder that can be listed but not entered.
            names = sorted(os.listdir(os.path.join(folder, os.curdir)))
        except OSError as error:
            if folder == root:
                raise
            yield Skip(folder.relative_to(root).as_posix(), "unreadable", str(error.strerror))
            continue
        for child in map(folder.joinpath, names):
            path = child.relative_to(root).as_posix()
            try:
                is_link = stat.S_ISLNK(child.lstat().st_mode)
            except FileNotFoundError:  # it was removed just now
                continue
            except OSError as error:
                yield Skip(path, "unreadable", str(error.strerror))
                continue
            if not os.path.isdir(child):
                if _is_wanted(path):
                    yield _file_entry(root, child, path)
            elif is_link:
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
    is_encrypted: bool = False


def _archive_entries(archive: Path) -> Iterator[Entry | Skip]:
    archive.open("rb").close()  # so that an archive that cannot be opened is not called damaged
    try:
        environments = _survey(archive)
        for member in _members(archive):
            path = PurePosixPath(member.name.replace("\\", "/"))
            if _is_wanted(str(path)):
                yield _member_entry(member, path, environments)
    except _ARCHIVE_ERRORS as error:
        raise SourceError(f"The archive {archive} is damaged ({error}). Get it again.") from error


def _member_entry(
    member: _Member, path: PurePosixPath, environments: set[PurePosixPath]
) -> Entry | Skip:
    if path.is_absolute() or ".." in path.parts or path.parts[0].endswith(":"):
        return Skip(member.name, "unsafe path", "it leads outside the archive")
    if not member.is_regular:
        return Skip(str(path), "link", "links in archives are not followed")
    if any(p in environments or p.name.startswith((".", "__MACOSX")) for p in path.parents):
        return Skip(str(path), "hidden folder or virtual environment")
    if member.is_encrypted:
        return Skip(str(path), "unreadable", "it is encrypted")
    try:
        return _read(str(path), member.size, member.read)
    except NotImplementedError:
        return Skip(str(path), "unreadable", "Python does not know its compression method")


def _survey(archive: Path) -> set[PurePosixPath]:
    """Refuse an oversized archive, and find the virtual environments in any other."""
    environments, unpacked_bytes = set(), 0
    for count, member in enumerate(_members(archive, on_first_pass=True), start=1):
        unpacked_bytes += member.size
        if unpacked_bytes > MAX_ARCHIVE_BYTES or count > MAX_ARCHIVE_MEMBERS:
            raise SourceError(
                f"{archive} holds more than {MAX_ARCHIVE_BYTES / 2**30:g} GiB or "
                f"{MAX_ARCHIVE_MEMBERS:,} files. If you trust it, unpack it and give the folder."
            )
        if member.name.endswith("/pyvenv.cfg"):
            environments.add(PurePosixPath(member.name).parent)
    return environments


def _members(archive: Path, *, on_first_pass: bool = False) -> Iterator[_Member]:
    # Tar comes first: a tar file that ends with a zip member passes for a zip file too.
    if tarfile.is_tarfile(archive):
        with tarfile.open(archive) as tar:
            for item in tar:
                if not item.isdir():
                    yield _Member(item.name, item.size, item.isreg(), partial(_untar, tar, item))
            if on_first_pass:
                _check_end(tar)
    elif zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            for info in zipped.infolist():
                name = info.orig_filename  # `filename` is cut at a null byte
                if not name.endswith("/"):
                    is_link = stat.S_ISLNK(info.external_attr >> 16)
                    is_encrypted = bool(info.flag_bits & 1)
                    read = partial(zipped.read, info)
                    yield _Member(name, info.file_size, not is_link, read, is_encrypted)
    else:
        raise SourceError(f"{archive} is not a Python file or a whole wheel, zip or tar file.")


def _check_end(tar: tarfile.TarFile) -> None:
    """tarfile takes a damaged header for the archive's end, and so hides the members after it."""
    assert tar.fileobj
    tar.fileobj.seek(tar.offset)
    if any(tar.fileobj.read(tarfile.BLOCKSIZE)):
        raise tarfile.ReadError("a member's header cannot be read")


def _untar(tar: tarfile.TarFile, item: tarfile.TarInfo) -> bytes:
    file = tar.extractfile(item)
    return file.read() if file else b""
