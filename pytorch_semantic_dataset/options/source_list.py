"""Read the file that the `sources` option names, which has one source on each line."""

import os
import re
from pathlib import Path

from ..errors import OptionError
from ..files.location import is_git_folder, is_url
from .table_sources import ROWS

# As in a requirements file, a "#" inside a word is part of it.
_COMMENT = re.compile(r"(?:^|\s)#.*")


def read_source_list(file: object) -> list[str]:
    """Return the sources that a file lists, without comments and blank lines.

    Relative paths start from the file's own folder, so that a list can move with its code.

    Raises:
        OptionError: If the file is not local, cannot be read as text, or lists nothing.
    """
    if not isinstance(file, str | os.PathLike):
        raise OptionError(f"sources must name a file, not {file!r}. Give a list as `source`.")
    if is_url(os.fspath(file)):
        raise OptionError(f"sources must name a local file, not {file}. Download the list first.")
    path = Path(os.path.expanduser(file)).absolute()
    lines = (_COMMENT.sub("", line).strip() for line in _read_text(path).split("\n"))
    sources = [_starting_from(path.parent, line) for line in lines if line]
    if not sources:
        raise OptionError(f"{path} lists no source. Write one on each line.")
    return sources


def _starting_from(folder: Path, source: str) -> str:
    """Return a source with its relative path, if it has one, joined to `folder`."""
    if source.startswith("git+"):
        repository = source.removeprefix("git+")
        return f"git+{folder / repository}" if is_git_folder(repository) else source
    if source.startswith(ROWS):
        return ROWS + _starting_from(folder, source.removeprefix(ROWS))
    if source.startswith("pip:") or is_url(source):
        return source
    return str(folder / os.path.expanduser(source))


def _read_text(path: Path) -> str:
    """Return the text of a list. Null bytes are refused, since UTF-16 can pass for UTF-8 with them."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        if "\0" in text:
            raise ValueError("it holds null bytes")
    except OSError as error:
        raise OptionError(f"Cannot read the list of sources {path}: {error.strerror}.") from None
    except ValueError as error:
        raise OptionError(
            f"{path} is not a list of sources ({error}). Save it as UTF-8."
        ) from error
    return text
