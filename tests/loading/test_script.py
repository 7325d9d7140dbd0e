"""The loading script, the demo, and the package installed elsewhere."""

import configparser
import os
import runpy
import shutil
import subprocess
import sys
import sysconfig

import datasets
import pytest
import torch
from helpers import REPO, assert_same_rows, run_python
from hub import running_hub
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version
from transformers import AutoTokenizer, Trainer, TrainingArguments

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.options import PRESETS, resolve_options

PACKAGE = "pytorch_semantic_dataset"
# With -S, the libraries come from PYTHONPATH and the editable install of the package is not seen.
NOT_INSTALLED = {"flags": ["-S"], "env": {"PYTHONPATH": sysconfig.get_path("purelib")}}
LOAD = """
    import importlib.util, json, sys, datasets
    assert importlib.util.find_spec("pytorch_semantic_dataset") is None
    rows = datasets.load_dataset(sys.argv[1], "small", trust_remote_code=True, **{options!r})
    rows.save_to_disk("rows")
    print(sys.modules["pytorch_semantic_dataset"].__file__)
"""

needs_scripts = pytest.mark.skipif(
    Version(datasets.__version__).major >= 4, reason="this release of datasets refuses scripts"
)


@pytest.fixture
def clone(tmp_path):
    folder = tmp_path / "clone"
    shutil.copytree(REPO / PACKAGE, folder / PACKAGE, ignore=shutil.ignore_patterns("__pycache__"))
    for name in (
        f"{PACKAGE}.py",
        "dataset_infos.json",
        "README.md",
        "LICENSE",
        "setup.cfg",
        "pyproject.toml",
    ):
        shutil.copy(REPO / name, folder)
    return folder


def assert_saved_rows(folder, options):
    assert_same_rows(
        datasets.load_from_disk(str(folder / "rows"))["train"], psd.load(**options)["train"]
    )


@needs_scripts
def test_the_script_with_the_package_installed(options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(datasets.config, "HF_MODULES_CACHE", tmp_path / "modules")
    script = str(REPO / f"{PACKAGE}.py")
    for streaming in (False, True):
        rows = datasets.load_dataset(
            script, "small", trust_remote_code=True, streaming=streaming, **options
        )
        assert_same_rows(rows["train"], psd.load(**options)["train"])
    assert not list((REPO / PACKAGE).glob("*.lock"))

    monkeypatch.setattr(psd, "__version__", "0.0.1")
    with pytest.raises(ImportError, match=r"is 0\.0\.1"):
        datasets.load_dataset(script, "small", trust_remote_code=True, **options)


@needs_scripts
def test_the_public_datasets_route_trains_without_reading_its_vectors(
    options, base_model, tokenizer, tmp_path, monkeypatch, caplog, capsys, recwarn
):
    monkeypatch.setattr(datasets.config, "HF_MODULES_CACHE", tmp_path / "modules")
    script = str(REPO / f"{PACKAGE}.py")
    rows = datasets.load_dataset(script, "small", trust_remote_code=True, **options)
    model, collator = psd.SemanticCodeModel(base_model, 16), psd.SemanticDataCollator(tokenizer)
    untrained = model.fusion.predictor.weight.clone()
    Trainer(model, TrainingArguments(tmp_path / "model"), collator, rows["train"]).train()
    assert not caplog.text and "stream" not in capsys.readouterr().err
    assert [str(one.message) for one in recwarn if "pin_memory" not in str(one.message)] == []
    assert not torch.equal(model.fusion.predictor.weight, untrained)

    batch = collator(list(rows["test"]))
    other = batch | {"semantic_embeddings": torch.randn_like(batch["semantic_embeddings"])}
    saved = psd.SemanticCodeModel.from_pretrained(next(tmp_path.glob("model/checkpoint-*")))
    logits = model(**batch).logits
    for one in (model, saved):
        assert torch.equal(one(**other).logits, logits)
        assert torch.equal(one(**other | {"labels": None}).logits, logits)


@needs_scripts
def test_the_script_without_an_install(clone, options, tmp_path):
    code = LOAD.format(options=options | {"num_proc": 2})
    assert str(clone) in run_python(code, clone / f"{PACKAGE}.py", cwd=tmp_path, **NOT_INSTALLED)
    assert_saved_rows(tmp_path, options)


@needs_scripts
def test_the_script_from_a_hub_repo_and_then_offline(clone, options, tmp_path):
    AutoTokenizer.from_pretrained(options["tokenizer"]).save_pretrained(tmp_path / "tokenizer")
    code = LOAD.format(options=options | {"tokenizer": str(tmp_path / "tokenizer")})
    with running_hub() as hub:
        files = {str(p.relative_to(clone)): p.read_bytes() for p in clone.rglob("*") if p.is_file()}
        hub.repos[f"lab/{PACKAGE}"] = files
        for offline in ("0", "1"):
            env = (
                NOT_INSTALLED["env"]
                | hub.environment(tmp_path / "hf")
                | {"HF_HUB_OFFLINE": offline}
            )
            assert "snapshots" in run_python(
                code, f"lab/{PACKAGE}", cwd=tmp_path, env=env, flags=["-S"]
            )
            assert_saved_rows(tmp_path, options)


def test_a_built_wheel_runs_outside_the_checkout(clone, options, tmp_path):
    site = tmp_path / "site"
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "-t", site, clone], check=True
    )
    code = f"import {PACKAGE} as psd; psd.load(**{options!r}).save_to_disk('rows'); print(psd.__file__)"
    env = {"PYTHONPATH": os.pathsep.join([str(site), sysconfig.get_path("purelib")])}
    assert str(site) in run_python(code, cwd=tmp_path, env=env, flags=["-S"])
    assert_saved_rows(tmp_path, options)


