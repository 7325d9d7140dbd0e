"""Make any `Trainer` right for a `SemanticCodeModel`. Other models are left as they are.

Trainer shows a model only batches, which cannot say which stream they hold, and under label smoothing
it drops the model's loss. A model has no say in either, so both are mended in transformers itself.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from transformers import TrainerCallback
from wrapt import wrap_function_wrapper

from ..options.provenance import provenance_if_known
from .config import SemanticCodeConfig, check_stream
from .loss import SemanticOutput, added_losses


def install(trainer_module: ModuleType) -> None:
    """Add both hooks to `transformers.trainer`."""
    trainer_module.DEFAULT_CALLBACKS.append(StreamOfData)
    wrap_function_wrapper(trainer_module.LabelSmoother, "__call__", _smooth)


class StreamOfData(TrainerCallback):
    """Tells a model how its training data was made, and refuses data of another stream."""

    def on_train_begin(self, args: Any, state: Any, control: Any, **run: Any) -> None:
        config = getattr(run["model"], "config", None)
        if isinstance(config, SemanticCodeConfig):
            made = provenance_if_known(run["train_dataloader"])
            if made:
                check_stream(config, made)
                config.provenance = config.provenance or {
                    name: value for name, value in made.items() if name != "candidates"
                }

    def on_prediction_step(self, args: Any, state: Any, control: Any, **run: Any) -> None:
        config = getattr(run["model"], "config", None)
        # A model that only predicts vectors scores the same on any stream.
        if isinstance(config, SemanticCodeConfig) and not config.predicts_vectors:
            made = provenance_if_known(run["eval_dataloader"])
            if made:
                check_stream(config, made)


def _smooth(
    smooth: Callable[..., Any], _: object, positional: tuple[Any, ...], named: dict[str, Any]
) -> Any:
    """Return Trainer's smoothed loss, and for our output the other losses with it."""
    if not positional or not isinstance(positional[0], SemanticOutput):
        return smooth(*positional, **named)
    output, labels = positional[:2]
    count = named.get("num_items_in_batch")
    # Trainer shifts the labels only for class names that it knows, and a compiled model has another.
    loss = smooth(output, labels, shift_labels=True, num_items_in_batch=count)
    return loss + added_losses(output, labels[:, 1:], count)
