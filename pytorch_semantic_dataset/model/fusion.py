"""The added layers: a gated correction of the hidden states, and a pointer that moves the logits."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from ..rows.candidates import NO_CANDIDATE

_QUERIES_AT_ONCE = 256
# A bias must reach several nats to matter. With this factor, it gets there in a few dozen steps.
_BIAS_SCALE = 8.0
# Surprisals of 20 nats are common, and would drown the other inputs.
_SURPRISAL_SCALE = 0.3


class SemanticFusion(nn.Module):
    """Adds a gated correction to the hidden states, which is exactly zero until it is trained.

    One part of the correction comes straight from the token's own vector, which says most about the
    next. If there are `heads`, another comes from attention over the vectors so far in the document.

    Attributes:
        pointer: What acts after the output layer, if there is a `pointer_size`. It is kept here, so
            that whatever trains or saves the fusion does the same for it.
        predictor: What predicts the next token's vector, under `has_predictor`. It is kept here for
            the same reason, and has no part in the correction.
    """

    def __init__(
        self,
        hidden_size: int,
        semantic_dim: int,
        heads: int,
        head_dim: int,
        pointer_size: int | None = None,
        has_predictor: bool = False,
    ) -> None:
        super().__init__()
        self.heads = heads
        attention_size = heads * head_dim
        self.project = nn.Linear(semantic_dim, hidden_size, bias=False)
        if heads:
            self.query = nn.Linear(hidden_size, attention_size, bias=False)
            self.key_value = nn.Linear(hidden_size, 2 * attention_size, bias=False)
            self.from_context = nn.Linear(attention_size, hidden_size, bias=False)
        self.from_own = nn.Linear(semantic_dim, hidden_size, bias=False)
        self.gate = nn.Linear(2 * hidden_size, hidden_size)
        self.pointer = None
        if pointer_size:
            self.pointer = CandidatePointer(hidden_size, semantic_dim, pointer_size)
        self.predictor = nn.Linear(hidden_size, semantic_dim) if has_predictor else None
        nn.init.zeros_(self.from_own.weight)
        if heads:
            nn.init.zeros_(self.from_context.weight)

    def forward(
        self, hidden: Tensor, vectors: Tensor, has_vector: Tensor, documents: Tensor
    ) -> Tensor:
        """Return the hidden states with the correction added.

        Args:
            hidden: (batch, queries, hidden_size). With a cache, it covers only the last tokens.
            vectors: (batch, tokens, semantic_dim).
            has_vector: (batch, tokens). Where it is false, the vector is ignored.
            documents: (batch, tokens). Tokens see each other only if their numbers are equal.
        """
        dtype, query_count = self.project.weight.dtype, hidden.shape[1]
        vectors = torch.where(has_vector[..., None], vectors.to(dtype), 0)
        # Unit vectors have tiny entries; this brings them to the scale that the layers expect.
        vectors = vectors * vectors.shape[-1] ** 0.5
        states = _normalised(hidden.to(dtype))
        projected = self.project(vectors)

        correction = self.from_own(vectors[:, -query_count:])
        if self.heads:
            keys, values = map(self._split_heads, self.key_value(projected).chunk(2, dim=-1))
            queries = self._split_heads(self.query(states))
            context = self._attend(queries, keys, values, has_vector, documents)
            correction = self.from_context(context.transpose(1, 2).flatten(2)) + correction
        if self.predictor and self.training:
            correction = correction + zero_from(self.predictor)
        gate = torch.sigmoid(self.gate(torch.cat([states, projected[:, -query_count:]], dim=-1)))
        fused: Tensor = hidden + (gate * correction).to(hidden.dtype)
        return fused

    def _split_heads(self, states: Tensor) -> Tensor:
        """Reshape (batch, tokens, heads * head_dim) to (batch, heads, tokens, head_dim)."""
        return states.reshape(*states.shape[:-1], self.heads, -1).transpose(1, 2)

    def _attend(
        self, queries: Tensor, keys: Tensor, values: Tensor, has_vector: Tensor, documents: Tensor
    ) -> Tensor:
        """Attend in blocks of queries, so that memory grows with the length and not its square."""
        if queries.shape[2] <= _QUERIES_AT_ONCE:
            return self._attend_block(queries, keys, values, has_vector, documents)
        # The tokens before the first query, if there are any, came from a cache.
        stop = keys.shape[2] - queries.shape[2]
        contexts = []
        for block in queries.split(_QUERIES_AT_ONCE, dim=2):
            stop += block.shape[2]
            # The backward pass computes each bias again; if kept, they would add up to the square.
            context = checkpoint(
                self._attend_block,
                block,
                keys[:, :, :stop],
                values[:, :, :stop],
                has_vector[:, :stop],
                documents[:, :stop],
                use_reentrant=False,
            )
            contexts.append(context)
        return torch.cat(contexts, dim=2)

    def _attend_block(
        self, queries: Tensor, keys: Tensor, values: Tensor, has_vector: Tensor, documents: Tensor
    ) -> Tensor:
        """Attend with queries that belong to the last of the tokens."""
        bias = self._attention_bias(has_vector, documents, queries.shape[2])
        return F.scaled_dot_product_attention(queries, keys, values, bias.to(queries.dtype))

    def _attention_bias(self, has_vector: Tensor, documents: Tensor, query_count: int) -> Tensor:
        """Return a (batch, heads, queries, tokens) penalty for distance, infinite for hidden keys."""
        positions = torch.arange(has_vector.shape[1], device=has_vector.device)
        distance = positions[-query_count:, None] - positions
        is_same_document = documents[:, -query_count:, None] == documents[:, None]
        is_visible = (distance >= 0) & has_vector[:, None] & is_same_document
        # A token always sees itself, even without a vector: with every key masked, softmax gives NaN.
        is_visible |= distance == 0
        # Each head forgets at its own pace, as in ALiBi.
        slopes = 2 ** -torch.linspace(0, 6, self.heads, device=has_vector.device)
        return -slopes[:, None, None] * torch.where(is_visible, distance, torch.inf)[:, None]


class CandidatePointer(nn.Module):
    """Adds a bias to the logit of each candidate's next token. It is zero until it is trained.

    Each candidate has a vector of its own, which is the output layer's vector of that token. The bias
    comes from this, from the hidden state, from the vector of the description that lists it, and from
    how unlikely the token is so far. By that, it can lift a name that the base has never heard of.
    """

    def __init__(self, hidden_size: int, semantic_dim: int, size: int) -> None:
        super().__init__()
        self.from_hidden = nn.Linear(hidden_size, size)
        self.from_description = nn.Linear(semantic_dim, size, bias=False)
        self.from_candidate = nn.Linear(hidden_size, size, bias=False)
        self.from_surprisal = nn.Linear(1, size, bias=False)
        self.to_bias = nn.Linear(size, 1)
        nn.init.zeros_(self.to_bias.weight)
        nn.init.zeros_(self.to_bias.bias)

    def forward(
        self, logits: Tensor, hidden: Tensor, vectors: Tensor, candidates: Tensor, words: Tensor
    ) -> Tensor:
        """Add the biases to the logits in place, and return those.

        Args:
            logits: (batch, queries, vocabulary).
            hidden: (batch, queries, hidden_size).
            vectors: (batch, queries, semantic_dim).
            candidates: (batch, queries, candidates), with `NO_CANDIDATE` in the unused places.
            words: (vocabulary, hidden_size), the output layer's weight.
        """
        dtype = self.to_bias.weight.dtype
        rows, queries, places = (candidates != NO_CANDIDATE).nonzero(as_tuple=True)
        tokens = candidates[rows, queries, places]
        state = self.from_hidden(_normalised(hidden.to(dtype)))
        state = state + self.from_description(vectors.to(dtype) * vectors.shape[-1] ** 0.5)
        own = self.from_candidate(_normalised(words.detach()[tokens].to(dtype)))
        plain = logits.detach()
        surprisal = plain.logsumexp(dim=-1)[rows, queries] - plain[rows, queries, tokens]
        own = own + self.from_surprisal(_SURPRISAL_SCALE * surprisal.to(dtype)[:, None])
        biases = _BIAS_SCALE * self.to_bias(F.gelu(state[rows, queries] + own))[:, 0]
        # Candidates that go on with the same token share its bias.
        sharers = (candidates[rows, queries] == tokens[:, None]).sum(dim=-1)
        shares = (biases / sharers).to(logits.dtype)
        return logits.index_put_((rows, queries, tokens), shares, accumulate=True)


def _normalised(vectors: Tensor) -> Tensor:
    return F.rms_norm(vectors, vectors.shape[-1:], eps=1e-6)


def zero_from(module: nn.Module) -> Tensor | int:
    """Return a zero that gives each of a module's parameters a gradient of zero.

    DistributedDataParallel fails on a parameter without a gradient, unless it is told to look for
    those, which Trainer does not do under activation checkpointing.
    """
    return sum(parameter.flatten()[:0].sum() for parameter in module.parameters())
