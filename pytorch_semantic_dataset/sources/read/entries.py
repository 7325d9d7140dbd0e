"""What reading a source gives: its Python files, notices and metadata, and what is left out."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ...errors import SourceError
from ...files.json_parts import PartsTooLargeError
from ...python.project.notebooks import UnusableNotebookError, is_notebook, without_outputs
from ...python.project.python_files import (
    has_python_shebang,
    has_python_suffix,
    is_project_file,
    may_be_script,
)
from .metadata import METADATA_FILE
from .notices import may_be_notice

MAX_FILE_BYTES = 64 * 2**20
# This leaves room for the cache's own path on systems where a whole path may have 1,024 bytes.
MAX_PATH_BYTES = 800


@dataclass(frozen=True)
class Entry:
    """A Python file, a licence notice, or a project's metadata or settings.

    Attributes:
        path: Its path, relative to the source.
        data: Its content. Of a notebook, that is only the code and the languages.
        is_ignored: Whether git ignores it, so that the analyzer sees only its names and types. A
            `Skip` counts it or its folder.
        is_text: Whether it came as text. `data` is then UTF-8, whatever a coding line in it says.
        link_target: If it is a link, the path of the source's file that it leads to.
    """

    path: str
    data: bytes
    is_ignored: bool = False
    is_text: bool = False
    link_target: str | None = None

    @property
    def is_python(self) -> bool:
        is_script = may_be_script(self.path) and has_python_shebang(self.data)
        return is_script or has_python_suffix(self.path)


@dataclass(frozen=True)
class Skip:
    """A file, a folder or a notebook's cell that is left out.

    Attributes:
        path: Its path, relative to the source. That of a cell is like `a.ipynb, cell 3`.
        reason: The few words by which such files are counted.
        detail: What a warning says about it. Without one there is no warning.
    """

    path: str
    reason: str
    detail: str = ""


def unreadable_source(location: Path, error: OSError) -> SourceError:
    """Return the error for a source that exists but cannot be read."""
    return SourceError(
        f"The source {location} cannot be read ({error.strerror}). Check its path and permissions."
    )


def printable(path: str) -> str:
    """Return the path with "?" for each null byte, and for each byte that is not UTF-8."""
    return path.encode(errors="replace").decode().replace("\0", "?")


def is_wanted(path: str) -> bool:
    """Return whether a file is read for its name. Scripts are also read for their first line."""
    return (
        has_python_suffix(path)
        or may_be_notice(path)
        or is_project_file(path)
        or bool(METADATA_FILE.fullmatch(path))
    )


def read_entry(
    path: str, size: int, open_file: Callable[[], IO[bytes]], *, is_text: bool = False
) -> Entry | Skip:
    """Return a file's entry. It is only opened if its size and its name are acceptable.

    Only the code of a notebook counts toward the limit, so one of any size is opened.
    """
    limit = f"{MAX_FILE_BYTES // 2**20} MiB"
    if size > MAX_FILE_BYTES and not is_notebook(path):
        return Skip(path, "too large", f"it is over {limit}")
    if "\0" in path:
        return Skip(path, "unusable name", "its name holds a null byte")
    if printable(path) != path:
        return Skip(path, "undecodable", "its name is not UTF-8")
    if len(path.encode()) > MAX_PATH_BYTES:
        return Skip(path, "unusable name", f"its path is over {MAX_PATH_BYTES} bytes long")
    try:
        with open_file() as file:
            data = without_outputs(file, MAX_FILE_BYTES) if is_notebook(path) else file.read()
    except PartsTooLargeError:
        return Skip(path, "too large", f"its code is over {limit}")
    except UnusableNotebookError as error:
        return Skip(path, error.reason, str(error))
    return Entry(path, data, is_text=is_text)
