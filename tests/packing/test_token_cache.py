"""The decoded tokens in the cache give the same windows as Parquet, whatever happens to them."""

import json
import multiprocessing
import os
import pickle
import random
import resource
import shutil
from dataclasses import replace
from itertools import islice

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from helpers import DATA
from windows import inputs, plain, slow_windows, write_shards

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.errors import DataError, OptionError
from pytorch_semantic_dataset.packing import decoder, index, shuffle, token_cache, token_stream

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch, cold_cache):
    """Make windows cross blocks, and readers unmap, with a few hundred tokens."""
    for module in (token_cache, token_stream):
        monkeypatch.setattr(module, "BLOCK_TOKENS", 7)
    monkeypatch.setattr(token_cache, "_MOST_BLOCKS", 5)
    monkeypatch.setattr(token_cache, "_MOST_BLOCKS_IN_ORDER", 3)
    monkeypatch.setattr(shuffle, "POOL_TOKENS", 30)


@pytest.fixture
def config(tmp_path):
    return psd.DatasetConfig(write_shards(tmp_path, 0, rows=20), context_length=5)


def token_files(cache):
    return sorted(cache.glob("tokens/*.tokens"))


def forbid_parquet(monkeypatch):
    monkeypatch.setattr(decoder, "open_shard", lambda path: pytest.fail(f"{path} is decoded"))


def write_shard(path, tokens, token_type=None):
    column = pa.array(tokens, token_type and pa.list_(token_type))
    pq.write_table(pa.table({"tokens": column, "split": ["train"] * len(tokens)}), path)
    return path


def set_free_space(monkeypatch, free):
    usage = shutil.disk_usage(".")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=free()))


@pytest.mark.parametrize("is_cached", [True, False])
@pytest.mark.parametrize("case", json.loads((DATA / "packing/expected.json").read_text()))
def test_the_published_windows(case, is_cached):
    paths = [DATA / "packing" / name for name in case["shard_paths"]]
    settings = {name: case[name] for name in ("context_length", "split", "seed")}
    config = psd.DatasetConfig(paths, token_cache=is_cached, **settings)
    assert plain(psd.PackedDataset(config)) == case["windows"]


@pytest.mark.parametrize("seed", range(12))
def test_the_cache_and_parquet_give_the_same_windows_and_states(tmp_path, monkeypatch, seed):
    draw = random.Random(seed)
    config = psd.DatasetConfig(
        write_shards(tmp_path, seed), draw.randint(1, 20), seed=seed, shuffle=seed % 2 == 1,
        separator_id=draw.choice([None, 0, 70000]), mask_boundaries=draw.random() < 0.5,
    )  # fmt: skip
    uncached = psd.PackedDataset(replace(config, token_cache=False))
    expected = plain(uncached)
    assert sorted(expected, key=str) == sorted(slow_windows(config), key=str)
    psd.PackedDataset(config)
    forbid_parquet(monkeypatch)
    cached = psd.PackedDataset(config)
    assert plain(cached) == plain(cached.map_style()) == expected
    assert cached.state_dict() == uncached.state_dict()


@pytest.mark.parametrize("layout", ["shifted", "transformers"])
@pytest.mark.parametrize("alignment", ["span", "causal", None])
def test_each_stream_of_a_store_is_cached_with_its_own_ids(alignment, layout, monkeypatch):
    def open_store(alignment, **settings):
        store = DATA / "release-3/store"
        settings |= {"vectors": False, "separator_id": 2, "layout": layout}
        return psd.PackedDataset.from_store(store, 16, alignment=alignment, **settings)

    expected = list(open_store(alignment, token_cache=False))
    for each in ("span", "causal", None):
        open_store(each)
    forbid_parquet(monkeypatch)
    torch.testing.assert_close(list(open_store(alignment)), expected, atol=0, rtol=0)


@pytest.mark.parametrize(
    ("token", "token_type", "width"),
    [
        (2**16 - 1, pa.int64(), 2),
        (2**16, pa.uint32(), 4),
        (-1, pa.int8(), 4),
        (2**31, pa.uint32(), 8),
        (2**62 + 1, pa.uint64(), 8),
    ],
)
def test_tokens_take_the_fewest_bytes_that_hold_them(
    tmp_path, cold_cache, token, token_type, width
):
    path = write_shard(tmp_path / "a.parquet", [[1, token, 3, 4]], token_type)
    assert inputs(psd.PackedDataset(psd.DatasetConfig(path, 3))) == [[1, token, 3]]
    (file,) = token_files(cold_cache)
    assert file.stat().st_size == 32 + 8 + 4 * (width + 1)


