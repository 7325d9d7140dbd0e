"""What earlier releases stored still opens. The files in data/release-1 were written by the first."""

import json
import shutil

import pytest
import torch
from helpers import DATA, GARAGE, tables_of, write_tree

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.store.manifest import FORMAT_VERSION

OLD = DATA / "release-1"
EXPECTED = json.loads((OLD / "expected.json").read_text())


def test_a_stream_state_and_a_checkpoint_carry_on():
    stream = psd.PackedDataset.from_store(OLD / "store", 16, shuffle=True)
    stream.load_state_dict(EXPECTED["state"])
    window = next(iter(stream))
    assert window["input_ids"].tolist() == EXPECTED["next_input_ids"]
    assert window["semantic_embeddings"].sum() == pytest.approx(
        EXPECTED["next_vector_sum"], abs=1e-3
    )
    model = psd.SemanticCodeModel.from_pretrained(OLD / "model")
    model.check(stream)
    with torch.no_grad():
        logits = model(window["input_ids"][None] % 32, window["semantic_embeddings"][None]).logits
    assert logits[0, -1, :4].tolist() == pytest.approx(EXPECTED["logits"], abs=1e-3)


def test_problems_open():
    vectors = psd.load_problems(OLD / "problems")[0]["semantic_embeddings"]
    assert vectors.sum() == pytest.approx(EXPECTED["problem_vector_sum"], abs=1e-3)


def test_a_store_can_be_read_regenerated_and_embedded_again(tmp_path, embedder, monkeypatch):
    old = psd.Store(shutil.copytree(OLD / "store", tmp_path / "store"))
    tables = tables_of(old)
    assert psd.stats(old)["files"] == len(tables["files"]) == 9
    assert psd.show(old, "core.py")["text"] == GARAGE["garage/core.py"]
    assert "`garage`" in (psd.export(old, tmp_path / "dense") / "README.md").read_text()
    monkeypatch.chdir(write_tree(tmp_path / "garage", GARAGE).parent)
    psd.verify(old, regenerate=True)
    new = psd.embed(old.path, embedder)
    assert tables_of(new) == tables
    assert json.loads((new.path / "manifest.json").read_text())["format_version"] == FORMAT_VERSION
