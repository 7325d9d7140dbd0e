"""Compare two models' tallies on the same files, with intervals from resampling those files."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from .scoring import Tally

_RESAMPLES = 2000
# With fewer files than this, the percentiles of the resamples lie too close together.
_FEW_FILES = 16
_T_DRAWS = 200_000


class Difference(TypedDict):
    """A model's value minus the baseline's, and the ends of its 95% interval. One file gives none."""

    mean: float
    low: float | None
    high: float | None


def difference(ours: Sequence[Tally], theirs: Sequence[Tally], measure: str) -> Difference | None:
    """Return the difference in a measure, or None if it was never taken. There is a tally per file.

    Files are resampled, and not names or tokens, because those of one file are far from independent.
    """
    pairs = [pair for pair in zip(ours, theirs, strict=True) if pair[0].counts[measure]]
    if not pairs:
        return None
    gains = np.array([own.sums[measure] - other.sums[measure] for own, other in pairs])
    counts = np.array([own.counts[measure] for own, _ in pairs])
    draw = np.random.default_rng(0)
    samples = (draw.integers(len(pairs), size=len(pairs)) for _ in range(_RESAMPLES))
    means = [gains[files].sum() / counts[files].sum() for files in samples]
    mean, freedom = float(gains.sum() / counts.sum()), len(pairs) - 1
    if not freedom:
        return {"mean": mean, "low": None, "high": None}
    if len(pairs) < _FEW_FILES:
        # Student's t allows for a spread that is itself uncertain.
        error = np.std(means) * np.sqrt(len(pairs) / freedom)
        reach = float(error * np.percentile(abs(draw.standard_t(freedom, _T_DRAWS)), 95))
        return {"mean": mean, "low": mean - reach, "high": mean + reach}
    low, high = np.percentile(means, [2.5, 97.5]).tolist()
    return {"mean": mean, "low": low, "high": high}
