import json
import pickle
import random
import shutil
from contextlib import closing
from dataclasses import replace

import datasets
import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from helpers import FIELDS, GARAGE, assert_same_rows, tables_of, write_tree
from standins import make_tiny_embedder

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.errors import StoreError
from pytorch_semantic_dataset.files.location import locate
from pytorch_semantic_dataset.files.outputs.staging import StagingArea
from pytorch_semantic_dataset.options import resolve_options
from pytorch_semantic_dataset.pipeline import plan
from pytorch_semantic_dataset.pipeline.per_file import tokenize_file
from pytorch_semantic_dataset.pipeline.pipeline import Pipeline
from pytorch_semantic_dataset.sources.corpus import open_corpus
from pytorch_semantic_dataset.store import files, interner, shards, vectors, writer


def test_the_tables_agree_with_each_other(store, garage):
    texts = {row["file_path"]: row["text"] for row in store.table("files").to_pylist()}
    assert texts.items() <= GARAGE.items()
    descriptions = store.table("descriptions").to_pydict()
    assert descriptions["id"] == list(range(1, len(set(descriptions["description"])) + 1))
    symbols = store.table("symbols").to_pylist()
    id_at = {}
    for symbol, record in zip(symbols, psd.analyze(garage, analyzer="ty"), strict=True):
        assert record.items() <= symbol.items()
        assert texts[symbol["file_path"]].startswith(symbol["name"], symbol["start"])
        assert descriptions["description"][symbol["description_id"] - 1] == symbol["description"]
        for offset in range(len(symbol["name"])):
            id_at[symbol["file_path"], symbol["start"] + offset] = symbol["description_id"]
    for row in store.table("data").to_pylist():
        spans = map(range, row["token_starts"], row["token_ends"])
        expected = [max(id_at.get((row["file_path"], at), 0) for at in span) for span in spans]
        assert row["description_ids"] == expected
    assert (store.path / "licences/LICENSE").read_text() == GARAGE["LICENSE"]


def test_small_shards_hold_the_same(store, options, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "_SHARD_BYTES", 3000)
    monkeypatch.setattr(writer, "_GROUP_BYTES", dict.fromkeys(writer._GROUP_BYTES, 1))
    monkeypatch.setattr(vectors, "IDS_PER_SHARD", 10)
    sharded = psd.build(tmp_path, **options)
    assert len(sharded.shard_names("data", "train")) > 1
    assert tables_of(sharded) == tables_of(store)
    assert_same_rows(sharded.dataset("train"), store.dataset("train"), tolerance=0)
    assert tables_of(psd.embed(tmp_path, options["embedding_model"])) == tables_of(store)


def test_rows_are_random_access_and_go_into_a_data_loader(store):
    rows = store.dataset("train")
    assert_same_rows([rows[-1], rows[np.int64(0)]], [list(rows)[-1], next(iter(rows))])
    with pytest.raises(IndexError):
        rows[len(rows)]
    batches = list(torch.utils.data.DataLoader(pickle.loads(pickle.dumps(rows)), num_workers=2))
    assert [batch["input_ids"][0].tolist() for batch in batches] == [
        r["input_ids"].tolist() for r in rows
    ]
    assert batches[0]["semantic_embeddings"].dtype == torch.float32


@pytest.mark.any_datasets
def test_plain_load_dataset_reads_a_store_also_after_a_rebuild(own_store, options):
    for max_length in (32, 20):
        store = psd.build(own_store, **options | {"max_length": max_length})
        rows = datasets.load_dataset(str(own_store))
        assert rows["test"].to_list() == store.table("data", split="test").to_pylist()
    for table in ("descriptions", "symbols", "files"):
        rows = datasets.load_dataset(str(own_store), table, split="train")
        assert rows.to_list() == store.table(table).to_pylist()


