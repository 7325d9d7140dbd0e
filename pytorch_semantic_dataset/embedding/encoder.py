"""An embedding model, which can be named and measured without torch."""

import posixpath
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..cache.folder import Kind
from ..cache.tables import Table
from ..digests import value_digest
from ..hub import PinnedModel, loading, pin_model
from .machine import ask_torch, remembered

if TYPE_CHECKING:
    from .sentence_model import SentenceModel

Vectors = NDArray[np.float32]

VECTORS = Kind("vectors", "descriptions' and passages' vectors")
_MEASURED = Table(VECTORS, "widths", int, code=())
_ANOTHER_MODEL = "choose another embedding model (the `small` preset has a small one)"


class Encoder:
    """A sentence-transformers model that turns texts into vectors.

    Making one is cheap: its identity and width are known without torch or its weights, which are
    loaded by `load` or on first use. What only they can tell is remembered for this machine. So a
    build whose vectors are all cached needs neither.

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
            self.width = _declared_width(self._pinned) or self._measured_width()

    @cached_property
    def device_type(self) -> str:
        """Where it computes, such as `cpu` or `cuda`. Asking checks the device."""
        return ask_torch(f"type of {self._requested_device}", lambda: self._model.device.type)

    @cached_property
    def precision(self) -> str:
        """`float32` or `bfloat16`. For `auto` on a GPU, asking may start CUDA."""
        if self._requested_precision != "auto":
            return self._requested_precision
        return ask_torch(f"precision on {self._requested_device}", lambda: self._model.precision)

    @property
    def cache_key(self) -> str:
        """A digest of everything that decides a text's vector."""
        return value_digest(self.revision, f"torch.{self.precision}", "torch")

    def check(self) -> None:
        """Raise now what loading would raise, so that a fault precedes any long work.

        The weights are not loaded if the same files have loaded on this machine before.
        """
        self.flops_per_token()

    def load(self) -> None:
        """Check the device and load the weights now."""
        self._model.load()

    def flops_per_token(self) -> int:
        """Return roughly how much arithmetic a token takes, to estimate a build's time."""
        settings = ("flops", self._requested_device, self._requested_precision)
        return remembered(
            lambda: (*settings, self._pinned.stamp()), lambda: self._model.flops_per_token()
        )

    def encode(self, texts: Sequence[str]) -> Iterator[tuple[list[str], Vectors]]:
        """Yield the texts in batches, in any order, each batch with its vectors."""
        if texts:
            # A remembered precision has named the table that these vectors go into.
            self._model.precision = self.precision
            yield from self._model.encode(texts)

    def encode_query(self, query: str) -> Vectors:
        """Return the vector of a search query, as an array of one row."""
        return self._model.encode_query(query)

    def _measured_width(self) -> int:
        """Load the weights to find the width, once for a revision."""
        return _MEASURED.open().cached(self.revision, lambda: self._model.measure_width())

    @cached_property
    def _model(self) -> "SentenceModel":
        from .sentence_model import SentenceModel  # torch is slow to import

        return SentenceModel(
            self._pinned, self._requested_device, self._requested_precision, _ANOTHER_MODEL
        )


def _declared_width(model: PinnedModel) -> int | None:
    """Read the width of a model's vectors from its settings, if it ends in pooling or a dense layer.

    Nearly all do. For any other the result is None, and only its weights can tell.
    """
    modules = [m for m in model.read_json("modules.json") or () if _kind(m) != "Normalize"]
    general = model.read_json("config_sentence_transformers.json") or {}
    if not modules or general.get("truncate_dim"):
        return None
    last = modules[-1]
    if _kind(last) not in ("Dense", "Pooling"):
        return None
    config = model.read_json(posixpath.join(last["path"], "config.json"))
    if config is None:
        return None
    if _kind(last) == "Dense":
        return int(config["out_features"])
    width = config.get("embedding_dimension") or config["word_embedding_dimension"]
    return int(width * _pooling_mode_count(config))


def _kind(module: dict[str, str]) -> str | None:
    """Return the class name of an entry of `modules.json`, if the class is the library's own."""
    package, _, name = module["type"].rpartition(".")
    return name if package.startswith("sentence_transformers.") else None


def _pooling_mode_count(config: dict[str, Any]) -> int:
    """Return how many poolings are joined end to end. Older models have a flag for each mode."""
    modes = config.get("pooling_mode")
    if modes is None:
        modes = [key for key, is_on in config.items() if key.startswith("pooling_mode_") and is_on]
    # With no flag on, the library takes the mean.
    return 1 if isinstance(modes, str) else max(1, len(modes))
