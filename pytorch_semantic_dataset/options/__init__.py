"""The options of a build: their declarations, their checks, the presets and the keyword types."""

from .checks import check_choice, check_integer
from .declarations import (
    ALIGNMENTS,
    DECLARATIONS,
    DESCRIPTION_FIELDS,
    PYTORCH,
    QWEN_EMBEDDING,
    SPLITS,
    Alignment,
    AnalyzerName,
    Options,
    Topic,
    usable_cores,
)
from .keywords import (
    EMBEDDING_OPTIONS,
    ENGINE_OPTIONS,
    PROBLEM_OPTIONS,
    AnalyzeOptions,
    BuildOptions,
    EmbedOptions,
    ProblemOptions,
    Source,
)
from .presets import MINILM, PRESETS, PROBLEM_DEFAULTS, resolve_options
from .row_sources import DATASET, ROWS, DatasetSource, column_names, holds_rows

__all__ = [
    "ALIGNMENTS",
    "DATASET",
    "DECLARATIONS",
    "DESCRIPTION_FIELDS",
    "EMBEDDING_OPTIONS",
    "ENGINE_OPTIONS",
    "MINILM",
    "PRESETS",
    "PROBLEM_DEFAULTS",
    "PROBLEM_OPTIONS",
    "PYTORCH",
    "QWEN_EMBEDDING",
    "ROWS",
    "SPLITS",
    "Alignment",
    "AnalyzeOptions",
    "AnalyzerName",
    "BuildOptions",
    "DatasetSource",
    "EmbedOptions",
    "Options",
    "ProblemOptions",
    "Source",
    "Topic",
    "check_choice",
    "check_integer",
    "column_names",
    "holds_rows",
    "resolve_options",
    "usable_cores",
]
