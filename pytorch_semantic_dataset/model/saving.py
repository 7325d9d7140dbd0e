"""What a checkpoint keeps beside its weights, and how a model gets that back when it is opened."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch import Tensor

from ..errors import ModelError
from .adapters import describe_adapters, plain_name, without_peft_wrapper
from .left_out import find_left_out, restore_left_out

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
            config.left_out = find_left_out(weights, model.base_source, model.dtype, folder)
            left_out = config.left_out["weights"]
            weights = {name: weight for name, weight in weights.items() if name not in left_out}
        config.format_version = config.oldest_format()
        yield weights
    finally:
        model.language_model = outer_base


def finish_loading(model: Any, missing_weights: Iterable[str], *, freeze_base: bool) -> None:
    """Give a model that transformers has loaded its left-out weights, and freeze what was frozen."""
    config, base = model.config, model.language_model
    # A subclass may add layers of its own, which a checkpoint need not have.
    required = ("language_model.", "fusion.")
    if missing := sorted(name for name in missing_weights if name.startswith(required)):
        raise ModelError(
            f"The checkpoint lacks {len(missing)} weights, such as {missing[0]}. If its base had "
            "adapters that it does not record, make the model as you did for training, and call "
            "load_state_dict with the content of model.safetensors and strict=False."
        )
    if config.left_out:
        restore_left_out(model, config.left_out)
    # Earlier releases saved no generation config, so only the base knows where a text ends.
    if model.generation_config.eos_token_id is None:
        model.generation_config.eos_token_id = base.generation_config.eos_token_id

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
