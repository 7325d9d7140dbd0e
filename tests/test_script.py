"""The loading script, and the package installed elsewhere."""

import os
import shutil
import subprocess
import sys
import sysconfig

import datasets
import pytest
from helpers import REPO, assert_same_rows, run_python
from hub import running_hub
from transformers import AutoTokenizer

import pytorch_semantic_dataset as psd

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


def test_the_script_without_an_install(clone, options, tmp_path):
    code = LOAD.format(options=options | {"num_proc": 2})
    assert str(clone) in run_python(code, clone / f"{PACKAGE}.py", cwd=tmp_path, **NOT_INSTALLED)
    assert_saved_rows(tmp_path, options)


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
