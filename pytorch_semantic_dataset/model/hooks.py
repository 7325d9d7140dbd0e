"""Bring a batch's stream into the base model, by hooks on its output layer.

Hooks keep whatever the base does around that layer, such as capping the logits.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import get_ident
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..errors import DataError
from ..rows.candidates import NO_CANDIDATE
from .adapters import PROMPT_LEARNING, without_peft_wrapper


@dataclass(frozen=True)
class BatchStream:
    """The stream of a batch. The shape of each tensor starts with (batch, tokens).

    Attributes:
        vectors: Each token's vector.
        has_vector: Where it is false, the vector and the candidates are ignored.
        documents: Tokens see each other only if their numbers are equal.
        candidates: The tokens that the pointer may point at, if any.
    """

    vectors: Tensor
    has_vector: Tensor
    documents: Tensor
    candidates: Tensor | None

    @classmethod
    def of(
        cls,
        vectors: Tensor | None,
        semantic_positions: Tensor | None,
        attention_mask: Tensor | None,
        documents: Tensor | None,
        candidates: Tensor | None,
    ) -> "BatchStream | None":
        """Return the stream that these arguments of the model's `forward` describe, if any."""
        if vectors is None:
            return None
        has_vector = vectors.any(dim=-1) if semantic_positions is None else semantic_positions > 0
        if attention_mask is not None:
            has_vector = has_vector & (attention_mask > 0)
        if candidates is not None:
            candidates = candidates.masked_fill(~has_vector[..., None], NO_CANDIDATE)
        numbers = torch.zeros_like(has_vector) if documents is None else documents
        return cls(vectors, has_vector, numbers, candidates)

    def resized(self, rows: int, tokens: int) -> "BatchStream":
        """Return it with each row repeated, as for beams, and cut or padded to this many tokens."""

        def resize(values: Tensor, fill: int = 0) -> Tensor:
            padding = (0, 0) * (values.dim() - 2) + (0, tokens - values.shape[1])
            return F.pad(values, padding, value=fill).repeat_interleave(rows // len(values), dim=0)

        candidates = None if self.candidates is None else resize(self.candidates, NO_CANDIDATE)
        return BatchStream(
            resize(self.vectors), resize(self.has_vector), resize(self.documents), candidates
        )


def check_lengths(vectors: Tensor, tokens: Tensor, cache: Any, *, is_training: bool) -> None:
    """Raise a `DataError` unless each token has a vector. In training, so must each in the cache."""
    length = tokens.shape[1]
    if cache is not None:
        # Prefix tuning shows itself only by a cache of tokens that are not in the batch.
        has_length = is_training and not all(cache.is_linear)
        length = (
            length + int(cache.get_seq_length()) if has_length else max(length, vectors.shape[1])
        )
    if vectors.shape[:2] != (len(tokens), length):
        raise DataError(
            f"The batch has {len(tokens)} rows of {length} tokens, but vectors for {len(vectors)} rows "
            f"of {vectors.shape[1]}. If PEFT is in use: {PROMPT_LEARNING}"
        )


class FusionHooks:
    """Fuses a stream into the next passes through an output layer.

    Attributes:
        stream: The stream, or None to leave the base alone. It may be changed between passes.
        hidden: The output layer's latest input, as it came from the base.
    """

    def __init__(self, fusion: Any, stream: BatchStream | None) -> None:
        self.stream = stream
        self._fusion = fusion
        # DataParallel's replicas share their hooks, but each runs in a thread of its own.
        self._thread = get_ident()
        self.hidden: Tensor | None = None
        self._fused: Tensor | None = None

    @contextmanager
    def on(self, output_layer: nn.Module) -> Iterator[None]:
        """Keep the hooks on a layer for the length of a block."""
        with (
            output_layer.register_forward_pre_hook(self._fuse),
            output_layer.register_forward_hook(self._point),
        ):
            yield

    def with_correction(self, hidden_states: tuple[Tensor, ...] | None) -> Any:
        """Return the base's hidden states, with the latest pass's correction added to the last."""
        if not hidden_states or self.hidden is None or self._fused is None:
            return hidden_states
        plain, fused, last = self.hidden, self._fused, hidden_states[-1]
        # A few bases change the width between their last layer and the output layer.
        if last.shape[-1] != plain.shape[-1]:
            return hidden_states
        correction = F.pad(fused - plain, (0, 0, last.shape[1] - plain.shape[1], 0))
        return (*hidden_states[:-1], last + correction)

    def _fuse(self, _: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor | None:
        if get_ident() != self._thread:
            return None
        self.hidden, stream = inputs[0], self.stream
        if stream is None:
            return None
        fused: Tensor = self._fusion(
            self.hidden, stream.vectors, stream.has_vector, stream.documents
        )
        self._fused = fused
        return fused

    def _point(self, layer: Any, _: tuple[Tensor, ...], logits: Tensor) -> Tensor | None:
        stream = self.stream
        if stream is None or stream.candidates is None or get_ident() != self._thread:
            return None
        queries = slice(-logits.shape[1], None)
        vectors, candidates = stream.vectors[:, queries], stream.candidates[:, queries]
        pointed: Tensor = self._fusion.pointer(
            logits, self.hidden, vectors, candidates, layer.weight
        )
        return pointed


@contextmanager
def following_generation(base: Any, hooks: FusionHooks) -> Iterator[None]:
    """Fit the hooks' stream, which is a prompt's, to each pass that the base's `generate` makes."""
    prompt = hooks.stream
    assert prompt is not None
    length = 0

    def fit(_: nn.Module, positional: tuple[Tensor, ...], arguments: dict[str, Any]) -> None:
        nonlocal length
        # Only guidance passes its tokens by position. It runs another prompt, which has no stream.
        if positional:
            hooks.stream = None
            return
        new = arguments.get("input_ids")
        rows, count = (arguments["inputs_embeds"] if new is None else new).shape[:2]
        cache = arguments.get("cache")
        if cache is None:
            length = count
        elif all(cache.is_linear):
            # A recurrent state does not say how many tokens it has seen.
            length += count
        else:
            length = int(cache.get_seq_length()) + count
        hooks.stream = prompt.resized(rows, length)

    with without_peft_wrapper(base).register_forward_pre_hook(fit, with_kwargs=True):
        yield
