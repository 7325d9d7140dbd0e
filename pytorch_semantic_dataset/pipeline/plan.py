"""Decide which rows of which files a build makes, before any costly work."""

import hashlib
import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from ..digests import EMPTY_DIGEST
from ..errors import SourceError
from ..options import SPLITS, Options
from ..processes.batching import batched_by_size
from ..progress import logger
from ..rows.chunk import Row, split_rows
from ..rows.tokens import Tokenizer
from ..sources.corpus import Corpus
from ..sources.select import EMPTY, NEAR_COPY, NOT_DRAWN, SkippedFile, count_reasons, split_of

# How many tokens a plan may keep. Each takes 12 bytes.
_KEPT_TOKENS = 2**23
_RUN_LENGTH = 8


@dataclass(frozen=True, slots=True)
class Job:
    """One file's part in a build.

    A job holds no tokens, so that the plan of a large corpus fits in memory and is cheap to send to
    another machine. Only a row cap, which has to tokenize files to count their rows, passes the first
    few million tokens on, so that a modest build need not make them twice.

    Attributes:
        size: A measure of the work: the file's bytes, or the characters of its chosen rows.
        row_indexes: The rows that a row cap has chosen. None stands for all.
        rows: Those rows themselves, if the plan has kept them.
    """

    source: str
    path: str
    split: str
    size: int
    row_indexes: tuple[int, ...] | None = None
    rows: tuple[Row, ...] | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Plan:
    """What a build will do.

    Attributes:
        jobs: The work, by source and then by path.
        dropped_files: The files that were selected, but give no rows.
    """

    jobs: list[Job]
    dropped_files: list[SkippedFile]

    @property
    def dropped(self) -> dict[str, int]:
        """How many files were dropped, by reason."""
        return count_reasons(self.dropped_files)


class _RowCounter:
    """Cuts each file that it is asked about once, and keeps the rows while there is room."""

    def __init__(self, corpus: Corpus, tokenizer: Tokenizer, max_length: int) -> None:
        self._corpus, self._tokenizer, self._max_length = corpus, tokenizer, max_length
        self._sizes: dict[Job, list[int]] = {}
        self._rows: dict[Job, list[Row]] = {}
        self._token_count = 0

    def count(self, job: Job) -> int:
        """Return how many rows a whole file gives."""
        if job not in self._sizes:
            text = self._corpus.trees[job.source].layout.read(job.path)
            tokens = self._tokenizer.encode(text)
            rows = split_rows(text, tokens, self._max_length)
            self._sizes[job] = [end - start for start, end in (row.span for row in rows)]
            self._token_count += len(tokens)
            if self._token_count <= _KEPT_TOKENS:
                self._rows[job] = rows
        return len(self._sizes[job])

    def narrowed(self, job: Job, indexes: list[int]) -> Job:
        """Return the job for some rows of a file that has been counted."""
        size = sum(self._sizes[job][index] for index in indexes)
        rows = tuple(self._rows[job][index] for index in indexes) if job in self._rows else None
        return replace(job, size=size, row_indexes=tuple(indexes), rows=rows)


def plan_jobs(corpus: Corpus, options: Options, tokenizer: Tokenizer) -> Plan:
    """Give each selected file a split, drop test files that training repeats, and apply the row cap.

    Raises:
        SourceError: No row is left.
    """
    counter = _RowCounter(corpus, tokenizer, options.max_length)
    by_digest = _whole_file_jobs(corpus, options)
    near_copies = _near_copies(by_digest, corpus, options.max_similarity)
    kept = [job for digest, job in by_digest.items() if digest not in near_copies]
    jobs = []
    for split in SPLITS:
        candidates = [job for job in kept if job.split == split]
        cap = _row_cap(split, options)
        if cap is not None:
            jobs += _sample(candidates, split, cap, options.seed, counter, corpus)
        elif any(counter.count(job) for job in candidates):
            jobs += candidates
        else:
            _warn_of_empty_split(split, options)
    if not jobs:
        raise SourceError("The selected files give no rows. Select more, or raise max_sequences.")
    source_order = {name: position for position, name in enumerate(corpus.trees)}
    jobs.sort(key=lambda job: (source_order[job.source], job.path))
    return Plan(jobs, list(_dropped_files(by_digest, jobs, near_copies)))


def group_jobs(jobs: Iterable[Job], size: int) -> list[list[Job]]:
    """Return consecutive jobs in groups, each of which ends as soon as it reaches `size`."""
    return list(batched_by_size(jobs, lambda job: job.size, size))


