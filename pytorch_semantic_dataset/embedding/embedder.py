"""Vectors from the cache where possible, else from the encoder."""

import hashlib
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from ..cache import Cache, OpenCache, local_cache
from ..digests import value_digest
from ..errors import OptionError
from ..options import Options
from .encoder import Encoder, Vectors


class Embedder:
    def __init__(self, options: Options, open_cache: OpenCache = local_cache) -> None:
        assert options.embedding_model is not None
        self.encoder = Encoder(
            options.embedding_model,
            options.embedding_revision,
            options.device,
            options.embedding_precision,
        )
        self.width = options.embedding_dim or self.encoder.width
        if self.width > self.encoder.width:
            raise OptionError(
                f"embedding_dim is {self.width}, but {options.embedding_model} gives only "
                f"{self.encoder.width} numbers. Lower it or leave it out."
            )
        self._open_cache = open_cache
        self.computed = 0  # how many texts were not in the cache

    @cached_property
    def _cache(self) -> Cache:
        # Whole vectors are cached, so another embedding_dim embeds nothing.
        key = value_digest(self.encoder.revision, str(self.encoder.dtype), "torch")
        return self._open_cache("vectors", key[:32])

    def embed(self, texts: Sequence[str], advance: Callable[[int], object] = id) -> Vectors:
        """One unit vector for each text. `advance` hears how many distinct texts are done."""
        keys = {text: hashlib.sha256(text.encode()).digest()[:16] for text in texts}
        found = self._cache.get(keys.values())
        advance(len(found))
        for batch, vectors in self.encoder.encode(
            [t for t, key in keys.items() if key not in found]
        ):
            new = {
                keys[text]: vector.tobytes() for text, vector in zip(batch, vectors, strict=True)
            }
            self._cache.put(new)
            found |= new
            self.computed += len(batch)
            advance(len(batch))
        whole = np.frombuffer(b"".join(found[keys[text]] for text in texts), dtype=np.float32)
        return self._cut(whole.reshape(len(texts), self.encoder.width))

    def embed_after_zeros(self, texts: Sequence[str]) -> Vectors:
        """A table in which row 0 stands for no text, and row n for `texts[n - 1]`."""
        return np.vstack([np.zeros(self.width, dtype=np.float32), self.embed(texts)])

    def embed_query(self, query: str) -> Vectors:
        vector: Vectors = self._cut(self.encoder.encode_query(query))[0]
        return vector

    def _cut(self, vectors: Vectors) -> Vectors:
        cut = vectors[:, : self.width]
        unit: Vectors = cut / np.linalg.norm(cut, axis=1, keepdims=True)
        return unit
