"""Recognise the span alignment in training batches, which do not say how they were made."""

from torch import Tensor

SPAN_LEAKS = (
    "The span alignment leaks: a name's first token carries the whole name, so next-token loss "
    'looks better than it is. Train on alignment="causal".'
)

# A vector's first entries are enough to tell it from the others.
_KEY_WIDTH = 8
_VECTORS_WATCHED = 5000
# These were chosen on a few real files, where no causal stream of SmolLM2's or Qwen's reaches them.
# Arithmetic can go a dozen names without a dot or bracket, and so without a change.
_LEAST_HELD = 5
_LEAST_HELD_SHARE = 0.15
_LEAST_DISTINCT = 30

_Key = tuple[float, ...]


class SpanDetector:
    """Gathers evidence from the first batches, and needs a thousand tokens or so.

    Under span, a name holds one vector from its first token to its last. Under causal, the vector
    changes as a name grows and as a dot or bracket follows, and only "unknown" is held to the end.
    """

    def __init__(self) -> None:
        self._watched = 0
        self._distinct: set[_Key] = set()
        self._held: set[_Key] = set()
        self._last_tokens: set[int] = set()
        self._has_changed = False

    def finds_span(self, input_ids: Tensor, vectors: Tensor) -> bool:
        """Add a batch to the evidence. Return whether that shows span, or False once there is enough."""
        if self._watched >= _VECTORS_WATCHED:
            return False
        for tokens, row in zip(
            input_ids.tolist(), vectors[..., :_KEY_WIDTH].tolist(), strict=False
        ):
            self._add(tokens, [tuple(vector) if any(vector) else None for vector in row])
        # White space after a bracket holds a causal vector too, but it ends in few distinct tokens.
        holds_names = (
            len(self._held) >= max(_LEAST_HELD, _LEAST_HELD_SHARE * len(self._distinct))
            and len(self._last_tokens) >= _LEAST_HELD
        )
        never_changes = len(self._distinct) >= _LEAST_DISTINCT and not self._has_changed
        return holds_names or never_changes

    def _add(self, tokens: list[int], keys: list[_Key | None]) -> None:
        for token, before, own, after in zip(tokens[1:], keys, keys[1:], keys[2:], strict=False):
            if own is None:
                continue
            self._watched += 1
            self._distinct.add(own)
            self._has_changed |= before not in (None, own) or after not in (None, own)
            if before == own and after is None:
                self._held.add(own)
                self._last_tokens.add(token)
