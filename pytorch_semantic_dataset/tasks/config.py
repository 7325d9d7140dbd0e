"""The options of a task."""

import os
from dataclasses import dataclass
from typing import TypedDict

from ..options import check_choice, check_integer
from ..options.checks import check_text

TASK_NAMES = ("completion", "types", "signatures", "definitions", "summaries", "search")


class TaskOptions(TypedDict, total=False):
    """The options that `load` takes beside `task`. The seed and the tokenizer are the build's."""

    sample: int | None
    per_file: int | None
    context_tokens: int


@dataclass(frozen=True)
class TaskConfig:
    """All that decides a task's rows, besides the store. `psd.task` describes the fields."""

    name: str
    sample: int | None = None
    seed: int = 42
    per_file: int | None = None
    context_tokens: int = 512
    tokenizer: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        check_choice("task", self.name, TASK_NAMES)
        check_integer("seed", self.seed, 0)
        check_integer("context_tokens", self.context_tokens, 0)
        for name, count in (("sample", self.sample), ("per_file", self.per_file)):
            if count is not None:
                check_integer(name, count, 1)
        if self.tokenizer is not None and not isinstance(self.tokenizer, os.PathLike):
            check_text("tokenizer", self.tokenizer)
