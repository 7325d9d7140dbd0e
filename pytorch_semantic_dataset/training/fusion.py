"""Gated, causal cross-attention from a language model's states to the semantic stream."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

_QUERIES_AT_ONCE = 256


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
        context = self._attend(
            self._split_heads(self.query(states)), keys, values, has_vector, documents
        )

        correction = self.from_context(context.transpose(1, 2).flatten(2)) + self.from_own(
            vectors[:, -count:]
        )
        gate = torch.sigmoid(self.gate(torch.cat([states, projected[:, -count:]], dim=-1)))
        fused: Tensor = hidden + (gate * correction).to(hidden.dtype)
        return fused

    def _split_heads(self, states: Tensor) -> Tensor:
        return states.reshape(*states.shape[:-1], self.heads, -1).transpose(1, 2)

    def _attend(
        self, queries: Tensor, keys: Tensor, values: Tensor, has_vector: Tensor, documents: Tensor
    ) -> Tensor:
        """Attend in blocks of queries, so that memory grows with the length and not its square."""
        if queries.shape[2] <= _QUERIES_AT_ONCE:
            return self._attend_block(queries, keys, values, has_vector, documents)
        stop = keys.shape[2] - queries.shape[2]
        contexts = []
        for block in queries.split(_QUERIES_AT_ONCE, dim=2):
            stop += block.shape[2]
            so_far = (
                keys[:, :, :stop],
                values[:, :, :stop],
                has_vector[:, :stop],
                documents[:, :stop],
            )
            # The backward pass makes each bias again; kept, they would add up to the square.
            contexts.append(checkpoint(self._attend_block, block, *so_far, use_reentrant=False))
        return torch.cat(contexts, dim=2)

    def _attend_block(
        self, queries: Tensor, keys: Tensor, values: Tensor, has_vector: Tensor, documents: Tensor
    ) -> Tensor:
        """The queries are those of the last tokens."""
        bias = self._attention_bias(has_vector, documents, queries.shape[2])
        return F.scaled_dot_product_attention(queries, keys, values, bias.to(queries.dtype))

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
        return -slopes[:, None, None] * torch.where(is_visible, distance, torch.inf)[:, None]
