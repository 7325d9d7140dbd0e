"""Random shards, and the windows that they must give."""

import random
from itertools import islice

import pyarrow as pa
import pyarrow.parquet as pq
import torch


def plain(windows):
    """Return windows with lists in place of tensors, so that `==` compares them."""
    return [{name: values.tolist() for name, values in window.items()} for window in windows]


def inputs(batches):
    """Return the input ids of each window, whether the windows come in batches or singly."""
    return [row for batch in batches for row in torch.atleast_2d(batch["input_ids"]).tolist()]


def write_shards(folder, seed, count=3, rows=12):
    """Write random shards in which every token is different, so a window that repeats or is lost shows."""
    draw, counter, paths = random.Random(seed), iter(range(1, 10**6)), []
    for number in range(count):
        tokens = [list(islice(counter, draw.choice([0, 1, 2, 5, 9, 30]))) for _ in range(rows)]
        splits = ["train", *draw.choices(["train", "train", "test", None], k=rows - 1)]
        tokens[0] += islice(counter, 2)
        column = pa.array(tokens, draw.choice([pa.list_(pa.uint16()), pa.large_list(pa.int64())]))
        table = pa.table({draw.choice(["tokens", "input_ids"]): column, "split": splits})
        paths.append(folder / f"shard-{number}.parquet")
        pq.write_table(table, paths[-1], row_group_size=draw.randint(1, rows))
    return paths


def slow_windows(config):
    """Return the unshuffled windows by the plainest method, as a reference."""
    paths, tokens, ends = list(config.shard_paths), [], []
    random.Random(config.seed).shuffle(paths)
    rows = [row for path in paths for row in pq.ParquetFile(path).read().to_pylist()]
    for row in rows:
        document = row.get("tokens", row.get("input_ids"))
        if row["split"] == config.split and len(document) >= 2:
            document += [] if config.separator_id is None else [config.separator_id]
            tokens += document
            ends += [0] * (len(document) - 1) + [1]
    size = config.context_length
    return [
        {
            "input_ids": tokens[at : at + size],
            "labels": tokens[at + 1 : at + size + 1],
            "loss_mask": [
                float(not (end and config.mask_boundaries)) for end in ends[at : at + size]
            ],
            "document_boundaries": ends[at : at + size],
        }
        for at in range(0, len(tokens) - size, size)
    ]
