"""Run any sentence-transformers model through the library, on batches of texts of similar length."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..processes.batching import batched
from .threads import map_on_threads

# The library pads all the texts that it tokenizes at once.
TEXTS_TOKENIZED_AT_ONCE = 256
_CHARACTERS_PER_TOKEN = 3
# Small batches stay in a CPU's caches; a GPU needs large ones to be busy.
_BATCH_TOKENS_ON_CPU = 1024
_BATCH_TOKENS_ON_GPU = 32768
# A CPU pays for padding in full, and is near its full rate with this many tokens.
_ENOUGH_TOKENS_ON_CPU = 256


class LibraryRunner:
    """Computes vectors with the model's own `encode`."""

    def __init__(self, model: Any, device: torch.device) -> None:
        self._model, self._device = model, device

    def run(
        self, texts: Sequence[str], prompt: str, threads: int
    ) -> Iterator[tuple[list[str], Tensor]]:
        """Yield the texts in batches, each batch with its vectors."""
        lengths = dict(zip(texts, self._token_counts(texts, prompt), strict=True))
        batches = batches_by_length(lengths, is_cpu=self._device.type == "cpu")
        outputs = map_on_threads(partial(self._encode, prompt=prompt), batches, threads)
        return zip(batches, outputs, strict=True)

    def _token_counts(self, texts: Sequence[str], prompt: str) -> Iterator[int]:
        # This also gives the tokenizer the settings of `encode`, so no thread has to change them.
        for batch in batched(texts, TEXTS_TOKENIZED_AT_ONCE):
            features = self._model.preprocess(batch, prompt=prompt)
            if "attention_mask" in features:
                yield from features["attention_mask"].sum(dim=1).tolist()
            else:
                # Such a model pads nothing, so a rough count will do.
                yield from (len(text) // _CHARACTERS_PER_TOKEN for text in batch)

    def _encode(self, texts: list[str], prompt: str) -> Tensor:
        output: Tensor = self._model.encode(
            texts,
            prompt=prompt,
            batch_size=len(texts),
            device=str(self._device),
            convert_to_tensor=True,
            show_progress_bar=False,
        )
        return output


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
