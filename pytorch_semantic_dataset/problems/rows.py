"""Read pretokenized problems."""

import json
import operator
import os
from pathlib import Path
from typing import Any

import numpy as np

from ..digests import file_digest
from ..errors import DataError
from ..outputs.output import journal_name
from ..store.vectors import VectorTable
from .output import FORMAT_VERSION, PROBLEMS, SUMMARY


class ProblemRows:
    """A map-style dataset of `input_ids` and `source_ids_lens`, with vectors if there are any."""

    def __init__(self, folder: Path) -> None:
        import datasets

        try:
            if (folder / journal_name(PROBLEMS)).exists():
                raise ValueError(
                    "a run is replacing it, or was killed while it did; run that again"
                )
            summary = json.loads((folder / SUMMARY).read_bytes())
            if summary["format_version"] > FORMAT_VERSION:
                raise ValueError(
                    f"it has format version {summary['format_version']}, from a later release"
                )
            self._dataset = datasets.load_from_disk(str(folder)).with_format("numpy")
        except (OSError, ValueError, KeyError) as error:
            raise DataError(f"{folder} is not a whole output of pretokenize ({error}).") from error
        self._folder, self._files = folder, summary.get("files", {})
        self._checked: set[str] = set()
        self.provenance = summary.get("provenance")
        self.vectors = (
            VectorTable(summary["vectors"], self._checked_path) if "vectors" in summary else None
        )

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, index: int) -> dict[str, Any]:
        row: dict[str, Any] = self._dataset[operator.index(index)]
        if self.vectors:
            ids = row.pop("description_ids")
            row["semantic_embeddings"] = self.vectors.lookup(ids)
            row["semantic_positions"] = (ids > 0).astype(np.int64)
        return row

    def _checked_path(self, name: str) -> Path:
        path = self._folder / name
        if name in self._checked:
            if not path.exists():
                raise DataError(f"{self._folder} has changed since it was opened. Open it again.")
        elif not path.is_file() or file_digest(path) != self._files[name]["sha256"]:
            raise DataError(f"{path} is missing or damaged. Run pretokenize again.")
        self._checked.add(name)
        return path


def load_problems(path: str | os.PathLike[str]) -> ProblemRows:
    """Open the output of `pretokenize`, with its vectors looked up on access."""
    return ProblemRows(Path(path).expanduser().absolute())
