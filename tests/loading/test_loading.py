"""Rows that are built are found without torch or the Hub, and never after their inputs changed."""

import importlib.metadata
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import datasets
import pytest
from helpers import CORE, REPO, run_python, write_tree, write_wheel
from hub import running_hub

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset import version
from pytorch_semantic_dataset.cache import file_digests
from pytorch_semantic_dataset.digests import file_digest
from pytorch_semantic_dataset.options.declarations import DECLARATIONS
from pytorch_semantic_dataset.processes.watchdog import python_command
from pytorch_semantic_dataset.sources.copies import saved as saved_copies
from pytorch_semantic_dataset.sources.tree import open_source

pytestmark = pytest.mark.any_datasets

PROJECT = {
    "pyproject.toml": '[project]\nname = "car"\n',
    "car/core.py": CORE,
    "car/trip.py": "from car.core import Engine\nmiles = 1\n",
    "tools/paint.py": "colour = 1\n",
}
# Another value for each option, apart from those that name files.
CHANGES = {
    "dependencies": True, "import_roots": "tools", "gitignore": False, "include": "car/*",
    "exclude": "tools/*", "min_bytes": 2, "max_bytes": 10**6, "analyzer": "auto",
    "embedding_dim": 8, "embedding_precision": "float32", "vector_dtype": "float32",
    "alignment": "causal", "description_fields": "name", "max_length": 33, "max_sequences": 9,
    "test_size": 0.5, "seed": 1, "split_by": "source", "max_similarity": 0.9,
    "columns": "repo=name", "clean": True, "licences": "NOASSERTION", "keep_secrets": True,
}  # fmt: skip


@pytest.fixture
def project(tmp_path):
    return write_tree(tmp_path / "project", PROJECT)


@pytest.fixture
def model(embedder, tmp_path):
    return Path(shutil.copytree(embedder, tmp_path / "model"))


@pytest.fixture
def key(project, model):
    """Returns the name under which the rows of a project and a model of this test are kept."""
    options = {
        "source": project, "tokenizer": model, "embedding_model": model, "analyzer": "ty",
    }  # fmt: skip
    return lambda **changes: psd.PyTorchSemanticDataset(**options | changes).config_id


@pytest.fixture
def all_files_are_large(monkeypatch):
    monkeypatch.setattr(file_digests, "_LARGE_FILE_BYTES", 0)
    monkeypatch.setattr(file_digests, "_CLOCK_STEP_NS", 0)


def edit_in_disguise(file, old, new):
    """Change a file in place, and keep its size and its modification time."""
    before, data = file.stat(), file.read_bytes()
    assert len(old) == len(new) and old in data
    while file.stat().st_ctime_ns == before.st_ctime_ns:
        file.write_bytes(data.replace(old, new, 1))
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_built_rows_are_found_offline_without_torch(options, tmp_path, monkeypatch):
    options = options | {"cache_dir": str(tmp_path / "rows")}
    calls = [f"psd.load(num_proc=2, **{options!r})"]
    built = [psd.load(**options)]
    if datasets.__version__ < "4":
        script = str(REPO / "pytorch_semantic_dataset.py")
        monkeypatch.setattr(datasets.config, "HF_MODULES_CACHE", tmp_path / "modules")
        calls.append(f"datasets.load_dataset({script!r}, trust_remote_code=True, **{options!r})")
        built.append(datasets.load_dataset(script, trust_remote_code=True, **options))
        assert built[0].cache_files == built[1].cache_files
    code = f"""
        import sys, datasets, pytorch_semantic_dataset as psd
        for rows in [{", ".join(calls)}]:
            print(rows.cache_files, rows["test"][0], psd.provenance(rows))
        assert not {{"torch", "transformers", "sentence_transformers"}} & set(sys.modules)
    """
    found = run_python(code, cwd=tmp_path, env={"HF_HUB_OFFLINE": "1"})
    assert found.splitlines() == [
        f"{rows.cache_files} {rows['test'][0]} {psd.provenance(rows)}" for rows in built
    ]