def _whole_file_jobs(corpus: Corpus, options: Options) -> dict[str, Job]:
    """Return a job for all of each selected file, by the digest of its text."""
    jobs = {}
    for source, tree in corpus.trees.items():
        for file in corpus.files[source]:
            # A project's name has no version, so two releases of a package share a split.
            key = file.path if options.split_by == "file" else tree.project
            split = split_of(key, options.seed, options.test_size)
            jobs[file.text_digest] = Job(source, file.path, split, file.size_bytes)
    return jobs


def _near_copies(by_digest: dict[str, Job], corpus: Corpus, limit: float) -> dict[str, str]:
    """Return the digest of each test file that is more like a training file than `limit`, and that one's."""
    if limit == 1:
        return {}
    from .dedup import Text, near_copies  # datasketch is slow to import

    texts: dict[str, list[Text]] = {split: [] for split in SPLITS}
    for digest, job in by_digest.items():
        read = partial(corpus.trees[job.source].layout.read, job.path)
        texts[job.split].append(Text(digest, read))
    if not (texts["train"] and texts["test"]):
        return {}
    return near_copies(texts["train"], texts["test"], limit)


def _row_cap(split: str, options: Options) -> int | None:
    """Return a split's share of `max_sequences`, if there is a cap."""
    if options.max_sequences is None:
        return None
    test_rows = round(options.max_sequences * options.test_size)
    return test_rows if split == "test" else options.max_sequences - test_rows


def _sample(
    candidates: list[Job], split: str, cap: int, seed: int, counter: _RowCounter, corpus: Corpus
) -> list[Job]:
    """Return jobs for a seeded sample of at most `cap` rows of the candidates."""
    has_one_source = len(corpus.trees) == 1
    by_name = {
        job.path if has_one_source else f"{job.source}/{job.path}": job for job in candidates
    }
    chosen = sample_rows(by_name, lambda name: counter.count(by_name[name]), cap, seed)
    count = sum(map(len, chosen.values()))
    if count < cap:
        logger.warning("The source gives only %d of the %d %s rows asked for.", count, cap, split)
    return [counter.narrowed(by_name[name], indexes) for name, indexes in chosen.items()]


def sample_rows(
    paths: Iterable[str], count_rows: Callable[[str], int], wanted: int, seed: int
) -> dict[str, list[int]]:
    """Return the indexes of the chosen rows, by path.

    The files are visited in a seeded order. Each gives a seeded run of consecutive rows, and the visits
    go round again until there are enough. `count_rows` is called only for files that are reached.
    """
    order = sorted(paths, key=lambda path: hashlib.sha256(f"order:{seed}:{path}".encode()).digest())
    unused: dict[str, list[range]] = {}
    chosen: dict[str, list[int]] = {}
    while wanted and order:
        for path in order:
            if not wanted:
                break
            if path not in unused:
                unused[path] = [range(count_rows(path))]
            draw = random.Random(f"{seed}:{path}:{len(unused[path])}").random()
            run = _take_run(unused[path], min(_RUN_LENGTH, wanted), draw)
            chosen.setdefault(path, []).extend(run)
            wanted -= len(run)
        order = [path for path in order if any(unused.get(path, ()))]
    return {path: sorted(indexes) for path, indexes in chosen.items() if indexes}


def _take_run(unused: list[range], length: int, draw: float) -> range:
    """Cut up to `length` rows out of the longest unused range. `draw`, from 0 to 1, says where."""
    longest = max(unused, key=len)
    length = min(length, len(longest))
    offset = int(draw * (len(longest) - length + 1))
    unused.remove(longest)
    unused += [longest[:offset], longest[offset + length :]]
    return longest[offset : offset + length]


def _warn_of_empty_split(split: str, options: Options) -> None:
    share = options.test_size if split == "test" else 1 - options.test_size
    is_meant_to_be_empty = share == 0
    if not is_meant_to_be_empty:
        logger.warning(
            "The %s split is empty: no %s is left in it. Try another seed or test_size.",
            split,
            options.split_by,
        )


def _dropped_files(
    by_digest: dict[str, Job], jobs: list[Job], near_copies: dict[str, str]
) -> Iterator[SkippedFile]:
    planned = {(job.source, job.path) for job in jobs}
    for digest, job in by_digest.items():
        if digest in near_copies:
            original = by_digest[near_copies[digest]]
            yield SkippedFile(job.source, job.path, NEAR_COPY, original.source, original.path)
        elif digest == EMPTY_DIGEST:
            yield SkippedFile(job.source, job.path, EMPTY)
        elif (job.source, job.path) not in planned:
            yield SkippedFile(job.source, job.path, NOT_DRAWN)
