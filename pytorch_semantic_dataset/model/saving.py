"""What a checkpoint keeps beside its weights, which weights it leaves out, and how both come back.

A weight that is left out is found again by the digest of its content. Adapters may therefore rename
it, and a weight that has changed on either side is never mistaken for the original.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
import xxhash
from torch import Tensor, nn
from transformers import AutoModelForCausalLM

from ..errors import ModelError
from ..hub import PinnedModel, loading, pin_model
from .adapters import BASE_PREFIX, describe_adapters, plain_name, without_peft_wrapper
from .migrate import restore_end_token

_SAVE_WHOLE = "save the model with save_base=True"

Weights = dict[str, Tensor]


@contextmanager
def ready_to_save(
    model: Any, weights: Weights | None, folder: Path, *, save_base: bool
) -> Iterator[Weights | None]:
    """Bring a `SemanticCodeModel`'s config up to date, and yield the weights to save, or None for all.

    Within the block, no `PeftModel` is around the base, so a checkpoint has one layout.
    """
    config, outer_base = model.config, model.language_model
    model.language_model = without_peft_wrapper(outer_base)
    try:
        config.describe_base(model.language_model.config)
        config.adapters = describe_adapters(model.language_model)
        config.frozen_parameters = _frozen_parameters_to_record(model)
        config.left_out = None
        if weights is not None:
            weights = {plain_name(name): weight for name, weight in weights.items()}
        if not save_base:
            weights = weights or model.state_dict()
            config.left_out = _find_left_out(weights, model.base_source, model.dtype, folder)
            left_out = config.left_out["weights"]
            weights = {name: weight for name, weight in weights.items() if name not in left_out}
        yield weights
    finally:
        model.language_model = outer_base


def finish_loading(model: Any, missing_weights: Iterable[str], *, freeze_base: bool) -> None:
    """Give a model that transformers has loaded its left-out weights, and freeze what was frozen."""
    config, base = model.config, model.language_model
    # A subclass may add layers of its own, which a checkpoint need not have.
    required = (BASE_PREFIX, "fusion.")
    if missing := sorted(name for name in missing_weights if name.startswith(required)):
        raise ModelError(
            f"The checkpoint lacks {len(missing)} weights, such as {missing[0]}. If its base had "
            "adapters that it does not record, make the model as you did for training, and call "
            "load_state_dict with the content of model.safetensors and strict=False."
        )
    if config.left_out:
        _restore_left_out(model, config.left_out)
    restore_end_token(model)

    # Loading has turned every gradient on.
    if config.frozen_parameters is not None and not freeze_base:
        for name, parameter in base.named_parameters():
            if name in config.frozen_parameters:
                parameter.requires_grad_(False)
    elif config.freeze_base:
        base.requires_grad_(False)


def _frozen_parameters_to_record(model: Any) -> list[str] | None:
    """Return the names of the base's frozen parameters, or None if `freeze_base` implies them."""
    # A model that is frozen through and through is merely being used for inference.
    if not any(parameter.requires_grad for parameter in model.parameters()):
        return None
    parameters = dict(model.language_model.named_parameters())
    frozen = [name for name, parameter in parameters.items() if not parameter.requires_grad]
    implied = list(parameters) if model.config.freeze_base else []
    return None if frozen == implied else frozen


def _find_left_out(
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
        # The stamp changes when a folder's files are written again.
        files = sorted(Path(pinned.name).iterdir()) if pinned.is_folder else []
        stamp = tuple(file.stat().st_mtime_ns for file in files)
        available = _digests_at(pinned, dtype_name, stamp)
    digests = {
        name: _digest(weight) for name, weight in weights.items() if name.startswith(BASE_PREFIX)
    }
    return {
        "source": pinned.name,
        "revision": pinned.hub_revision,
        "dtype": dtype_name,
        "weights": {name: digest for name, digest in digests.items() if digest in available},
    }


def _restore_left_out(model: nn.Module, record: Mapping[str, Any]) -> None:
    """Fill in the weights of a record from `_find_left_out`."""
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


def _weights_by_digest(source: str, revision: str | None, dtype: str) -> dict[str, Tensor]:
    # Loading draws random numbers, which a run that has been resumed would not have drawn.
    with torch.random.fork_rng(devices=[]):
        model = AutoModelForCausalLM.from_pretrained(source, revision=revision, dtype=dtype)
    return {_digest(weight): weight for weight in model.state_dict().values()}


def _digest(weight: Tensor) -> str:
    digest = xxhash.xxh3_128(f"{weight.dtype} {tuple(weight.shape)}".encode())
    digest.update(weight.detach().cpu().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()
