"""The Parquet shards under a packed dataset: where they are, and what each row group holds."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from ..errors import DataError, first_line
from ..progress import logger
from .config import StrPath

Array = NDArray[Any]

_SUFFIXES = (".parquet", ".parq", ".pq")
# What Spark and Dask leave beside their shards, and a pattern such as `out/*` picks up.
_BOOKKEEPING = ("_SUCCESS", "_metadata", "_temporary", "_started_*", "_committed_*", "*.crc")


# Finding shards.


def find_shards(shard_paths: Sequence[StrPath]) -> list[Path]:
    """Return absolute paths in the given order, with each folder replaced by the shards below it."""
    given = [Path(path).expanduser().absolute() for path in shard_paths]
    folders = {path for path in given if path.is_dir()}
    shards = []
    for path in given:
        if outer := folders.intersection(path.parents):
            raise DataError(
                f"shard_paths has both {path} and the folder {min(outer)} that holds it, so its rows "
                "would come twice. Give only one of them."
            )
        if not _is_bookkeeping(path):
            shards += _shards_in(path) if path in folders else [path]
    if not shards:
        raise DataError(f"shard_paths has no shard, only files such as {given[0]}. Check it.")
    return shards


def _has_parquet_suffix(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def _is_bookkeeping(path: Path) -> bool:
    return not _has_parquet_suffix(path) and any(path.match(name) for name in _BOOKKEEPING)


def _shards_in(folder: Path) -> list[Path]:
    """Return the Parquet files below a folder, and warn of the other files."""
    try:
        # Sorted as text, so that a folder gives the same order as a sorted glob of its shards.
        files = sorted(_visible_files(folder, visited=set()), key=str)
    except OSError as error:
        raise DataError(
            f"Cannot list {error.filename} ({error.strerror}). Check its permissions."
        ) from error
    shards = [file for file in files if _has_parquet_suffix(file)]
    others = [file for file in files if not _has_parquet_suffix(file)]
    if others:
        logger.warning(
            "Left out %d files of %s whose names do not end in .parquet, such as %s.",
            len(others),
            folder,
            others[0].relative_to(folder),
        )
    if not shards:
        raise DataError(f"{folder} holds no .parquet file. Check shard_paths.")
    return shards


def _visible_files(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """Yield the files below a folder, skipping the names that Spark takes for hidden."""
    # Links can lead to one folder twice, or round in a circle.
    if folder.resolve() in visited:
        return
    visited.add(folder.resolve())
    if (folder / "_delta_log").is_dir():
        raise DataError(
            f"{folder} is a Delta table, whose files include deleted and rewritten rows. "
            "Write it out as plain Parquet."
        )
    for path in sorted(folder.iterdir()):
        is_partition = "=" in path.name
        if path.name.startswith(".") or (path.name.startswith("_") and not is_partition):
            continue
        if path.is_dir():
            yield from _visible_files(path, visited)
        else:
            yield path


# Reading a row group.


class Documents(NamedTuple):
    """The documents of one row group. `tokens` and `description_ids` hold them end to end."""

    tokens: Array
    lengths: Array
    description_ids: Array | None = None


@dataclass(frozen=True)
class ShardFormat:
    """How to read documents from a shard.

    Attributes:
        split: Rows of any other split are skipped.
        is_store: In a store, a file's consecutive rows are one document. Elsewhere each row is one.
        id_column: The column of description ids to read beside the tokens, if any.
    """

    split: str
    is_store: bool = False
    id_column: str | None = None

    def read(self, file: pq.ParquetFile, path: Path, group: int) -> Documents:
        """Return a row group's documents that are in the split and have two tokens or more."""
        # An empty partition's columns may have no type to check.
        if not file.metadata.row_group(group).num_rows:
            return Documents(np.zeros(0, np.int64), np.zeros(0, np.int64))

        token_column = _token_column(file, path)
        columns = [token_column, self.id_column] if self.id_column else [token_column]
        if self.is_store:
            columns += ["source", "file_path", "row_index"]
        table = file.read_row_group(group, columns, use_threads=False)
        is_in_split = pc.fill_null(pc.equal(_row_splits(file, path, group), self.split), False)
        if not pc.all(is_in_split).as_py():
            table = table.filter(is_in_split)

        tokens = pc.list_flatten(table[token_column])
        if table[token_column].null_count or tokens.null_count:
            raise DataError(
                f"{path} has nulls in {token_column!r}, in row group {group}. Remove those rows."
            )
        lengths = pc.list_value_length(table[token_column]).to_numpy().astype(np.int64)
        if self.is_store and len(table):
            lengths = np.add.reduceat(lengths, _first_rows_of_documents(table))
        ids = pc.list_flatten(table[self.id_column]).to_numpy() if self.id_column else None
        return _without_short_documents(Documents(tokens.to_numpy(), lengths, ids))


