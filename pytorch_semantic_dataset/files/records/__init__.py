"""The one reader of tables, for `rows:`, benchmarks and `pretokenize`.

`files` finds the files that a path names, and tells each one's format from its suffix.
`json_records` cuts JSON into records, none of which may pass a limit.
"""

import errno
import io
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from typing import Any, NamedTuple, cast

from ...cache.scratch import scratch_folder, unusable_temporary_folder
from ...credentials import cause_to_show, without_credentials
from ...errors import SemanticDatasetError, SourceError, first_line
from ...progress import logger
from .files import DataFile, data_files, is_http
from .json_records import Broken, numbered_records

# Few, because one row can be megabytes.
_ROWS_AT_ONCE = 32
# Without a buffer, Arrow reads a whole column of a row group at once, which can be gigabytes.
_PARQUET_BUFFER_BYTES = 2**20
# JSON writers leave out keys whose value is null, so one line does not show all the columns.
_RECORDS_FOR_COLUMNS = 16
_LFS_POINTER = b"version https://git-lfs"
_IF_MISNAMED = "If the file's suffix does not tell its format and its compression, rename it."

# Is given a file's name and its columns, and returns those to read. It may raise an error.
ChooseColumns = Callable[[str, Collection[str]], Collection[str]]


class Record(NamedTuple):
    """One row of a table.

    Attributes:
        where: Its file's name and its number there, like `part-0.jsonl:12`.
        fields: Its values by column, or None if it is a line or an item that is not a JSON object.
    """

    where: str
    fields: dict[str, Any] | None


def read_records(
    path: str, choose_columns: ChooseColumns | None = None, *, strict: bool = False
) -> Iterator[Record]:
    """Yield the records of every data file that a path names, in the order of the files' paths.

    Args:
        path: A file, a folder, a glob, or an fsspec URL of one of those.
        choose_columns: Is called before the first record of each file. Of Parquet and Arrow, only
            the columns that it returns are read. Of JSON it is shown the keys of the first records,
            and each record keeps all its keys.
        strict: Raise an error for a record that is not a JSON object, in place of yielding it.

    Raises:
        SourceError: There is no such file, one cannot be read, or a record is past the limit.
    """
    choose = choose_columns or (lambda _, columns: columns)
    with _explaining_errors(path, "Check the path, and the right to read it."):
        files = data_files(path)
    for file in files:
        with ExitStack() as stack:
            with _explaining_errors(file.title, "Check the path, and the right to read it."):
                raw = stack.enter_context(_opened(file))
            with _explaining_errors(
                f"{file.title} as {file.suffix.format}",
                f"If it is damaged, copy or download it again. {_IF_MISNAMED}",
            ):
                if file.suffix.format == "Parquet":
                    rows = _parquet_rows(file, raw, choose)
                elif file.suffix.format == "Arrow":
                    rows = _arrow_rows(file, raw, choose)
                else:
                    rows = _json_rows(file, raw, choose, strict)
                number = 0
                for number, fields in rows:
                    yield Record(f"{file.name}:{number}", fields)
        if not number:
            logger.warning("%s holds no records.", without_credentials(file.title))


_Rows = Iterator[tuple[int, dict[str, Any] | None]]


def _parquet_rows(file: DataFile, raw: io.BufferedReader, choose: ChooseColumns) -> _Rows:
    import pyarrow.parquet as pq

    # `.parquet.gzip` is also pandas' name for a plain file whose columns are compressed.
    compression = None if raw.peek().startswith(b"PAR1") else file.suffix.compression
    with ExitStack() as stack:
        source: object = raw
        if compression or is_http(file.path):
            source = stack.enter_context(_temporary_copy(raw, compression))
        table = pq.ParquetFile(source, buffer_size=_PARQUET_BUFFER_BYTES, pre_buffer=False)
        stack.callback(table.close)
        columns = list(choose(file.name, table.schema_arrow.names))
        batches = table.iter_batches(_ROWS_AT_ONCE, columns=columns, use_threads=False)
        yield from enumerate(_rows_of(batches), 1)


