import json
import os
import shutil
from contextlib import nullcontext
from types import SimpleNamespace

import datasets
import numpy as np
import pytest
import torch
from helpers import (
    CORE,
    FIELDS,
    GARAGE,
    REPO,
    assert_same_rows,
    cached_entries,
    run_python,
    write_tree,
)
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, LayerNorm, Normalize, Pooling
from standins import make_qwen_embedder
from transformers import AutoTokenizer

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.embedding.encoder import Encoder
from pytorch_semantic_dataset.errors import ModelError, OptionError
from pytorch_semantic_dataset.options import resolve_options
from pytorch_semantic_dataset.pipeline import pipeline as stages
from pytorch_semantic_dataset.pipeline.pipeline import warn_if_slow
from pytorch_semantic_dataset.store.transaction import StoreOutput

pytestmark = pytest.mark.any_datasets


@pytest.fixture(scope="module")
def loaded(options):
    return psd.load(**options)


def test_rows_hold_every_token_once_and_vectors_where_symbols_are(loaded, options):
    tokenizer = AutoTokenizer.from_pretrained(options["tokenizer"])
    ids = {}
    for split in ("train", "test"):
        assert not ids.keys() & set(loaded[split]["file_path"])
        for row in loaded[split]:
            assert list(row) == FIELDS
            lengths = np.linalg.norm(row["semantic_embeddings"], axis=1)
            np.testing.assert_allclose(lengths, row["semantic_positions"], atol=1e-5)
            assert row["num_symbols"] == sum(row["semantic_positions"])
            assert row["attention_mask"] == [1] * len(row["input_ids"])
            ids.setdefault(row["file_path"], []).extend(row["input_ids"])
    assert {path: tokenizer.decode(tokens) for path, tokens in ids.items()} == {
        path: text for path, text in GARAGE.items() if path.endswith(".py") and text
    }


def test_the_default_models_code_path(tmp_path, qwen_tokenizer):
    embedder = str(make_qwen_embedder(tmp_path / "embedder", qwen_tokenizer))
    source = write_tree(tmp_path / "source", {"core.py": CORE})
    (row,) = psd.load(
        split="train",
        source=source,
        analyzer="ty",
        tokenizer=qwen_tokenizer,
        embedding_model=embedder,
        embedding_precision="float32",
        test_size=0,
    )
    tokens = AutoTokenizer.from_pretrained(qwen_tokenizer).convert_ids_to_tokens(row["input_ids"])
    records = psd.analyze(source, analyzer="ty")
    power = [record for record in records if record["name"] == "power"][1]
    # Alone there is no padding, so this also shows that padding in a batch changes nothing.
    alone = SentenceTransformer(embedder, model_kwargs={"dtype": "float32"}).encode(
        power["description"]
    )
    assert alone.shape == (1024,)
    np.testing.assert_allclose(row["semantic_embeddings"][tokens.index(".power")], alone, atol=1e-5)


def test_a_store_gives_the_same_rows(loaded, store):
    for split in ("train", "test"):
        assert_same_rows(store.dataset(split), loaded[split], tolerance=1e-3)


def test_streaming_yields_before_the_rest_is_analysed(loaded, options, cold_cache):
    builder = psd.PyTorchSemanticDataset(workers=1, **options)
    rows = iter(builder.as_streaming_dataset("train"))
    first = next(rows)
    assert cached_entries(cold_cache, "analysis") == 1
    assert_same_rows([first, *rows], loaded["train"])


def test_num_proc_gives_the_same_rows(loaded, options, tmp_path, cold_cache):
    rows = psd.load(num_proc=2, cache_dir=tmp_path, **options)
    assert_same_rows(rows["train"], loaded["train"])


@pytest.fixture
def gpu(monkeypatch):
    """A made-up GPU that computes on the CPU and, like a real one, fails in a forked process."""
    gpu = SimpleNamespace(major=8, is_started=False)
    encode, parent = SentenceTransformer.encode, os.getpid()

    def start():
        if gpu.is_started and os.getpid() != parent:
            raise RuntimeError("Cannot re-initialize CUDA in forked subprocess")
        gpu.is_started = True
        return 0

    def encode_on_cpu(model, texts, *, device, **arguments):
        start()
        return encode(model, texts, device="cpu", **arguments)

    monkeypatch.setattr(SentenceTransformer, "encode", encode_on_cpu)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    monkeypatch.setattr(torch.cuda, "current_device", start)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: gpu)
    return gpu


def test_num_proc_works_after_the_gpu_has_been_used(loaded, options, tmp_path, cold_cache, gpu):
    gpu.is_started = True
    rows = psd.load(num_proc=2, cache_dir=tmp_path, **options)
    assert_same_rows(rows["train"], loaded["train"])


