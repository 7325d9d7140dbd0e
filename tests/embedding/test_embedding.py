"""The encoders: their precision, their batches and their threads."""

import multiprocessing
import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import CORE, TOKENIZER
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import StaticEmbedding
from standins import make_qwen_embedder

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.embedding import devices, sentence_model
from pytorch_semantic_dataset.embedding.encoder import Encoder
from pytorch_semantic_dataset.embedding.sentence_model import batches_by_length, map_on_threads
from pytorch_semantic_dataset.options import MINILM
from pytorch_semantic_dataset.pipeline.engines.local import embedding_ahead

MOST_TOKENS = 40
TEXTS = [
    *(
        f"name: {name}. kind: {kind}. definition: {line}"
        for name in ("power", "power_of", "start")
        for kind, line in zip(["method", "variable"] * 4, CORE.strip().splitlines(), strict=False)
    ),
    "",
    "name",
    "name<|endoftext|> and more",
    # These are the same once they are cut.
    "very " * MOST_TOKENS + "long",
    "very " * MOST_TOKENS + "different",
]


@pytest.fixture(scope="module")
def qwen3(tmp_path_factory):
    """A small model of the default one's design, in which every weight and position matters."""
    folder = make_qwen_embedder(
        tmp_path_factory.mktemp("qwen3"), TOKENIZER, hidden_size=48, intermediate_size=96,
        num_hidden_layers=3, num_attention_heads=4, num_key_value_heads=2, head_dim=16,
        initializer_range=0.1,
    )  # fmt: skip
    model = SentenceTransformer(str(folder))
    for name, weight in model.named_parameters():
        if "norm" in name:
            torch.nn.init.uniform_(weight, 0.5, 1.5)
    model.max_seq_length = MOST_TOKENS
    folder = tmp_path_factory.mktemp("qwen3")
    model.save(str(folder), create_model_card=False)
    return folder


@pytest.fixture
def two_threads(monkeypatch):
    monkeypatch.setattr(sentence_model, "usable_cores", lambda: 2)
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def open_encoder(model, precision="float32"):
    return Encoder(str(model), None, "cpu", precision)


def vectors_of(encoder, texts=TEXTS):
    found = {}
    for batch, vectors in encoder.encode(texts):
        found.update(zip(batch, vectors, strict=True))
    return np.array([found[text] for text in texts])


def library_vectors(model, texts=TEXTS, **arguments):
    """Each text is alone, so nothing is padded."""
    library = SentenceTransformer(str(model), model_kwargs={"dtype": "float32"})
    return library.encode(texts, batch_size=1, **arguments)


def least_cosine(one, other):
    return torch.cosine_similarity(torch.tensor(one), torch.tensor(other)).min().item()


def test_the_default_design_gives_in_batches_what_it_gives_alone(qwen3, two_threads):
    encoder = open_encoder(qwen3)
    np.testing.assert_allclose(vectors_of(encoder), library_vectors(qwen3), atol=1e-5)
    query = library_vectors(qwen3, ["motor"], prompt_name="query")
    np.testing.assert_allclose(encoder.encode_query("motor"), query, atol=1e-5)


def test_the_library_gives_the_same_vectors_on_threads(embedder, two_threads):
    expected = library_vectors(embedder)
    np.testing.assert_allclose(vectors_of(open_encoder(embedder)), expected, atol=1e-5)


def test_a_static_model_embeds(tokenizer, tmp_path):
    static = StaticEmbedding(pickle.loads(pickle.dumps(tokenizer)), embedding_dim=8)
    SentenceTransformer(modules=[static]).save(str(tmp_path), create_model_card=False)
    texts = ["a motor", "the power of a motor"]
    expected = library_vectors(tmp_path, texts)
    np.testing.assert_allclose(vectors_of(open_encoder(tmp_path), texts), expected, atol=1e-6)


