"""The command `task`, which writes a task's rows."""

import json
from typing import Annotated

import typer

import pytorch_semantic_dataset as psd

from ..files.location import locate
from ..options import SPLITS
from ..progress import announce
from ..tasks.config import TASK_NAMES, TaskConfig
from .flags import AsJson, StorePath, choices


def task(
    store: StorePath,
    name: Annotated[str, typer.Argument(help=f"One of: {', '.join(TASK_NAMES)}.")],
    output: Annotated[
        str,
        typer.Option(
            help="A new or empty folder or URL, which gets Parquet files for each split. A name that "
            "ends in .parquet is one new local file."
        ),
    ],
    split: Annotated[
        str, typer.Option(help="The split to write.", metavar=choices((*SPLITS, "all")))
    ] = "all",
    sample: Annotated[
        int | None, typer.Option(help="The most rows to take from each split.", show_default="all")
    ] = None,
    seed: Annotated[
        int, typer.Option(help="Decides which rows --sample and --per-file take.")
    ] = TaskConfig.seed,
    per_file: Annotated[
        int | None,
        typer.Option(
            help="The most rows to take from one file.",
            show_default="32 for completion and definitions, else all",
        ),
    ] = None,
    context_tokens: Annotated[
        int, typer.Option(help="The most tokens that a row's context may have.")
    ] = TaskConfig.context_tokens,
    tokenizer: Annotated[
        str | None,
        typer.Option(help="The tokenizer that counts those tokens.", show_default="the store's"),
    ] = None,
    workers: Annotated[
        int | None,
        typer.Option(
            help="The number of processes.", show_default="by the cores and the store's size"
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write the rows of a task, such as completion or type inference, as Parquet."""
    from ..tasks.output import write_rows
    from ..tasks.task_rows import TaskRows

    config = TaskConfig(name, sample, seed, per_file, context_tokens, tokenizer)
    rows, location = TaskRows(psd.Store(store), config, split, workers), locate(output)
    write_rows(rows, location)
    announce(rows.summary())
    if as_json:
        print(json.dumps({"output": str(location), "rows": rows.counts, "skipped": rows.skipped}))
    else:
        print(location)
