"""The output of `pretokenize`. Rows go straight into the layout of `save_to_disk`, with no copy."""

import hashlib
import json
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..digests import digests_of
from ..errors import DataError
from ..files.outputs.output import Output, OutputKind
from ..files.outputs.ownership import Digests, with_record
from ..files.outputs.staging import StagingArea
from ..options.provenance import Provenance, as_description
from ..processes.batching import batched
from ..rows.tokens import Ints
from ..store.writer import list_array
from . import migrate
from .encode import Solution

FORMAT_VERSION = 2
SUMMARY = "problems.json"

_ROWS_IN_BATCH = 1000
_DATA, _STATE, _INFO = "data-00000-of-00001.arrow", "state.json", "dataset_info.json"
PROBLEMS = OutputKind("pretokenize", DataError, is_foreign="exists and is not from pretokenize")


def problems_output(folder: Path, semantic: bool) -> Output:
    """Return the output at `folder`, having refused whatever could not be written safely."""
    output = Output(folder, PROBLEMS, partial(_recorded, folder))
    output.reserve([_DATA, _STATE, _INFO, SUMMARY], ["descriptions", "vectors"] if semantic else [])
    return output


def write_rows(
    staging: StagingArea,
    rows: Iterable[tuple[Solution, Ints | None]],
    provenance: Provenance | None = None,
) -> int:
    """Write a dataset that `load_from_disk` opens, and return its number of rows.

    With a `provenance` the rows are semantic ones, and each solution comes with its description ids.
    """
    fields = {"input_ids": pa.list_(pa.int32()), "source_ids_lens": pa.int64()}
    if provenance:
        fields["description_ids"] = pa.list_(pa.int32())
    schema = pa.schema(fields)
    count, digest = 0, hashlib.sha256()
    path = staging.new_file(_DATA)
    with pa.OSFile(str(path), "wb") as file, pa.ipc.new_stream(file, schema) as writer:
        for batch in batched(rows, _ROWS_IN_BATCH):
            columns = [
                list_array([solution.input_ids for solution, _ in batch]),
                [solution.prompt_length for solution, _ in batch],
            ]
            if provenance:
                columns.append(list_array([ids for _, ids in batch if ids is not None]))
            record_batch = pa.record_batch(columns, schema=schema)
            writer.write_batch(record_batch)
            digest.update(record_batch.serialize())
            count += len(batch)
    staging.add(path, name_by_digest=False)
    for name, text in _descriptors(digest.hexdigest(), provenance).items():
        staging.add_text(name, text)
    return count


def _descriptors(rows_digest: str, provenance: Provenance | None) -> dict[str, str]:
    """Return the two files from which `load_from_disk` learns about the rows."""
    state: dict[str, object] = {
        "_data_files": [{"filename": _DATA}], "_fingerprint": rows_digest[:16], "_split": None,
        "_format_columns": None, "_format_kwargs": {}, "_format_type": None, "_output_all_columns": False,
    }  # fmt: skip
    description = as_description(provenance) if provenance else ""
    # No features: each release of `datasets` works them out from the Arrow schema.
    return {_STATE: json.dumps(state, indent=1), _INFO: json.dumps({"description": description})}


def read_summary(folder: Path) -> dict[str, Any]:
    """Return an output's summary in today's shape.

    Raises:
        OSError: There is none.
        ValueError: The file is something else, or is from a later release. The message says which.
    """
    match json.loads((folder / SUMMARY).read_bytes()):
        case {"format_version": int(version)} if version > FORMAT_VERSION:
            raise ValueError(f"it has format version {version}, from a later release")
        case {"format_version": int(), "problems": _} as summary:
            return migrate.upgraded(summary)
    raise ValueError(f"its {SUMMARY} is not from pretokenize")


def _recorded(folder: Path) -> Digests | None:
    """Return the files that an earlier run recorded as its own, or None if this is not its output."""
    try:
        summary = read_summary(folder)
        files = digests_of(summary["files"])
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None
    return with_record(folder, SUMMARY, files | migrate.unlisted_files(folder, summary))