@pytest.mark.parametrize(("major", "precision"), [(7, "float32"), (8, "bfloat16")])
def test_a_gpu_gets_bfloat16_only_if_it_does_not_emulate_it(embedder, gpu, major, precision):
    gpu.major = major
    encoder = Encoder(embedder, None, "cuda", "auto")
    encoder.load()
    assert not gpu.is_started, "a DataLoader's workers could not use it"
    expected = Encoder(embedder, None, "cuda", precision).encode_query("motor")
    assert np.array_equal(encoder.encode_query("motor"), expected)
    assert encoder.precision == precision


@pytest.mark.parametrize(
    ("name", "precision"),
    [("T4", "float32"), ("V100", "float32"), ("GeForce-RTX-2080-Ti", "float32"),
     ("A10G", "bfloat16"), ("L4", "bfloat16"), ("AMD-Instinct-MI300X-OAM", "bfloat16")],
)  # fmt: skip
def test_a_cluster_gets_bfloat16_only_if_no_gpu_emulates_it(monkeypatch, name, precision):
    ray = pytest.importorskip("ray")
    from pytorch_semantic_dataset.pipeline.engines.ray.resources import embedding_resources

    nodes = [{"GPU": 1, f"accelerator_type:{kind}": 1} for kind in ("H100", name)]
    monkeypatch.setattr(ray, "nodes", lambda: [{"Alive": True, "Resources": n} for n in nodes])
    assert embedding_resources(resolve_options("default", {})).precision == precision


def test_a_cap_is_shared_between_splits_and_analyses_only_its_rows(loaded, options, tmp_path):
    builder = psd.PyTorchSemanticDataset(cache_dir=str(tmp_path), max_sequences=5, **options)
    builder.download_and_prepare()
    rows = builder.as_dataset()
    assert (len(rows["train"]), len(rows["test"])) == (3, 2)
    assert builder.statistics.identifiers <= sum(sum(part["num_symbols"]) for part in rows.values())
    whole = {(row["file_path"], row["chunk_info"]): row for row in loaded["test"]}
    assert_same_rows(rows["test"], [whole[r["file_path"], r["chunk_info"]] for r in rows["test"]])


def test_a_small_source_gives_what_it_has(loaded, options, caplog):
    rows = psd.load(max_sequences=1000, **options)
    assert rows.num_rows == loaded.num_rows
    assert "of the 600 train rows" in caplog.text


def test_an_empty_split_leaves_the_other(options, caplog):
    assert list(psd.load(**options | {"include": "core.py"})) in (["train"], ["test"])
    assert "split is empty" in caplog.text


def test_an_edited_source_gives_new_rows(options, tmp_path):
    options = options | {"source": tmp_path, "test_size": 0}
    ids = []
    for text in ("a = 1\n", "b = 2\n"):
        write_tree(tmp_path, {"m.py": text})
        ids.append(psd.load(split="train", **options)[0]["input_ids"])
    assert ids[0] != ids[1]


def test_the_cache_key_covers_what_the_analyzer_sees(options, tmp_path, monkeypatch):
    files = {
        "a.py": "import fuel\n",
        "b.py": "b = 1\n",
        "tools/c.py": "c = 1\n",
        ".gitignore": "b.py",
    }
    source = write_tree(tmp_path / "source", files)
    site = write_tree(tmp_path / "site-packages", {"fuel.py": "litres = 1\n"})

    def key(**changes):
        return psd.PyTorchSemanticDataset(**options | {"source": source} | changes).config_id

    keys = [key(), key(gitignore=False), key(import_roots="tools"), key(environment=site)]
    assert key(workers=1) == keys[0]
    write_tree(site, {"fuel.py": "litres = 1.5\n"})
    keys.append(key(environment=site))
    monkeypatch.setattr(stages, "DESCRIPTION_VERSION", stages.DESCRIPTION_VERSION + 1)
    keys.append(key())
    write_tree(source, {".gitignore": "c.py"})
    keys.append(key())
    assert len(set(keys)) == len(keys)


def test_embedding_dim_cuts_and_normalises_again(loaded, options):
    cut = np.array(psd.load(split="test", embedding_dim=4, **options)[0]["semantic_embeddings"])
    whole = np.array(loaded["test"][0]["semantic_embeddings"])[:, :4]
    np.testing.assert_allclose(cut * np.linalg.norm(whole, axis=1, keepdims=True), whole, atol=1e-5)


def test_bfloat16_gives_nearly_the_same_vectors_from_a_cache_of_its_own(loaded, options):
    half = psd.load(split="test", **options | {"embedding_precision": "bfloat16"})[0]
    one, other = (
        np.array(half["semantic_embeddings"]),
        np.array(loaded["test"][0]["semantic_embeddings"]),
    )
    assert 1e-5 < np.abs(one - other).max() < 0.02