@pytest.mark.any_datasets
def test_dense_copies_equal_the_rows(store, tmp_path):
    exported = datasets.load_dataset(str(psd.export(store, tmp_path / "dense")))
    for split in ("train", "test"):
        assert exported[split].column_names == FIELDS
        assert_same_rows(exported[split], store.dataset(split), tolerance=0)
        assert_same_rows(store.dataset(split).to_dataset(), store.dataset(split), tolerance=0)
    with pytest.raises(StoreError, match="exists already"):
        psd.export(store, tmp_path / "dense")


def test_a_rebuild_repeats_no_costly_work(tmp_path, options, cold_cache, capsys):
    first = psd.build(tmp_path / "store", **options)
    assert (
        f"analysed 9 files and embedded {first.stats['descriptions']} " in capsys.readouterr().err
    )
    for changes in ({"workers": 1}, {"max_length": 50, "embedding_dim": 8}):
        again = psd.build(tmp_path / "store", **options | changes)
        assert "analysed 0 files and embedded 0 " in capsys.readouterr().err
        assert (again.manifest == first.manifest) == ("workers" in changes)
    on_disk = {str(p.relative_to(again.path)) for p in again.path.rglob("[!.]*.*")}
    assert on_disk == {*again.manifest.files, "manifest.json"} - {"licences/LICENSE"}


def test_vectors_can_come_later_without_the_source(store, options, tmp_path):
    source = shutil.copytree(options["source"], tmp_path / store.manifest.sources[0]["name"])
    bare = psd.build(tmp_path / "store", **options | {"source": source, "embedding_model": None})
    shutil.rmtree(source)
    with pytest.raises(StoreError, match="semantic-dataset embed"):
        bare.dataset("train")
    embedded = psd.embed(bare.path, options["embedding_model"])
    assert tables_of(embedded) == tables_of(store)
    assert_same_rows(embedded.dataset("train"), store.dataset("train"))


def test_embedding_other_fields_equals_a_build_with_them(own_store, options, tmp_path):
    changes = {"description_fields": ["name", "kind"], "vector_dtype": "float32"}
    model = make_tiny_embedder(tmp_path / "model", width=8)
    embedded = psd.embed(own_store, model, **changes)
    built = psd.build(tmp_path / "built", **options | changes | {"embedding_model": model})
    assert embedded.manifest == built.manifest
    assert next(embedded.vectors.blocks()).dtype == np.float32


def test_the_same_model_keeps_its_width(tmp_path, options):
    psd.build(tmp_path, embedding_dim=8, **options)
    assert (
        psd.embed(tmp_path, options["embedding_model"], description_fields="name").vectors.width
        == 8
    )


def test_regeneration_notices_an_edited_source(options, tmp_path):
    source = write_tree(tmp_path / "source", GARAGE)
    store = psd.build(tmp_path / "store", **options | {"source": source})
    psd.verify(store, regenerate=True)
    write_tree(source, {"garage/new.py": "new = 1\n"})
    with pytest.raises(StoreError, match=r"(?s)table files differs.*source has changed"):
        psd.verify(store, regenerate=True)


@pytest.mark.parametrize("pattern", ["data/train*", "vectors/*"])
@pytest.mark.parametrize("damage", ["missing", "cut", "flipped"])
def test_a_damaged_file_is_named(own_store, pattern, damage):
    path = next(own_store.glob(pattern))
    data = bytearray(path.read_bytes())
    data[200] ^= 1
    path.write_bytes(data[:-9] if damage == "cut" else data)
    if damage == "missing":
        path.unlink()
    with pytest.raises(StoreError, match=path.name):
        psd.Store(own_store).dataset("train")[0]
    with pytest.raises(StoreError, match=path.name):
        psd.verify(own_store)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 99}, "format version 99"),
        ({"tables": None}, "manifest.json is damaged"),
        ({"files": {"../elsewhere": {}}}, "outside the store"),
    ],
)
def test_a_manifest_that_cannot_be_read_is_named(own_store, changes, message):
    manifest = own_store / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | changes))
    with pytest.raises(StoreError, match=message):
        psd.Store(own_store)


