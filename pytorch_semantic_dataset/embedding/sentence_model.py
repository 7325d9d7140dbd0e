"""Load a sentence-transformers model onto a device, and run it."""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch

from ..errors import ModelError
from ..hub import PinnedModel, loading
from ..progress import stage
from .devices import choose_device, has_bfloat16
from .encoder import ANOTHER_MODEL, Vectors, resolve_precision

# Small batches stay in a CPU's caches; a GPU needs large ones to be busy.
_BATCH_TOKENS_ON_CPU = 2048
_BATCH_TOKENS_ON_GPU = 32768
_CHARACTERS_PER_TOKEN = 3


class SentenceModel:
    """Runs a sentence-transformers model on batches of texts of similar length."""

    def __init__(self, pinned: PinnedModel, device: str | None, precision: str) -> None:
        self.device = choose_device(device)
        self._pinned = pinned
        self._requested_precision = precision
        self._model: Any = None
        self._loaded_precision: str | None = None
        self._process_id = os.getpid()

    @cached_property
    def precision(self) -> str:
        """The precision that vectors are computed in. The GPU is not asked until this is read."""
        is_asked = self._requested_precision == "auto"
        return resolve_precision(
            self._requested_precision, has_bfloat16=is_asked and has_bfloat16(self.device)
        )

    def load(self) -> None:
        # Asking the GPU would start CUDA, after which this process could not fork. Most GPUs have
        # bfloat16, and `_run` loads the weights again for one that has not.
        if self._model is None:
            is_gpu = self.device.type == "cuda"
            self._load_in(resolve_precision(self._requested_precision, has_bfloat16=is_gpu))

    def flops_per_token(self) -> int:
        self.load()
        parameters = sum(parameter.numel() for parameter in self._model.parameters())
        looked_up = sum(
            module.weight.numel()
            for module in self._model.modules()
            if isinstance(module, torch.nn.Embedding)
        )
        return int(2 * (parameters - looked_up))

    def encode(self, texts: Sequence[str]) -> Iterator[tuple[list[str], Vectors]]:
        if os.getpid() != self._process_id:
            # OpenMP's threads do not survive a fork, and waiting for them would hang.
            torch.set_num_threads(1)
        lengths = dict(zip(texts, self._token_counts(texts), strict=True))
        longest_first = sorted(texts, key=lambda text: (-lengths[text], text))
        budget = _BATCH_TOKENS_ON_CPU if self.device.type == "cpu" else _BATCH_TOKENS_ON_GPU
        start = 0
        while start < len(longest_first):
            padded_length = max(1, lengths[longest_first[start]])
            batch = longest_first[start : start + max(1, budget // padded_length)]
            start += len(batch)
            yield batch, self._run(batch, prompt="")

    def encode_query(self, query: str) -> Vectors:
        self.load()
        return self._run([query], prompt=self._model.prompts.get("query") or "")

    def _load_in(self, precision: str) -> None:
        with stage("Loading the embedding model"):
            from sentence_transformers import SentenceTransformer  # slow to import

        with loading("embedding model", self._pinned.name, ANOTHER_MODEL):
            # It stays on the CPU until it is used: a process that has touched CUDA cannot fork.
            self._model = SentenceTransformer(
                self._pinned.name,
                revision=self._pinned.hub_revision,
                device="cpu",
                model_kwargs={"dtype": getattr(torch, precision)},
            )
        self._loaded_precision = precision

    def measure_width(self) -> int:
        self.load()
        return int(self._model.get_embedding_dimension() or self._run(["a"], prompt="").shape[1])

    def _token_counts(self, texts: Sequence[str]) -> list[int]:
        self.load()
        if not callable(self._model.tokenizer):
            # A static model pads nothing, so a rough count will do.
            return [len(text) // _CHARACTERS_PER_TOKEN for text in texts]
        encoded = self._model.tokenizer(list(texts), truncation=True)
        return [len(ids) for ids in encoded["input_ids"]]

    def _run(self, texts: list[str], prompt: str) -> Vectors:
        if self._loaded_precision != self.precision:
            # A cast would keep the weights as bfloat16 has rounded them.
            self._load_in(self.precision)
        output = self._model.encode(
            texts,
            prompt=prompt,
            batch_size=len(texts),
            device=str(self.device),
            convert_to_tensor=True,
            show_progress_bar=False,
        )
        vectors: Vectors = output.float().cpu().numpy()
        if not (np.isfinite(vectors).all() and vectors.any(axis=1).all()):
            raise ModelError(
                f"The embedding model {self._pinned.name} gives NaN or zero vectors in "
                f"{self.precision} on {self.device}. Try another device or model."
            )
        return vectors
