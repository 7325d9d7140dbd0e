"""An embedding model, which can be named and measured without torch."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ..digests import value_digest
from ..hub import loading, pin_model
from .widths import width_of

if TYPE_CHECKING:
    from .sentence_model import SentenceModel

Vectors = NDArray[np.float32]

_ANOTHER_MODEL = "choose another embedding model (the `small` preset has a small one)"


class Encoder:
    """A sentence-transformers model that turns texts into vectors.

    Making one is cheap: its identity and width are known without torch or its weights, which are
    loaded by `load` or on first use. So a build can be checked, and built rows found, without them.

    Attributes:
        name: The Hub repo, or the absolute path of the folder.
        revision: The Hub commit, or the digest of the folder.
        width: How many numbers a vector has.
    """

    def __init__(self, name: str, revision: str | None, device: str | None, precision: str) -> None:
        self._requested_device, self._requested_precision = device, precision
        with loading("embedding model", name, _ANOTHER_MODEL):
            self._pinned = pin_model(name, revision, with_weights=True)
            self.name, self.revision = self._pinned.name, self._pinned.revision
            self.width = width_of(self._pinned, lambda: self._model.measure_width())

    @property
    def device_type(self) -> str:
        """Where it computes, such as `cpu` or `cuda`. Asking imports torch, and checks the device."""
        return self._model.device.type

    @property
    def precision(self) -> str:
        """`float32` or `bfloat16`. For `auto`, asking imports torch, and on a GPU it starts CUDA."""
        if self._requested_precision != "auto":
            return self._requested_precision
        return self._model.precision

    @property
    def cache_key(self) -> str:
        """A digest of everything that decides a text's vector."""
        return value_digest(self.revision, f"torch.{self.precision}", "torch")

    def load(self) -> None:
        """Check the device and load the weights now, so that a fault precedes any long work."""
        self._model.load()

    def flops_per_token(self) -> int:
        """Return roughly how much arithmetic a token takes, to estimate a build's time."""
        return self._model.flops_per_token()

    def encode(self, texts: Sequence[str]) -> Iterator[tuple[list[str], Vectors]]:
        """Yield the texts in batches, in any order, each batch with its vectors."""
        if texts:
            yield from self._model.encode(texts)

    def encode_query(self, query: str) -> Vectors:
        """Return the vector of a search query, as an array of one row."""
        return self._model.encode_query(query)

    @cached_property
    def _model(self) -> "SentenceModel":
        from .sentence_model import SentenceModel  # torch is slow to import

        return SentenceModel(
            self._pinned, self._requested_device, self._requested_precision, _ANOTHER_MODEL
        )
