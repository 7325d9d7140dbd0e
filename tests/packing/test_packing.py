"""The packed dataset: its windows, its positions and the shards under it."""

import copy
import json
import random
import shutil
import traceback
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from helpers import DATA, write_tree
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader
from transformers import AutoModelForCausalLM
from windows import inputs, plain, slow_windows, write_shards

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.errors import DataError, OptionError, StoreError
from pytorch_semantic_dataset.packing import index, shuffle

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def error_of(read, kind):
    """Return the message of the error that `read` must raise."""
    with pytest.raises(kind) as caught:
        read()
    # Left to the garbage collector, a failed DataLoader waits five seconds for its workers.
    traceback.clear_frames(caught.tb)
    return str(caught.value)


@pytest.fixture
def config(tmp_path):
    return psd.DatasetConfig(write_shards(tmp_path, 0, rows=20), context_length=5)


@pytest.mark.parametrize("case", json.loads((DATA / "packing/expected.json").read_text()))
def test_the_published_windows(case):
    paths = [DATA / "packing" / name for name in case["shard_paths"]]
    dataset = psd.PackedDataset(
        psd.DatasetConfig(paths, case["context_length"], case["split"], case["seed"])
    )
    assert plain(dataset) == case["windows"]
    assert len(dataset) == len(case["windows"])
    assert plain(dataset.skip(2)) == case["windows"][2:]


def test_pack_sequence():
    window = psd.pack_sequence([5, 6, 7], [0, 1, 0])
    assert plain([window]) == [
        {"input_ids": [5, 6], "labels": [6, 7], "loss_mask": [1, 1], "document_boundaries": [0, 1]}
    ]
    assert [t.dtype for t in window.values()] == [
        torch.int64,
        torch.int64,
        torch.float32,
        torch.int64,
    ]
    with pytest.raises(OptionError, match="a boundary flag for each"):
        psd.pack_sequence([5, 6, 7], [1])


