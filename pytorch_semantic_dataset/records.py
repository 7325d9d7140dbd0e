"""Stream the records of Parquet and JSON Lines files: one file, a folder, a glob or an fsspec URL."""

import codecs
import json
import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import IO, Any, NamedTuple

from .errors import SemanticDatasetError, SourceError, first_line
from .location import is_url

_DATA_FILE = re.compile(
    r".+\.(?:parquet|pq|(?:jsonl?|ndjson)(?:\.(?:gz|bz2|xz|zst))?)", re.IGNORECASE
)
# What Spark, `datasets` and the Hub keep beside the data.
_BOOKKEEPING = re.compile(r"(?:^|/)(?:[._]|dataset_(?:infos?|dict)\.json$|state\.json$)")
_PARQUET_MAGIC = b"PAR1"
_PARQUET_ROWS_AT_ONCE = 64
# Without a buffer, Arrow reads a whole column of a row group at once, which can be gigabytes.
_PARQUET_BUFFER_BYTES = 2**20
# JSON writers leave out keys whose value is null, so one line does not show all the columns.
_LINES_FOR_COLUMNS = 16

# Is given a file's name and its columns, and returns those to read. It may raise an error.
ChooseColumns = Callable[[str, Collection[str]], Collection[str]]


class Record(NamedTuple):
    """One row of a table.

    Attributes:
        where: Its file's name and its number there, like `part-0.jsonl:12`.
        fields: Its values by column, or None if it is a line that is not a JSON object.
    """

    where: str
    fields: dict[str, Any] | None


def read_records(path: str, choose_columns: ChooseColumns) -> Iterator[Record]:
    """Yield the records of every data file that a path names, in the order of the files' names.

    Raises:
        SourceError: There is no such file, or one cannot be read or is in another format.
    """
    import fsspec

    with _explaining_errors(path):
        system, root = fsspec.url_to_fs(path if is_url(path) else os.path.expanduser(path))
        files = _data_files(system, root)
    if not files:
        raise SourceError(f"There is no Parquet or JSON Lines file at {path}. Check the path.")
    for file in files:
        name = file.partition("?")[0].rpartition("/")[2]
        with (
            _explaining_errors(f"{name} of {path}" if file != root else path),
            system.open(file, "rb", compression=fsspec.utils.infer_compression(name)) as opened,
        ):
            is_parquet = opened.read(len(_PARQUET_MAGIC)) == _PARQUET_MAGIC
            opened.seek(0)
            read = _parquet_records if is_parquet else _json_records
            yield from read(opened, name, choose_columns)


def _data_files(system: Any, root: str) -> list[str]:
    if system.isfile(root):
        return [root]
    if system.isdir(root):
        found = [file for file in system.find(root) if _DATA_FILE.fullmatch(file)]
        return sorted(file for file in found if not _BOOKKEEPING.search(file.removeprefix(root)))
    return sorted(filter(system.isfile, system.glob(root)))


def _parquet_records(file: IO[bytes], name: str, choose_columns: ChooseColumns) -> Iterator[Record]:
    import pyarrow.parquet as pq

    table = pq.ParquetFile(file, buffer_size=_PARQUET_BUFFER_BYTES, pre_buffer=False)
    columns = list(choose_columns(name, table.schema_arrow.names))
    batches = table.iter_batches(_PARQUET_ROWS_AT_ONCE, columns=columns, use_threads=False)
    for number, fields in enumerate(chain.from_iterable(one.to_pylist() for one in batches), 1):
        yield Record(f"{name}:{number}", fields)


def _json_records(file: IO[bytes], name: str, choose_columns: ChooseColumns) -> Iterator[Record]:
    records = (
        Record(f"{name}:{number}", _json_object(line))
        for number, line in enumerate(file, 1)
        if line.removeprefix(codecs.BOM_UTF8).strip()
    )
    first = list(islice(records, _LINES_FOR_COLUMNS))
    if not first:
        return
    if all(record.fields is None for record in first):
        raise SourceError(
            f"{name} is neither Parquet nor JSON Lines. Write one JSON object on each line, in UTF-8."
        )
    choose_columns(name, dict.fromkeys(key for record in first for key in record.fields or ()))
    yield from chain(first, records)


def _json_object(line: bytes) -> dict[str, Any] | None:
    try:
        value = json.loads(line.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


@contextmanager
def _explaining_errors(what: str) -> Iterator[None]:
    try:
        yield
    except SemanticDatasetError:
        raise
    # Each file system and each format has errors of its own.
    except Exception as error:
        raise SourceError(
            f"Cannot read {what} ({first_line(error)}). Check that it is whole and can be reached."
        ) from error
