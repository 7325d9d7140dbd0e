"""The two ways to give rows of code as a source, and the `columns` option that goes with them."""

import os
from typing import Any, Self

from ..errors import OptionError
from .checks import check_choice, check_text, path_as_text

ROWS, DATASET = "rows:", "dataset:"
COLUMN_ROLES = ("repo", "path", "content", "files", "licence")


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
