"""The presets, and how a user's options are laid over one."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .checks import check_choice
from .declarations import DECLARATIONS, Options
from .source_list import read_source_list

MINILM = "sentence-transformers/all-MiniLM-L6-v2"

_DEFAULT = Options(
    include=("torch/**",), min_bytes=2**10, max_bytes=200 * 2**10, max_sequences=1540
)
PRESETS = {
    "default": _DEFAULT,
    "small": replace(
        _DEFAULT,
        include=("torch/nn/**",),
        tokenizer="HuggingFaceTB/SmolLM2-135M",
        embedding_model=MINILM,
        max_sequences=80,
    ),
    "full": Options(include=("torch/**",), analyzer="auto"),
}
# What the options of `pretokenize` are laid over.
PROBLEM_DEFAULTS = Options(analyzer="ty", alignment="causal")


def resolve_options(preset: str, overrides: Mapping[str, Any]) -> Options:
    """Return a preset's options with a user's laid over them.

    Besides the fields of `Options`, the overrides may hold `sources`: a file whose lines are added
    to `source`. Giving either drops what the preset says about PyTorch, such as its row limit.

    Raises:
        OptionError: If the preset or an option is unknown, or a value cannot be used.
    """
    check_choice("preset", preset, PRESETS)
    options = PRESETS[preset]
    changes = dict(overrides)
    source = _join_sources(changes.pop("source", None), changes.pop("sources", None))
    if source is not None:
        changes["source"] = source
        options = _for_another_source(options)
    return options.changed(changes)


def _join_sources(source: object, list_file: object) -> object:
    """Return `source` followed by the sources in `list_file`, or None if neither is given."""
    if list_file is None:
        return source
    if source is None or source in ([], ()):
        return read_source_list(list_file)
    return [*Options().changed({"source": source}).source_list, *read_source_list(list_file)]


def _for_another_source(preset: Options) -> Options:
    """Return a preset without the values that are meant for its own source alone."""
    defaults = {
        name: declaration.default
        for name, declaration in DECLARATIONS.items()
        if declaration.tied_to_source
    }
    return replace(preset, **defaults)
