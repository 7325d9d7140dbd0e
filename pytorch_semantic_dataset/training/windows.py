"""The windows that `train` reads, with the stream or the control that the run asks for."""

from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from ..errors import DataError
from ..model.config import stored_alignment
from ..options import NONE
from ..packing.dataset import PackedDataset
from ..store.reader import Store
from ..store.stream_inputs import StreamInputs
from .controls import inputs_for
from .settings import Settings


class TrainingWindows(Dataset[dict[str, Any]]):
    """A split's packed windows by index, in an order that each epoch shuffles anew.

    Making them checks the store and loads no tokenizer. They have no stream until `add_stream`.

    Attributes:
        provenance: How the data was made, with the run's own alignment.
        start_ids: The token to put before each document of a window, if the base expects one.
    """

    def __init__(self, store: Store, split: str, settings: Settings) -> None:
        self._store, self._split, self._alignment = store, split, settings.alignment
        packed = PackedDataset.from_store(
            store, settings.context_length, split, stored_alignment(settings.alignment),
            vectors=False, seed=settings.seed, shuffle=True, mask_boundaries=True,
        )  # fmt: skip
        if not len(packed):
            raise DataError(
                f"The {split} split has no window of {settings.context_length} tokens. "
                "Lower context_length."
            )
        self._windows = packed.map_style()
        self._inputs: StreamInputs | None = None
        self.start_ids: list[int] = []
        self.provenance = store.provenance_of(settings.alignment)
        if settings.alignment != NONE:
            self.provenance["embedding_dim"] = store.vectors.width

    def add_stream(self, *, with_candidates: bool) -> None:
        """Give the windows their vectors, and their candidates if the stream has any."""
        candidates = with_candidates and stored_alignment(self._alignment) == "causal"
        self._inputs = inputs_for(self._store, self._split, self._alignment, candidates=candidates)
        self.provenance["candidates"] = candidates

    def __len__(self) -> int:
        return len(self._windows)

    def __getitem__(self, index: int) -> dict[str, Any]:
        window: dict[str, Any] = dict(self._windows[index])
        if self.start_ids:
            window = _with_start_tokens(window, *self.start_ids)
        if self._inputs:
            inputs = self._inputs.of(
                window["input_ids"].numpy(), window.pop("description_ids").numpy()
            )
            window |= {name: torch.from_numpy(values) for name, values in inputs.items()}
        return window

    def set_epoch(self, epoch: int) -> None:
        self._windows.set_epoch(epoch)


def _with_start_tokens(window: dict[str, Any], start_id: int) -> dict[str, Any]:
    """Return a shifted window with a token before each document. It has no label and no description."""
    starts = [0, *np.flatnonzero(window["document_boundaries"].numpy()[:-1]) + 1]
    fills = {"input_ids": start_id}
    return {
        name: torch.from_numpy(np.insert(values.numpy(), starts, fills.get(name, 0)))
        for name, values in window.items()
    }
