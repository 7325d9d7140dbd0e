"""Give the summary of an earlier release's output today's shape. The folder is never changed.

Format 1 listed only the descriptions and the vectors among its `files`, and had no such list without
them. Format 2, which is today's, lists the rows and their two descriptors too.
"""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..digests import file_digest
from ..options.provenance import as_description

# What format 1 wrote, whatever later formats do.
_DATA, _STATE, _INFO = "data-00000-of-00001.arrow", "state.json", "dataset_info.json"


def upgraded(summary: dict[str, Any]) -> dict[str, Any]:
    """Return a summary with all that is needed to read its output."""
    return {"files": {}} | summary


def unlisted_files(folder: Path, summary: dict[str, Any]) -> dict[str, str]:
    """Return the digests of the files that are an output's own, though its summary does not list them.

    This reads all the rows, so it is for replacing an output and not for opening one.
    """
    if summary["format_version"] != 1:
        return {}
    # The fingerprint in state.json is a digest of the rows, so it shows whether they are unchanged.
    digest = hashlib.sha256()
    with suppress(OSError, pa.ArrowException), pa.memory_map(str(folder / _DATA)) as file:
        for batch in pa.ipc.open_stream(file):
            digest.update(batch.serialize())
        texts = _descriptors(digest.hexdigest()[:16], summary)
        files = {name: hashlib.sha256(text.encode()).hexdigest() for name, text in texts.items()}
        if file.tell() == file.size() and file_digest(folder / _STATE) == files[_STATE]:
            files[_DATA] = file_digest(folder / _DATA)
        return files
    return {}


def _descriptors(fingerprint: str, summary: dict[str, Any]) -> dict[str, str]:
    state: dict[str, object] = {
        "_data_files": [{"filename": _DATA}], "_fingerprint": fingerprint, "_split": None,
        "_format_columns": None, "_format_kwargs": {}, "_format_type": None, "_output_all_columns": False,
    }  # fmt: skip
    description = as_description(summary["provenance"]) if "provenance" in summary else ""
    return {_STATE: json.dumps(state, indent=1), _INFO: json.dumps({"description": description})}
