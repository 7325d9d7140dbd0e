"""Temporary folders: what a killed process left goes, and nothing else does."""

import errno
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import tempfile

import pytest

from pytorch_semantic_dataset.cache import scratch
from pytorch_semantic_dataset.cache.scratch import scratch_folder
from pytorch_semantic_dataset.errors import SemanticDatasetError

KILLED = """
import os, pathlib, sys
from pytorch_semantic_dataset.cache.scratch import scratch_folder
with scratch_folder(pathlib.Path(sys.argv[1])) as folder:
    (folder / "half.txt").write_text("half")
    os.kill(os.getpid(), 9)
"""


def abandon(parent):
    """Return the wrapper folder that a killed process leaves in `parent`."""
    parent.mkdir(parents=True, exist_ok=True)
    assert subprocess.run([sys.executable, "-c", KILLED, parent]).returncode == -signal.SIGKILL
    (wrapper,) = parent.iterdir()
    return wrapper


def use_scratch(parent):
    with scratch_folder(parent) as folder:
        assert list(folder.iterdir()) == []


def test_a_folder_goes_with_its_context_even_after_an_error(tmp_path):
    with pytest.raises(KeyError), scratch_folder(tmp_path) as folder:
        (folder / "file").write_text("text")
        raise KeyError
    assert list(tmp_path.iterdir()) == []


def test_the_next_run_clears_the_cache_and_the_temporary_folder(tmp_path, cold_cache, monkeypatch):
    left = [abandon(tmp_path / "temporary"), abandon(tmp_path / "elsewhere")]
    (cold_cache / "trees").mkdir(parents=True)
    left[1] = left[1].rename(cold_cache / "trees" / left[1].name)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    use_scratch(tmp_path)
    assert not any(wrapper.exists() for wrapper in left)


def test_a_folder_in_use_stays(tmp_path):
    with scratch_folder(tmp_path) as folder:
        use_scratch(tmp_path)
        assert folder.is_dir()


def test_only_what_this_machine_abandoned_is_removed(tmp_path, monkeypatch):
    parent = tmp_path / "parent"
    wrapper = abandon(parent)
    copy = shutil.copytree(wrapper, parent / f"{wrapper.name}-copy")
    lookalike = parent / ".semantic-dataset-notes/scratch"
    lookalike.mkdir(parents=True)
    (lookalike.parent / "owner").write_text("me")
    (wrapper / "scratch/link").symlink_to(copy)

    with monkeypatch.context() as other_machine:
        other_machine.setattr("socket.gethostname", lambda: "another-host")
        other_machine.setattr(scratch, "_boot_id", lambda: "another-boot")
        use_scratch(parent)
    assert (wrapper / "scratch/half.txt").exists()

    use_scratch(parent)
    assert set(parent.iterdir()) == {copy, lookalike.parent}
    assert (copy / "scratch/half.txt").exists() and lookalike.exists()


def test_a_forked_child_leaves_its_parents_folder(tmp_path, monkeypatch):
    with scratch_folder(tmp_path) as folder:
        monkeypatch.setattr(os, "getpid", os.getppid)
    assert folder.is_dir()


def test_a_file_system_without_locks_gives_folders_that_others_leave(tmp_path, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", refuse)
    with scratch_folder(tmp_path) as folder:
        monkeypatch.undo()
        use_scratch(tmp_path)
        assert folder.is_dir()
    assert list(tmp_path.iterdir()) == []


def test_an_unusable_temporary_folder_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with pytest.raises(SemanticDatasetError, match=r"missing.*TMPDIR"):
        use_scratch(None)
