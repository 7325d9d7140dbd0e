"""Build options as command-line flags."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

_FLAGS: dict[str, tuple[Any, str]] = {
    "source": (list[str], "A folder, a wheel, zip or tar file, pip:NAME==VERSION, or git+URL@REF."),
    "sources": (Path, "A file with one source on each line. # begins a comment."),
    "dependencies": (bool, "Let the analyzer see the dependencies of pip: sources."),
    "include": (list[str], "Only files that match this glob give rows. Repeatable."),
    "exclude": (list[str], "Files that match this glob give no rows. Repeatable."),
    "min_bytes": (int, "Skip smaller files."),
    "max_bytes": (int, "Skip larger files."),
    "analyzer": (str, "jedi or ty."),
    "tokenizer": (str, "A Hub name or a folder."),
    "tokenizer_revision": (str, "A branch, tag or commit of the tokenizer."),
    "embedding_model": (str, "A Hub name or a folder; none leaves the vectors for later."),
    "embedding_revision": (str, "A branch, tag or commit of the embedding model."),
    "embedding_dim": (int, "Cut the vectors to this width."),
    "embedding_precision": (str, "auto, float32 or bfloat16, which is quicker on some CPUs."),
    "vector_dtype": (str, "float16 or float32."),
    "alignment": (str, "span, or causal for next-token training."),
    "description_fields": (list[str], "The parts of a description, separated by commas."),
    "max_length": (int, "The most tokens in a row."),
    "max_sequences": (int, "A cap on the rows of both splits together."),
    "test_size": (float, "The share of files in the test split."),
    "seed": (int, "Decides the splits, and the rows under a cap."),
    "split_by": (str, "file, or source to hold whole packages out."),
    "max_similarity": (
        float,
        "Drop test files that are more like a training file. 0.8 in a corpus.",
    ),
    "workers": (int, "Analysis processes. All cores by default."),
    "device": (str, "Where to embed, such as cpu or cuda:1. The best one by default."),
    "engine": (str, "local or ray."),
    "ray_address": (str, "HOST:PORT of a Ray cluster, or auto. Without it, Ray starts here."),
    "deadline": (int, "Seconds that the analysis of a file may take, per 100 KiB."),
}
ALL_OPTIONS = tuple(_FLAGS)

StorePath = Annotated[str, typer.Argument(help="The store's folder or URL.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Command = Callable[..., None]


def with_options(*names: str, underscores: bool = False) -> Callable[[Command], Command]:
    """Give a command these flags. Those that the user sets arrive in its `**options`."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**arguments: Any) -> None:
            command(**{k: v for k, v in arguments.items() if k not in names or v not in (None, [])})

        own = [p for p in inspect.signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
        flags = [_parameter(name, underscores) for name in names]
        vars(run)["__signature__"] = inspect.Signature([*own, *flags])
        return run

    return decorate


def _parameter(name: str, underscores: bool) -> inspect.Parameter:
    kind, explanation = _FLAGS[name]
    spellings = dict.fromkeys([f"--{name.replace('_', '-')}", *[f"--{name}"] * underscores])
    option = typer.Option(*spellings, help=explanation, show_default=False)
    annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )
