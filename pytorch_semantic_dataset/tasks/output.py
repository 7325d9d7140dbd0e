"""Write a task's rows as Parquet. Nothing is ever written over, so no record of the files is kept."""

import os
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ..cache.scratch import scratch_folder
from ..errors import StoreError
from ..files.location import Location, locate_on_disk
from ..files.outputs.output import Output, OutputKind
from ..processes.batching import batched_by_size
from ..store.shards import ShardWriter
from .task_rows import TaskRows

_TASK = OutputKind("task", StoreError, is_foreign="exists already")
_GROUP_BYTES = 2**25


def write_rows(rows: TaskRows, location: Location) -> None:
    """Write the rows into one new file if its name ends in `.parquet`, and else into a folder.

    Raises:
        StoreError: Something is in the way, a write fails, or there is no row at all.
    """
    if str(location).lower().endswith(".parquet"):
        _write_file(rows, locate_on_disk(location, "task --output FILE.parquet"))
    else:
        _write_folder(rows, location)


def _write_file(rows: TaskRows, path: Path) -> None:
    _require_free(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StoreError(f"The folder of {path} cannot be made: {error.strerror}.") from error
    with scratch_folder(path.parent) as folder:
        tables = (table for _, table in rows.tables())
        with pq.ParquetWriter(folder / path.name, rows.schema, compression="zstd") as writer:
            for group in batched_by_size(tables, lambda table: table.nbytes, _GROUP_BYTES):
                writer.write_table(pa.concat_tables(group))
        _require_rows(rows)
        _require_free(path)
        (folder / path.name).rename(path)


def _write_folder(rows: TaskRows, location: Location) -> None:
    """Write shards that are named after their splits, which is how `load_dataset` finds those."""
    target = Output(location, _TASK, recorded=lambda: None)
    with target.transaction() as staging:
        writers = {
            split: ShardWriter(staging, split, rows.schema, _GROUP_BYTES) for split in rows.splits
        }
        for split, table in rows.tables():
            writers[split].write(table)
        shards = [shard for writer in writers.values() for shard in writer.finish()]
        _require_rows(rows)
        target.commit(staging, shards[-1]["path"])


def _require_free(path: Path) -> None:
    if os.path.lexists(path):
        raise StoreError(f"{path} exists already, so it is left alone. Name a new file.")


def _require_rows(rows: TaskRows) -> None:
    if not any(rows.counts.values()):
        raise StoreError(f"There is nothing to write. {rows.summary()}")
