"""The part of `SemanticCodeModel` that knows no stream: it holds, freezes and saves a base model."""

import os
from pathlib import Path
from typing import Any, Self
from weakref import WeakKeyDictionary

import torch
from torch import nn
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedModel

from ..errors import ModelError
from ..hub import loading
from ..progress import logger
from .adapters import (
    PROMPT_LEARNING,
    add_recorded_adapters,
    describe_adapters,
    load_through_peft_wrapper,
    refuse_adapted_tied_head,
    without_peft_wrapper,
)
from .config import SemanticCodeConfig
from .saving import finish_loading, ready_to_save

# For each base, the parameters that a wrapper has frozen, as against those that its owner had.
_FROZEN_BY_WRAPPER: WeakKeyDictionary[nn.Module, list[nn.Parameter]] = WeakKeyDictionary()


class BaseWrapper(PreTrainedModel):
    """A transformers model around a `language_model`, to which it passes on what concerns that.

    A subclass adds its own layers, and then calls `post_init` and `train`.
    """

    config: SemanticCodeConfig
    config_class = SemanticCodeConfig
    base_model_prefix = "language_model"
    supports_gradient_checkpointing = True
    # It is the base that accepts or refuses these.
    _supports_sdpa = _supports_flash_attn = _supports_flex_attn = _supports_attention_backend = True

    def __init__(
        self,
        config: SemanticCodeConfig,
        base: Any,
        *,
        save_base: bool,
        attn_implementation: str | None,
    ) -> None:
        config.describe_base(base.config)
        super().__init__(config)
        # In training in two stages, the first wrapper's `freeze_base` must not bind the second.
        for parameter in _FROZEN_BY_WRAPPER.pop(base, ()):
            parameter.requires_grad_(True)
        self._has_frozen_base = False
        self.language_model = base
        self.set_attn_implementation(attn_implementation or base.config._attn_implementation)
        self.generation_config = base.generation_config
        self.save_base = save_base
        self.base_source: str = config.left_out["source"] if config.left_out else base.name_or_path
        self.register_load_state_dict_pre_hook(load_through_peft_wrapper)  # type: ignore[no-untyped-call]

    @classmethod
    def from_pretrained(cls, *positional: Any, **arguments: Any) -> Any:
        """Open a checkpoint with its adapters, and freeze the parameters that were frozen.

        Args:
            *positional: The checkpoint's folder, as for any transformers model.
            **arguments: Those of transformers. With `freeze_base=True`, all of the base is frozen.
                `alignment` names the stream of a model that was never told it.

        Returns:
            The model in eval mode, paired with the loading info if `output_loading_info` is true.

        Raises:
            ModelError: The checkpoint is of another kind or a newer release, or lacks weights.
                Or it leaves out its base, which cannot be loaded or has changed.
        """
        wants_info = arguments.pop("output_loading_info", False)
        loaded: Any = super().from_pretrained(*positional, output_loading_info=True, **arguments)
        model, info = loaded
        finish_loading(model, info["missing_keys"], freeze_base=bool(arguments.get("freeze_base")))
        return (model, info) if wants_info else model

    def save_pretrained(
        self,
        save_directory: str | os.PathLike[str],
        *positional: Any,
        save_base: bool | None = None,
        **arguments: Any,
    ) -> None:
        """Save the weights, with the base's config, adapters and frozen layers as they are now.

        Args:
            save_directory: The folder to save into.
            *positional: Those of transformers.
            save_base: Whether to save the base's unchanged weights too. By default, as the model was
                told when it was made.
            **arguments: Those of transformers.

        Raises:
            ModelError: The base is to be left out, but `base_source` cannot be loaded.
        """
        save_base = self.save_base if save_base is None else save_base
        # Trainer resumes by the weights' present names, and would skip experts saved under older ones.
        arguments.setdefault("save_original_format", False)
        weights = arguments.pop("state_dict", None)
        with ready_to_save(self, weights, Path(save_directory), save_base=save_base) as kept:
            if kept is not None:
                arguments["state_dict"] = kept
            super().save_pretrained(save_directory, *positional, **arguments)

    def init_weights(self) -> None:
        """Only tie the weights. The base comes loaded, and the fusion initialises itself."""
        self.tie_weights(recompute_mapping=False)

    def tie_weights(self, missing_keys: set[str] | None = None, **arguments: Any) -> None:  # type: ignore[override]
        if missing_keys and self.config.left_out:
            # `from_pretrained` is about to fetch these. Those that are tied must still look missing.
            missing_keys -= (
                self.config.left_out["weights"].keys() - self.all_tied_weights_keys.keys()
            )
        super().tie_weights(missing_keys, **arguments)

    def train(self, mode: bool = True) -> Self:
        """Switch between training and eval mode. Under `freeze_base`, the base stays in eval mode."""
        super().train(mode)
        if self.config.freeze_base:
            self.language_model.eval()
            # The base is frozen only once, so that a layer which is then unfrozen stays so.
            if not self._has_frozen_base:
                self._has_frozen_base = True
                _freeze(self.language_model)
        return self

    @property
    def max_positions(self) -> int | None:
        """The most tokens that the base takes in a row, or None if its config sets no limit."""
        return getattr(self.language_model.config, "max_position_embeddings", None)

    def get_input_embeddings(self) -> Any:
        """Return the base's embedding layer."""
        return self.language_model.get_input_embeddings()

    def get_output_embeddings(self) -> Any:
        """Return the base's output layer."""
        return self.language_model.get_output_embeddings()

    def set_input_embeddings(self, value: nn.Module) -> None:
        self.language_model.set_input_embeddings(value)

    def set_output_embeddings(self, new_embeddings: nn.Module) -> None:
        self.language_model.set_output_embeddings(new_embeddings)

    def resize_token_embeddings(self, *positional: Any, **arguments: Any) -> Any:
        embeddings = self.language_model.resize_token_embeddings(*positional, **arguments)
        self.config.describe_base(self.language_model.config)
        return embeddings

    def set_attn_implementation(self, *positional: Any, **arguments: Any) -> None:
        self.language_model.set_attn_implementation(*positional, **arguments)
        self.config._attn_implementation_internal = self.language_model.config._attn_implementation

    def add_adapter(self, adapter_config: Any, adapter_name: str | None = None) -> None:
        """Add a PEFT adapter, which is then trained and saved together with the fusion.

        The adapter goes to `language_model`, and is saved as a part of the whole. But if the config has
        `modules_to_save=["fusion"]`, only the adapter and the fusion are saved, in PEFT's format.

        Args:
            adapter_config: Such as a `LoraConfig`.
            adapter_name: A name for it.

        Raises:
            ModelError: The adapter is of a kind that adds tokens.
        """
        if adapter_config.is_prompt_learning:
            raise ModelError(PROMPT_LEARNING)
        if "fusion" in (adapter_config.modules_to_save or ()):
            super().add_adapter(adapter_config, adapter_name)
        else:
            self.language_model.add_adapter(adapter_config, adapter_name)
            refuse_adapted_tied_head(self.language_model)

    def set_adapter(self, adapter_name: list[str] | str) -> None:
        self._adapted().set_adapter(adapter_name)

    def enable_adapters(self) -> None:
        self._adapted().enable_adapters()

    def disable_adapters(self) -> None:
        self._adapted().disable_adapters()

    def _adapted(self) -> Any:
        """Return the model that `add_adapter` has put the adapters on."""
        return super() if self._hf_peft_config_loaded else self.language_model