def test_bfloat16_stays_close_to_float32(qwen3):
    for model in (qwen3, MINILM):
        half, single = (vectors_of(open_encoder(model, name)) for name in ("bfloat16", "float32"))
        assert least_cosine(half, single) >= 0.999
        assert np.abs(half - single).max() > 1e-5


def test_a_loaded_encoder_can_be_pickled_and_forked(qwen3, two_threads):
    encoder = open_encoder(qwen3)
    expected = vectors_of(encoder)
    pickled = pickle.dumps(encoder)
    assert len(pickled) < 10_000, "the weights stay behind"

    def compare():
        for copy in (encoder, pickle.loads(pickled)):
            np.testing.assert_allclose(vectors_of(copy), expected, atol=1e-5)

    child = multiprocessing.get_context("fork").Process(target=compare, daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0


def test_a_cpus_batches_are_hardly_padded():
    draw = random.Random(0)
    lengths = {str(n): round(draw.lognormvariate(3.7, 0.5)) for n in range(2000)} | {
        "": 0,
        "x": 5000,
    }
    batches = batches_by_length(lengths, is_cpu=True)
    assert sorted(text for batch in batches for text in batch) == sorted(lengths)
    padded = sum(len(batch) * max(map(lengths.get, batch)) for batch in batches)
    assert padded < 1.01 * sum(lengths.values())
    assert len(batches) < len(lengths) / 5


def test_threads_share_the_cores_and_leave_the_callers_setting(two_threads):
    def run(batch):
        return batch, torch.get_num_threads()

    assert list(map_on_threads(run, "abc", 2)) == [("a", 1), ("b", 1), ("c", 1)]
    assert list(map_on_threads(run, "a", 2)) == [("a", 2)]
    with ThreadPoolExecutor(1) as later:
        assert later.submit(torch.get_num_threads).result() == 2


def test_groups_span_files_and_are_embedded_before_the_rest_is_analysed():
    analysed, groups = [], []

    def files():
        for number in range(20):
            analysed.append(number)
            texts = ["in every file", *(f"{number}.{n}" for n in range(50))]
            yield SimpleNamespace(
                stream=lambda *_, texts=texts: SimpleNamespace(descriptions=texts)
            )

    embedder = SimpleNamespace(embed=lambda texts, _: groups.append((len(analysed), len(texts))))
    assert len(list(embedding_ahead(files(), embedder, ["span"], []))) == 20
    assert groups == [(3, 151), (9, 301), (20, 551), (20, 0)]


@pytest.mark.parametrize(
    ("machine", "onednn_runs_it", "has_avx512_bf16", "expected"),
    [
        ("x86_64", True, True, True),
        ("x86_64", True, False, False),
        ("aarch64", True, False, True),
        ("aarch64", False, False, False),
    ],
)
def test_a_cpu_that_emulates_bfloat16_does_not_count(
    monkeypatch, machine, onednn_runs_it, has_avx512_bf16, expected
):
    monkeypatch.setattr(devices.platform, "machine", lambda: machine)
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    monkeypatch.setattr(
        torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: onednn_runs_it, False
    )
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_avx512_bf16)
    assert devices.cpu_has_bfloat16() == expected


def test_the_precision_is_recorded_and_another_cpu_can_verify(options, tmp_path, monkeypatch):
    options = options | {"embedding_precision": "auto", "include": "core.py", "test_size": 0}
    monkeypatch.setattr(sentence_model, "cpu_has_bfloat16", lambda: True)
    store = psd.build(tmp_path / "store", **options)
    assert store.manifest.vectors["precision"] == "bfloat16"
    for data in (store, psd.load(**options), psd.load(streaming=True, **options)):
        assert psd.provenance(data)["embedding_precision"] == "bfloat16"

    monkeypatch.setattr(sentence_model, "cpu_has_bfloat16", lambda: False)
    psd.verify(store, regenerate=True)
    # Rows that are built already say how they were built, and not how they would be now.
    assert psd.provenance(psd.load(**options))["embedding_precision"] == "bfloat16"
    assert psd.embed(store, options["embedding_model"]).manifest.vectors["precision"] == "float32"
