"""`task`: a task's rows as a `datasets.Dataset`."""

import os

import datasets
import pyarrow as pa

from ..progress import announce
from ..store.reader import Store, as_store
from .config import TaskConfig
from .task_rows import TaskRows


def task(
    store: Store | str | os.PathLike[str],
    name: str,
    split: str = "train",
    *,
    sample: int | None = None,
    seed: int = TaskConfig.seed,
    per_file: int | None = None,
    context_tokens: int = TaskConfig.context_tokens,
    tokenizer: str | os.PathLike[str] | None = None,
    workers: int | None = None,
) -> datasets.Dataset:
    """Make the rows of a task from a store. They are plain text, and need no vectors.

    Nothing in a row's prompt, context or candidates depends on the text that the task hides.

    Args:
        store: A store, or its path or URL.
        name: `completion`, `types`, `signatures`, `definitions`, `summaries` or `search`.
        split: `train`, `test` or `all`. A row is in the split of its file.
        sample: The most rows to take from each split. A larger sample holds every smaller one.
        seed: Decides which rows `sample` and `per_file` take.
        per_file: The most rows to take from one file. By default that is 32 for `completion` and
            `definitions`, and there is no limit for the others.
        context_tokens: The most tokens that a row's `context` may have. With 0 it is empty.
        tokenizer: The tokenizer that counts those tokens. By default, the store's.
        workers: The number of processes. By default, one for each core if the store is large.

    Returns:
        The rows, in memory and in the store's order. Each has `task`, `split`, `source`, `file_path`,
        `line`, `column`, `prompt` and `target`, and the columns that docs/tasks.md lists for its task.
        `info.description` counts what gave no row, by reason.

    Raises:
        OptionError: The task is unknown, or a value cannot be used.
        StoreError: The store is missing or damaged, lacks the split, or is from a release that did
            not write the `definitions` and `imports` tables.
        ModelError: The tokenizer cannot be loaded.

    Example:
        >>> row = psd.task("store", "types")[1]
        >>> print(row["prompt"])
        def __init__(self, power: <FILL> = 1.0):
            self.power = power
        >>> row["target"]
        'float'
    """
    config = TaskConfig(name, sample, seed, per_file, context_tokens, tokenizer)
    store = as_store(store)
    rows = TaskRows(store, config, split, workers)
    table = pa.concat_tables([rows.schema.empty_table(), *(table for _, table in rows.tables())])
    announce(rows.summary())
    return datasets.Dataset(
        table,
        info=datasets.DatasetInfo(description=rows.summary()),
        split=None if split == "all" else datasets.Split(split),
        # Without one, `datasets` would hash all the rows.
        fingerprint=datasets.fingerprint.generate_random_fingerprint(),
    )