@pytest.mark.parametrize("is_cached", [True, False])
@pytest.mark.parametrize("layout", ["shifted", "transformers"])
def test_a_window_may_be_changed_in_place(is_cached, layout):
    dataset = psd.PackedDataset.from_store(
        DATA / "release-3/store", 4, vectors=False, layout=layout, token_cache=is_cached
    )
    expected = [pickle.loads(pickle.dumps(window)) for window in islice(dataset, 6)]
    for _ in range(2):
        for window, original in zip(dataset, expected, strict=False):
            # FlashAttention's two lengths are one tensor.
            for name in window.keys() - {"cu_seq_lens_k", "max_length_q", "max_length_k"}:
                assert window[name].equal(original[name])
                window[name].fill_(-7)


def test_a_rewritten_shard_replaces_its_file(tmp_path, cold_cache, monkeypatch):
    # As on a file system whose times are too coarse to show the change.
    monkeypatch.setattr(index, "file_stamp", lambda path: (path.stat().st_size, 0, 0))
    for tokens in ([1, 2, 3, 4], [1, 3, 2, 4]):
        config = psd.DatasetConfig(write_shard(tmp_path / "a.parquet", [tokens]), 3)
        assert inputs(psd.PackedDataset(config)) == [tokens[:3]]
    assert len(token_files(cold_cache)) == 1


def test_a_shard_that_changes_in_the_middle_of_a_pass_is_named(tmp_path):
    path = write_shard(tmp_path / "a.parquet", [list(range(40))])
    windows = iter(psd.PackedDataset(psd.DatasetConfig(path, 3)))
    next(windows)
    write_shard(path, [list(range(1, 50))])
    with pytest.raises(DataError, match="has changed since it was opened"):
        list(windows)


def test_no_damage_to_a_file_reaches_a_window(tmp_path, cold_cache, caplog):
    config = psd.DatasetConfig(write_shard(tmp_path / "a.parquet", [[1, 2, 3], [4] * 13]), 5)
    other = psd.DatasetConfig(write_shard(tmp_path / "b.parquet", [[5, 6, 7], [8] * 13]), 5)
    expected = plain(psd.PackedDataset(config))
    (file,) = token_files(cold_cache)
    psd.PackedDataset(other)
    (other_file,) = set(token_files(cold_cache)) - {file}
    whole = file.read_bytes()
    key, first, second, rest = whole[:32], whole[32:61], whole[61:90], whole[90:]
    damaged = [b"", whole[:-1], whole + b"\0", key + bytes(len(whole) - 32)]
    damaged += [key + second + first + rest, key + other_file.read_bytes()[32:]]
    damaged += [
        whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(0, len(whole), 3)
    ]
    for content in damaged:
        caplog.clear()
        dataset = psd.PackedDataset(config)
        assert file.read_bytes() == whole, "a new dataset writes the file again"
        file.write_bytes(content)
        assert plain(dataset) == expected
        (warning,) = caplog.messages
        assert str(file) in warning


def test_files_may_be_removed_while_they_are_read(config, cold_cache, monkeypatch, tmp_path):
    def warn(message, problem):
        with (tmp_path / "warnings").open("a") as file:
            print(message % problem, file=file)

    monkeypatch.setattr(token_stream.logger, "warning", warn)
    expected = slow_windows(config)
    dataset, in_workers = psd.PackedDataset(config), psd.PackedDataset(config)
    windows = iter(dataset)
    head = list(islice(windows, 3))
    shutil.rmtree(cold_cache)
    assert plain([*head, *windows]) == expected
    for _ in range(2):
        assert plain(in_workers.loader(None, num_workers=1)) == expected
    warnings = (tmp_path / "warnings").read_text().splitlines()
    assert len(warnings) == 2 and all("is gone" in warning for warning in warnings)
    assert not cold_cache.exists()


@pytest.mark.parametrize("least_free", [0, 10**6])
def test_tokens_are_cached_only_with_room_to_spare(
    config, cold_cache, monkeypatch, caplog, least_free
):
    psd.PackedDataset(config)
    size = sum(file.stat().st_size for file in token_files(cold_cache))
    shutil.rmtree(cold_cache)
    monkeypatch.setattr(token_cache, "_LEAST_FREE_BYTES", least_free)
    enough = size + max(size, least_free)
    for free, file_count in [(enough - 1, 0), (enough, 3), (0, 3)]:
        set_free_space(monkeypatch, lambda free=free: free)
        dataset = psd.PackedDataset(config)
        assert plain(dataset) == plain(dataset) == slow_windows(config)
        assert len(token_files(cold_cache)) == file_count
    (warning,) = caplog.messages
    assert "MiB are free" in warning and "goes on from the Parquet shards" in warning


