"""The commands that make and check data."""

import sys
from typing import Annotated, Any

import orjson
import typer

import pytorch_semantic_dataset as psd

from ..options import EMBEDDING_OPTIONS, ENGINE_OPTIONS
from ..progress import logger
from .flags import ALL_OPTIONS, StorePath, with_options


@with_options(*ALL_OPTIONS)
def build(
    store: StorePath,
    preset: Annotated[str, typer.Option(help="default, small or full.")] = "default",
    **options: Any,
) -> None:
    """Build a store, or carry on with one whose build was stopped."""
    if sources := options.get("source"):
        options["source"] = sources[-1]  # as with any flag, a later one overrides an earlier
        if len(set(sources)) > 1:
            logger.warning("Only the last --source is used. List several in a file, for --sources.")
    print(psd.build(store, preset, **options).path)


@with_options(*EMBEDDING_OPTIONS, *ENGINE_OPTIONS)
def embed(
    store: StorePath,
    embedding_model: Annotated[str, typer.Option(help="A Hub name or a folder.")],
    **options: Any,
) -> None:
    """Add or replace a store's vectors, with no new analysis."""
    print(psd.embed(store, embedding_model, **options).path)


@with_options(
    "sources",
    "dependencies",
    "include",
    "exclude",
    "min_bytes",
    "max_bytes",
    "analyzer",
    "description_fields",
    "workers",
    "deadline",
)
def analyze(
    source: Annotated[
        list[str] | None, typer.Argument(help="Folders, files, archives, pip: or git+ sources.")
    ] = None,
    **options: Any,
) -> None:
    """Print a JSON line for each identifier in a source."""
    for record in psd.analyze(source or [], **options):
        sys.stdout.buffer.write(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE))
    sys.stdout.buffer.flush()


def verify(
    store: StorePath,
    regenerate: Annotated[
        bool, typer.Option("--regenerate", help="Build again and compare.")
    ] = False,
) -> None:
    """Check a store's files against its manifest."""
    psd.verify(store, regenerate=regenerate)
    print(
        f"{psd.Store(store).path} is whole"
        + (", and equal to a fresh build." if regenerate else ".")
    )


def export(
    store: StorePath,
    out: Annotated[str, typer.Argument(help="A new or empty folder, or a URL.")],
    alignment: Annotated[str, typer.Option(help="span or causal.")] = "span",
) -> None:
    """Write a store as dense Parquet, with a vector for each token."""
    print(psd.export(store, out, alignment))


COMMANDS = (build, embed, analyze, verify, export)
