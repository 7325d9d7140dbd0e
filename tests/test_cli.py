import json

import pytest
from helpers import as_flags, run_python

import pytorch_semantic_dataset as psd


def test_analyze_prints_json_lines(cli, garage):
    output = cli(
        "analyze", garage, "--analyzer", "ty", "--include", "core.py", "--include", "trip1.py"
    )
    expected = psd.analyze(garage, analyzer="ty", include=["core.py", "trip1.py"])
    assert list(map(json.loads, output.out.splitlines())) == list(expected)
    assert "2 files" in output.err


def test_build_embed_verify_export(cli, options, tmp_path):
    store = tmp_path / "store"
    cli("build", store, *as_flags(options | {"embedding_model": "none"}))
    assert "no vectors yet" in cli("export", store, tmp_path / "dense", code=2).err
    cli(
        "embed",
        store,
        "--embedding-model",
        options["embedding_model"],
        "--description-fields",
        "name,kind",
    )
    assert "equal to a fresh build" in cli("verify", store, "--regenerate").out
    cli("export", store, tmp_path / "dense")
    assert list((tmp_path / "dense").glob("data/train-*.parquet"))


@pytest.mark.parametrize(
    "arguments",
    [["analyze", "nowhere"], ["verify", "nowhere"], ["build", "out", "--preset", "tiny"]],
    ids=" ".join,
)
def test_a_mistake_is_one_message(cli, arguments):
    output = cli(*arguments, code=2)
    assert output.out == "" and output.err.startswith("Error: ") and output.err.count("\n") == 1


def test_help_and_workers_import_nothing_heavy(tmp_path):
    code = """
        import sys, pytorch_semantic_dataset.cli.main, pytorch_semantic_dataset.analysis.runner
        print({"torch", "datasets", "transformers", "numpy"} & sys.modules.keys())
    """
    assert run_python(code, cwd=tmp_path) == "set()\n"