def load_base(name_or_model: str | os.PathLike[str] | PreTrainedModel) -> Any:
    """Return the transformers model to wrap, given its name, itself, or a `PeftModel` around it."""
    base: Any
    if isinstance(name_or_model, PreTrainedModel):
        base = name_or_model
    elif hasattr(name_or_model, "peft_config"):
        base = without_peft_wrapper(name_or_model)
    else:
        name = os.fspath(name_or_model)
        with loading("base model", name, "choose another causal language model"):
            # Checkpoints are often bfloat16, in which small updates are lost.
            base = AutoModelForCausalLM.from_pretrained(name_or_model, dtype=torch.float32)
    refuse_adapted_tied_head(base)
    return base


def empty_base(config: SemanticCodeConfig) -> Any:
    """Return a checkpoint's base with its adapters, for the checkpoint's weights to fill."""
    assert config.base is not None
    base = AutoModelForCausalLM.from_config(
        AutoConfig.for_model(**config.base), attn_implementation=config._attn_implementation
    )
    if config.adapters:
        add_recorded_adapters(base, config.adapters)
    return base


def _freeze(base: nn.Module) -> None:
    """Freeze all of the base, in a way that the next wrapper can take back."""
    _FROZEN_BY_WRAPPER[base] = [weight for weight in base.parameters() if weight.requires_grad]
    base.requires_grad_(False)
    if describe_adapters(base):
        logger.warning("freeze_base freezes the adapters too. Leave it out to train them.")
