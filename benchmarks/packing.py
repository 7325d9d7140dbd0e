"""PackedDataset beside litData, a list-based packer and `datasets`.

python benchmarks/packing.py

One process reads windows of 2,048 tokens. The run stops unless litData gives the very tensors that
PackedDataset gives. A first pass starts with empty caches, and includes making the dataset.
"""

import argparse
import hashlib
import random
import time
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from measure import cold_caches, run_python, show

import pytorch_semantic_dataset as psd

CONTEXT = 2048
TOKENS_IN_SHARD = 5_000_000
# No document holds this token, so litData's side can find the documents' ends by it.
SEPARATOR = 0
LATER_PASSES = 5


def write_shards(folder, count):
    """Write documents of about 1,000 tokens with Zipf-like ids, in row groups of 1,000 documents."""
    draw = np.random.default_rng(0)
    folder.mkdir()
    for number in range(count):
        offsets = np.unique(
            [0, *draw.integers(0, TOKENS_IN_SHARD, TOKENS_IN_SHARD // 1000), TOKENS_IN_SHARD]
        )
        tokens = (50_000 ** draw.random(TOKENS_IN_SHARD)).astype(np.int32)
        column = pa.ListArray.from_arrays(offsets.astype(np.int32), tokens)
        table = pa.table({"tokens": column, "split": ["train"] * len(column)})
        pq.write_table(table, folder / f"{number:02}.parquet", row_group_size=1000)
    return sorted(map(str, folder.glob("*.parquet")))


def list_packer(paths):
    """Yield the same kind of windows with Python lists, as the baseline."""
    tokens, ends = [], []
    for path in paths:
        for batch in pq.ParquetFile(path).iter_batches(1000):
            for row in batch.to_pylist():
                if row["split"] == "train" and len(row["tokens"]) >= 2:
                    tokens += [*row["tokens"], SEPARATOR]
                    ends += [0] * len(row["tokens"]) + [1]
                while len(tokens) > CONTEXT:
                    yield {
                        "input_ids": torch.tensor(tokens[:CONTEXT]),
                        "labels": torch.tensor(tokens[1 : CONTEXT + 1]),
                        "loss_mask": torch.ones(CONTEXT),
                        "document_boundaries": torch.tensor(ends[:CONTEXT]),
                    }
                    tokens, ends = tokens[CONTEXT:], ends[CONTEXT:]


def datasets_iterable(paths):
    """Return a streaming dataset that cuts each batch of rows into windows, and drops the rest."""
    import datasets

    def pack(table):
        tokens = pa.compute.list_flatten(table["tokens"]).combine_chunks()
        whole = tokens[: len(tokens) // CONTEXT * CONTEXT]
        return pa.table({"input_ids": pa.FixedSizeListArray.from_arrays(whole, CONTEXT)})

    if hasattr(datasets.IterableDataset, "from_parquet"):
        rows = datasets.IterableDataset.from_parquet(paths)
    else:
        rows = datasets.load_dataset("parquet", data_files=paths, split="train", streaming=True)
    return rows.with_format("arrow").map(pack, batched=True).with_format("torch")


def litdata_blocks(config, folder):
    """Convert the shards to litData's format, and return its dataset of a block for each window.

    litData's blocks do not overlap, so each is written with the token that is its last label.
    """
    from litdata import StreamingDataset, TokensLoader
    from litdata.streaming import Cache

    folder.mkdir()
    cache = Cache(str(folder), chunk_size=(CONTEXT + 1) * 8000, item_loader=TokensLoader())
    paths = list(config.shard_paths)
    random.Random(config.seed).shuffle(paths)
    tokens, count = np.zeros(0, np.uint16), 0
    for path in paths:
        rows = (row.values.to_numpy() for row in pq.read_table(path)["tokens"])
        documents = [np.append(row, SEPARATOR).astype(np.uint16) for row in rows if len(row) >= 2]
        tokens = np.concatenate([tokens, *documents])
        while len(tokens) > CONTEXT:
            cache[count] = tokens[: CONTEXT + 1]
            tokens, count = tokens[CONTEXT:], count + 1
    cache.done()
    cache.merge()
    return StreamingDataset(str(folder), item_loader=TokensLoader(block_size=CONTEXT + 1))


class LitdataWindows:
    """litData's blocks as windows. They are made with the NumPy calls that PackedDataset uses."""

    def __init__(self, blocks):
        self.blocks = blocks

    def __iter__(self):
        for block in self.blocks:
            inputs, ones = block[:-1], np.empty(CONTEXT, np.float32)
            ones.fill(1)
            yield {
                "input_ids": torch.from_numpy(inputs.astype(np.int64)),
                "labels": torch.from_numpy(block[1:].astype(np.int64)),
                "loss_mask": torch.from_numpy(ones),
                "document_boundaries": torch.from_numpy((inputs == SEPARATOR).astype(np.int64)),
            }


def digest(windows):
    """Return a digest of the name, type, shape and values of every tensor, in order."""
    total = hashlib.sha256()
    for window in windows:
        for name, tensor in window.items():
            total.update(f"{name} {tensor.dtype} {tensor.shape}".encode())
            total.update(tensor.numpy())
    return total.hexdigest()


def rate(windows, limit=None, start=None):
    """Return the million tokens a second of reading `limit` windows, timed from `start` or now."""
    start = start or time.perf_counter()
    count = sum(1 for _ in islice(windows, limit))
    return count * CONTEXT / (time.perf_counter() - start) / 1e6


def first_pass(make):
    """Return a new dataset, and the rate of making it and reading it once."""
    start = time.perf_counter()
    dataset = make()
    return dataset, rate(dataset, start=start)


def later_passes(datasets):
    """Return each dataset's best rate. They take turns, so that a slow spell affects them alike."""
    rates = {name: [] for name in datasets}
    for _ in range(LATER_PASSES):
        for name, dataset in datasets.items():
            rates[name].append(rate(dataset))
    return {name: max(values) for name, values in rates.items()}


def compare_with_litdata(config, scratch):
    ours, our_first = first_pass(lambda: psd.PackedDataset(config))
    theirs, their_first = first_pass(
        lambda: LitdataWindows(litdata_blocks(config, scratch / "lit"))
    )
    if digest(ours) != digest(theirs):
        raise SystemExit("The windows differ from litData's, so the speeds cannot be compared.")

    peer = "litData `TokensLoader`, the same four tensors"
    first = {peer: their_first, "`PackedDataset`": our_first}
    later = later_passes({
        peer: theirs,
        "litData `TokensLoader`, one array of raw tokens": theirs.blocks,
        "`PackedDataset`": ours,
        "`PackedDataset`, shuffled": psd.PackedDataset(replace(config, shuffle=True)),
        "`PackedDataset`, `token_cache=False`": psd.PackedDataset(replace(config, token_cache=False)),
    })  # fmt: skip
    paths = config.shard_paths
    for name, reader, limit in [
        ("`datasets` iterable", datasets_iterable, 10_000),
        ("list-based packer", list_packer, 1000),
    ]:
        later[name] = max(rate(reader(paths), limit) for _ in range(3))
    show("Million tokens a second", "First pass", "Later passes", "Later, of litData's")
    for name, value in later.items():
        first_rate = f"{first[name]:.1f}" if name in first else ""
        show(name, first_rate, f"{value:.1f}", f"{value / later[peer]:.2f}")


def first_window_seconds(config, position):
    """Return the median time to open a packed dataset and read the window at a position."""
    seconds = []
    for _ in range(15):
        start = time.perf_counter()
        next(iter(psd.PackedDataset(config).skip(position)))
        seconds.append(time.perf_counter() - start)
    return np.median(seconds)


def peak_mib(paths):
    """Return the peak memory of a new process that reads these shards three times."""
    code = f"""import sys, pytorch_semantic_dataset as psd
for _ in range(3): all(psd.PackedDataset(psd.DatasetConfig(sys.argv[1:], separator_id={SEPARATOR})))"""
    return run_python("-c", code, *paths).own_mib


def print_start_and_memory(config):
    last_position = len(psd.PackedDataset(config)) - 1
    first, last = (first_window_seconds(config, at) for at in (0, last_position))
    print(f"\nFirst window: {first * 1e3:.0f} ms at the start, {last * 1e3:.0f} ms at the end")
    paths = config.shard_paths
    print(
        f"Peak memory, mapped pages included: {peak_mib(paths[:2]):.0f} MiB with 2 shards, "
        f"{peak_mib(paths):.0f} MiB with {len(paths)}"
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--shards", type=int, default=20, help="of five million tokens each")
    parser.add_argument("--store", help="also time this store's causal windows, with vectors")
    arguments = parser.parse_args()

    with cold_caches() as scratch:
        paths = write_shards(scratch / "shards", arguments.shards)
        config = psd.DatasetConfig(paths, CONTEXT, separator_id=SEPARATOR)
        compare_with_litdata(config, scratch)
        print_start_and_memory(config)
        if arguments.store:
            dataset = psd.PackedDataset.from_store(arguments.store)
            speed = max(rate(dataset, 1000) for _ in range(3))
            width = psd.Store(arguments.store).vectors.width
            print(f"`from_store`, vectors {width} wide: {speed:.1f} million tokens a second")


if __name__ == "__main__":
    main()
