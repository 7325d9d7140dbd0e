"""Record a base model's PEFT adapters, and put them into an empty base that is about to be loaded."""

import json
from typing import Any

from ..errors import ModelError


def without_peft_wrapper(model: Any) -> Any:
    """Return the transformers model inside a `PeftModel`. It keeps the adapters' layers."""
    if model.active_peft_config.is_prompt_learning:
        raise ModelError(
            "Prompt learning adds tokens that have no place in the semantic stream. "
            "Use an adapter that changes layers, such as LoRA."
        )
    return model.get_base_model()


def refuse_adapted_tied_head(base: Any) -> None:
    """transformers cannot tie an adapter's copy of the output layer, so it would never load again."""
    is_tied = getattr(base.config, "tie_word_embeddings", False)
    own_parameters = dict(base.get_output_embeddings().named_parameters(recurse=False))
    if is_tied and getattr(base, "peft_config", None) and "weight" not in own_parameters:
        raise ModelError(
            "This base ties its output layer to its embeddings, so an adapter cannot replace that layer. "
            "Leave it out of the adapter, and train it with "
            "base.get_output_embeddings().requires_grad_(True)."
        )


def describe_adapters(base: Any) -> dict[str, Any] | None:
    """The adapters' configs and the names of the active ones, as JSON values."""
    if not getattr(base, "peft_config", None):
        return None
    from peft.tuners.tuners_utils import BaseTunerLayer

    layers = [module for module in base.modules() if isinstance(module, BaseTunerLayer)]
    if not layers:
        return None
    configs = {name: config.to_dict() for name, config in base.peft_config.items()}
    return {
        "configs": json.loads(json.dumps(configs, default=sorted)),
        "active": list(layers[0].active_adapters),
    }


def add_adapters(base: Any, adapters: dict[str, Any]) -> None:
    """Add the layers that `describe_adapters` saw, for a checkpoint to fill."""
    try:
        from peft import PeftConfig
    except ImportError as error:
        raise ModelError("This checkpoint has adapters. Run `pip install peft`.") from error
    for name, values in adapters["configs"].items():
        config = PeftConfig.from_peft_type(**values)
        if hasattr(config, "init_lora_weights"):
            # PiSSA and its like start from the base's weights, which are not there yet.
            config.init_lora_weights = True
        base.add_adapter(config, name)
    base.set_adapter(adapters["active"])
