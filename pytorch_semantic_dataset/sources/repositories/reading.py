"""Read the repositories of a `rows:` source, or of a `datasets` object."""

import sqlite3
from collections.abc import Generator, Iterator
from contextlib import closing

from ...cache.folder import unusable_cache
from ...cache.scratch import SCRATCH, scratch_folder
from ...errors import SourceError
from ...files.records import Record, read_records
from ...options import DATASET, ROWS, DatasetSource
from ...progress import progress_bar
from ..fetch import address_of, name_of
from ..read.entries import Skip
from .repository import Repository
from .shapes import RowShape
from .spool import MAX_REPOSITORY_BYTES, MAX_REPOSITORY_FILES, Spool

_TOO_LARGE = Skip(
    ".",
    "repository too large",
    f"the repository has more than {MAX_REPOSITORY_BYTES // 2**20} MiB of Python or "
    f"{MAX_REPOSITORY_FILES:,} such files. If you want it, give it as a folder",
)


def read_repositories(source: str, columns: str | None) -> Generator[Repository, None, None]:
    """Read all of a table, and then yield its repositories in the order of their names.

    Rows that name no repository are the skips of a last one, which has the table's own name.

    Raises:
        SourceError: The table cannot be read, has unknown columns, or holds no Python.
    """
    spec, folder = address_of(source), SCRATCH.folder()
    try:
        with scratch_folder(folder) as scratch, closing(Spool(scratch / "files.sqlite")) as spool:
            broken_rows = _fill(spool, source, RowShape(columns))
            if not (count := spool.repository_count()):
                raise SourceError(f"No row of {source} has a repository and a Python file's path.")
            with progress_bar("Opening", count, " repositories") as bar:
                for name, files in spool.repositories():
                    yield Repository(name, spec, files, skips=() if files else [_TOO_LARGE])
                    bar.update()
    except (sqlite3.Error, OSError) as error:
        raise unusable_cache(folder, error) from error
    if broken_rows:
        yield Repository(name_of(source), spec, skips=broken_rows)


def _fill(spool: Spool, source: str, shape: RowShape) -> list[Skip]:
    """Put a table's files into the spool, and return the skips of the rows that name no file."""
    broken_rows = []
    with progress_bar("Reading", None, " rows") as bar:
        for record in _records(source, shape):
            for row in shape.files_in(record):
                if all(value and isinstance(value, str) for value in (row.repo, row.path)):
                    spool.add(row)
                else:
                    lack = (
                        "has no repository or no path" if record.fields else "is not a JSON object"
                    )
                    broken_rows.append(Skip(row.where, "broken row", f"it {lack}"))
            bar.update()
    shape.require_named_licence(source)
    return broken_rows


def _records(source: str, shape: RowShape) -> Iterator[Record]:
    if not source.startswith(DATASET):
        yield from read_records(source.removeprefix(ROWS), shape.choose_columns)
        return
    if not isinstance(source, DatasetSource):
        raise SourceError(
            f"The source {source} was a `datasets` object, which cannot be fetched again. "
            "Give it as `source` in Python, or save it as Parquet and give rows:PATH."
        )
    for number, fields in enumerate(source.rows.with_format(None), 1):
        # An `IterableDataset` need not know its columns before it is read.
        if number == 1:
            shape.choose_columns("The dataset", fields)
        yield Record(f"row {number}", fields)
