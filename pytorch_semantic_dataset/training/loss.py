"""The next-token loss, with the auxiliary loss of a mixture of experts."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ..errors import ModelError
from ..packing.windows import IGNORED


def next_token_loss(
    base: Any,
    logits: Tensor,
    targets: Tensor,
    aux_loss: Tensor | None,
    targets_in_step: Tensor | int | None,
) -> Tensor:
    """Return the mean next-token loss, plus the weighted auxiliary loss if there is one.

    Under gradient accumulation, `targets_in_step` counts the targets of all the step's batches,
    and each batch adds its share of both losses.
    """
    total = F.cross_entropy(logits.flatten(0, 1).float(), targets.flatten(), reduction="sum")
    targets_in_batch = (targets != IGNORED).sum()
    if aux_loss is not None:
        weighted = _aux_loss_weight(base) * aux_loss
        total = total + targets_in_batch * torch.as_tensor(weighted, device=total.device).float()
    count = targets_in_batch if targets_in_step is None else targets_in_step
    return total / torch.as_tensor(count, device=total.device).clamp(min=1)


def _aux_loss_weight(base: Any) -> float:
    """Return the factor with which a mixture of experts adds its auxiliary loss to its own."""
    for holder in (base, base.config.get_text_config()):
        for name in ("router_aux_loss_coef", "aux_loss_coef"):
            if hasattr(holder, name):
                return float(getattr(holder, name))
    raise ModelError(
        "This base gives an auxiliary loss, but no weight for it. Set its config.router_aux_loss_coef."
    )
