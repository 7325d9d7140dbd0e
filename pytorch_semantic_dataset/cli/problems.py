"""The command for programming problems."""

import json
from typing import Annotated, Any

import typer

import pytorch_semantic_dataset as psd

from ..options import PROBLEM_OPTIONS
from .flags import AsJson, with_options


def _both(name: str, explanation: str) -> Any:
    return typer.Option(f"--{name}", f"--{name.replace('_', '-')}", help=explanation)


@with_options(*PROBLEM_OPTIONS, underscores=True)
def pretokenize(
    tokenizer_dir: Annotated[
        str, _both("tokenizer_dir", "A Hub name or a folder.")
    ] = "bigcode/starcoder",
    data_path: Annotated[
        str | None, _both("data_path", "The problems. BAAI/TACO by default.")
    ] = None,
    cache_dir: Annotated[str, _both("cache_dir", "The folder that the output goes in.")] = ".",
    dataset_name: Annotated[
        str, _both("dataset_name", "The output's name.")
    ] = "starcoder_tokenized",
    num_workers: Annotated[int | None, _both("num_workers", "All cores by default.")] = None,
    max_length: Annotated[int, _both("max_length", "The most tokens in a row.")] = 2048,
    semantic: Annotated[
        bool, typer.Option("--semantic", help="Give solutions a semantic stream.")
    ] = False,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Tokenize TACO or APPS problems: one row for each solution."""
    summary = psd.pretokenize(
        tokenizer_dir, data_path, cache_dir, dataset_name, num_workers,
        max_length=max_length, semantic=semantic, **options,
    )  # fmt: skip
    print(json.dumps(summary) if as_json else summary["path"])


COMMANDS = (pretokenize,)
