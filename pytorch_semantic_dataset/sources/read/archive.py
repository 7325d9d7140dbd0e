"""Read the wanted members of a wheel, zip or tar file. No link or path is followed out of it."""

import lzma
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import IO

from ...errors import SourceError
from ...python.project.python_files import SHEBANG_BYTES, has_python_shebang, may_be_script
from .entries import Entry, Skip, read_entry
from .members import Folders, Member, member_entries

MAX_ARCHIVE_BYTES = 16 * 2**30
MAX_ARCHIVE_MEMBERS = 1_000_000
# This much of a tar file's wanted members is held in memory, so as to decompress the file only once.
_READ_AHEAD_BYTES = 128 * 2**20

_ARCHIVE_ERRORS = (
    zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError,
    ValueError,
)  # fmt: skip


def archive_entries(archive: Path) -> Iterator[Entry | Skip]:
    """Yield an archive's entries, once all its members have been listed.

    The list comes first so that nothing is written for an oversized archive, and because the file
    that marks a virtual environment may come after the environment's code.

    Raises:
        SourceError: The file is no archive, or is damaged or oversized.
        OSError: It cannot be opened.
    """
    # An archive that cannot be opened at all must not be called damaged below.
    archive.open("rb").close()
    try:
        with _open_archive(archive) as members:
            yield from member_entries(*_survey(archive, members))
    except _ARCHIVE_ERRORS as error:
        raise _damaged(archive, error) from error


def archive_member(archive: Path, path: str) -> Entry | Skip | None:
    """Return the file at a path, which may lie in a folder that wraps all, whatever its name is.

    Raises:
        SourceError: The file is no archive, or is damaged.
    """
    try:
        with _open_archive(archive) as members:
            named = [
                member
                for member in members
                if member.is_regular and path in (str(member.path), "/".join(member.path.parts[1:]))
            ]
            member = min(named, key=lambda member: len(member.path.parts), default=None)
            return read_entry(path, member.size, member.open) if member else None
    except _ARCHIVE_ERRORS as error:
        raise _damaged(archive, error) from error


def _damaged(archive: Path, error: Exception) -> SourceError:
    return SourceError(f"The archive {archive} is damaged ({error}). Get it again.")


def _survey(archive: Path, members: Iterable[Member]) -> tuple[list[Member], Folders]:
    """Return the members to read or count and the folders of an archive, or refuse it as oversized."""
    wanted, folders, unpacked_bytes = [], Folders(may_be_wrapped=True), 0
    for count, member in enumerate(members, start=1):
        unpacked_bytes += member.size
        if unpacked_bytes > MAX_ARCHIVE_BYTES or count > MAX_ARCHIVE_MEMBERS:
            raise SourceError(
                f"{archive} holds more than {MAX_ARCHIVE_BYTES / 2**30:g} GiB or "
                f"{MAX_ARCHIVE_MEMBERS:,} files. If you trust it, unpack it and give the folder."
            )
        if member.is_safe:
            folders.add(member.path)
        if member.is_counted or member.is_in_other_language:
            wanted.append(member)
    return wanted, folders


@contextmanager
def _open_archive(archive: Path) -> Iterator[Iterator[Member]]:
    """Open a tar or zip file, and yield an iterator over its members other than folders."""
    # Tar comes first: a tar file that ends with a zip member passes for a zip file too.
    if tarfile.is_tarfile(archive):
        with tarfile.open(archive) as tar:
            yield _tar_members(tar)
    elif zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            yield _zip_members(zipped)
    else:
        raise SourceError(f"{archive} is not a Python file or a whole wheel, zip or tar file.")


def _zip_members(zipped: zipfile.ZipFile) -> Iterator[Member]:
    for info in zipped.infolist():
        # `info.filename` is cut at a null byte.
        name = info.orig_filename
        if not name.endswith("/"):
            member = Member(
                name=name,
                size=info.file_size,
                is_regular=not stat.S_ISLNK(info.external_attr >> 16),
                open=partial(zipped.open, info),
                is_encrypted=bool(info.flag_bits & 1),
            )
            if member.is_regular and may_be_script(str(member.path)):
                member = replace(member, is_script=_is_zipped_script(zipped, info))
            yield member


def _is_zipped_script(zipped: zipfile.ZipFile, info: zipfile.ZipInfo) -> bool:
    try:
        with zipped.open(info) as file:
            return has_python_shebang(file.read(SHEBANG_BYTES))
    except RuntimeError:
        # It is encrypted or oddly packed. As it may be a script, it is reported as unreadable.
        return True


def _tar_members(tar: tarfile.TarFile) -> Iterator[Member]:
    """Yield a tar file's members, and read the wanted ones as they pass, while there is room.

    Listing a compressed tar file decompresses all of it, and going back to a member starts from
    the beginning again. So only a source with more code than there is room for takes two passes.
    """
    room = _READ_AHEAD_BYTES
    for item in tar:
        if item.isdir():
            continue
        member = Member(item.name, item.size, item.isreg(), open=partial(_untar, tar, item))
        file = tar.extractfile(item) if member.is_regular else None
        if file:
            start = b""
            if may_be_script(str(member.path)):
                start = file.read(SHEBANG_BYTES)
                member = replace(member, is_script=has_python_shebang(start))
            if member.is_wanted and member.size <= room:
                data = start + file.read()
                room -= len(data)
                member = replace(member, open=partial(BytesIO, data))
        yield member
    _check_end(tar)


def _check_end(tar: tarfile.TarFile) -> None:
    """Raise a ReadError unless the listing stopped at the archive's real end.

    tarfile takes a damaged header for the end, and so hides the members after it.
    """
    assert tar.fileobj
    tar.fileobj.seek(tar.offset)
    if any(tar.fileobj.read(tarfile.BLOCKSIZE)):
        raise tarfile.ReadError("a member's header cannot be read")


def _untar(tar: tarfile.TarFile, item: tarfile.TarInfo) -> IO[bytes]:
    return tar.extractfile(item) or BytesIO()
