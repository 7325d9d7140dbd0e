"""`semantic-dataset cache` finds all that builds write, and removes nothing else and nothing in use."""

import json
import os
import re
import subprocess
import sys
import time

import pytest
from helpers import GARAGE, REPO, git, run_python, tables_of, write_tree, write_wheel

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.cache import prune
from pytorch_semantic_dataset.cache.disk_cache import DiskCache
from pytorch_semantic_dataset.cache.folder import cache_root
from pytorch_semantic_dataset.cache.locks import LOCK_FILE
from pytorch_semantic_dataset.python.packages.uv import Uv
from pytorch_semantic_dataset.sources.tree import open_source

OLD = "0" * 32


def files_in(folder):
    """The size of each file by its relative path, without the empty lock files that always stay."""
    return {
        name: path.lstat().st_size
        for path in folder.rglob("*")
        if (path.is_symlink() or not path.is_dir())
        and (name := str(path.relative_to(folder))) not in (LOCK_FILE, "tokens/.lock")
    }


def make_table(kind, name):
    DiskCache(cache_root() / kind / f"{name}.sqlite").put({b"key": b"value"})


def make_old(folder, days):
    then = time.time() - days * 24 * 3600
    for path in folder.rglob("*"):
        os.utime(path, (then, then), follow_symlinks=False)


@pytest.fixture
def cache(cli):
    return lambda *arguments, code=0: json.loads(cli("cache", *arguments, "--json", code=code).out)


@pytest.fixture
def copy(garage, cold_cache):
    """The cache's copy of a source."""
    return open_source(str(garage)).layout.base


def test_all_that_real_work_writes_is_counted_dated_and_removed(
    options, tmp_path, wheel_index, cold_cache, cache
):
    write_wheel(wheel_index, "nuts", "1.0", {"nuts.py": "size = 1\n"})
    script = {"bin/drive": "#!/usr/bin/env python\nimport nuts\n", "requirements.txt": "nuts\n"}
    project = write_tree(tmp_path / "garage", GARAGE | script)
    git(project, "init", "--quiet")
    git(project, "add", ".")
    git(project, "commit", "--quiet", "--message=First")
    source = f"git+{project.as_uri()}@{git(project, 'rev-parse', 'HEAD')}"
    changes = {"source": source, "dependencies": True, "max_similarity": 0.99, "workers": 1}
    changes["clean"] = True

    def work(kinds):
        store = psd.build(f"memory://{tmp_path.name}", **options | changes)
        psd.PackedDataset.from_store(store, context_length=8, alignment="span")
        store.licences()
        psd.search(store, "a motor", kinds=kinds)
        return tables_of(store)

    tables = work("class")
    make_old(cold_cache, days=10)
    assert work("function") == tables
    # What that second run has used is as good as new, and none of it is outdated.
    unused = [
        entry["path"] for entry in cache("prune", "--older-than", "1w", "--dry-run")["removed"]
    ]
    assert all(re.fullmatch(r"wheels/.*\.sqlite", path) for path in unused), unused

    assert Uv().resolve(["nuts"], "3.11") == {"nuts": "1.0"}
    with Uv().installed("nuts", "1.0") as folder:
        assert list(folder.rglob("nuts.py"))
    usage, size = cache(), sum(files_in(cold_cache).values())
    assert (usage["bytes"], usage["outdated_bytes"], usage["left_alone"]) == (size, 0, [])
    empty = {name for name, figures in usage["kinds"].items() if not figures["entries"]}
    # Only a file that is some seconds old has its digest kept.
    assert empty - {"digests"} == {"shipped", "scratch"}
    assert cache("clean", "--dry-run")["freed_bytes"] == size == sum(files_in(cold_cache).values())
    assert cache("clean")["freed_bytes"] == size
    assert files_in(cold_cache) == {}


def test_prune_removes_what_other_versions_and_killed_runs_left(cold_cache, copy, cli, cache):
    make_table("vectors", OLD)
    kept = files_in(cold_cache)
    for kind, name in [("analysis", OLD), ("analysis", f"ty-{OLD}"), ("signatures", "1-1.6.5")]:
        make_table(kind, name)
    write_tree(cold_cache, {"signatures/1-1.6.5.sqlite-journal": "torn"})
    killed = """
        import os
        from pytorch_semantic_dataset.cache.folder import cache_root
        from pytorch_semantic_dataset.cache.scratch import scratch_folder
        (cache_root() / "wheels").mkdir()
        with scratch_folder(cache_root() / "wheels") as folder:
            (folder / "half.whl").write_text("PK")
            os._exit(0)
    """
    run_python(killed, cwd=REPO)
    outdated = sum(files_in(cold_cache).values()) - sum(kept.values())
    assert cache()["outdated_bytes"] == outdated
    assert "cache prune` removes" in cli("cache").out
    listing = cli("cache", "prune", "signatures", "--dry-run").out
    assert "signatures/1-1.6.5.sqlite\nWould free 12.3 kB (signatures 12.3 kB).\n" in listing
    assert re.fullmatch(
        r"Freed .* \(analysis .*, signatures .*, wheels .*\)\.\n", cli("cache", "prune").out
    )
    assert files_in(cold_cache) == kept
    assert cli("cache", "prune").out == "There is nothing to remove.\n"