@pytest.mark.parametrize("seed", range(25))
def test_windows_match_the_reference_and_restore_at_every_step(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(shuffle, "POOL_TOKENS", 30)
    draw = random.Random(seed)
    config = psd.DatasetConfig(
        write_shards(tmp_path, seed), draw.randint(1, 12), seed=seed, shuffle=seed % 2 == 1,
        separator_id=draw.choice([None, 0, 70000]), mask_boundaries=draw.random() < 0.5,
    )  # fmt: skip
    dataset, restored = psd.PackedDataset(config), psd.PackedDataset(config)
    dataset.set_epoch(3)
    windows, expected = plain(dataset), slow_windows(config)
    unshuffled = sorted(windows, key=expected.index) if config.shuffle else windows
    assert unshuffled == expected
    assert plain(dataset.map_style()) == windows
    for step, _ in enumerate(dataset, start=1):
        restored.load_state_dict(json.loads(json.dumps(dataset.state_dict())))
        restored.set_epoch(3)
        assert plain(islice(restored, 4)) == windows[step : step + 4]
    assert plain(restored) == windows, "a state holds for one pass"


def test_each_epoch_has_its_own_order_also_in_persistent_workers(config):
    dataset = psd.PackedDataset(replace(config, shuffle=True))
    loader, orders = dataset.loader(2, num_workers=2, persistent_workers=True), []
    for epoch in (0, 1, 0):
        dataset.set_epoch(epoch)
        orders.append(inputs(loader))
    assert orders[0] == orders[2] != orders[1]
    assert sorted(orders[0]) == sorted(orders[1])


@pytest.mark.parametrize("seed", range(6))
def test_a_position_moves_between_world_sizes_and_worker_counts(config, seed):
    draw, config = random.Random(seed), replace(config, shuffle=True)
    expected, seen, state = inputs(psd.PackedDataset(config)), [], None
    for steps in (2, 1, None):
        world_size, workers, size = draw.randint(1, 3), draw.randint(0, 3), draw.randint(1, 3)
        ranks = [
            psd.PackedDataset(replace(config, rank=r, world_size=world_size))
            for r in range(world_size)
        ]
        if state:
            for dataset in ranks:
                dataset.load_state_dict(state)
        shares = [
            inputs(islice(dataset.loader(size, num_workers=workers), steps)) for dataset in ranks
        ]
        seen += [window for step in zip(*shares, strict=True) for window in step]
        state = ranks[-1].state_dict()
        assert state == ranks[0].state_dict() and state["position"] == len(seen)
    assert seen == expected[: len(expected) - ranks[0].dropped_windows]
    assert len(ranks[0].map_style()) == len(expected)


def test_a_plain_data_loader_divides_the_dataset_but_cannot_give_its_position(config):
    dataset = psd.PackedDataset(config)
    assert inputs(DataLoader(dataset, None, num_workers=3)) == inputs(copy.deepcopy(dataset))
    with pytest.raises(DataError, match=r"dataset\.loader"):
        dataset.state_dict()


@pytest.mark.parametrize("workers", [0, 2])
def test_stateful_data_loader(config, workers):
    def loader():
        return StatefulDataLoader(psd.PackedDataset(config), 3, num_workers=workers)

    expected, first = inputs(loader()), loader()
    head = inputs(islice(first, 3))
    resumed = loader()
    resumed.load_state_dict(first.state_dict())
    assert head + inputs(resumed) == expected
    assert inputs(resumed) == expected


def test_stateful_data_loader_resumes_between_epochs(config):
    def loader():
        return StatefulDataLoader(psd.PackedDataset(replace(config, shuffle=True)), 3)

    first, resumed = loader(), loader()
    inputs(first)
    resumed.load_state_dict(first.state_dict())
    for each in (first, resumed):
        each.dataset.set_epoch(1)
    assert inputs(resumed) == inputs(first) != []


@pytest.mark.parametrize("persistent", [False, True])
def test_a_state_holds_for_one_pass_also_in_workers(config, persistent):
    dataset = psd.PackedDataset(config)
    dataset.load_state_dict(psd.PackedDataset(config).skip(len(dataset) - 1).state_dict())
    loader = DataLoader(dataset, None, num_workers=2, persistent_workers=persistent)
    assert [len(inputs(loader)) for _ in range(3)] == [1, len(dataset), len(dataset)]


def test_a_state_holds_for_one_pass_although_the_workers_always_get_the_same_seed(config):
    dataset = psd.PackedDataset(config)
    dataset.load_state_dict(psd.PackedDataset(config).skip(len(dataset) - 1).state_dict())
    for expected in (1, len(dataset)):
        generator = torch.Generator().manual_seed(0)
        assert len(inputs(dataset.loader(None, num_workers=2, generator=generator))) == expected


def test_packed_documents_do_not_see_each_other(tmp_path, base_model):
    model, logits = AutoModelForCausalLM.from_pretrained(base_model), []
    for first in ([1, 2, 3], [7, 8, 9]):
        table = pa.table(
            {"tokens": [first, [4, 5, 6, 7, 8], [3, 4, 5, 6, 7, 8, 9]], "split": ["train"] * 3}
        )
        pq.write_table(table, tmp_path / "shard.parquet")
        config = psd.DatasetConfig(tmp_path / "shard.parquet", 7, layout="transformers")
        (batch,) = psd.PackedDataset(config).loader(2)
        logits.append(model(**batch, use_cache=False).logits[0])
    assert batch["labels"].tolist() == [[-100, 8, 9, -100, 5, 6, 7], [-100, -100, 4, 5, 6, 7, 8]]
    assert batch["position_ids"][0].tolist() == [0, 1, 2, 0, 1, 2, 3]
    assert (batch["cu_seq_lens_q"].tolist(), batch["max_length_k"]) == ([0, 3, 7, 8, 14], 6)
    assert torch.equal(logits[0][3:], logits[1][3:]) and not torch.equal(logits[0], logits[1])


@pytest.mark.parametrize(
    ("alignment", "column"), [("span", "description_ids"), ("causal", "causal_description_ids")]
)
def test_a_stores_files_are_documents_with_their_stream(causal_store, alignment, column):
    files = {}
    for row in causal_store.table("data", split="train").to_pylist():
        files.setdefault(row["file_path"], []).extend(
            zip(row["input_ids"], row[column], strict=True)
        )
    # Each token as its id, its description id, and whether it ends a document.
    expected, separator = [], (2, 0, 1)
    for pairs in files.values():
        expected += [(token, description_id, 0) for token, description_id in pairs]
        expected.append(separator)
    settings = {"context_length": 16, "alignment": alignment, "separator_id": 2}
    with_ids = list(psd.PackedDataset.from_store(causal_store, vectors=False, **settings))
    columns = (
        torch.cat([window[name] for window in with_ids]).tolist()
        for name in ("input_ids", "description_ids", "document_boundaries")
    )
    found = list(zip(*columns, strict=True))
    assert found == expected[: len(found)] and len(expected) - len(found) <= 16
    for window, ids in zip(
        psd.PackedDataset.from_store(causal_store.path, **settings), with_ids, strict=True
    ):
        np.testing.assert_array_equal(
            window["semantic_embeddings"], causal_store.vectors.lookup(ids["description_ids"])
        )
        assert window["semantic_positions"].tolist() == (ids["description_ids"] > 0).tolist()


def test_the_index_is_built_once_and_not_beside_the_shards(config, tmp_path, monkeypatch):
    expected = plain(psd.PackedDataset(config))
    monkeypatch.setattr(index, "_index_shard", lambda *_: pytest.fail("indexed again"))
    assert plain(psd.PackedDataset(config)) == expected
    assert sorted(tmp_path.iterdir()) == list(config.shard_paths)


def test_a_state_fits_moved_shards_but_no_others(config, tmp_path):
    state = psd.PackedDataset(config).skip(3).state_dict()
    (tmp_path / "moved").mkdir()
    moved = replace(
        config, shard_paths=[shutil.copy(p, tmp_path / "moved") for p in config.shard_paths]
    )
    psd.PackedDataset(moved).load_state_dict(state)
    write_shards(tmp_path / "moved", 1, count=1)
    for other, message in [
        (moved, "shard-0.parquet has other tokens"),
        (replace(config, shard_paths=config.shard_paths[::-1]), "has another place in the order"),
        (replace(config, context_length=6), "context_length was 5 and is now 6"),
        (replace(config, shard_paths=config.shard_paths[1:]), "had 3 shards and now has 2"),
    ]:
        with pytest.raises(DataError, match=message):
            psd.PackedDataset(other).load_state_dict(state)
    for broken, message in [
        ({}, "not a PackedDataset state"),
        (state | {"version": 2}, "version 2"),
    ]:
        with pytest.raises(DataError, match=message):
            psd.PackedDataset(config).load_state_dict(broken)


@pytest.mark.parametrize(
    ("token_type", "split_type"),
    [
        (pa.large_list(pa.uint32()), pa.large_string()),
        (pa.large_list(pa.int64()), pa.string_view()),
        (pa.list_(pa.uint64(), 3), pa.dictionary(pa.uint8(), pa.string(), ordered=True)),
        (pa.list_(pa.int8()), pa.dictionary(pa.uint32(), pa.large_string())),
        (pa.list_(pa.field("array", pa.int16(), nullable=False)), pa.binary_view()),
        (pa.list_view(pa.int32()), pa.large_binary()),
    ],
    ids=str,
)
def test_every_type_of_column_gives_the_same_windows(tmp_path, token_type, split_type):
    tokens = pa.array([[1, 2, 3], [9, 9, 9], [4, 5, 6], [9, 9, 9]], token_type)
    splits = pa.array(["train", "test", "train", None], split_type)
    pq.write_table(pa.table({"tokens": tokens, "split": splits}), tmp_path / "a.parquet")
    # An empty partition, whose types its writer could not infer.
    pq.write_table(pa.table({"tokens": [], "split": []}), tmp_path / "b.parquet")
    dataset = psd.PackedDataset(psd.DatasetConfig(sorted(tmp_path.iterdir()), 5))
    assert plain(dataset) == plain([psd.pack_sequence([1, 2, 3, 4, 5, 6], [0, 0, 1, 0, 0, 1])])


def write_partitions(folder, *, keep_split):
    """Write `split=NAME/lang=NAME/part.0.parquet`. Polars keeps the column; Spark and Dask do not."""
    counter, paths = iter(range(1, 10**6)), []
    for split in ("__HIVE_DEFAULT_PARTITION__", "held%20out", "train"):
        for language in ("c", "c++", "python"):
            columns = {"tokens": [list(islice(counter, 7)) for _ in range(3)]}
            if keep_split:
                columns["split"] = [{"held%20out": "held out", "train": "train"}.get(split)] * 3
            paths.append(folder / f"split={split}/lang={language}/part.0.parquet")
            paths[-1].parent.mkdir(parents=True)
            pq.write_table(pa.table(columns), paths[-1], row_group_size=2)
    for name in ("_SUCCESS", "._SUCCESS.crc", "_metadata", "_temporary/0/part.0.parquet"):
        write_tree(folder, {name: "not a shard"})
    write_tree(paths[-1].parent, {".part.0.parquet.crc": "not a shard"})
    return sorted(paths, key=str)


@pytest.mark.parametrize("split", ["train", "held out"])
def test_partitions_give_the_same_windows_however_they_are_named(tmp_path, split, caplog):
    with_column = write_partitions(tmp_path / "polars", keep_split=True)
    paths = write_partitions(tmp_path / "spark", keep_split=False)
    config = psd.DatasetConfig(with_column, 4, split)
    state = psd.PackedDataset(config).skip(2).state_dict()
    folder = tmp_path / "spark"
    for named in (paths, folder, sorted(folder.iterdir()), tmp_path / "polars"):
        dataset = psd.PackedDataset(replace(config, shard_paths=named))
        assert len(dataset) == 15
        assert plain(dataset) == slow_windows(config)
        dataset.load_state_dict(state)
        assert plain(dataset) == slow_windows(config)[2:]
    assert not caplog.text


def test_a_split_column_counts_for_more_than_the_folder(tmp_path, config):
    (folder := tmp_path / "split=test").mkdir()
    for path in config.shard_paths:
        shutil.copy(path, folder)
    assert plain(psd.PackedDataset(replace(config, shard_paths=folder))) == slow_windows(config)


def test_a_folder_gives_each_shard_once_and_names_what_it_leaves_out(tmp_path, config, caplog):
    (tmp_path / "latest").symlink_to(tmp_path)
    shutil.copy(config.shard_paths[0], tmp_path / "shard-0.parquet.bak")
    assert plain(psd.PackedDataset(replace(config, shard_paths=tmp_path))) == slow_windows(config)
    assert "such as shard-0.parquet.bak" in caplog.text


def test_mistakes_with_folders_are_explained(tmp_path):
    paths = write_partitions(tmp_path / "out", keep_split=False)
    write_tree(tmp_path, {"empty/_SUCCESS": "", "delta/_delta_log/0.json": "{}"})
    for named, split, message in [
        (tmp_path / "out", "dev", "splits are: .*held out, train"),
        ([tmp_path / "out", paths[0]], "train", "rows would come twice"),
        (tmp_path / "empty", "train", "empty holds no .parquet file"),
        (tmp_path / "empty/_SUCCESS", "train", "has no shard"),
        (tmp_path / "delta", "train", "is a Delta table"),
    ]:
        with pytest.raises(DataError, match=message):
            psd.PackedDataset(psd.DatasetConfig(named, 4, split))


def test_a_state_tells_shards_of_one_name_apart(tmp_path):
    paths = write_partitions(tmp_path, keep_split=False)
    config = psd.DatasetConfig(tmp_path, 4)
    state = psd.PackedDataset(config).state_dict()
    pq.write_table(pa.table({"tokens": [[1, 2, 3]]}), paths[-1])
    with pytest.raises(
        DataError, match=r"split=train/lang=python/part\.0\.parquet has other tokens"
    ):
        psd.PackedDataset(config).load_state_dict(state)


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("change", ["removed", "torn", "other tokens"])
def test_a_shard_that_changes_under_a_dataset_is_named(tmp_path, change, workers):
    def write(first):
        tokens = [[first + n] * 4 for n in range(9)]
        pq.write_table(pa.table({"tokens": tokens, "split": ["train"] * 9}), path, row_group_size=1)

    path = tmp_path / "shard.parquet"
    write(10)
    dataset = psd.PackedDataset(psd.DatasetConfig(path, 3))
    assert inputs(islice(dataset, 1)) == [[10, 10, 10]]
    if change == "removed":
        path.unlink()
    elif change == "torn":
        path.write_bytes(path.read_bytes()[:50])
    else:
        write(20)
    message = error_of(lambda: inputs(dataset.loader(num_workers=workers)), DataError)
    assert f"{path} has changed since it was opened" in message and "Put it back" in message


def test_a_shard_that_is_written_again_with_the_same_rows_is_read_on(config):
    windows = iter(psd.PackedDataset(config))
    first = next(windows)
    for path in config.shard_paths:
        with pq.ParquetFile(path) as file:
            table, rows = file.read(), file.metadata.row_group(0).num_rows
        pq.write_table(table, path, row_group_size=rows, compression="gzip")
    assert plain([first, *windows]) == slow_windows(config)


def test_a_store_that_is_rebuilt_under_a_dataset_says_so(own_store, options):
    store = psd.Store(own_store)
    dataset = psd.PackedDataset.from_store(store, 8, alignment="span")
    psd.build(own_store, **options | {"max_length": 16})
    for read in (
        lambda: inputs(dataset.loader(num_workers=1)),
        lambda: inputs(dataset),
        lambda: dataset.map_style()[0],
        lambda: psd.PackedDataset.from_store(store, 8, alignment="span"),
    ):
        assert "has changed since it was opened" in error_of(read, StoreError)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "bad.parquet does not exist"),
        (b"PAR1 torn", "bad.parquet is damaged"),
        ({"text": ["a"], "split": ["train"]}, "no column 'tokens'.*It has: text, split"),
        ({"tokens": [[1, 2]]}, "no column 'split'.*folder named like split=train"),
        ({"tokens": [[1.5, 2]], "split": ["train"]}, "lists of integers"),
        ({"tokens": [[1, 2], None], "split": ["train"] * 2}, "has nulls"),
        ({"tokens": [[1, None]], "split": ["train"]}, "has nulls"),
        ({"tokens": [[1, 2]] * 2, "split": ["dev", "test"]}, "splits are: dev, test"),
    ],
)
def test_a_bad_shard_is_explained(tmp_path, content, message):
    path = tmp_path / "bad.parquet"
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif content:
        pq.write_table(pa.table(content), path)
    with pytest.raises(DataError, match=message):
        psd.PackedDataset(psd.DatasetConfig([path], 1))


@pytest.mark.parametrize(
    "settings", [{"context_length": 0}, {"rank": 1}, {"layout": "flat"}, {"shard_paths": []}]
)
def test_bad_settings_are_explained(settings):
    with pytest.raises(OptionError, match=next(iter(settings))):
        psd.DatasetConfig(**{"shard_paths": ["a"]} | settings)
