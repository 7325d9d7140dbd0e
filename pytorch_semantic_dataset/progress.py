"""Everything that is said to the user while work goes on. All of it goes to standard error."""

import logging
import sys
from typing import Any

from tqdm.auto import tqdm

logger = logging.getLogger("pytorch_semantic_dataset")


def progress_bar(action: str, total: int | None, unit: str) -> "tqdm[Any]":
    # A log file gets a line now and then; a terminal gets a live bar.
    interval = 0.2 if sys.stderr.isatty() else 15
    return tqdm(
        desc=action, total=total, unit=unit, unit_scale=True, smoothing=0.02,
        mininterval=interval, maxinterval=60, delay=1, leave=False,
    )  # fmt: skip


def report(message: str) -> None:
    tqdm.write(message, file=sys.stderr)
