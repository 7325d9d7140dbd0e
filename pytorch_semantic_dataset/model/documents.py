"""Keep the documents of a packed batch from seeing each other in the base model."""

from inspect import signature
from threading import get_ident
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers.utils.generic import is_flash_attention_requested

from ..errors import DataError
from ..packing.windows import flash_lengths

# The kinds of layer that obey an attention mask.
_MASKED_LAYER_TYPES = {"full_attention", "sliding_attention", "chunked_attention"}


def packed_documents(position_ids: Tensor | None, attention_mask: Tensor | None) -> Tensor | None:
    """Return the number of each token's document, or None if no row holds more than one."""
    if position_ids is None:
        return None
    starts_document = position_ids == 0
    is_token = torch.ones_like(starts_document)
    if attention_mask is not None and attention_mask.dim() == 2:
        is_token = attention_mask[:, -position_ids.shape[-1] :] > 0

    follows_a_token = is_token & (is_token.cumsum(dim=-1) > 1)
    if not (starts_document & follows_a_token).any():
        return None
    follows_padding = is_token[..., 1:] & ~is_token[..., :-1]
    if follows_padding.any():
        raise DataError(
            "Packed documents cannot be kept apart in rows with padding before a token. "
            "Pad on the right, as SemanticDataCollator does."
        )
    return starts_document.cumsum(dim=-1)


def separating_arguments(base: Any, position_ids: Tensor) -> dict[str, Any]:
    """Return the arguments under which the base's attention stays within each token's document."""
    # transformers looks for documents in the positions only if it is given no mask and no cache.
    arguments: dict[str, Any] = {"attention_mask": None, "use_cache": False}
    if is_flash_attention_requested(base.config):
        # With FlashAttention it looks only in a batch of one row, so it must be told the lengths.
        positions = position_ids.to("cpu", copy=True)
        positions[:, 0] = 0
        for name, value in flash_lengths(positions).items():
            arguments[name] = value.to(position_ids.device) if torch.is_tensor(value) else value
    return arguments


def mixes_documents(base: Any) -> bool:
    """Return whether a base may carry one packed document into the next, whatever the arguments."""
    layer_types = getattr(base.config.get_text_config(), "layer_types", None) or ()
    return (
        not _MASKED_LAYER_TYPES.issuperset(layer_types)
        or any(isinstance(module, nn.Conv1d) for module in base.get_decoder().modules())
        or "position_ids" not in signature(base.forward).parameters
        or not base.is_backend_compatible()
    )


def run_unpacked(base: Any, documents: Tensor, arguments: dict[str, Any]) -> Any:
    """Run a base on a row for each document, and return its output in the shape of the packed batch.

    The documents are packed again before the output layer, whose hooks therefore see the batch as it
    came. Only the attentions keep a row for each document.
    """
    starts = F.pad(documents.diff() != 0, (1, 0), value=True).flatten()
    rows = starts.cumsum(dim=0) - 1
    columns = torch.arange(len(rows), device=rows.device) - starts.nonzero()[rows, 0]
    shape = (int(rows[-1]) + 1, int(columns.max()) + 1)
    thread = get_ident()

    def unpacked(values: Tensor) -> Tensor:
        padding = values.new_zeros(*shape, *values.shape[2:])
        return padding.index_put((rows, columns), values.flatten(0, 1))

    def packed(values: Tensor) -> Tensor:
        return values[rows, columns].reshape(*documents.shape, *values.shape[2:])

    def pack_states(_: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor | None:
        # DataParallel's replicas share their hooks, but each runs in a thread of its own.
        return packed(inputs[0]) if get_ident() == thread else None

    per_token = {
        name: arguments.get(name) for name in ("input_ids", "inputs_embeds", "position_ids")
    }
    arguments = arguments | {
        name: unpacked(values) for name, values in per_token.items() if values is not None
    }
    arguments |= {"attention_mask": unpacked(torch.ones_like(documents)), "use_cache": False}
    with base.get_output_embeddings().register_forward_pre_hook(pack_states, prepend=True):
        output = base(**arguments)
    if output.get("hidden_states"):
        output["hidden_states"] = tuple(map(packed, output["hidden_states"]))
    return output