def test_a_missing_split_names_the_others(store):
    with pytest.raises(StoreError, match="It has: train, test"):
        store.dataset("validation")


@pytest.mark.parametrize("table", ["data", "symbols"])
def test_embed_refuses_a_damaged_table(own_store, embedder, table):
    path = next(own_store.glob(f"{table}/*"))
    path.write_bytes(path.read_bytes()[::-1])
    with pytest.raises(StoreError, match=f"{path.name} is damaged"):
        psd.embed(own_store, embedder)


@pytest.mark.parametrize("damage", [b"", b"cut", None])
def test_embed_replaces_damaged_vectors(own_store, store, embedder, damage):
    (path,) = own_store.glob("vectors/*")
    path.unlink()
    if damage is not None:
        path.write_bytes(damage)
    assert_same_rows(psd.embed(own_store, embedder).dataset(), store.dataset())
    assert [kept.read_bytes() for kept in own_store.glob("vectors/*.kept-1")] == (
        [damage] if damage else []
    )


def test_a_reader_that_is_open_during_a_rebuild_says_so(own_store, options):
    unread, read = psd.Store(own_store), psd.Store(own_store)
    rows, _ = read.dataset(), read.table("data")
    psd.build(own_store, **options | {"max_length": 20, "embedding_dim": 8})
    uses = [
        lambda: unread.table("data"),
        lambda: read.table("data"),
        lambda: psd.stats(read),
        lambda: rows[0],
        lambda: read.vectors.lookup([1]),
    ]
    for use in uses:
        with pytest.raises(StoreError, match="has changed since it was opened"):
            use()


def test_data_loader_workers_hash_no_shard(own_store, monkeypatch):
    store = psd.Store(own_store)
    sources = [store.dataset(), psd.PackedDataset.from_store(store, 16, alignment="span")]
    monkeypatch.setattr(files, "file_digest", lambda path: pytest.fail(f"{path} is hashed again"))
    for source in sources:
        assert len(list(torch.utils.data.DataLoader(source, num_workers=1))) == len(source)


@pytest.mark.parametrize("in_memory", [1, 40, 1000])
def test_ids_follow_first_appearance_wherever_they_are_kept(tmp_path, monkeypatch, in_memory):
    monkeypatch.setattr(interner, "_IDS_IN_MEMORY", in_memory)
    draw, expected = random.Random(0), {}
    with closing(interner.Interner(StagingArea(tmp_path, locate(tmp_path)))) as ids:
        for _ in range(40):
            texts = [f"name: {draw.randrange(300)}." for _ in range(draw.randrange(30))]
            wanted = [expected.setdefault(text, len(expected) + 1) for text in texts]
            assert ids.intern(texts).tolist() == wanted
        (shard,) = ids.finish()
    assert pq.read_table(tmp_path / shard["path"])["description"].to_pylist() == list(expected)


def test_a_cap_gives_the_same_rows_whether_the_plan_keeps_them_or_not(options, monkeypatch):
    changes = {"max_sequences": 12, "max_length": 20, "embedding_model": None}
    settings = resolve_options("default", options | changes)
    monkeypatch.setattr(plan, "_KEPT_TOKENS", 200)
    pipeline = Pipeline(open_corpus(settings), settings)
    assert {job.rows is None for job in pipeline.plan.jobs} == {False, True}

    def rows_of(job):
        layout = pipeline.corpus.trees[job.source].layout
        rows = tokenize_file(job, layout, pipeline.tokenizer, settings.max_length).rows
        return [(row.index, row.span, row.chunk_info, row.tokens.ids.tolist()) for row in rows]

    for job in pipeline.plan.jobs:
        assert rows_of(job) == rows_of(replace(job, rows=None))
