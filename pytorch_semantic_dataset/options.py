"""The options of a build, the presets, and the checks on both."""

import difflib
import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from .errors import OptionError

PYTORCH = "pip:torch==2.13.0"
QWEN_EMBEDDING = "Qwen/Qwen3-Embedding-0.6B"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"

SPLITS = ("train", "test")
ALIGNMENTS = ("span", "causal")
DESCRIPTION_FIELDS = ("name", "kind", "type", "definition", "docstring", "module", "scope")

# What can be changed without a new analysis.
EMBEDDING_OPTIONS = (
    "embedding_revision", "embedding_dim", "embedding_precision", "vector_dtype",
    "description_fields", "device",
)  # fmt: skip
PROBLEM_OPTIONS = ("analyzer", "alignment", "embedding_model", *EMBEDDING_OPTIONS, "deadline")

_CHOICES = {
    "analyzer": ("jedi", "ty"),
    "alignment": ALIGNMENTS,
    "embedding_precision": ("auto", "float32", "bfloat16"),
    "vector_dtype": ("float16", "float32"),
    "engine": ("local",),
}
_LEAST = {"min_bytes": 0, "max_bytes": 1, "max_length": 1, "deadline": 1, "seed": 0}
_LEAST_IF_GIVEN = {"embedding_dim": 1, "max_sequences": 1, "workers": 1}
_TEXTS = ("source", "tokenizer")
_TEXTS_IF_GIVEN = ("tokenizer_revision", "embedding_model", "embedding_revision", "device")
_LISTS = ("include", "exclude", "description_fields")
# These say how the work runs, not what comes of it.
_RUNTIME = ("workers", "device", "engine", "deadline")
# What a preset says about PyTorch does not apply to another source.
_TIED_TO_SOURCE = ("include", "min_bytes", "max_bytes", "max_sequences")


@dataclass(frozen=True)
class Options:
    """Every setting of a build. docs/options.md explains them."""

    source: str = PYTORCH
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    min_bytes: int = 1
    max_bytes: int = 5 * 2**20
    analyzer: str = "jedi"
    tokenizer: str = "Qwen/Qwen3-0.6B"
    tokenizer_revision: str | None = None
    embedding_model: str | None = QWEN_EMBEDDING
    embedding_revision: str | None = None
    embedding_dim: int | None = None
    embedding_precision: str = "auto"
    vector_dtype: str = "float16"
    alignment: str = "span"
    description_fields: tuple[str, ...] = DESCRIPTION_FIELDS
    max_length: int = 256
    max_sequences: int | None = None
    test_size: float = 0.2
    seed: int = 42
    workers: int | None = None
    device: str | None = None
    engine: str = "local"
    deadline: int = 600

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            check_choice(name, getattr(self, name), choices)
        for name, least in (_LEAST | _LEAST_IF_GIVEN).items():
            if name in _LEAST or getattr(self, name) is not None:
                check_integer(name, getattr(self, name), least)
        for name in _TEXTS + _TEXTS_IF_GIVEN:
            value = getattr(self, name)
            if (name in _TEXTS or value is not None) and not (isinstance(value, str) and value):
                raise OptionError(f"{name} must be a non-empty string, not {value!r}.")
        for field in self.description_fields:
            check_choice("description_fields", field, DESCRIPTION_FIELDS)
        if not self.description_fields:
            raise OptionError(f"description_fields needs one of: {', '.join(DESCRIPTION_FIELDS)}.")
        if not (isinstance(self.test_size, int | float) and 0 <= self.test_size <= 1):
            raise OptionError(f"test_size must be a share from 0 to 1, not {self.test_size!r}.")
        if self.min_bytes > self.max_bytes:
            raise OptionError(
                f"min_bytes ({self.min_bytes}) must not be above max_bytes ({self.max_bytes})."
            )

    @property
    def worker_count(self) -> int:
        return self.workers or usable_cores()

    def shaping_data(self) -> dict[str, Any]:
        """The options that decide the result, which caches and manifests record."""
        return {name: value for name, value in asdict(self).items() if name not in _RUNTIME}

    def changed(self, changes: Mapping[str, Any]) -> "Options":
        known = [field.name for field in fields(self)]
        for name in changes:
            if name not in known:
                raise OptionError(f"There is no option {name!r}. {_suggest(name, known)}")
        return replace(self, **{name: _normalise(name, value) for name, value in changes.items()})


def resolve_options(preset: str, overrides: Mapping[str, Any]) -> Options:
    check_choice("preset", preset, PRESETS)
    options = PRESETS[preset]
    if overrides.get("source") is None:
        overrides = {name: value for name, value in overrides.items() if name != "source"}
    else:
        options = replace(options, **{name: getattr(Options, name) for name in _TIED_TO_SOURCE})
    return options.changed(overrides)


def check_choice(name: str, value: object, choices: Iterable[str]) -> None:
    choices = list(choices)
    if value not in choices:
        raise OptionError(f"{name} cannot be {value!r}. {_suggest(str(value), choices)}")


def check_integer(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise OptionError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _suggest(wrong: str, choices: list[str]) -> str:
    near = difflib.get_close_matches(wrong, choices, n=1)
    hint = f"Did you mean {near[0]!r}? " if near else ""
    return f"{hint}Choose from: {', '.join(choices)}."


def _normalise(name: str, value: Any) -> Any:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if name == "embedding_model" and isinstance(value, str) and value.lower() == "none":
        return None
    if name not in _LISTS:
        return value
    items = [value] if isinstance(value, str) else value or []
    if not isinstance(items, list | tuple | set) or not all(isinstance(i, str) for i in items):
        raise OptionError(f"{name} must be a string or a list of strings, not {value!r}.")
    if name != "description_fields":
        return tuple(items)
    given = {field.strip() for item in items for field in item.split(",")}
    return (*(f for f in DESCRIPTION_FIELDS if f in given), *sorted(given - {*DESCRIPTION_FIELDS}))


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
    "full": Options(include=("torch/**",), analyzer="ty"),
}
