"""Builds that are stopped, and folders that must not be harmed."""

import errno
import itertools
import os
import shutil
import signal
import subprocess
import sys

import pytest
from helpers import as_flags, cached_entries, run_python, tables_of, wait_until, write_tree

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.errors import ModelError, StoreError
from pytorch_semantic_dataset.files.outputs.commit import WORK_FOLDER
from pytorch_semantic_dataset.files.outputs.staging import StagingArea
from pytorch_semantic_dataset.rows.tokens import Tokenizer
from pytorch_semantic_dataset.store.transaction import StoreOutput

# Like `semantic-dataset`, but the analysis stops for good after a few files, to wait for the signal.
STALLING_COMMAND = """
import itertools, threading
from pytorch_semantic_dataset.analysis.pool import WorkerPool
from pytorch_semantic_dataset.cli.main import main

calls, is_closed = itertools.count(), threading.Event()

def run(pool, *arguments, real=WorkerPool.run):
    if next(calls) >= {finished}:
        is_closed.wait()
    return real(pool, *arguments)

def close(pool, real=WorkerPool.close):
    real(pool)
    is_closed.set()

WorkerPool.run, WorkerPool.close = run, close
main()
"""


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_a_stopped_build_carries_on(store, options, tmp_path, cold_cache, capsys, number):
    # This saves the tokenizer in the cache, so that the command need not import transformers.
    Tokenizer(options["tokenizer"], None)
    folder, options = tmp_path / "store", options | {"embedding_model": "none", "workers": 1}
    finished, total = 4, store.stats["files"]
    code = STALLING_COMMAND.format(finished=finished)
    with subprocess.Popen(
        [sys.executable, "-c", code, "build", folder, *as_flags(options)],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            wait_until(lambda: cached_entries(cold_cache, "analysis") == finished)
        finally:
            process.send_signal(number)
        assert b"Traceback" not in process.communicate()[1]
    assert (folder / WORK_FOLDER).exists() == (number == signal.SIGKILL)
    with pytest.raises(StoreError, match="unfinished"):
        psd.Store(folder)

    capsys.readouterr()
    assert tables_of(psd.build(folder, **options)) == tables_of(store)
    assert f"This run analysed {total - finished} files" in capsys.readouterr().err
    assert cached_entries(cold_cache, "analysis") == total
    assert not (folder / WORK_FOLDER).exists()


def test_a_rebuild_loads_no_model_but_a_faulty_one_fails_first(options, tmp_path, cold_cache):
    model = shutil.copytree(options["embedding_model"], tmp_path / "model")
    options = options | {"embedding_model": str(model), "embedding_precision": "auto"}
    first = psd.build(tmp_path / "first", **options)
    code = f"""
        import sys, pytorch_semantic_dataset as psd
        psd.build("again", **{options})
        print(sorted({{"sentence_transformers", "torch", "transformers"}} & set(sys.modules)))
    """
    assert run_python(code, cwd=tmp_path) == "[]\n"
    assert psd.Store(tmp_path / "again").manifest == first.manifest

    (model / "model.safetensors").write_text("cut off")
    shutil.rmtree(cold_cache / "analysis")
    with pytest.raises(ModelError, match="Cannot load the embedding model"):
        psd.build(tmp_path / "faulty", **options)
    assert cached_entries(cold_cache, "analysis") == 0


@pytest.mark.parametrize(("owner", "step"), [(StagingArea, "add"), (os, "fsync"), (os, "replace")])
def test_a_full_disk_at_any_step_leaves_a_whole_store(own_store, options, monkeypatch, owner, step):
    old = psd.Store(own_store)
    old_tables, old_card = tables_of(old), (own_store / "README.md").read_bytes()
    options = options | {"max_length": 20, "embedding_model": None}
    real = getattr(owner, step)
    for failing_call in itertools.count():
        calls = itertools.count()

        def failing(*arguments, calls=calls, failing_call=failing_call, **keywords):
            if next(calls) == failing_call:
                raise OSError(errno.ENOSPC, "No space left on device")
            return real(*arguments, **keywords)

        with monkeypatch.context() as patch:
            patch.setattr(owner, step, failing)
            try:
                psd.build(own_store, **options)
                break
            except StoreError as error:
                assert "No space left" in str(error)
        psd.verify(own_store)
        if psd.Store(own_store).manifest == old.manifest:
            assert tables_of(psd.Store(own_store)) == old_tables
            assert (own_store / "README.md").read_bytes() == old_card
    assert failing_call >= 5
    psd.verify(own_store)


def test_a_folder_that_is_not_a_store_is_left_alone(tmp_path, options):
    write_tree(tmp_path, {"manifest.json": '{"name": "my web app"}', "README.md": "Mine."})
    with pytest.raises(StoreError, match="not a store"):
        psd.build(tmp_path, **options)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["README.md", "manifest.json"]


def test_a_rebuild_keeps_the_users_own_files(own_store, options):
    write_tree(own_store, {"notes.txt": "Mine.", "data/mine.parquet": "Mine."})
    psd.build(own_store, **options | {"max_length": 20})
    assert (own_store / "notes.txt").exists() and (own_store / "data/mine.parquet").exists()


def test_a_second_build_is_refused(own_store, options):
    with (
        StoreOutput(own_store).transaction(),
        pytest.raises(StoreError, match="Another build"),
    ):
        psd.build(own_store, **options)
