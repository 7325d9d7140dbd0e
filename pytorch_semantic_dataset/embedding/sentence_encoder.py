"""The `Encoder` for sentence-transformers models."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from ..digests import value_digest
from ..hub import loading, pin_model
from .encoder import ANOTHER_MODEL, Vectors
from .widths import width_of

if TYPE_CHECKING:
    from .sentence_model import SentenceModel


class SentenceEncoder:
    """Knows a model by its settings alone, and imports torch only when it has to compute."""

    def __init__(self, name: str, revision: str | None, device: str | None, precision: str) -> None:
        self._requested_device, self._requested_precision = device, precision
        with loading("embedding model", name, ANOTHER_MODEL):
            self._pinned = pin_model(name, revision, with_weights=True)
            self.name, self.revision = self._pinned.name, self._pinned.revision
            self.width = width_of(self._pinned, lambda: self._model.measure_width())

    @property
    def device_type(self) -> str:
        return self._model.device.type

    @property
    def precision(self) -> str:
        if self._requested_precision != "auto":
            return self._requested_precision
        return self._model.precision

    @property
    def cache_key(self) -> str:
        return value_digest(self.revision, f"torch.{self.precision}", "torch")

    def load(self) -> None:
        self._model.load()

    def flops_per_token(self) -> int:
        return self._model.flops_per_token()

    def encode(self, texts: Sequence[str]) -> Iterator[tuple[list[str], Vectors]]:
        if texts:
            yield from self._model.encode(texts)

    def encode_query(self, query: str) -> Vectors:
        return self._model.encode_query(query)

    @cached_property
    def _model(self) -> "SentenceModel":
        from .sentence_model import SentenceModel  # torch is slow to import

        return SentenceModel(self._pinned, self._requested_device, self._requested_precision)
