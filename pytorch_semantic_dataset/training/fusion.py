"""Gated, causal cross-attention from a language model's states to the semantic stream."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class SemanticFusion(nn.Module):
    """Returns the hidden states plus a correction, which is exactly zero until it is trained."""

    def __init__(self, hidden_size: int, semantic_dim: int, heads: int, head_dim: int) -> None:
        super().__init__()
        self.heads = heads
        inner = heads * head_dim
        self.project = nn.Linear(semantic_dim, hidden_size, bias=False)
        self.query = nn.Linear(hidden_size, inner, bias=False)
        self.key_value = nn.Linear(hidden_size, 2 * inner, bias=False)
        self.from_context = nn.Linear(inner, hidden_size, bias=False)
        # A token's own vector says most about the next, so it need not pass through attention.
        self.from_own = nn.Linear(semantic_dim, hidden_size, bias=False)
        self.gate = nn.Linear(2 * hidden_size, hidden_size)
        self.close()

    def close(self) -> None:
        nn.init.zeros_(self.from_context.weight)
        nn.init.zeros_(self.from_own.weight)

    def forward(
        self, hidden: Tensor, vectors: Tensor, has_vector: Tensor, documents: Tensor
    ) -> Tensor:
        """`hidden` may cover only the last of the tokens, as it does when a cache is used."""
        dtype, count = self.project.weight.dtype, hidden.shape[1]
        # Unit vectors have tiny entries; this brings them to the scale that the layers expect.
        vectors = (
            torch.where(has_vector[..., None], vectors.to(dtype), 0) * vectors.shape[-1] ** 0.5
        )
        states = F.rms_norm(hidden.to(dtype), hidden.shape[-1:], eps=1e-6)
        projected = self.project(vectors)

        keys, values = map(self._split_heads, self.key_value(projected).chunk(2, dim=-1))
        bias = self._attention_bias(has_vector, documents, count).to(dtype)
        context = F.scaled_dot_product_attention(
            self._split_heads(self.query(states)), keys, values, bias
        )

        correction = self.from_context(context.transpose(1, 2).flatten(2)) + self.from_own(
            vectors[:, -count:]
        )
        gate = torch.sigmoid(self.gate(torch.cat([states, projected[:, -count:]], dim=-1)))
        fused: Tensor = hidden + (gate * correction).to(hidden.dtype)
        return fused

    def _split_heads(self, states: Tensor) -> Tensor:
        return states.reshape(*states.shape[:-1], self.heads, -1).transpose(1, 2)

    def _attention_bias(self, has_vector: Tensor, documents: Tensor, count: int) -> Tensor:
        steps = torch.arange(has_vector.shape[1], device=has_vector.device)
        distance = steps[-count:, None] - steps
        is_visible = (
            (distance >= 0)
            & has_vector[:, None]
            & (documents[:, -count:, None] == documents[:, None])
        )
        # A token always sees its own place, zero vector or not: with every key masked, softmax gives NaN.
        is_visible |= distance == 0
        # Each head forgets at its own pace, as in ALiBi.
        slopes = 2 ** -torch.linspace(0, 6, self.heads, device=has_vector.device)
        return (-slopes[:, None, None] * distance).masked_fill(~is_visible[:, None], float("-inf"))