def test_the_hub_is_asked_once_for_each_model_and_not_waited_for(project, model, tmp_path):
    code = f"""
        import logging, sys, pytorch_semantic_dataset as psd
        from pytorch_semantic_dataset import hub
        hub._PATIENCE_SECONDS = float(sys.argv[1])
        logging.getLogger(psd.__name__).addHandler(logging.StreamHandler(sys.stdout))
        models = {{"tokenizer": "lab/tokenizer", "embedding_model": "lab/embedder"}}
        print(psd.PyTorchSemanticDataset(source={str(project)!r}, **models).config_id)
    """

    def hub_key(patience=600, **variables):
        variables = hub.environment(tmp_path / "hf") | variables
        return run_python(code, patience, cwd=tmp_path, env=variables).splitlines()

    with running_hub() as hub:
        # Each repo lacks a file that is looked for.
        hub.repos["lab/tokenizer"] = {"tokenizer_config.json": b"{}"}
        names = ("config.json", "modules.json", "1_Pooling/config.json")
        hub.repos["lab/embedder"] = {name: (model / name).read_bytes() for name in names}
        first = hub_key()
        hub.repos["lab/tokenizer"]["README.md"] = b"A new commit."
        hub.requests.clear()
        moved = hub_key()
        assert moved != first and len(hub.requests) == 2

    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}"
        *warnings, last = hub_key(0.1, HF_ENDPOINT=address, HF_HUB_ETAG_TIMEOUT="3600")
    assert [last] == moved
    assert len(warnings) == 2 and all("Cannot ask the Hub" in line for line in warnings)


def test_every_option_that_shapes_rows_is_in_the_key(key, project, model, tmp_path):
    other_model = shutil.copytree(model, tmp_path / "other")
    record = '{"a": "return sorted(car.name for car in cars if car.fuel < 1)"}'
    changes = CHANGES | {
        "source": write_tree(tmp_path / "bus", PROJECT),
        "environment": write_tree(tmp_path / "site-packages", {"fuel.py": ""}),
        "tokenizer": other_model,
        "decontaminate": write_tree(tmp_path, {"b.jsonl": record}) / "b.jsonl",
        "embedding_model": other_model,
    }
    # A revision counts through the commit that it leads to.
    shaping = {name for name, declared in DECLARATIONS.items() if declared.shapes_data}
    assert shaping - changes.keys() == {"tokenizer_revision", "embedding_revision"}
    keys = [key(), *(key(**{name: value}) for name, value in changes.items())]
    assert len(set(keys)) == len(keys)
    assert key(workers=1, device="cpu", deadline=5) == keys[0]


def test_every_tool_is_in_the_key(key, monkeypatch):
    choices = {"analyzer": "auto", "max_similarity": 0.9}
    keys = [key(**choices), key(analyzer="jedi")]

    def upgrade(package):
        for module in list(sys.modules.values()):
            is_ours = getattr(module, "__name__", "").startswith(psd.__name__)
            if is_ours and (earlier := vars(module).get("version")) and callable(earlier):
                newer = lambda name, earlier=earlier: "99" if name == package else earlier(name)  # noqa: E731
                monkeypatch.setattr(module, "version", newer)

    for package in [
        "ty", "pyrefly", "docstring-parser", "tree-sitter", "tree-sitter-python", "tokenizers",
        "transformers", "sentence-transformers", "torch", "pathspec", "datasketch", "datasets",
    ]:  # fmt: skip
        assert importlib.metadata.version(package) != "99"
        upgrade(package)
        keys.append(key(**choices))
    keys.append(key(analyzer="jedi"))
    for package in ("jedi", "parso"):
        upgrade(package)
        keys.append(key(analyzer="jedi"))
    assert len(set(keys)) == len(keys)


def test_the_code_of_this_package_is_in_the_key(key, tmp_path, monkeypatch):
    package = write_tree(tmp_path / "package", {"sources/a.py": "a = 1\n", "rows/b.py": "b = 1\n"})
    monkeypatch.setattr(version, "PACKAGE_FOLDER", package)

    def key_in_a_new_process():
        version.code_digest.cache_clear()
        return key()

    try:
        keys = [key_in_a_new_process()]
        edit_in_disguise(package / "rows/b.py", b"1", b"2")
        keys.append(key_in_a_new_process())
        (package / "rows/b.py").rename(package / "rows/c.py")
        keys.append(key_in_a_new_process())
    finally:
        version.code_digest.cache_clear()
    assert len(set(keys)) == 3


