"""Read a task's rows, whether they come as a `datasets.Dataset` or as a list of dicts."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..errors import DataError
from .config import TASK_NAMES

Rows = Iterable[Mapping[str, Any]]


def column(rows: Any, name: str) -> list[Any]:
    """Return one column of the rows, or raise a DataError if they lack it."""
    if isinstance(rows, Mapping | Iterator) or not isinstance(rows, Iterable):
        raise DataError(
            f"The rows cannot be a {type(rows).__name__}. Give the rows of one split, or a list of rows."
        )
    try:
        # Reading a dataset row by row would also decode every prompt.
        if hasattr(rows, "select_columns"):
            return [row[name] for row in rows.select_columns([name])]
        return [row[name] for row in rows]
    except (KeyError, TypeError, ValueError) as error:
        raise DataError(
            f"The {type(rows).__name__} gives no column {name!r}. Give the rows as `psd.task` made "
            "them, or as a list of dicts."
        ) from error


def optional_column(rows: Rows, name: str, default: Any) -> list[Any]:
    """Return one column of the rows, or `default` for each row if they lack it."""
    try:
        return column(rows, name)
    except DataError:
        return [default] * len(column(rows, "task"))


def task_of(rows: Rows) -> str:
    """Return the name of the one task that all the rows are of, or raise a DataError."""
    names = sorted(set(map(str, column(rows, "task"))))
    if not names:
        raise DataError("There are no rows. Take another split, or a larger source.")
    if len(names) > 1 or names[0] not in TASK_NAMES:
        raise DataError(
            f"The rows' task is {' and '.join(names)}. Give rows of one of: {', '.join(TASK_NAMES)}."
        )
    return names[0]
