"""Decide which rows of which files a build makes, before any costly work."""

import hashlib
import random
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING

from ..cache.spilled import Chained, SpilledDict
from ..digests import EMPTY_DIGEST
from ..errors import SourceError
from ..options import SPLITS, Options
from ..processes.batching import batched_by_size
from ..progress import logger
from ..rows.chunk import Row, split_rows
from ..rows.tokens import Tokenizer
from ..sources.corpus import Corpus
from ..sources.select import EMPTY, NEAR_COPY, NOT_DRAWN, SkippedFile, count_reasons, split_of

if TYPE_CHECKING:
    from .dedup import Text

# How many tokens a plan may keep. Each takes 12 bytes.
_KEPT_TOKENS = 2**23
_RUN_LENGTH = 8


@dataclass(frozen=True, slots=True)
class Job:
    """One file's part in a build.

    A job holds no tokens, so that the plan of a large corpus is small and is cheap to send to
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
        by_source: The jobs of each source that has any, by path. Without a row cap they are spilled.
        drops: The files that were selected but give no rows, for each source that has any.
        size: The sum of the jobs' sizes.
    """

    by_source: Mapping[str, list[Job]]
    drops: Mapping[str, list[SkippedFile]]
    size: int

    @property
    def jobs(self) -> Collection[Job]:
        """The work, by source and then by path."""
        return Chained(self.by_source)

    @property
    def dropped(self) -> dict[str, int]:
        """How many files were dropped, by reason."""
        return count_reasons(Chained(self.drops))

    def paths_of(self, source: str) -> list[str]:
        """Return the paths of all the files of a source that give rows."""
        return [job.path for job in self.by_source[source]]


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

    def candidates(split: str) -> Iterator[Job]:
        in_split = ((digest, job) for digest, job in by_digest.items() if job.split == split)
        return (job for digest, job in in_split if digest not in near_copies)

    whole_splits, drawn = set(), dict[tuple[str, str], Job]()
    for split in SPLITS:
        cap = _row_cap(split, options)
        if cap is not None:
            sample = _sample(candidates(split), split, cap, options.seed, counter, corpus)
            drawn |= {(job.source, job.path): job for job in sample}
        elif any(map(counter.count, candidates(split))):
            whole_splits.add(split)
        else:
            _warn_of_empty_split(split, options)

    # The cap bounds the drawn jobs, and their rows would be slow to unpickle again and again.
    by_source: dict[str, list[Job]] | SpilledDict[list[Job]] = {} if drawn else SpilledDict()
    drops, size = SpilledDict[list[SkippedFile]](), 0
    for source, group in groupby(by_digest.items(), lambda item: item[1].source):
        jobs, dropped = [], []
        for digest, whole in group:
            if digest in near_copies:
                first = by_digest[near_copies[digest]]
                dropped.append(SkippedFile(source, whole.path, NEAR_COPY, first.source, first.path))
                continue
            job = whole if whole.split in whole_splits else drawn.get((source, whole.path))
            if job:
                jobs.append(job)
                size += job.size
            if digest == EMPTY_DIGEST or not job:
                reason = EMPTY if digest == EMPTY_DIGEST else NOT_DRAWN
                dropped.append(SkippedFile(source, whole.path, reason))
        if jobs:
            by_source[source] = jobs
        if dropped:
            drops[source] = dropped
    if not by_source:
        raise SourceError("The selected files give no rows. Select more, or raise max_sequences.")
    return Plan(by_source, drops, size)


def group_jobs(jobs: Iterable[Job], size: int) -> Iterator[list[Job]]:
    """Yield consecutive jobs in groups, each of which ends as soon as it reaches `size`."""
    return batched_by_size(jobs, lambda job: job.size, size)


def _whole_file_jobs(corpus: Corpus, options: Options) -> Mapping[str, Job]:
    """Return a job for all of each selected file, by the digest of its text, in the plan's order."""
    jobs = SpilledDict[Job]()
    for source, tree in corpus.trees.items():
        for file in corpus.files[source]:
            # A project's name has no version, so two releases of a package share a split.
            key = file.path if options.split_by == "file" else tree.project
            split = split_of(key, options.seed, options.test_size)
            jobs[file.text_digest] = Job(source, file.path, split, file.size_bytes)
    return jobs


@dataclass(frozen=True)
class _TextsOfSplit:
    """The texts of one split's files, which can be gone through more than once."""

    by_digest: Mapping[str, Job]
    corpus: Corpus
    split: str

    def __iter__(self) -> Iterator["Text"]:
        from .dedup import Text

        for digest, job in self.by_digest.items():
            if job.split == self.split:
                yield Text(digest, partial(self._read, job))

    def _read(self, job: Job) -> str:
        return self.corpus.trees[job.source].layout.read(job.path)


def _near_copies(by_digest: Mapping[str, Job], corpus: Corpus, limit: float) -> dict[str, str]:
    """Return the digest of each test file that is more like a training file than `limit`, and that one's."""
    if limit == 1:
        return {}
    from .dedup import near_copies  # datasketch is slow to import

    train, test = (_TextsOfSplit(by_digest, corpus, split) for split in ("train", "test"))
    return near_copies(train, test, limit) if any(train) and any(test) else {}


def _row_cap(split: str, options: Options) -> int | None:
    """Return a split's share of `max_sequences`, if there is a cap."""
    if options.max_sequences is None:
        return None
    test_rows = round(options.max_sequences * options.test_size)
    return test_rows if split == "test" else options.max_sequences - test_rows


def _sample(
    candidates: Iterable[Job], split: str, cap: int, seed: int, counter: _RowCounter, corpus: Corpus
) -> list[Job]:
    """Return jobs for a seeded sample of at most `cap` rows of the candidates."""
    has_one_source = len(corpus.trees) == 1
    by_name = SpilledDict[Job]()
    for job in candidates:
        by_name[job.path if has_one_source else f"{job.source}/{job.path}"] = job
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
    by_draw = SpilledDict[str]()
    for path in paths:
        by_draw[hashlib.sha256(f"order:{seed}:{path}".encode()).hexdigest()] = path
    order: Iterable[str] = by_draw.values_by_key()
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
        order = [path for path, runs in unused.items() if any(runs)]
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
