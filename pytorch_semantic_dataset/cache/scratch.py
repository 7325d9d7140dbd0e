"""Temporary folders that do not pile up when their process is killed.

Each lies in a wrapper folder, beside a record of who made it. The maker keeps that record locked,
and the kernel frees the lock however the maker ends. A free lock thus marks an abandoned folder.
"""

import fcntl
import os
import shutil
import socket
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from ..errors import SemanticDatasetError
from .folder import Kind, cache_root

# For scratch folders that must be on the disk of the cache, or may be large.
SCRATCH = Kind("scratch", "temporary folders")

_PREFIX = ".semantic-dataset-"
_RECORD = "owner"
_CONTENT = "scratch"


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """Yield a new, empty folder below `parent`, and remove it afterwards.

    The default is the system's temporary folder. If the folder cannot be made there, the error is
    a SemanticDatasetError; below a given `parent` it is the OSError, for the caller to explain.
    Scratch folders that killed processes left in `parent` are removed first.
    """
    with ExitStack() as cleanup:
        try:
            folder = _make(parent or Path(tempfile.gettempdir()), cleanup)
        except OSError as error:
            if parent:
                raise
            raise unusable_temporary_folder(error) from error
        yield folder


def remove_scratch_folder(folder: Path) -> None:
    """Remove what `scratch_folder` yielded to a process that has died."""
    _remove(folder.parent)


def require_room(folder: Path, size: int) -> None:
    """Raise a SemanticDatasetError unless a temporary `folder` has room for `size` more bytes."""
    try:
        # Unlike the disk's free space, a write also shows a quota.
        with tempfile.TemporaryFile(dir=folder) as trial:
            trial.write(bytes(size))
    except OSError as error:
        raise unusable_temporary_folder(error) from error


def unusable_temporary_folder(error: OSError) -> SemanticDatasetError:
    """Return the error for a failed write below the system's temporary folder."""
    # `tempfile.gettempdir` may itself fail.
    folder = tempfile.tempdir or os.environ.get("TMPDIR", "/tmp")
    return SemanticDatasetError(
        f"Cannot write to the temporary folder {folder}: {error}. "
        "Make room there, or name another folder in TMPDIR."
    )


def _make(parent: Path, cleanup: ExitStack) -> Path:
    """Make a scratch folder in its wrapper, and have `cleanup` unlock and remove them."""
    _remove_abandoned(parent.glob(f"{_PREFIX}*"))
    _sweep_once(cache_root())
    wrapper = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent)).resolve()
    maker = os.getpid()

    def remove() -> None:
        # A forked child inherits this context, but the folder is still its parent's.
        if os.getpid() == maker:
            _remove(wrapper)

    cleanup.callback(remove)
    record = cleanup.enter_context((wrapper / _RECORD).open("wb", buffering=0))
    try:
        fcntl.flock(record, fcntl.LOCK_EX)
    except OSError:
        # This file system has no locks. With an empty record, nobody else removes the folder.
        pass
    else:
        record.write(os.fsencode("\n".join([wrapper.name, socket.gethostname(), _boot_id()])))
    (wrapper / _CONTENT).mkdir()
    return wrapper / _CONTENT


@cache
def _sweep_once(cache_home: Path) -> None:
    """Remove the abandoned folders in the cache and in the temporary folder, once for each process.

    Clearing only `parent` is not enough: this run may make no folder where the killed one did.
    """
    with suppress(OSError):
        _remove_abandoned(cache_home.glob(f"*/{_PREFIX}*"))
        _remove_abandoned(Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"))


def _remove_abandoned(wrappers: Iterable[Path]) -> None:
    for wrapper in list(wrappers):
        # These errors mean that it is in use, not ours, or already gone.
        with suppress(OSError, ValueError):
            if is_abandoned(wrapper):
                _remove(wrapper)


def is_scratch_wrapper(path: Path) -> bool:
    """Return whether a path is named like the wrapper of a scratch folder."""
    return path.name.startswith(_PREFIX)


def is_abandoned(wrapper: Path) -> bool:
    """Return whether this user made a wrapper on this machine, in a process that has ended.

    Raises:
        BlockingIOError: Its maker still holds the lock.
        OSError: Its record is missing.
        ValueError: Its record was not written by this module.
    """
    if wrapper.is_symlink() or wrapper.stat().st_uid != os.geteuid():
        return False
    with (wrapper / _RECORD).open("r+b") as record:
        name, host, boot_id = os.fsdecode(record.read()).split("\n")
        # Some network file systems do not show one machine's locks to another. Containers on one
        # machine share a boot id, and a machine keeps its name over a restart.
        is_local = host == socket.gethostname() or (boot_id != "" and boot_id == _boot_id())
        if name != wrapper.name or not is_local:
            return False
        fcntl.flock(record, fcntl.LOCK_EX | fcntl.LOCK_NB)
    return True


def _remove(wrapper: Path) -> None:
    """Remove a wrapper. Its record goes last, so that a later run can finish an interrupted removal."""
    shutil.rmtree(wrapper / _CONTENT, ignore_errors=True)
    with suppress(OSError):
        if not (wrapper / _CONTENT).exists():
            (wrapper / _RECORD).unlink(missing_ok=True)
            wrapper.rmdir()


def _boot_id() -> str:
    """Return Linux's id for this run of its kernel, and an empty string on other systems."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return ""
