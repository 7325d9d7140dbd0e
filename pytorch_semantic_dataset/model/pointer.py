"""A pointer at the names that the analyzer offers, which raises or lowers the logit of each."""

from torch import Tensor, nn
from torch.nn import functional as F

from ..rows.candidates import NO_CANDIDATE

# A bias must reach several nats to matter. With this factor, it gets there in a few dozen steps.
_BIAS_SCALE = 8.0
# Surprisals of 20 nats are common, and would drown the other inputs.
_SURPRISAL_SCALE = 0.3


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
