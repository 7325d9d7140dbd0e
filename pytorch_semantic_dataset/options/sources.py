"""The options that name code: `source`, the files that `sources` lists, and a table's `columns`."""

import os
import re
from pathlib import Path
from typing import Any, Self

from ..errors import OptionError
from ..files.location import is_git_folder, is_url
from .checks import check_choice, check_text, path_as_text

ROWS, DATASET = "rows:", "dataset:"
COLUMN_ROLES = ("repo", "path", "content", "files", "licence")
# As in a requirements file, a "#" inside a word is part of it.
_COMMENT = re.compile(r"(?:^|\s)#.*")


class DatasetSource(str):
    """A `Dataset` or `IterableDataset` as a source. Its text is what manifests and messages show.

    Attributes:
        rows: The object. It is not copied, and is not sent to other processes.
    """

    rows: Any = None

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


def holds_rows(source: str) -> bool:
    """Return whether a source is a table of many repositories."""
    return source.startswith((ROWS, DATASET))


def as_sources(name: str, value: object) -> object:
    """Return a list of sources as a tuple, or as a plain string if it holds only one."""
    given = value if isinstance(value, list | tuple) else [value]
    sources = tuple(_as_source(source, number) for number, source in enumerate(given, 1))
    return sources[0] if len(sources) == 1 and isinstance(sources[0], str) else sources


def column_names(columns: str | None) -> dict[str, str]:
    """Return the name that a text like `repo=project,content=code` gives each role."""
    names = {}
    for item in columns.split(",") if columns else ():
        role, _, column = map(str.strip, item.partition("="))
        if not column:
            raise OptionError(
                f"columns cannot be {columns!r}. Write it like repo=NAME,path=NAME,content=NAME."
            )
        check_choice("A role in columns", role, COLUMN_ROLES)
        names[role] = column
    return names


def check_columns(name: str, value: Any) -> None:
    """Refuse a text that `column_names` cannot read."""
    check_text(name, value)
    column_names(value)


def _as_source(value: Any, number: int) -> object:
    # `datasets` is slow to import, so its objects are told by their attributes.
    if isinstance(value, str | os.PathLike) or not hasattr(value, "with_format"):
        return path_as_text(value)
    if isinstance(value, dict):
        raise OptionError(f"source takes one split of a dataset. Choose from: {', '.join(value)}.")
    source = DatasetSource(f"{DATASET}{number}")
    source.rows = value
    return source


def read_source_list(file: object) -> list[str]:
    """Return the sources that a file lists, without comments and blank lines.

    Relative paths start from the file's own folder, so that a list can move with its code.

    Raises:
        OptionError: If the file is not local, cannot be read as text, or lists nothing.
    """
    if not isinstance(file, str | os.PathLike):
        raise OptionError(f"sources must name a file, not {file!r}.")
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
