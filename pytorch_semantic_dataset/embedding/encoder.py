"""A sentence-transformers model, run in batches of similar length."""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..errors import ModelError, OptionError, first_line
from ..hub import loading, location_arguments, pin_revision

Vectors = NDArray[np.float32]

# Small batches stay in a CPU's caches; a GPU needs large ones to be busy.
_BATCH_TOKENS = {"cpu": 2048, "accelerator": 32768}


class Encoder:
    def __init__(self, name: str, revision: str | None, device: str | None, precision: str) -> None:
        self.device = choose_device(device)
        self._precision = precision
        # Never float16: it makes some Qwen embedding models give NaN.
        wants_half = self.device.type == "cuda" if precision == "auto" else precision == "bfloat16"
        self._wanted_dtype = torch.bfloat16 if wants_half else torch.float32
        remedy = "choose another embedding model (the `small` preset has a small one)"
        with loading("embedding model", name, remedy):
            self.revision = pin_revision(name, revision, with_weights=True)
            self.name, self._hub_revision = location_arguments(name, self.revision)
            self._load(self._wanted_dtype)
            self.width: int = self._model.get_embedding_dimension() or self._run(["a"], "").shape[1]
        self._loaded_in = os.getpid()

    @cached_property
    def dtype(self) -> torch.dtype:
        """The precision that vectors are computed in. The GPU is not asked until this is read."""
        if self._precision == "auto" and not has_bfloat16(self.device):
            return torch.float32
        return self._wanted_dtype

    @property
    def flops_per_token(self) -> int:
        tables = [m.weight for m in self._model.modules() if isinstance(m, torch.nn.Embedding)]
        return 2 * (
            sum(p.numel() for p in self._model.parameters()) - sum(t.numel() for t in tables)
        )

    def encode(self, texts: Sequence[str]) -> Iterator[tuple[list[str], Vectors]]:
        """Yield batches of the texts, in another order, with their vectors."""
        if os.getpid() != self._loaded_in:
            torch.set_num_threads(
                1
            )  # OpenMP's threads do not survive a fork, and waiting for them hangs
        lengths = dict(zip(texts, self._token_counts(texts), strict=True))
        waiting = sorted(texts, key=lambda text: (-lengths[text], text))
        budget = _BATCH_TOKENS["cpu" if self.device.type == "cpu" else "accelerator"]
        start = 0
        while start < len(waiting):
            batch = waiting[start : start + max(1, budget // max(1, lengths[waiting[start]]))]
            start += len(batch)
            yield batch, self._run(batch, prompt="")

    def encode_query(self, query: str) -> Vectors:
        return self._run([query], prompt=self._model.prompts.get("query") or "")

    def _load(self, dtype: torch.dtype) -> None:
        from sentence_transformers import SentenceTransformer

        # It stays on the CPU until it is used, because a process that has touched CUDA cannot fork.
        self._model: Any = SentenceTransformer(
            self.name, revision=self._hub_revision, device="cpu", model_kwargs={"dtype": dtype}
        )
        self._loaded_dtype = dtype

    def _token_counts(self, texts: Sequence[str]) -> list[int]:
        if not texts or not callable(self._model.tokenizer):  # static models pad nothing
            return [len(text) // 3 for text in texts]
        return [
            len(ids) for ids in self._model.tokenizer(list(texts), truncation=True)["input_ids"]
        ]

    def _run(self, texts: list[str], prompt: str) -> Vectors:
        if self._loaded_dtype != self.dtype:
            # A cast would keep the weights as bfloat16 has rounded them.
            self._load(self.dtype)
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
                f"The embedding model {self.name} gives NaN or zero vectors in {self.dtype} on "
                f"{self.device}. Try another device or model."
            )
        return vectors


def choose_device(name: str | None) -> torch.device:
    counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    try:
        device = torch.device(name or next((kind for kind in counts if counts[kind]), "cpu"))
        if device.type not in counts:
            torch.empty(0, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise OptionError(
            f"device cannot be {name!r} ({first_line(error)}). Try cpu or cuda."
        ) from error
    if (device.index or 0) >= counts.get(device.type, 2**16):
        raise OptionError(f"This machine has no device {name!r}. Leave it out to use the best one.")
    return device


def has_bfloat16(device: torch.device) -> bool:
    """Whether this is a GPU that computes in bfloat16. A T4 or a V100 only emulates it, slowly.

    Asking about a GPU starts CUDA, which a process that is forked afterwards cannot use.
    """
    if device.type != "cuda":
        return False
    with torch.cuda.device(device):
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
