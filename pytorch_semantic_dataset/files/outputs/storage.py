"""The file operations of an output, in a folder or behind a URL. Names are relative to the output."""

import errno
import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from ...digests import file_digest
from ..location import Location, Url

# What `flock` and `fsync` raise on file systems that lack them. 524 is Linux's own ENOTSUPP.
_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EINVAL, 524)


class FolderStorage:
    """An output in a local folder."""

    def __init__(self, root: Path) -> None:
        # The user named the output, so that one link is followed.
        self.root = Path(os.path.realpath(root))

    def exists(self, name: str) -> bool:
        """Return whether anything has this name, even a link that leads nowhere."""
        return os.path.lexists(self.root / name)

    def is_link(self, name: str) -> bool:
        return (self.root / name).is_symlink()

    def obstacle(self, folder: str) -> str | None:
        """Return the link or file that stands where `folder`, or a folder above it, should be."""
        path = PurePosixPath(folder)
        for part in (*reversed(path.parents[:-1]), path):
            name = str(part)
            if self.exists(name) and (self.is_link(name) or not (self.root / name).is_dir()):
                return name
        return None

    def digest(self, name: str) -> str | None:
        """Return the SHA-256 of what reading `name` gives, or None if it is no file."""
        return file_digest(self.root / name) if (self.root / name).is_file() else None

    def entries(self, folder: str) -> set[str]:
        """Return the names of the files and folders directly in `folder`."""
        path = self.root / folder
        return {entry.name for entry in path.iterdir()} if path.is_dir() else set()

    def read(self, name: str) -> bytes | None:
        """Return a file's content, or None if `name` is no file."""
        return (self.root / name).read_bytes() if (self.root / name).is_file() else None

    def write(self, name: str, data: bytes) -> None:
        """Write a file that does not exist yet."""
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        with (self.root / name).open("xb") as file:
            file.write(data)

    def move(self, name: str, new_name: str) -> None:
        """Rename a file in one step, in place of any file that has the new name."""
        (self.root / new_name).parent.mkdir(parents=True, exist_ok=True)
        os.replace(self.root / name, self.root / new_name)

    def remove(self, name: str) -> None:
        """Remove a file, and the folders that this leaves empty."""
        (self.root / name).unlink(missing_ok=True)
        for folder in PurePosixPath(name).parents[:-1]:
            with suppress(OSError):
                (self.root / folder).rmdir()

    def remove_tree(self, folder: str) -> None:
        shutil.rmtree(self.root / folder, ignore_errors=True)

    def sync(self, name: str) -> None:
        """Wait until a file or folder would survive a power cut."""
        descriptor = os.open(self.root / name, os.O_RDONLY)
        try:
            with _if_supported():
                os.fsync(descriptor)
        finally:
            os.close(descriptor)

    @contextmanager
    def locked(self, name: str) -> Iterator[None]:
        """Hold a lock where the file system has them. Raise BlockingIOError if it is taken."""
        path = self.root / name
        root_is_new = not self.root.exists()
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        try:
            with _if_supported():
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            os.close(descriptor)
            raise
        try:
            yield
        finally:
            # The file is unlinked while it is held, so that the next run locks a new one. On NFS it
            # lingers until it is closed, so the folders that were made for it can go only then.
            path.unlink(missing_ok=True)
            os.close(descriptor)
            with suppress(OSError):
                for folder in PurePosixPath(name).parents[:-1]:
                    (self.root / folder).rmdir()
                if root_is_new:
                    self.root.rmdir()


class UrlStorage:
    """An output at a URL, with the methods of `FolderStorage`.

    Object stores have no links, folders or locks, and a write that they confirm needs no `sync`.
    """

    def __init__(self, root: Url) -> None:
        self.root = root

    def exists(self, name: str) -> bool:
        return (self.root / name).is_file()

    def is_link(self, name: str) -> bool:
        return False

    def obstacle(self, folder: str) -> str | None:
        return folder if self.exists(folder) else None

    def digest(self, name: str) -> str | None:
        return (self.root / name).digest() if self.exists(name) else None

    def entries(self, folder: str) -> set[str]:
        return {name.partition("/")[0] for name in (self.root / folder).names()}

    def read(self, name: str) -> bytes | None:
        return (self.root / name).read_bytes() if self.exists(name) else None

    def write(self, name: str, data: bytes) -> None:
        (self.root / name).write_bytes(data)

    def move(self, name: str, new_name: str) -> None:
        (self.root / name).move(self.root / new_name)

    def remove(self, name: str) -> None:
        if self.exists(name):
            self.root.remove([name])

    def remove_tree(self, folder: str) -> None:
        (self.root / folder).remove((self.root / folder).names())

    def sync(self, name: str) -> None:
        pass

    @contextmanager
    def locked(self, name: str) -> Iterator[None]:
        yield


Storage = FolderStorage | UrlStorage


def storage_at(location: Location) -> Storage:
    return UrlStorage(location) if isinstance(location, Url) else FolderStorage(location)


@contextmanager
def _if_supported() -> Iterator[None]:
    """Ignore the error of a file system that lacks the call, and raise any other."""
    try:
        yield
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
