"""Open the output of `pretokenize` as a dataset to train on."""

import operator
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

import numpy as np
from numpy.typing import NDArray

from ..digests import file_digest
from ..errors import DataError
from ..files.outputs.output import journal_name
from ..options.provenance import provenance
from ..store.vectors import VectorTable
from .output import PROBLEMS, read_summary


class ProblemRow(TypedDict):
    """One solution after its prompt. The last two keys need `pretokenize(..., semantic=True)`.

    Attributes:
        input_ids: The ids of any start token, the prompt, the solution and the end token.
        source_ids_lens: How many of the ids come before the solution.
        semantic_embeddings: One vector for each token, which is zero where it carries nothing.
        semantic_positions: 1 where a token carries a vector, else 0. The prompt carries none.
    """

    input_ids: NDArray[np.int64]
    source_ids_lens: np.int64
    semantic_embeddings: NotRequired[NDArray[np.float32]]
    semantic_positions: NotRequired[NDArray[np.int64]]


class ProblemRows:
    """Pretokenized problems as a map-style dataset, which `load_problems` returns.

    `rows[index]` is a `ProblemRow`, whose vectors are looked up on access. `SemanticDataCollator`
    makes batches of these, with the loss on the solutions only.

    Attributes:
        provenance: How the tokens and vectors were made, or None without a semantic stream.
        vectors: The vector of each description id, or None without a semantic stream.
    """

    def __init__(self, folder: Path) -> None:
        import datasets

        self._folder = folder
        with self._explaining_errors():
            self._summary = summary = self._read_summary()
            self._dataset = datasets.load_from_disk(str(folder)).with_format("numpy")
        self._checked: set[str] = set()
        self.provenance = provenance(summary["provenance"]) if "provenance" in summary else None
        self.vectors = (
            VectorTable(summary["vectors"], self._checked_path) if "vectors" in summary else None
        )

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, index: int) -> ProblemRow:
        """Return one row. Raise a DataError if a file of vectors is missing or damaged."""
        row = self._dataset[operator.index(index)]
        if self.vectors:
            ids = row.pop("description_ids")
            row["semantic_embeddings"] = self.vectors.lookup(ids)
            row["semantic_positions"] = (ids > 0).astype(np.int64)
        return cast(ProblemRow, row)

    def _checked_path(self, name: str) -> Path:
        """Return the path of one of the output's files, whose digest is checked on first use."""
        path, digest = self._folder / name, self._summary["files"][name]["sha256"]
        if path.is_file() and (name in self._checked or file_digest(path) == digest):
            self._checked.add(name)
            return path
        # As for a store, the record tells a new run from damage.
        with self._explaining_errors():
            summary = self._read_summary()
        if summary != self._summary:
            raise DataError(f"{self._folder} has changed since it was opened. Open it again.")
        raise DataError(f"{path} is missing or damaged. Run pretokenize again.")

    def _read_summary(self) -> dict[str, Any]:
        if (self._folder / journal_name(PROBLEMS)).exists():
            raise ValueError("a run is replacing it, or was killed while it did; run that again")
        return read_summary(self._folder)

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, KeyError) as error:
            raise DataError(
                f"{self._folder} is not a whole output of pretokenize ({error})."
            ) from error


def load_problems(path: str | os.PathLike[str]) -> ProblemRows:
    """Open the output of `pretokenize` as a dataset for `Trainer` or a `DataLoader`.

    Args:
        path: The folder that `pretokenize` wrote.

    Returns:
        A map-style dataset with one row for each solution. A row has `input_ids`, and in
        `source_ids_lens` the length of its prompt. If the problems were made with `semantic=True`,
        it also has `semantic_embeddings` and `semantic_positions`.

    Raises:
        DataError: The folder is not a whole output of `pretokenize`, or is from a later release.

    Example:
        >>> from transformers import AutoTokenizer
        >>> summary = psd.pretokenize("base_model", "problems.jsonl", dataset_name="tokenized")
        >>> row = psd.load_problems("tokenized")[0]
        >>> solution = row["input_ids"][row["source_ids_lens"] :]
        >>> print(AutoTokenizer.from_pretrained("base_model").decode(solution))
        line = input()
        print(line.upper())
        <|endoftext|>
    """
    return ProblemRows(Path(path).expanduser().absolute())