def _arrow_rows(file: DataFile, raw: io.BufferedReader, choose: ChooseColumns) -> _Rows:
    import pyarrow as pa
    from fsspec.implementations.local import LocalFileSystem

    with ExitStack() as stack:
        path = file.path
        if file.suffix.compression or not isinstance(file.system, LocalFileSystem):
            path = stack.enter_context(_temporary_copy(raw, file.suffix.compression))
        # It is mapped, because one batch may hold the whole table.
        mapped = stack.enter_context(pa.memory_map(path))
        # Arrow's two formats share their suffixes: `datasets` writes streams, and pandas files.
        if mapped.read_at(min(6, mapped.size()), 0) == b"ARROW1":
            table = pa.ipc.open_file(mapped)
            batches = map(table.get_batch, range(table.num_record_batches))
        else:
            batches = table = pa.ipc.open_stream(mapped)
        columns = list(choose(file.name, table.schema.names))
        yield from enumerate(_rows_of(batch.select(columns) for batch in batches), 1)


def _rows_of(batches: Iterable[Any]) -> Iterator[dict[str, Any]]:
    for batch in batches:
        # Arrow trusts a file's offsets, so a damaged one could end the process.
        batch.validate(full=True)
        for start in range(0, len(batch), _ROWS_AT_ONCE):
            yield from batch.slice(start, _ROWS_AT_ONCE).to_pylist(maps_as_pydicts="strict")


def _json_rows(
    file: DataFile, raw: io.BufferedReader, choose: ChooseColumns, strict: bool
) -> _Rows:
    with _decompressed(raw, file.suffix.compression) as content:
        rows = numbered_records(content, file.title, lines_only=file.suffix.format == "JSON Lines")
        first = list(islice(rows, _RECORDS_FOR_COLUMNS))
        faults = [fields.fault for _, fields in first if isinstance(fields, Broken)]
        if len(faults) < len(first):
            keys = (key for _, fields in first if isinstance(fields, dict) for key in fields)
            choose(file.name, dict.fromkeys(keys))
        elif faults:
            raise SourceError(
                f"{file.title}, {faults[0]}. Write each record as a JSON object, in UTF-8. "
                f"{_IF_MISNAMED}"
            )
        for number, fields in chain(first, rows):
            if isinstance(fields, Broken) and strict:
                raise SourceError(f"{file.title}, {fields.fault}. Mend or remove it.")
            yield number, None if isinstance(fields, Broken) else fields


@contextmanager
def _opened(file: DataFile) -> Iterator[io.BufferedReader]:
    """Yield a file's bytes. Over HTTP they come in one request, since a server may lack ranges."""
    options = {"block_size": 0} if is_http(file.path) else {}
    with io.BufferedReader(file.system.open(file.path, "rb", **options)) as raw:
        if raw.peek().startswith(_LFS_POINTER):
            raise SourceError(
                f"{file.title} is only a Git LFS pointer. Fetch the data with `git lfs pull`."
            )
        yield raw


def _decompressed(raw: io.BufferedReader, compression: str | None) -> io.BufferedReader:
    from xopen import xopen

    if not compression:
        return raw
    return cast(io.BufferedReader, xopen(raw, "rb", format=compression, threads=0))


@contextmanager
def _temporary_copy(raw: io.BufferedReader, compression: str | None) -> Iterator[str]:
    """Yield the path of a decompressed copy, for a format that is not read from start to end."""
    with scratch_folder() as folder:
        try:
            with _decompressed(raw, compression) as content, (folder / "table").open("wb") as copy:
                shutil.copyfileobj(content, copy)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise unusable_temporary_folder(error) from error
            raise
        yield str(folder / "table")


@contextmanager
def _explaining_errors(what: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except SemanticDatasetError:
        raise
    # Each file system, each compression and each format has errors of its own.
    except Exception as error:
        message = f"Cannot read {what} ({first_line(error)}). {remedy}"
        raise SourceError(message) from cause_to_show(error, what)