@needs_scripts
def test_the_script_gives_the_way_out_on_python_3_14(monkeypatch):
    builder = runpy.run_path(str(REPO / f"{PACKAGE}.py"))["PytorchSemanticDataset"]
    with (
        pytest.raises(ImportError, match=r"3\.11 to 3\.13.*load\(\)"),
        monkeypatch.context() as patch,
    ):
        patch.setattr(sys, "version_info", (3, 14, 0))
        builder(config_name="small")


@pytest.mark.any_datasets
def test_the_demo_prints_a_row_and_its_symbols(options, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(PRESETS, "small", resolve_options("small", options))
    monkeypatch.setattr(datasets.config, "HF_MODULES_CACHE", tmp_path / "modules")
    row = runpy.run_path(str(REPO / "examples/demo.py"))["row"]
    output = capsys.readouterr().out
    assert AutoTokenizer.from_pretrained(options["tokenizer"]).decode(row["input_ids"]) in output
    assert "\n  name: " in output


def requirements_on(python, lines):
    """The requirements that apply on this version of Python, as (name, allowed versions)."""
    parsed = [Requirement(line) for line in lines.splitlines() if line and line[0] != "#"]
    return [
        (canonicalize_name(each.name), each.specifier)
        for each in parsed
        if each.marker is None or each.marker.evaluate({"python_version": python})
    ]


@pytest.mark.parametrize(
    ("python", "working", "failing"),
    [("3.11", "3.6.0", "4.0.0"), ("3.13", "3.6.0", "4.0.0"), ("3.14", "4.4.0", "4.3.0")],
)
def test_the_bounds_admit_the_pins_and_no_release_known_to_fail(python, working, failing):
    setup = configparser.ConfigParser()
    setup.read(REPO / "setup.cfg")
    lines = setup["options"]["install_requires"] + setup["options.extras_require"]["script"]
    bounds = requirements_on(python, lines)

    def admits(name, version):
        return all(version in allowed for bounded, allowed in bounds if bounded == name)

    assert admits("datasets", working) and not admits("datasets", failing)
    assert admits("accelerate", "1.3.0") and not admits("accelerate", "1.2.1")
    for name, (pin,) in requirements_on(python, (REPO / "constraints.txt").read_text()):
        assert admits(name, pin.version), name


@needs_scripts
def test_the_script_gives_a_tasks_rows(clone, store, options, tmp_path):
    program = LOAD.format(options=options | {"task": "types"})
    run_python(program, clone / f"{PACKAGE}.py", cwd=tmp_path, **NOT_INSTALLED)
    loaded = datasets.load_from_disk(tmp_path / "rows")
    assert loaded["test"].to_list() == psd.task(store, "types", "test").to_list()
