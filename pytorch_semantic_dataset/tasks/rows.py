"""Run a task over a store: choose among its places, and make their rows."""

import heapq
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any

import pyarrow as pa
import xxhash

from ..batching import batched
from ..garbage import collecting_seldom
from ..options import SPLITS, check_choice
from ..progress import counted, logger, progress_bar
from ..rows.tokens import Tokenizer
from ..store.reader import Store
from ..store.schemas import CODE_TABLES
from .completion import Completion
from .config import TaskConfig
from .context import ContextWriter
from .definitions import Definitions
from .documented import Search, Summaries
from .places import Place, Task
from .signatures import Signatures
from .stored_code import StoredFile, stored_sources
from .types import Types

TASKS: dict[str, type[Task]] = {
    "completion": Completion,
    "types": Types,
    "signatures": Signatures,
    "definitions": Definitions,
    "summaries": Summaries,
    "search": Search,
}

_COMMON_COLUMNS = {
    "task": pa.string(), "split": pa.string(), "source": pa.string(), "file_path": pa.string(),
    "line": pa.int32(), "column": pa.int32(), "prompt": pa.string(), "target": pa.string(),
}  # fmt: skip
# The rows of one file can be larger than an Arrow column, since each may hold the whole file.
_ROWS_PER_TABLE = 64
_CACHED_TOKEN_COUNTS = 2**18


def task_schema(name: str) -> pa.Schema:
    """Return the columns of a task's rows."""
    return pa.schema(_COMMON_COLUMNS | dict(TASKS[name].columns))


class TaskRows:
    """The rows of one task in some splits of a store. Making one only checks the arguments.

    Args:
        store: The store.
        config: The task and its options.
        split: "train", "test", or "all" for every split that the store has.

    Attributes:
        splits: The splits whose rows are made.
        schema: The columns of the rows.
        counts: How many rows `tables` has given, by split.
        skipped: How many definitions or uses have given no row, by reason.
    """

    def __init__(self, store: Store, config: TaskConfig, split: str) -> None:
        check_choice("split", split, (*SPLITS, "all"))
        for table in CODE_TABLES:
            store.require_table(table)
        self._store, self._config, self._task = store, config, TASKS[config.name]
        self.splits: Sequence[str] = (
            store.splits if split == "all" else [store.require_split(split)]
        )
        self.schema = task_schema(config.name)
        self.counts = dict.fromkeys(self.splits, 0)
        self.skipped: Counter[str] = Counter()

    def tables(self) -> Iterator[tuple[str, pa.Table]]:
        """Yield the rows in the store's order, a few at a time, each table after its split."""
        if self._store.manifest.options["max_sequences"] is not None:
            logger.warning(
                "The store was built with max_sequences, so rows and contexts come only from the code "
                "that it holds. For the whole source, build it without that limit."
            )
        with collecting_seldom():
            highest_rank = self._highest_sampled_ranks()
            for source, file, places in self._places("Making rows", self.skipped):
                kept = [
                    place
                    for place in places
                    if self._rank("sample", source, file, place) <= highest_rank[file.split]
                ]
                self.skipped.update({"not sampled": len(places) - len(kept)})
                self.counts[file.split] += len(kept)
                for batch in batched(kept, _ROWS_PER_TABLE):
                    rows = [self._row(source, file, place) for place in batch]
                    yield file.split, pa.Table.from_pylist(rows, self.schema)
        self.skipped = +self.skipped

    def summary(self) -> str:
        """Say how many rows there are, and why there are no more."""
        rows = " and ".join(counted(count, f"{split} row") for split, count in self.counts.items())
        reasons = ", ".join(f"{reason} {count:,}" for reason, count in self.skipped.most_common())
        return f"{self._config.name}: {rows}." + (f" Gave no row: {reasons}." if reasons else "")

    def _places(
        self, action: str, skipped: Counter[str]
    ) -> Iterator[tuple[str, StoredFile, list[Place]]]:
        """Yield each file of the splits after its source's name, with its places up to the limit."""
        with progress_bar(action, self._store.stats["files"], " files") as bar:
            for source in stored_sources(self._store, self._task.reads):
                contexts = ContextWriter(source, self._config.context_tokens, self._count_tokens)
                task = self._task(source, contexts)
                for file in source.files.values():
                    if file.split in self.splits:
                        found = list(task.places(file))
                        places = [place for place in found if isinstance(place, Place)]
                        kept = self._within_limit(source.name, file, places)
                        skipped.update(reason for reason in found if isinstance(reason, str))
                        skipped["past the limit for a file"] += len(places) - len(kept)
                        yield source.name, file, kept
                    bar.update()

    def _within_limit(self, source: str, file: StoredFile, places: list[Place]) -> list[Place]:
        limit = self._config.per_file or self._task.per_file
        if limit and len(places) > limit:
            places = heapq.nsmallest(limit, places, lambda it: self._rank("file", source, file, it))
        return sorted(places, key=lambda place: (place.line, place.column))

    def _highest_sampled_ranks(self) -> dict[str, float]:
        """Return the rank up to which places are in the sample, by split."""
        highest: dict[str, float] = defaultdict(lambda: float("inf"))
        if sample := self._config.sample:
            lowest: dict[str, list[int]] = defaultdict(list)
            for source, file, places in self._places("Sampling", Counter()):
                ranks = lowest[file.split]
                ranks += [self._rank("sample", source, file, place) for place in places]
                if len(ranks) > 2 * sample:
                    ranks[:] = heapq.nsmallest(sample, ranks)
            for split, ranks in lowest.items():
                highest[split] = max(heapq.nsmallest(sample, ranks), default=0)
        return highest

    def _rank(self, purpose: str, source: str, file: StoredFile, place: Place) -> int:
        """Return a place's seeded random number. It does not depend on any other place."""
        key = f"{purpose}:{self._config.seed}:{source}:{file.path}:{place.line}:{place.column}"
        return xxhash.xxh3_64_intdigest(key.encode())

    def _row(self, source: str, file: StoredFile, place: Place) -> dict[str, Any]:
        return {
            "task": self._config.name,
            "split": file.split,
            "source": source,
            "file_path": file.path,
            "line": place.line,
            "column": place.column,
            **place.make_row(),
        }

    @cached_property
    def _count_tokens(self) -> Callable[[str], int]:
        # The tokenizer is loaded by the first context, so that tasks without one need none.
        @lru_cache(_CACHED_TOKEN_COUNTS)
        def count(text: str) -> int:
            return len(self._tokenizer.encode_ids([text])[0])

        return count

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        remedy = "name another with `tokenizer`, which only measures the context"
        if self._config.tokenizer is not None:
            return Tokenizer(os.fspath(self._config.tokenizer), remedy=remedy)
        options = self._store.manifest.options
        return Tokenizer(options["tokenizer"], options["tokenizer_revision"], remedy)