def test_kinds_and_ages_choose(cold_cache, copy, garage, cache):
    make_table("vectors", OLD)
    make_old(cold_cache, days=10)
    open_source(str(garage))
    assert cache("prune", "--older-than", "2w")["removed"] == []
    assert cache("prune", "trees", "--older-than", "24h")["removed"] == []
    (removed,) = cache("prune", "--older-than", "9d")["removed"]
    assert removed["path"] == f"vectors/{OLD}.sqlite"
    cache("clean")
    assert files_in(cold_cache) == {}


@pytest.mark.parametrize(
    "name",
    [
        "notes.txt", "uv/CACHEDIR.TAG", "scratch/draft.py", "analysis/results.sqlite",
        f"analysis/{OLD}.sqlite", f"vectors/{OLD}.sqlite/mine", "trees/oak/leaf.py",
        f"trees/{OLD}/notes.txt", "{copy}/garage/mine.py", "wheels/mine-1.0/mine-1.0-py3-none-any.whl",
        f"trees/{OLD}/mine.py", f"shipped/{OLD}/mine.py", "{copy}/garage/py.typed",
        f"commits/{'0' * 40}/notes.txt", f"stores/{OLD}/notes.txt", "tokens/mine.tokens",
        "trees/.semantic-dataset-mine/scratch/notes.txt",
    ],
)  # fmt: skip
def test_a_users_file_stays_and_is_named(cold_cache, copy, cache, name):
    name = name.format(copy=copy.relative_to(cold_cache))
    write_tree(cold_cache, {name: "Mine."})
    left_alone = cache("clean")["left_alone"]
    assert (cold_cache / name).read_text() == "Mine."
    assert any(name.startswith(path) for path in left_alone)


@pytest.mark.parametrize("linked", ["trees", "{copy}", "{copy}/garage", "{copy}/garage/core.py"])
def test_no_link_is_followed_or_removed(cold_cache, copy, tmp_path, cache, linked):
    link = cold_cache / linked.format(copy=copy.relative_to(cold_cache))
    (elsewhere := tmp_path / "elsewhere").mkdir()
    link.symlink_to(link.rename(elsewhere / link.name))
    before = files_in(elsewhere)
    assert cache("clean", "trees")["removed"] == []
    assert link.is_symlink() and files_in(elsewhere) == before


def test_what_a_running_process_uses_stays(cold_cache, garage, cli, cache):
    code = f"""if True:
        import sys
        from pytorch_semantic_dataset.cache.disk_cache import DiskCache
        from pytorch_semantic_dataset.cache.folder import cache_root
        from pytorch_semantic_dataset.cache.scratch import scratch_folder
        from pytorch_semantic_dataset.sources.tree import open_source
        tree = open_source(sys.argv[1])
        DiskCache(cache_root() / "analysis/ty-{OLD}.sqlite").put({{b"key": b"value"}})
        with scratch_folder(tree.layout.base.parent):
            print(flush=True)
            sys.stdin.read()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, garage], cwd=REPO, **pipes) as build:
        build.stdout.readline()
        in_use = files_in(cold_cache)
        make_table("analysis", f"jedi-{OLD}")
        assert "Would keep" in cli("cache", "clean", "--dry-run").out
        output = cli("cache", "clean", code=2)
        assert output.out == "Freed 12.3 kB (analysis 12.3 kB).\n"
        assert "a running process uses. Run this again when" in output.err
        assert files_in(cold_cache) == in_use
    assert cache("clean")["in_use"] == [] and files_in(cold_cache) == {}


def test_an_interrupted_removal_leaves_no_part_of_a_copy(cold_cache, copy, cli, cache, monkeypatch):
    def remove_one_file(folder):
        next(folder.rglob("*.py")).unlink()
        raise PermissionError(13, "Permission denied")

    with monkeypatch.context() as patch:
        patch.setattr(prune.shutil, "rmtree", remove_one_file)
        assert "Permission denied. Run this as" in cli("cache", "clean", code=2).err
    assert not copy.exists()
    assert cache("prune")["left_alone"] == [] and files_in(cold_cache) == {}


def test_looking_writes_nothing_and_finds_the_dense_rows(cold_cache, tmp_path, cli, monkeypatch):
    monkeypatch.setenv("HF_DATASETS_CACHE", str(tmp_path))
    write_tree(
        tmp_path, {"pytorch_semantic_dataset/small/a.arrow": "x" * 2000, "other/a.arrow": "x"}
    )
    assert cli("cache").out.splitlines() == [
        f"The cache is {cold_cache}. It has no entries.",
        f"`datasets` keeps 2.0 kB of dense rows in {tmp_path}/pytorch_semantic_dataset.",
    ]
    assert cli("cache", "dir").out == f"{cold_cache}\n"
    assert cli("cache", "clean").out == "There is nothing to remove.\n"
    assert not cold_cache.exists()


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ("clean vector", "Did you mean 'vectors'"),
        ("prune --older-than 30", "as in 12h, 30d or 8w"),
        ("--json clean", "Put --json after clean"),
    ],
)
def test_a_mistake_removes_nothing(cold_cache, copy, cli, arguments, remedy):
    assert remedy in cli("cache", *arguments.split(), code=2).err
    assert copy.exists()


def test_a_cache_that_is_no_folder_is_refused(cold_cache, cli):
    cold_cache.touch()
    assert "SEMANTIC_DATASET_CACHE names a folder" in cli("cache", code=2).err
