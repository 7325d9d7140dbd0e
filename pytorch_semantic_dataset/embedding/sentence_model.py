"""Load a sentence-transformers model onto a device, and run it."""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch

from ..errors import ModelError
from ..hub import PinnedModel, loading
from ..options import usable_cores
from ..progress import stage
from .devices import choose_device, cpu_has_bfloat16, has_bfloat16
from .encoder import ANOTHER_MODEL, Vectors, resolve_precision
from .library_runner import LibraryRunner
from .qwen3_runner import Qwen3Runner, is_plain_qwen3


class SentenceModel:
    """A model's weights on a device. They are loaded on first use, and left out of a pickle.

    On a CPU, the default model's design has a forward pass of its own. The library runs any other.
    """

    def __init__(self, pinned: PinnedModel, device: str | None, precision: str) -> None:
        self.device = choose_device(device)
        self._pinned = pinned
        self._requested_precision = precision
        self._process_id = os.getpid()
        self._model: Any = None
        self._runner: LibraryRunner | Qwen3Runner | None = None
        self._loaded_precision: str | None = None
        self._flops_per_token = 0

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_model": None, "_runner": None, "_loaded_precision": None}

    @cached_property
    def precision(self) -> str:
        """The precision that vectors are computed in. The GPU is not asked until this is read."""
        if self._requested_precision != "auto":
            return self._requested_precision
        is_native = cpu_has_bfloat16() if self.device.type == "cpu" else has_bfloat16(self.device)
        return resolve_precision("auto", has_bfloat16=is_native)

    def load(self) -> None:
        if self._model is not None:
            return
        if self.device.type == "cuda":
            # Asking the GPU would start CUDA, after which this process could not fork. Most GPUs
            # have bfloat16, and the weights are loaded again for one that has not.
            self._load_in(resolve_precision(self._requested_precision, has_bfloat16=True))
        else:
            self._load_in(self.precision)

    def flops_per_token(self) -> int:
        self.load()
        return self._flops_per_token

    def measure_width(self) -> int:
        self.load()
        return int(self._model.get_embedding_dimension() or self.encode_query("a").shape[1])

    def encode(self, texts: Sequence[str], prompt: str = "") -> Iterator[tuple[list[str], Vectors]]:
        """Yield the texts in batches, in any order, each batch with its vectors."""
        self._mind_a_fork()
        if self._loaded_precision != self.precision:
            # A cast would keep the weights as bfloat16 has rounded them.
            self._load_in(self.precision)
        assert self._runner
        threads = min(torch.get_num_threads(), usable_cores()) if self.device.type == "cpu" else 1
        for batch, output in self._runner.run(texts, prompt, threads):
            yield batch, self._checked(output)

    def encode_query(self, query: str) -> Vectors:
        self.load()
        [(_, vectors)] = self.encode([query], self._model.prompts.get("query") or "")
        return vectors

    def _mind_a_fork(self) -> None:
        # OpenMP's threads do not survive a fork, and waiting for them would hang.
        if os.getpid() != self._process_id:
            torch.set_num_threads(1)

    def _load_in(self, precision: str) -> None:
        self._mind_a_fork()
        with stage("Loading the embedding model"):
            from sentence_transformers import SentenceTransformer  # slow to import

        with loading("embedding model", self._pinned.name, ANOTHER_MODEL):
            # It stays on the CPU until it is used: a process that has touched CUDA cannot fork.
            model = SentenceTransformer(
                self._pinned.name,
                revision=self._pinned.hub_revision,
                device="cpu",
                model_kwargs={"dtype": getattr(torch, precision)},
            )
            self._flops_per_token = _flops_per_token(model)
            if self.device.type == "cpu" and is_plain_qwen3(model):
                self._runner = Qwen3Runner(model)
            else:
                self._runner = LibraryRunner(model, self.device)
        self._model, self._loaded_precision = model, precision

    def _checked(self, output: torch.Tensor) -> Vectors:
        vectors: Vectors = output.float().cpu().numpy()
        if not (np.isfinite(vectors).all() and vectors.any(axis=1).all()):
            raise ModelError(
                f"The embedding model {self._pinned.name} gives NaN or zero vectors in "
                f"{self.precision} on {self.device}. Try another device or model."
            )
        return vectors


def _flops_per_token(model: torch.nn.Module) -> int:
    parameters = sum(parameter.numel() for parameter in model.parameters())
    looked_up = sum(
        module.weight.numel()
        for module in model.modules()
        if isinstance(module, torch.nn.Embedding)
    )
    return 2 * (parameters - looked_up)
