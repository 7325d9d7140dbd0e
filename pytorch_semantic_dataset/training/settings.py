"""The settings of a training run, and the `TrainingArguments` that they come to."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from transformers import TrainingArguments
from transformers.integrations.integration_utils import get_reporting_integration_callbacks

from ..embedding.devices import choose_device, has_bfloat16
from ..errors import OptionError, first_line
from ..options import NONE, TRAINING_ALIGNMENTS, TRAINING_PRECISIONS, check_choice, check_integer

# How many times in a run a checkpoint is saved and the loss is shown.
_SAVES = 10


@dataclass(frozen=True)
class Settings:
    """What defines a run, beside its data. `train` says what each means."""

    base_model: str
    alignment: str
    context_length: int
    steps: int | None
    batch_size: int
    learning_rate: float
    freeze_base: bool
    seed: int
    lora: int | None
    gradient_accumulation: int
    precision: str
    save_base: bool

    def __post_init__(self) -> None:
        check_choice("alignment", self.alignment, TRAINING_ALIGNMENTS)
        check_choice("precision", self.precision, TRAINING_PRECISIONS)
        check_integer("batch_size", self.batch_size, 1)
        check_integer("gradient_accumulation", self.gradient_accumulation, 1)
        for name in ("steps", "lora"):
            if getattr(self, name) is not None:
                check_integer(name, getattr(self, name), 1)
        if not self.learning_rate > 0:
            raise OptionError(f"learning_rate must be above 0, not {self.learning_rate}.")
        if self.freeze_base and self.lora:
            raise OptionError(
                "freeze_base would freeze the adapters of lora too. Give one of them."
            )
        if self.freeze_base and self.alignment == NONE:
            raise OptionError(
                "With freeze_base and no stream there is nothing to train. Evaluate the base itself."
            )
        if self.freeze_base and self.alignment == "span":
            raise OptionError(
                "Span vectors are only targets, so with freeze_base the model's predictions could not "
                "change. Give lora in its place, or train on the causal alignment."
            )
        if not self.save_base and not self.keeps_base:
            raise OptionError("The base can be left out only with freeze_base or lora.")

    @property
    def keeps_base(self) -> bool:
        """Whether training leaves the base's own weights as they are."""
        return self.freeze_base or self.lora is not None


def training_arguments(
    folder: Path, settings: Settings, eval_steps: int | None, report_to: str | Sequence[str]
) -> TrainingArguments:
    """Return Trainer's arguments, or raise an `OptionError` if this machine cannot follow them."""
    device, precision = choose_device(None), settings.precision
    if precision == "float16" and device.type == "cpu":
        raise OptionError("precision float16 needs a GPU. Use float32 or bfloat16.")
    return TrainingArguments(
        str(folder),
        max_steps=settings.steps or -1,
        num_train_epochs=1,
        per_device_train_batch_size=settings.batch_size,
        per_device_eval_batch_size=settings.batch_size,
        gradient_accumulation_steps=settings.gradient_accumulation,
        learning_rate=settings.learning_rate,
        # Trainer takes a number below 1 for a share of all steps.
        warmup_steps=0.05,
        save_steps=1 / _SAVES,
        logging_steps=1 / _SAVES,
        eval_strategy="steps" if eval_steps else "no",
        eval_steps=eval_steps,
        prediction_loss_only=True,
        # The windows are shuffled already, in an order that is quick to read.
        train_sampling_strategy="sequential",
        bf16=precision == "bfloat16" or (precision == "auto" and has_bfloat16(device)),
        fp16=precision == "float16",
        dataloader_pin_memory=torch.cuda.is_available(),
        # Without this, the processes of torchrun do not find each other on a CPU.
        use_cpu=device.type == "cpu",
        seed=settings.seed,
        report_to=_trackers(report_to) or "none",
        disable_tqdm=True,
    )


def _trackers(report_to: str | Sequence[str]) -> list[str]:
    """Return the names of the experiment trackers, each of which is known and installed."""
    given = report_to.split(",") if isinstance(report_to, str) else report_to
    names = [name.strip() for name in given if name != "none"]
    try:
        for callback in get_reporting_integration_callbacks(names):
            callback()
    except (ValueError, RuntimeError, ImportError) as error:
        raise OptionError(f"report_to cannot be {report_to!r}: {first_line(error)}") from error
    return names
