"""What the embedder needs from an embedding model."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]

ANOTHER_MODEL = "choose another embedding model (the `small` preset has a small one)"


class Encoder(Protocol):
    """A model that turns texts into vectors.

    Making one is cheap: its identity and width are known without torch or its weights, which are
    loaded by `load` or on first use. So a build can be checked, and built rows found, without them.

    Attributes:
        name: The Hub repo, or the absolute path of the folder.
        revision: The Hub commit, or the digest of the folder.
        width: How many numbers a vector has.
    """

    name: str
    revision: str
    width: int

    @property
    def device_type(self) -> str:
        """Where it computes, such as `cpu` or `cuda`. Asking imports torch, and checks the device."""

    @property
    def precision(self) -> str:
        """`float32` or `bfloat16`. For `auto`, asking imports torch, and on a GPU it starts CUDA."""

    @property
    def cache_key(self) -> str:
        """A digest of everything that decides a text's vector."""

    def load(self) -> None:
        """Check the device and load the weights now, so that a fault precedes any long work."""

    def flops_per_token(self) -> int:
        """Return roughly how much arithmetic a token takes, to estimate a build's time."""

    def encode(self, texts: Sequence[str]) -> Iterator[tuple[list[str], Vectors]]:
        """Yield the texts in batches, in any order, each batch with its vectors."""

    def encode_query(self, query: str) -> Vectors:
        """Return the vector of a search query, as an array of one row."""


def resolve_precision(requested: str, *, has_bfloat16: bool) -> str:
    """Return the precision that `embedding_precision` stands for on a device.

    It is never float16, in which some Qwen embedding models give NaN.
    """
    if requested != "auto":
        return requested
    return "bfloat16" if has_bfloat16 else "float32"