def test_regeneration_elsewhere_gives_the_same_rows(options, tmp_path):
    options = options | {"analyzer": "jedi"}
    moved = options | {
        "source": str(shutil.copytree(options["source"], tmp_path / "moved")),
        "workers": 1,
    }
    installed = write_tree(
        tmp_path / "site", {"garage/__init__.py": "", "garage/core.py": "Engine = 1"}
    )
    run_python(
        f"import pytorch_semantic_dataset as psd; psd.load(**{moved!r}).save_to_disk('rows')",
        cwd=tmp_path,
        env={
            "PYTHONHASHSEED": "7",
            "PYTHONPATH": f"{installed}:{datasets.__path__[0]}/..",
            "SEMANTIC_DATASET_CACHE": str(tmp_path / "cache"),
        },
    )
    again = datasets.load_from_disk(str(tmp_path / "rows"))
    assert_same_rows(again["train"], psd.load(split="train", workers=3, **options))


@pytest.mark.parametrize(
    ("overrides", "error", "message"),
    [
        ({"embedding_model": "./no-model"}, ModelError, r"\./no-model.*`small` preset"),
        ({"tokenizer": "./no-tokenizer"}, ModelError, r"\./no-tokenizer.*`small` preset"),
        ({"embedding_model": None}, OptionError, "Only a store"),
        ({"embedding_dim": 17}, OptionError, "only 16"),
        ({"device": "cuda:99"}, OptionError, "no device"),
        ({"device": "abacus"}, OptionError, "cannot be 'abacus'"),
        ({"split": "validation"}, OptionError, "train, test"),
    ],
)
def test_mistakes_show_before_any_analysis(
    options, tmp_path, cold_cache, overrides, error, message
):
    with pytest.raises(error, match=message):
        psd.load(cache_dir=tmp_path / "rows", **options | overrides)
    assert not list(cold_cache.glob("analysis/*"))


@pytest.fixture
def no_weights(monkeypatch):
    def fail(*arguments, **keywords):
        pytest.fail("the embedding model's weights are loaded")

    monkeypatch.setattr(SentenceTransformer, "__init__", fail)


def test_rows_that_are_built_already_need_no_weights(loaded, options, no_weights):
    assert_same_rows(psd.load(split="test", **options), loaded["test"])


def test_a_builds_checks_come_before_the_weights(options, own_store, tmp_path, no_weights):
    with pytest.raises(OptionError, match="only 16"):
        psd.build(tmp_path / "new", embedding_dim=17, **options)
    empty = write_tree(tmp_path / "empty", {"m.py": ""})
    with pytest.raises(psd.SourceError, match="no rows"):
        psd.build(tmp_path / "new", **options | {"source": empty, "min_bytes": 0})
    assert not (tmp_path / "new").exists()
    with StoreOutput(own_store).transaction():
        with pytest.raises(psd.StoreError, match="Another build"):
            psd.build(own_store, **options)
        with pytest.raises(psd.StoreError, match="Another build"):
            psd.embed(own_store, options["embedding_model"])


def test_a_hub_models_width_is_known_without_torch(tmp_path):
    code = """
        import sys
        from pytorch_semantic_dataset.embedding.embedder import Embedder
        from pytorch_semantic_dataset.options import PRESETS

        print(Embedder(PRESETS["small"]).width, {"torch", "transformers"} & set(sys.modules))
    """
    assert run_python(code, cwd=tmp_path) == "384 set()\n"


@pytest.mark.parametrize(
    ("last_modules", "truncate_dim", "width", "needs_weights"),
    [
        (lambda: [Pooling(16, ("mean", "max")), Normalize()], None, 32, False),
        (lambda: [Pooling(16), Dense(16, 5)], None, 5, False),
        (lambda: [Pooling(16), LayerNorm(16)], None, 16, True),
        (lambda: [Pooling(16)], 3, 3, True),
    ],
)
def test_the_width_is_that_of_the_vectors(
    embedder, tmp_path, last_modules, truncate_dim, width, needs_weights
):
    modules = [SentenceTransformer(embedder)[0], *last_modules()]
    model = SentenceTransformer(modules=modules, truncate_dim=truncate_dim)
    model.save(str(tmp_path), create_model_card=False)
    encoder = Encoder(str(tmp_path), None, "cpu", "auto")
    assert ("_model" in vars(encoder)) == needs_weights
    again = Encoder(str(tmp_path), None, "cpu", "auto")
    assert again.width == width and "_model" not in vars(again)
    assert encoder.width == encoder.encode_query("motor").shape[1] == width


def test_a_build_of_hours_is_announced(caplog):
    warn_if_slow(46_000_000, resolve_options("full", {"workers": 1}), None)
    assert not caplog.text
    warn_if_slow(46_000_000, resolve_options("full", {"analyzer": "jedi", "workers": 1}), None)
    assert "hours on this machine" in caplog.text and 'analyzer="ty"' in caplog.text


@pytest.mark.skipif(datasets.__version__ >= "4", reason="the file is in the spelling of 3.6")
def test_dataset_infos_is_up_to_date(tmp_path):
    from pytorch_semantic_dataset.loading.builder import write_dataset_infos

    write_dataset_infos(tmp_path / "infos.json")
    recorded = json.loads((REPO / "dataset_infos.json").read_text())
    assert recorded == json.loads((tmp_path / "infos.json").read_text()), "run `make dataset-infos`"
