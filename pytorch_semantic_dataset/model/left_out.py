"""Leave out of a checkpoint the weights that the base's own source still has, and fetch them again.

A weight is found by the digest of its content. Adapters may therefore rename it, and a weight that
has changed on either side is never mistaken for the original.
"""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
import xxhash
from torch import Tensor, nn
from transformers import AutoModelForCausalLM

from ..errors import ModelError
from ..hub import PinnedModel, loading, pin_model

_BASE = "language_model."
_SAVE_WHOLE = "save the model with save_base=True"


def find_left_out(
    weights: Mapping[str, Tensor], source: str, dtype: torch.dtype, folder: Path
) -> dict[str, Any]:
    """Return the record of those of a model's weights that a checkpoint in `folder` need not hold."""
    if not source:
        raise ModelError(
            "The base was not loaded from the Hub or a folder, so it cannot be left out. Set the "
            f"model's base_source, or {_SAVE_WHOLE}."
        )
    if Path(source).expanduser().resolve() == folder.resolve():
        raise ModelError(f"{folder} holds the base itself. Name another folder, or {_SAVE_WHOLE}.")
    dtype_name = str(dtype).removeprefix("torch.")
    with loading("base model", source, _SAVE_WHOLE):
        pinned = pin_model(source, None, with_weights=False)
        available = _digests_at(pinned, dtype_name, _stamp(pinned))
    digests = {name: _digest(weight) for name, weight in weights.items() if name.startswith(_BASE)}
    return {
        "source": pinned.name,
        "revision": pinned.hub_revision,
        "dtype": dtype_name,
        "weights": {name: digest for name, digest in digests.items() if digest in available},
    }


def restore_left_out(model: nn.Module, record: Mapping[str, Any]) -> None:
    """Fill in the weights of a record from `find_left_out`."""
    source = record["source"]
    with loading("base model", source, "correct left_out.source in the checkpoint's config.json"):
        by_digest = _weights_by_digest(source, record["revision"], record["dtype"])
    own = model.state_dict()
    # An adapter that has been loaded on top of the checkpoint has renamed some weights.
    own = {name.replace(".base_layer.", "."): weight for name, weight in own.items()} | own
    for name, digest in record["weights"].items():
        if digest not in by_digest:
            raise ModelError(
                f"The checkpoint takes {name} from {source}, which no longer has that weight. "
                "Put the original base back."
            )
        if own[name].is_meta or own[name].shape != by_digest[digest].shape:
            raise ModelError(
                "A checkpoint without its base cannot be offloaded or quantized as it is loaded. "
                f"Load it plainly, and {_SAVE_WHOLE}."
            )
        own[name].copy_(by_digest[digest])


@lru_cache(maxsize=4)
def _digests_at(pinned: PinnedModel, dtype: str, stamp: object) -> frozenset[str]:
    """Return the digests of a source's weights. They are kept, since a run saves many times."""
    return frozenset(_weights_by_digest(pinned.name, pinned.hub_revision, dtype))


def _stamp(pinned: PinnedModel) -> object:
    """Return a value that changes when a folder's files are written again."""
    files = sorted(Path(pinned.name).iterdir()) if pinned.is_folder else []
    return tuple(file.stat().st_mtime_ns for file in files)


def _weights_by_digest(source: str, revision: str | None, dtype: str) -> dict[str, Tensor]:
    # Loading draws random numbers, which a run that has been resumed would not have drawn.
    with torch.random.fork_rng(devices=[]):
        model = AutoModelForCausalLM.from_pretrained(source, revision=revision, dtype=dtype)
    return {_digest(weight): weight for weight in model.state_dict().values()}


def _digest(weight: Tensor) -> str:
    digest = xxhash.xxh3_128(f"{weight.dtype} {tuple(weight.shape)}".encode())
    digest.update(weight.detach().cpu().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()
