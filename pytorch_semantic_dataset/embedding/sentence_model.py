"""Load a sentence-transformers model onto a device, and run it on batches of similar length."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache, cached_property, partial
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from ..errors import ModelError
from ..hub import PinnedModel, loading
from ..options import usable_cores
from ..processes.batching import batched
from ..progress import stage
from .devices import choose_device, cpu_has_bfloat16, has_bfloat16

Batch = TypeVar("Batch")
Result = TypeVar("Result")

# Small batches stay in a CPU's caches; a GPU needs large ones to be busy.
_BATCH_TOKENS_ON_CPU = 1024
_BATCH_TOKENS_ON_GPU = 32768
# A CPU pays for padding in full, and is near its full rate with this many tokens.
_ENOUGH_TOKENS_ON_CPU = 256
# The library pads all the texts that it tokenizes at once.
_TEXTS_TOKENIZED_AT_ONCE = 256
_CHARACTERS_PER_TOKEN = 3


class SentenceModel:
    """A model's weights on a device. They are loaded on first use, and left out of a pickle."""

    def __init__(
        self, pinned: PinnedModel, device: str | None, precision: str, remedy: str
    ) -> None:
        self.device = choose_device(device)
        self._pinned, self._remedy = pinned, remedy
        self._requested_precision = precision
        self._process_id = os.getpid()
        self._model: Any = None
        self._loaded_precision: str | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_model": None, "_loaded_precision": None}

    @cached_property
    def precision(self) -> str:
        """The precision that vectors are computed in. The GPU is not asked until this is read."""
        if self._requested_precision != "auto":
            return self._requested_precision
        is_native = cpu_has_bfloat16() if self.device.type == "cpu" else has_bfloat16(self.device)
        # Never float16, in which some Qwen embedding models give NaN.
        return "bfloat16" if is_native else "float32"

    def load(self) -> None:
        if self._model is not None:
            return
        if self.device.type == "cuda" and self._requested_precision == "auto":
            # Asking the GPU would start CUDA, after which this process could not fork. Most GPUs
            # have bfloat16, and the weights are loaded again for one that has not.
            self._load_in("bfloat16")
        else:
            self._load_in(self.precision)

    def flops_per_token(self) -> int:
        self.load()
        parameters = sum(parameter.numel() for parameter in self._model.parameters())
        tables = [part for part in self._model.modules() if isinstance(part, torch.nn.Embedding)]
        return int(2 * (parameters - sum(table.weight.numel() for table in tables)))

    def measure_width(self) -> int:
        self.load()
        return int(self._model.get_embedding_dimension() or self.encode_query("a").shape[1])

    def encode(
        self, texts: Sequence[str], prompt: str = ""
    ) -> Iterator[tuple[list[str], NDArray[np.float32]]]:
        """Yield the texts in batches, in any order, each batch with its vectors."""
        self._mind_a_fork()
        if self._loaded_precision != self.precision:
            # A cast would keep the weights as bfloat16 has rounded them.
            self._load_in(self.precision)
        is_cpu = self.device.type == "cpu"
        lengths = dict(zip(texts, self._token_counts(texts, prompt), strict=True))
        batches = batches_by_length(lengths, is_cpu=is_cpu)
        threads = min(torch.get_num_threads(), usable_cores()) if is_cpu else 1
        outputs = map_on_threads(partial(self._encode_batch, prompt=prompt), batches, threads)
        yield from zip(batches, map(self._checked, outputs), strict=True)

    def encode_query(self, query: str) -> NDArray[np.float32]:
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

        with loading("embedding model", self._pinned.name, self._remedy):
            # It stays on the CPU until it is used: a process that has touched CUDA cannot fork.
            self._model = SentenceTransformer(
                self._pinned.name,
                revision=self._pinned.hub_revision,
                device="cpu",
                model_kwargs={"dtype": getattr(torch, precision)},
            )
        self._loaded_precision = precision

    def _token_counts(self, texts: Sequence[str], prompt: str) -> Iterator[int]:
        # This also gives the tokenizer the settings of `encode`, so no thread has to change them.
        for batch in batched(texts, _TEXTS_TOKENIZED_AT_ONCE):
            features = self._model.preprocess(batch, prompt=prompt)
            if "attention_mask" in features:
                yield from features["attention_mask"].sum(dim=1).tolist()
            else:
                # Such a model pads nothing, so a rough count will do.
                yield from (len(text) // _CHARACTERS_PER_TOKEN for text in batch)

    def _encode_batch(self, texts: list[str], prompt: str) -> torch.Tensor:
        output: torch.Tensor = self._model.encode(
            texts,
            prompt=prompt,
            batch_size=len(texts),
            device=str(self.device),
            convert_to_tensor=True,
            show_progress_bar=False,
        )
        return output

    def _checked(self, output: torch.Tensor) -> NDArray[np.float32]:
        vectors: NDArray[np.float32] = output.float().cpu().numpy()
        if not (np.isfinite(vectors).all() and vectors.any(axis=1).all()):
            raise ModelError(
                f"The embedding model {self._pinned.name} gives NaN or zero vectors in "
                f"{self.precision} on {self.device}. Try another device or model."
            )
        return vectors


def batches_by_length(lengths: Mapping[str, int], *, is_cpu: bool) -> list[list[str]]:
    """Group texts by their number of tokens, longest first.

    On a CPU, a batch that is large enough ends where the length changes, so hardly any is padded.
    """
    most_tokens = _BATCH_TOKENS_ON_CPU if is_cpu else _BATCH_TOKENS_ON_GPU
    batches: list[list[str]] = []
    longest = tokens = 0
    for text in sorted(lengths, key=lambda text: (-lengths[text], text)):
        length = max(1, lengths[text])
        is_full = tokens + longest > most_tokens
        would_waste = is_cpu and tokens >= _ENOUGH_TOKENS_ON_CPU and length < longest
        if not batches or is_full or would_waste:
            batches.append([])
            longest, tokens = length, 0
        batches[-1].append(text)
        tokens += longest
    return batches


def map_on_threads(
    run: Callable[[Batch], Result], batches: Sequence[Batch], threads: int
) -> Iterator[Result]:
    """Yield the result of each batch, in order. Each thread takes whole batches.

    torch would divide every operation among the threads, which then all wait for the slowest. That
    costs little on an idle machine, but a great deal while the analysis shares the cores.
    """
    workers = min(threads, len(batches))
    if workers <= 1:
        yield from map(run, batches)
        return

    def run_with_its_share(batch: Batch) -> Result:
        # A thread's first call into torch gives it the default, so that must come first.
        torch.get_num_threads()
        torch.set_num_threads(threads // workers)
        return run(batch)

    callers_threads, pool = torch.get_num_threads(), _lasting_threads(os.getpid(), threads)
    pending = deque(pool.submit(run_with_its_share, batch) for batch in batches)
    try:
        while pending:
            yield pending.popleft().result()
    finally:
        wait([future for future in pending if not future.cancel()])
        # The latest count that any thread has set is also the default for new threads.
        torch.set_num_threads(callers_threads)


@cache
def _lasting_threads(process_id: int, count: int) -> ThreadPoolExecutor:
    """Return a process's pool. A thread that ends holds a lock of MKL's, which a fork would inherit."""
    return ThreadPoolExecutor(count)
