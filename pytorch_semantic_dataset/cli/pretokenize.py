"""The command `pretokenize`, for programming problems."""

import json
from typing import Annotated, Any

import typer

import pytorch_semantic_dataset as psd

from ..options import PROBLEM_DEFAULTS, PROBLEM_OPTIONS
from .flags import AsJson, show_value, with_option_flags


def _flag(name: str, explanation: str, show_default: str | bool = True) -> Any:
    """Return a flag that may be written with dashes or with underscores."""
    spellings = f"--{name.replace('_', '-')}", f"--{name}"
    return typer.Option(*spellings, help=explanation, show_default=show_default)


def _problem_default(name: str) -> str:
    return show_value(name, PROBLEM_DEFAULTS)


@with_option_flags(PROBLEM_OPTIONS, _problem_default, underscores=True)
def pretokenize(
    tokenizer_dir: Annotated[
        str, _flag("tokenizer_dir", "The tokenizer, as a Hub name or a folder.")
    ] = "bigcode/starcoder",
    data_path: Annotated[
        str | None, _flag("data_path", "A file, folder, glob or URL of problems.", "BAAI/TACO")
    ] = None,
    cache_dir: Annotated[str, _flag("cache_dir", "The folder that the output goes in.")] = ".",
    dataset_name: Annotated[
        str, _flag("dataset_name", "The name of the output's own folder.")
    ] = "starcoder_tokenized",
    num_workers: Annotated[
        int | None, _flag("num_workers", "The number of workers.", "one for each core")
    ] = None,
    max_length: Annotated[int, _flag("max_length", "The most tokens in a row.")] = 2048,
    semantic: Annotated[
        bool,
        typer.Option(
            "--semantic",
            help="Give the solutions a semantic stream. The flags under the headings below need this.",
        ),
    ] = False,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Tokenize TACO or APPS problems, with one row for each solution."""
    summary = psd.pretokenize(
        tokenizer_dir, data_path, cache_dir, dataset_name, num_workers,
        max_length=max_length, semantic=semantic, **options,
    )  # fmt: skip
    print(json.dumps(summary) if as_json else summary["path"])
