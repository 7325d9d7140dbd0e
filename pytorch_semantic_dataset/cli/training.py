"""The commands that train and use a model."""

import json
from pathlib import Path
from typing import Annotated

import typer

import pytorch_semantic_dataset as psd

from ..errors import OptionError
from .flags import AsJson, StorePath

ModelPath = Annotated[Path, typer.Argument(help="The output folder of `train`.")]
ContextLength = Annotated[int, typer.Option(help="How many tokens the model sees at once.")]
Device = Annotated[str | None, typer.Option(help="Such as cpu or cuda:1. The best one by default.")]


def train(
    store: StorePath,
    base_model: Annotated[
        str, typer.Option(help="A causal language model: a Hub name or a folder.")
    ],
    output: Annotated[str, typer.Option(help="Where the model and its checkpoints go.")],
    alignment: Annotated[str, typer.Option(help="causal, or span, which leaks.")] = "causal",
    context_length: ContextLength = 512,
    steps: Annotated[int | None, typer.Option(help="One epoch by default.")] = None,
    batch_size: Annotated[int, typer.Option(help="Windows in a step, on each device.")] = 4,
    learning_rate: Annotated[
        float | None, typer.Option(help="1e-4, or 1e-3 if the base is frozen.")
    ] = None,
    freeze_base: Annotated[
        bool, typer.Option("--freeze-base", help="Train only the fusion.")
    ] = False,
    seed: int = 42,
) -> None:
    """Fine-tune a model on a store, or carry on with a run that was stopped."""
    psd.train(
        store, base_model, output, alignment=alignment, context_length=context_length, steps=steps,
        batch_size=batch_size, learning_rate=learning_rate, freeze_base=freeze_base, seed=seed,
    )  # fmt: skip
    print(output)


def evaluate(
    model: ModelPath,
    store: StorePath,
    split: str = "test",
    context_length: ContextLength = 512,
    max_files: Annotated[int | None, typer.Option(min=1, help="Stop after this many.")] = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Measure losses, and exact match of names after a dot, on held-out files."""
    result = psd.evaluate(
        model, store, split=split, context_length=context_length, max_files=max_files, device=device
    )
    lines = (f"{key:20}{round(v, 4) if isinstance(v, float) else v}" for key, v in result.items())
    print(json.dumps(result) if as_json else "\n".join(lines))


def complete(
    model: ModelPath,
    position: Annotated[
        str, typer.Argument(help="FILE:LINE:COLUMN. Lines count from 1, columns from 0.")
    ],
    source: Annotated[
        Path | None, typer.Option(help="The project's folder. By default, the file's package.")
    ] = None,
    max_new_tokens: int = 32,
    context_length: ContextLength = 512,
    constrain: Annotated[
        bool,
        typer.Option("--constrain", help="After a dot, write only names that the analyzer offers."),
    ] = False,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Continue a file at a position."""
    file, *numbers = position.rsplit(":", 2)
    if len(numbers) != 2 or not all(map(str.isdecimal, numbers)):
        raise OptionError(f"Cannot read the position {position!r}. Write FILE:LINE:COLUMN.")
    text = psd.complete(
        model, file, int(numbers[0]), int(numbers[1]), source=source, max_new_tokens=max_new_tokens,
        context_length=context_length, constrain=constrain, device=device,
    )  # fmt: skip
    print(json.dumps({"completion": text}) if as_json else text)


COMMANDS = (train, evaluate, complete)
