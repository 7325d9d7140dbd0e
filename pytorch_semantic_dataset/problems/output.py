"""Write rows straight into the layout of `save_to_disk`, with no copy in between."""

import hashlib
import json
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import pyarrow as pa
from filelock import FileLock, Timeout

from ..errors import DataError
from ..rows.tokens import Ints
from ..store.draft import Draft
from ..store.tables import list_array
from .encode import Solution

_ROWS_IN_BATCH = 1000
_DATA = "data-00000-of-00001.arrow"
_OWN_NAMES = re.compile(
    r"(?:state|dataset_info|problems)\.json|(?:data|cache)-[\w-]+\.arrow|descriptions|vectors|\..*"
)


@contextmanager
def replacing(output: Path) -> Iterator[Draft]:
    """A draft that takes the output's place if all goes well. An earlier output stays until then."""
    if output.is_file() or any(not _OWN_NAMES.fullmatch(path.name) for path in output.glob("*")):
        raise DataError(
            f"{output} exists and holds more than a saved dataset, so it is left alone. Choose another name."
        )
    work = output.with_name(f".{output.name}.draft")
    new, old = work / "new", work / "old"
    try:
        work.mkdir(parents=True, exist_ok=True)
        with FileLock(work / "lock", blocking=False):
            try:
                shutil.rmtree(new, ignore_errors=True)
                new.mkdir()
                yield Draft(new)
                if output.exists():
                    shutil.rmtree(old, ignore_errors=True)
                    output.rename(old)
                new.rename(output)
            finally:
                if old.exists() and not output.exists():  # stopped between the two renames
                    old.rename(output)
                shutil.rmtree(work, ignore_errors=True)
    except Timeout as error:
        raise DataError(f"Another run is writing {output}. Wait for it to end.") from error
    except OSError as error:
        raise DataError(f"Cannot write {output}: {error}.") from error


def write_rows(
    folder: Path, rows: Iterable[tuple[Solution, Ints | None]], semantic: bool, description: str
) -> int:
    fields = {"input_ids": pa.list_(pa.int32()), "source_ids_lens": pa.int64()}
    schema = pa.schema(fields | ({"description_ids": pa.list_(pa.int32())} if semantic else {}))
    count, digest, waiting = 0, hashlib.sha256(), iter(rows)
    with pa.OSFile(str(folder / _DATA), "wb") as file, pa.ipc.new_stream(file, schema) as writer:
        while batch := list(islice(waiting, _ROWS_IN_BATCH)):
            columns = [
                list_array([s.input_ids for s, _ in batch]),
                [s.prompt_length for s, _ in batch],
            ]
            if semantic:
                columns.append(list_array([ids for _, ids in batch if ids is not None]))
            record_batch = pa.record_batch(columns, schema=schema)
            writer.write_batch(record_batch)
            digest.update(record_batch.serialize())
            count += len(batch)
    state: dict[str, object] = {
        "_data_files": [{"filename": _DATA}], "_fingerprint": digest.hexdigest()[:16], "_split": None,
        "_format_columns": None, "_format_kwargs": {}, "_format_type": None, "_output_all_columns": False,
    }  # fmt: skip
    (folder / "state.json").write_text(json.dumps(state, indent=1))
    # No features: each release of `datasets` works them out from the Arrow schema.
    (folder / "dataset_info.json").write_text(json.dumps({"description": description}))
    return count
