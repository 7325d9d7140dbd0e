"""The language model that a `SemanticCodeModel` wraps: loading it, and freezing it."""

import os
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import nn
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedModel

from ..hub import loading
from .adapters import add_recorded_adapters, refuse_adapted_tied_head, without_peft_wrapper
from .config import SemanticCodeConfig, check_format

# For each base, the parameters that `freeze` has frozen, as against those that its owner had.
_FROZEN_BY_WRAPPER: WeakKeyDictionary[nn.Module, list[nn.Parameter]] = WeakKeyDictionary()


def load_base(name_or_model: str | os.PathLike[str] | PreTrainedModel) -> Any:
    """Return the transformers model to wrap, given its name, itself, or a `PeftModel` around it."""
    base: Any
    if isinstance(name_or_model, PreTrainedModel):
        base = name_or_model
    elif hasattr(name_or_model, "peft_config"):
        base = without_peft_wrapper(name_or_model)
    else:
        name = os.fspath(name_or_model)
        remedy = "choose another causal language model"
        with loading("base model", name, remedy):
            # Checkpoints are often bfloat16, in which small updates are lost.
            base = AutoModelForCausalLM.from_pretrained(name_or_model, dtype=torch.float32)
    refuse_adapted_tied_head(base)
    return base


def empty_base(config: SemanticCodeConfig) -> Any:
    """Return a checkpoint's base with its adapters, for the checkpoint's weights to fill."""
    check_format(config)
    assert config.base is not None
    base = AutoModelForCausalLM.from_config(
        AutoConfig.for_model(**config.base), attn_implementation=config._attn_implementation
    )
    if config.adapters:
        add_recorded_adapters(base, config.adapters)
    return base


def freeze(base: nn.Module) -> None:
    """Freeze all of the base, in a way that `undo_freeze` can take back."""
    _FROZEN_BY_WRAPPER[base] = [weight for weight in base.parameters() if weight.requires_grad]
    base.requires_grad_(False)


def undo_freeze(base: nn.Module) -> None:
    """Unfreeze what `freeze` has frozen, if anything. What was frozen before that stays so."""
    for parameter in _FROZEN_BY_WRAPPER.pop(base, ()):
        parameter.requires_grad_(True)
