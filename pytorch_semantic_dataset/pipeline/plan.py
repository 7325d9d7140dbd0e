"""Decide which rows of which files a build makes, before any costly work."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from ..errors import SourceError
from ..options import SPLITS, Options
from ..progress import logger
from ..rows.chunk import Row
from ..rows.sample import sample_rows
from ..sources.select import Selection, split_of


@dataclass(frozen=True)
class Job:
    """One file's part in a build. Without a row cap that is all of the file."""

    path: str
    split: str
    size: int  # of the part: a measure of the work, in bytes or characters
    row_indexes: tuple[int, ...] | None = None
    spans: tuple[tuple[int, int], ...] | None = None


def plan_jobs(
    selection: Selection, options: Options, rows_of: Callable[[str], list[Row]]
) -> list[Job]:
    """The jobs in order of path."""
    row_spans = cache(lambda path: [row.span for row in rows_of(path)])
    whole = [
        Job(file.path, split_of(file.path, options.seed, options.test_size), file.size_bytes)
        for file in selection.files
    ]
    jobs = []
    for split, cap in _caps(options).items():
        own = [job for job in whole if job.split == split]
        if cap is not None:
            own = _sample(own, split, cap, options.seed, row_spans)
        elif not any(row_spans(job.path) for job in own):
            own = []
            if options.test_size != (split == "train"):  # unless the user asked for an empty split
                logger.warning(
                    "The %s split is empty: no file of this small source falls in it.", split
                )
        jobs += own
    if not jobs:
        raise SourceError("The selected files give no rows. Select more, or raise max_sequences.")
    return sorted(jobs, key=lambda job: job.path)


def _caps(options: Options) -> dict[str, int | None]:
    if options.max_sequences is None:
        return dict.fromkeys(SPLITS)
    test = round(options.max_sequences * options.test_size)
    return {"train": options.max_sequences - test, "test": test}


def _sample(
    whole: list[Job],
    split: str,
    cap: int,
    seed: int,
    row_spans: Callable[[str], list[tuple[int, int]]],
) -> list[Job]:
    chosen = sample_rows((job.path for job in whole), lambda path: len(row_spans(path)), cap, seed)
    if (count := sum(map(len, chosen.values()))) < cap:
        logger.warning("The source gives only %d of the %d %s rows asked for.", count, cap, split)
    jobs = []
    for path, indexes in chosen.items():
        spans = tuple(row_spans(path)[index] for index in indexes)
        jobs.append(
            Job(path, split, sum(end - start for start, end in spans), tuple(indexes), spans)
        )
    return jobs