def test_writing_stops_when_something_else_takes_the_room(config, cold_cache, monkeypatch, caplog):
    set_free_space(monkeypatch, lambda: 0 if token_files(cold_cache) else 2**40)
    assert plain(psd.PackedDataset(config)) == slow_windows(config)
    assert len(token_files(cold_cache)) == len(caplog.messages) == 1


def test_a_write_that_fails_leaves_nothing_behind(tmp_path, cold_cache, caplog):
    config = psd.DatasetConfig(write_shard(tmp_path / "a.parquet", [list(range(5000))]), 500)
    expected = plain(psd.PackedDataset(replace(config, token_cache=False)))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    # Under the limit, pytest could not write its own files.
    try:
        dataset = psd.PackedDataset(config)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert plain(dataset) == expected
    assert os.listdir(cold_cache / "tokens") == [".lock"]
    (warning,) = caplog.messages
    assert "File too large" in warning


@pytest.mark.parametrize("holds", ["nothing", "indexes", "tokens"])
def test_a_read_only_cache_gives_what_it_has(config, cold_cache, caplog, ordinary_user, holds):
    cold_cache.mkdir()
    if holds != "nothing":
        psd.PackedDataset(replace(config, token_cache=holds == "tokens"))
    for path in [cold_cache, *cold_cache.rglob("*")]:
        path.chmod(0o555)
    dataset = psd.PackedDataset(config)
    assert plain(dataset) == plain(dataset) == slow_windows(config)
    assert len(caplog.messages) == (0 if holds == "tokens" else 1)
    assert all("SEMANTIC_DATASET_CACHE" in warning for warning in caplog.messages)


def test_the_token_cache_can_be_turned_off(config, cold_cache, caplog):
    assert plain(psd.PackedDataset(replace(config, token_cache=False))) == slow_windows(config)
    assert not (cold_cache / "tokens").exists() and not caplog.text
    with pytest.raises(OptionError, match="token_cache must be True or False"):
        replace(config, token_cache="no")


def test_ranks_that_start_together_write_each_file_once(tmp_path, cold_cache, monkeypatch):
    config = psd.DatasetConfig(write_shards(tmp_path, 0, count=8), 5, world_size=3)
    expected, write = slow_windows(config), token_cache.TokenFile.write
    processes = multiprocessing.get_context("fork")
    all_are_writing, writes = processes.Barrier(3), processes.Value("i", 0)

    def write_together(self, target):
        with writes.get_lock():
            writes.value += 1
            is_among_first = writes.value <= 3
        if is_among_first:
            all_are_writing.wait(timeout=60)
        write(self, target)

    def run_rank(rank):
        dataset = psd.PackedDataset(replace(config, rank=rank))
        forbid_parquet(monkeypatch)
        assert plain(dataset) == expected[rank::3][: len(expected) // 3]

    monkeypatch.setattr(token_cache.TokenFile, "write", write_together)
    ranks = [processes.Process(target=run_rank, args=[rank]) for rank in range(3)]
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join()
    assert [rank.exitcode for rank in ranks] == [0, 0, 0]
    assert writes.value == len(token_files(cold_cache)) == 8


@pytest.mark.skipif(not psutil.LINUX, reason="reads /proc")
def test_many_shards_hold_no_descriptors_and_few_maps(tmp_path, cold_cache):
    paths = [write_shard(tmp_path / f"{n}.parquet", [[n] * 6]) for n in range(20)]
    dataset = psd.PackedDataset(psd.DatasetConfig(paths, 5, shuffle=True))
    process, map_counts = psutil.Process(), []
    for step, _ in enumerate(dataset):
        if step % 4 == 0:
            open_files = [file.path for file in process.open_files() if str(tmp_path) in file.path]
            assert [os.path.basename(path) for path in open_files] == [".in-use.lock"]
            with open("/proc/self/maps") as maps:
                map_counts.append(maps.read().count(str(cold_cache)))
    assert 0 < max(map_counts) <= token_cache._MOST_BLOCKS


def test_a_copy_for_a_spawned_worker_maps_the_files_itself(config, monkeypatch):
    dataset = psd.PackedDataset(config)
    expected = plain(dataset)
    forbid_parquet(monkeypatch)
    assert plain(pickle.loads(pickle.dumps(dataset))) == expected
