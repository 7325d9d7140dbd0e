"""The presets, and how a user's options are laid over one."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .checks import check_choice
from .declarations import DECLARATIONS, Options
from .sources import read_source_list

MINILM = "sentence-transformers/all-MiniLM-L6-v2"

_DEFAULT = Options(
    include=("torch/**",),
    min_bytes=2**10,
    max_bytes=200 * 2**10,
    max_sequences=1540,
    analyzer="jedi",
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
    "full": Options(include=("torch/**",)),
}
# What the options of `pretokenize` are laid over.
PROBLEM_DEFAULTS = Options(analyzer="ty", alignment="causal")
_OF_A_MODEL = {
    "tokenizer": ("tokenizer_revision",),
    "embedding_model": ("embedding_revision", "embedding_dim"),
}


def resolve_options(preset: str, overrides: Mapping[str, Any]) -> Options:
    """Return a preset's options with a user's laid over them.

    Besides the fields of `Options`, the overrides may hold `sources`: one or more files whose lines
    are added to `source`. Giving either drops what the preset says about PyTorch, such as its row
    limit and its analyzer.

    Raises:
        OptionError: If the preset or an option is unknown, or a value cannot be used.
    """
    check_choice("preset", preset, PRESETS)
    options = PRESETS[preset]
    changes = _with_joined_sources(overrides)
    return (_for_another_source(options) if "source" in changes else options).changed(changes)


def changed_options(stored: Options, overrides: Mapping[str, Any]) -> Options:
    """Return a store's options with a user's laid over them. What belongs to a replaced model goes."""
    changes = _with_joined_sources(overrides)
    new = stored.changed(changes)
    for model, dependent in _OF_A_MODEL.items():
        old_name, name = getattr(stored, model), getattr(new, model)
        # A store names a model's folder by its real path.
        if old_name not in (None, name, name and os.path.realpath(os.path.expanduser(name))):
            new = new.changed({option: None for option in dependent if option not in changes})
    return new


def _with_joined_sources(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return the overrides without `sources`. What its files list is added to `source`."""
    changes = dict(overrides)
    source, list_files = changes.pop("source", None), changes.pop("sources", None)
    if list_files is None:
        return changes if source is None else changes | {"source": source}
    files = list_files if isinstance(list_files, list | tuple) else [list_files]
    listed = [one for file in files for one in read_source_list(file)]
    given = () if source in (None, [], ()) else Options().changed({"source": source}).source_list
    return changes | {"source": [*given, *listed]}


def _for_another_source(preset: Options) -> Options:
    """Return a preset without the values that are meant for its own source alone."""
    defaults = {
        name: declaration.default
        for name, declaration in DECLARATIONS.items()
        if declaration.tied_to_source
    }
    return replace(preset, **defaults)
