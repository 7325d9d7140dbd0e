import os

# Set before the libraries are imported: no usage counts are sent from tests.
os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import pytest
from helpers import GARAGE, TOKENIZER, write_tree

import pytorch_semantic_dataset as psd


@pytest.fixture(scope="session", autouse=True)
def private_caches(tmp_path_factory):
    import datasets

    home = tmp_path_factory.mktemp("caches")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SEMANTIC_DATASET_CACHE", str(home / "semantic"))
        patch.setenv("HF_DATASETS_CACHE", str(home / "datasets"))
        patch.setenv("HF_MODULES_CACHE", str(home / "modules"))
        patch.setattr(datasets.config, "HF_DATASETS_CACHE", home / "datasets")
        yield


@pytest.fixture
def cold_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SEMANTIC_DATASET_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def embedder(tmp_path_factory):
    """A real sentence-transformer, too small to take any time."""
    from standins import make_tiny_embedder

    return str(make_tiny_embedder(tmp_path_factory.mktemp("embedder")))


@pytest.fixture(scope="session")
def qwen_tokenizer(tmp_path_factory):
    from standins import make_qwen_tokenizer

    return str(make_qwen_tokenizer(tmp_path_factory.mktemp("qwen")))


@pytest.fixture(scope="session")
def garage(tmp_path_factory):
    return write_tree(tmp_path_factory.mktemp("project"), GARAGE)


@pytest.fixture(scope="session")
def options(garage, embedder):
    """A quick build with rows in both splits."""
    return {
        "source": str(garage),
        "tokenizer": TOKENIZER,
        "embedding_model": embedder,
        "analyzer": "ty",
        "max_length": 32,
        "test_size": 0.4,
    }


@pytest.fixture(scope="session")
def store(tmp_path_factory, options):
    """Shared between tests, so not to be changed. `own_store` is a copy."""
    return psd.build(tmp_path_factory.mktemp("store"), **options)


@pytest.fixture(scope="session")
def causal_store(tmp_path_factory, options):
    return psd.build(tmp_path_factory.mktemp("causal"), alignment="causal", **options)


@pytest.fixture(scope="session")
def tokenizer():
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(TOKENIZER)


@pytest.fixture(scope="session")
def base_model(tmp_path_factory, tokenizer):
    """A real, tiny Llama with tied weights."""
    from standins import make_tiny_base

    return str(make_tiny_base(tmp_path_factory.mktemp("base"), tokenizer))


@pytest.fixture
def cli(capsys):
    from pytorch_semantic_dataset.cli.main import main

    def run(*arguments, code=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        output = capsys.readouterr()
        assert stop.value.code == code, output.err
        return output

    return run


@pytest.fixture
def own_store(store, tmp_path):
    import shutil

    return shutil.copytree(store.path, tmp_path / "store")