@contextmanager
def explaining_read_errors(path: Path) -> Iterator[None]:
    """Turn a failure to read this shard into a `DataError` that names it."""
    try:
        yield
    except FileNotFoundError as error:
        raise DataError(f"The shard {path} does not exist. Check shard_paths.") from error
    except (OSError, pa.ArrowException) as error:
        raise DataError(
            f"The shard {path} is damaged or not Parquet ({first_line(error)})."
        ) from error


def open_shard(path: Path) -> pq.ParquetFile:
    return pq.ParquetFile(path, page_checksum_verification=True)


def splits_in(paths: list[Path]) -> set[str]:
    """Return the names of all splits that have a row in these shards."""
    splits: set[str] = set()
    for path in paths:
        with explaining_read_errors(path), open_shard(path) as file:
            for group in range(file.num_row_groups):
                splits.update(map(str, pc.unique(_row_splits(file, path, group)).to_pylist()))
    return splits


def _row_splits(file: pq.ParquetFile, path: Path, group: int) -> pa.Array | pa.ChunkedArray:
    """Return each row's split: from its column, or else from the nearest `split=NAME` folder."""
    if "split" in file.schema_arrow.names:
        return file.read_row_group(group, ["split"], use_threads=False)["split"].cast(pa.string())
    for folder in path.parents:
        if folder.name.startswith("split="):
            split = unquote(folder.name.removeprefix("split="))
            return pa.repeat(split, file.metadata.row_group(group).num_rows)
    raise DataError(
        f"{path} has no column 'split'. It has: {', '.join(file.schema_arrow.names)}. "
        "Add one, or put the file in a folder named like split=train."
    )


def _token_column(file: pq.ParquetFile, path: Path) -> str:
    """Return the name of the shard's column of tokens, having checked its type."""
    schema = file.schema_arrow
    name = "tokens" if "tokens" in schema.names else "input_ids"
    if name not in schema.names:
        raise DataError(
            f"{path} has no column 'tokens' (or 'input_ids'). It has: {', '.join(schema.names)}."
        )
    found = schema.field(name).type
    element = getattr(found, "value_type", None) if pa.types.is_nested(found) else None
    if element is None or not (pa.types.is_integer(element) or pa.types.is_null(element)):
        raise DataError(f"{name!r} in {path} must hold lists of integers, not {found}.")
    return name


def _first_rows_of_documents(table: pa.Table) -> Array:
    """Return the indexes of a store's rows that do not continue the row before them."""
    # `max_sequences` leaves gaps in a file, and the parts on either side do not belong together.
    continues = np.diff(table["row_index"].to_numpy()) == 1
    for name in ("source", "file_path"):
        continues &= pc.equal(table[name][1:], table[name][:-1]).to_numpy()
    return np.flatnonzero(np.append(True, ~continues))


def _without_short_documents(documents: Documents) -> Documents:
    """Drop the documents of fewer than two tokens, which have nothing to predict."""
    is_long = documents.lengths >= 2
    if is_long.all():
        return documents
    is_kept = np.repeat(is_long, documents.lengths)
    ids = None if documents.description_ids is None else documents.description_ids[is_kept]
    return Documents(documents.tokens[is_kept], documents.lengths[is_long], ids)
