"""What a `SemanticCodeModel` returns, and the parts of its loss.

Under gradient accumulation, `targets_in_step` counts the labels of all the step's batches, and each
batch adds its share of every part.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers.modeling_outputs import CausalLMOutputWithPast

from ..errors import ModelError
from ..packing.windows import IGNORED
from .hooks import BatchStream

# What a token's cosine distance counts for, beside its cross-entropy.
_VECTOR_WEIGHT = 2.0


@dataclass
class SemanticOutput(CausalLMOutputWithPast):
    """The output of any causal language model, and the losses beside the next-token loss.

    Attributes:
        aux_loss: The auxiliary loss of a mixture of experts, as the base gives it.
        weighted_aux_loss: The same, with the base's own weight for it.
        vector_loss: In training, this batch's share of the loss on the predicted vectors.
    """

    aux_loss: Tensor | None = None
    weighted_aux_loss: Tensor | None = None
    vector_loss: Tensor | None = None


def next_token_loss(
    logits: Tensor, targets: Tensor, targets_in_step: Tensor | int | None
) -> Tensor:
    """Return a batch's share of the mean cross-entropy. `targets` are shifted already."""
    total = F.cross_entropy(logits.flatten(0, 1).float(), targets.flatten(), reduction="sum")
    return _share(total, targets, targets_in_step)


def vector_loss(
    predictor: nn.Linear,
    hidden: Tensor,
    stream: BatchStream,
    targets: Tensor | None,
    targets_in_step: Tensor | int | None,
) -> Tensor:
    """Return a batch's share of the loss for predicting, at each token, the next token's vector.

    It is divided by the number of all labels, and not of those with a vector, because only that
    is known for a whole step. `targets` is None if Trainer has kept the labels.
    """
    counts = stream.has_vector[:, 1:] & (stream.documents[:, 1:] == stream.documents[:, :-1])
    if targets is not None:
        counts = counts & (targets[:, :-1] != IGNORED)
    states = F.rms_norm(hidden[:, :-1].to(predictor.weight.dtype), hidden.shape[-1:], eps=1e-6)
    cosines = F.cosine_similarity(predictor(states).float(), stream.vectors[:, 1:].float(), dim=-1)
    total = _VECTOR_WEIGHT * torch.where(counts, 1 - cosines, 0).sum()
    return _share(total, targets, targets_in_step)


def added_losses(
    output: SemanticOutput, targets: Tensor, targets_in_step: Tensor | int | None
) -> Tensor | int:
    """Return what a batch adds to its next-token loss, for its experts and its vectors."""
    added: Tensor | int = 0
    # DataParallel gathers an entry from each of its replicas.
    if output.weighted_aux_loss is not None:
        total = (targets != IGNORED).sum() * output.weighted_aux_loss.mean()
        added = _share(total, targets, targets_in_step)
    return added if output.vector_loss is None else added + output.vector_loss.sum()


def weighted_aux_loss(base: Any, aux_loss: Tensor | None) -> Tensor | None:
    """Return the auxiliary loss as a mixture of experts would add it to its own."""
    if aux_loss is None:
        return None
    for holder in (base, base.config.get_text_config()):
        for name in ("router_aux_loss_coef", "aux_loss_coef"):
            if hasattr(holder, name):
                return torch.as_tensor(float(getattr(holder, name)) * aux_loss).float()
    raise ModelError(
        "This base gives an auxiliary loss, but no weight for it. Set its config.router_aux_loss_coef."
    )


def _share(total: Tensor, targets: Tensor | None, targets_in_step: Tensor | int | None) -> Tensor:
    if targets_in_step is None:
        assert targets is not None
        targets_in_step = (targets != IGNORED).sum()
    return total / torch.as_tensor(targets_in_step, device=total.device).clamp(min=1)
