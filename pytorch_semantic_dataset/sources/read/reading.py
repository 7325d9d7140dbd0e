"""Read a local source, whether it is a folder, an archive or one Python file."""

import zipfile
from collections.abc import Iterator
from pathlib import Path

from ...errors import SourceError
from ...python.project.python_files import has_python_suffix
from .archive import archive_entries
from .entries import Entry, Skip, read_entry, unreadable_source
from .folder import FolderWalk, is_script


def read_entries(
    location: Path, *, gitignore: bool = False, is_checkout: bool = False
) -> Iterator[Entry | Skip]:
    """Yield the wanted files of a folder, a Python file or an archive, and those that are left out.

    The keywords are those of `FolderWalk`, and matter only for a folder.

    Raises:
        SourceError: `location` itself cannot be read, or is a damaged archive.
    """
    try:
        if location.is_dir():
            yield from FolderWalk(location, gitignore=gitignore, is_checkout=is_checkout).entries()
        elif not location.is_file():
            raise SourceError(f"The source {location} is not a regular file. Save it as one.")
        elif _is_python_file(location):
            yield read_entry(location.name, location.stat().st_size, lambda: location.open("rb"))
        else:
            yield from archive_entries(location)
    except OSError as error:
        raise unreadable_source(location, error) from error


def _is_python_file(file: Path) -> bool:
    # A zip application starts with a shebang line too.
    return has_python_suffix(file.name) or (is_script(file) and not zipfile.is_zipfile(file))