def test_workers_run_that_code_although_another_copy_is_installed(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(write_tree(tmp_path, {f"{psd.__name__}/__init__.py": ""}))
    command = python_command(version.__name__, "PACKAGE_FOLDER; print(main.__file__)")
    assert subprocess.check_output(command, text=True).strip() == version.__file__


def test_an_edit_that_keeps_size_and_date_changes_the_key(
    key, project, model, tmp_path, all_files_are_large
):
    (model / "1_Pooling").symlink_to((model / "1_Pooling").rename(tmp_path / "pooling"))
    site = write_tree(tmp_path / "site-packages", {"fuel.py": "litres = 1\n"})
    write_tree(project, {"car/tank.py": "import fuel\n"})
    archive = Path(
        shutil.make_archive(tmp_path / "van", "tar", write_tree(tmp_path / "van", PROJECT))
    )
    choices = {"source": [project, archive], "environment": site, "max_similarity": 1}
    keys = [key(**choices)]
    for file, old, new in [
        (project / "car/trip.py", b"miles", b"yards"),
        # Under split_by="source", the project's name decides its split.
        (project / "pyproject.toml", b"car", b"bus"),
        (archive, b"miles", b"yards"),
        (site / "fuel.py", b"1", b"2"),
        (model / "tokenizer.json", b'"the"', b'"thy"'),
        (model / "model.safetensors", (model / "model.safetensors").read_bytes()[-4:], b"1234"),
        (model / "1_Pooling/config.json", b"mean", b"cls "),
    ]:
        assert key(**choices) == keys[-1]
        edit_in_disguise(file, old, new)
        keys.append(key(**choices))
        assert len(set(keys)) == len(keys), file


def test_the_dependencies_are_in_the_key(key, project, wheel_index):
    keys = []
    for release in ("1.0", "2.0"):
        write_wheel(wheel_index, "nuts", release, {"nuts.py": f"size = {release}\n"})
        write_tree(project, {"requirements.txt": f"nuts=={release}\n", "fix.py": "import nuts\n"})
        keys.append(key(dependencies=True))
    assert keys[0] != keys[1]


def test_a_tokenizer_that_changes_after_it_was_pinned_is_refused(project, model):
    builder = psd.PyTorchSemanticDataset(source=project, tokenizer=model, embedding_model=model)
    edit_in_disguise(model / "tokenizer_config.json", b"  ", b" \n")
    with pytest.raises(psd.ModelError, match="changed during the build"):
        builder.download_and_prepare()


@pytest.mark.parametrize("kind", ["folder", "zip"])
def test_an_unchanged_source_is_not_copied_again(kind, project, cold_cache, monkeypatch, caplog):
    password = "https://me:hunter2@example.invalid/simple"
    extra = {"setup.cfg": "[broken", "bad.py": b"\xff", "LICENSE": "Anyone may.", "a.ipynb": ""}
    write_tree(project, extra | {"requirements.txt": f"--index-url {password}\n"})
    source = str(project) if kind == "folder" else shutil.make_archive(project, kind, project)
    monkeypatch.setattr(saved_copies, "_IN_MEMORY_BYTES", 100)
    first, warnings = open_source(source), list(caplog.messages)
    assert (
        first.layout.read("car/core.py") == CORE
        and password in first.project_files["requirements.txt"]
    )
    with monkeypatch.context() as patch:
        patch.setattr(saved_copies, "make_copy", lambda *_: pytest.fail("it is copied again"))
        assert open_source(source) == first
    assert warnings and caplog.messages == warnings * 2
    if kind == "folder":
        assert not any(b"hunter2" in file.read_bytes() for file in cold_cache.glob("*/*.sqlite"))

    (first.layout.root / "car/core.py").unlink()
    assert open_source(source).layout.read("car/core.py") == CORE


def test_a_large_file_is_read_once_unless_it_is_too_new_to_trust(tmp_path, monkeypatch):
    (file := tmp_path / "weights").write_bytes(bytes(5 * 2**20))
    expected, reads = file_digest(file), []
    monkeypatch.setattr(file_digests, "file_digest", lambda path: reads.append(path) or expected)
    for age_seconds, total_reads in [(1, 2), (3, 3)]:
        with monkeypatch.context() as patch:
            patch.setattr(time, "time_ns", lambda: file.stat().st_ctime_ns + age_seconds * 10**9)  # noqa: B023
            assert {file_digests.cached_file_digest(file) for _ in range(2)} == {expected}
        assert len(reads) == total_reads
