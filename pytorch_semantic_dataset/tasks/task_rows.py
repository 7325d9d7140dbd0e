"""Run a task over a store: draw its sample, gather its rows from the workers, and count them."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa

from ..options import SPLITS, check_choice, check_integer, usable_cores
from ..progress import counted, logger, progress_bar
from ..store.reader import Store
from ..store.schemas import CODE_TABLES
from .config import TaskConfig
from .row_maker import RowMaker, task_schema
from .workers import in_workers

# Each worker reads the modules that its files import, so a small store gains nothing from them.
_TOKENS_PER_WORKER = 1_000_000
_MOST_WORKERS = 8


class TaskRows:
    """The rows of one task in some splits of a store. Making one only checks the arguments.

    Args:
        store: The store.
        config: The task and its options.
        split: "train", "test", or "all" for every split that the store has.
        workers: The number of processes, or None to go by the cores and the store's size.

    Attributes:
        splits: The splits whose rows are made.
        schema: The columns of the rows.
        counts: How many rows `tables` has given, by split.
        skipped: How many definitions or uses have given no row, by reason.
    """

    def __init__(self, store: Store, config: TaskConfig, split: str, workers: int | None) -> None:
        check_choice("split", split, (*SPLITS, "all"))
        if workers is not None:
            check_integer("workers", workers, 1)
        for table in CODE_TABLES:
            store.require_table(table)
        self._store, self._config = store, config
        self._workers = workers or min(
            usable_cores(), _MOST_WORKERS, max(store.stats["tokens"] // _TOKENS_PER_WORKER, 1)
        )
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
        maker, sample = RowMaker(self._store, self._config, self.splits), self._config.sample
        highest_ranks = self._highest_sampled_ranks(maker, sample) if sample else None
        with progress_bar("Making rows", self._store.stats["files"], " files") as bar:
            for result in in_workers(partial(maker.rows, highest_ranks), self._workers):
                if isinstance(result, Counter):
                    self.skipped += result
                    bar.update()
                else:
                    split, table = result
                    self.counts[split] += len(table)
                    yield result

    def summary(self) -> str:
        """Say how many rows there are, and why there are no more."""
        rows = " and ".join(counted(count, f"{split} row") for split, count in self.counts.items())
        reasons = ", ".join(f"{reason} {count:,}" for reason, count in self.skipped.most_common())
        return f"{self._config.name}: {rows}." + (f" Gave no row: {reasons}." if reasons else "")

    def _highest_sampled_ranks(self, maker: RowMaker, sample: int) -> dict[str, int]:
        """Return the rank up to which places are in the sample, by split."""
        lowest: dict[str, list[int]] = {split: [] for split in SPLITS}
        with progress_bar("Sampling", self._store.stats["files"], " files") as bar:
            for split, ranks in in_workers(maker.ranks, self._workers):
                lowest[split] += ranks
                if len(lowest[split]) > 2 * sample:
                    lowest[split] = heapq.nsmallest(sample, lowest[split])
                bar.update()
        return {split: max(heapq.nsmallest(sample, lowest[split]), default=0) for split in SPLITS}
