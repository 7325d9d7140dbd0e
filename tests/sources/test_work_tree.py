"""What is recorded of a source besides its Python: its commit, and its files in other languages."""

import json
import shutil

import pytest
from helpers import git, write_tree

from pytorch_semantic_dataset.options import resolve_options
from pytorch_semantic_dataset.sources.corpus import open_corpus
from pytorch_semantic_dataset.sources.source_records import manifest_records
from pytorch_semantic_dataset.sources.tree import open_source

FILES = {"app/main.py": "a = 1\n", "app/b.py": "b = 1\n", "tool.py": "c = 1\n", "notes.md": ""}


def commit(folder):
    git(folder, "init", "-q")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "Start")
    return git(folder, "rev-parse", "HEAD")


def state_of(folder):
    return manifest_records([open_source(str(folder))], with_git=True)[0].get("git")


@pytest.mark.parametrize(
    ("changes", "modified"),
    [
        ({}, False),
        ({"notes.md": "Later.", "store/manifest.json": "{}", "scratch.py": ""}, False),
        ({"tool.py": b"c = 1\r\n"}, False),
        ({"tool.py": "c = 2\n"}, True),
        ({"app/new.py": ""}, True),
    ],
)
def test_a_folder_has_its_commit(tmp_path, changes, modified):
    head = commit(write_tree(tmp_path, FILES | {".gitignore": "scratch.py\n"}))
    assert state_of(write_tree(tmp_path, changes)) == {"commit": head, "modified": modified}


def test_a_subfolder_answers_for_itself(tmp_path):
    head = commit(write_tree(tmp_path, FILES))
    write_tree(tmp_path, {"tool.py": "c = 2\n", "download/m.py": ""})
    assert state_of(tmp_path / "app") == {"commit": head, "modified": False}
    (tmp_path / "app/b.py").unlink()
    assert state_of(tmp_path / "app")["modified"]
    assert state_of(tmp_path / "download") is None


def test_a_folder_without_a_commit_has_none(tmp_path):
    assert state_of(write_tree(tmp_path, FILES)) is None
    git(tmp_path, "init", "-q")
    assert state_of(tmp_path) is None


def test_a_submodule_counts(tmp_path):
    commit(write_tree(tmp_path, FILES) / "app")
    head = commit(tmp_path)
    assert state_of(tmp_path) == {"commit": head, "modified": False}
    commit(write_tree(tmp_path, {"app/b.py": "b = 2\n"}) / "app")
    assert state_of(tmp_path) == {"commit": head, "modified": True}


def test_no_program_of_the_repository_is_run(tmp_path):
    folder = write_tree(tmp_path / "shop", FILES | {".gitattributes": "*.py filter=own\n"})
    head = commit(folder)
    for setting in ("filter.own.clean", "core.fsmonitor"):
        git(folder, "config", setting, f"touch {tmp_path / 'ran'}; cat")
    write_tree(folder, {"tool.py": "c = 2\n"})
    assert state_of(folder) == {"commit": head, "modified": True}
    assert not (tmp_path / "ran").exists()


def test_every_kind_of_source_counts_its_other_languages_alike(tmp_path):
    others = ["ops/add.cu", "ops/add.h", "ops/add.cpp", "node_modules/a/b.js", ".ci/run.sh"]
    files = FILES | dict.fromkeys(others, "")
    folder = write_tree(tmp_path / "shop", files)
    archive = shutil.make_archive(tmp_path / "shop", "zip", folder)
    rows = [{"repo": "shop", "path": path, "content": text} for path, text in files.items()]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    commit(write_tree(folder, {".gitignore": "build/\n", "build/made.c": ""}))
    for source in (folder, archive, f"git+{folder}", f"rows:{tmp_path / 'rows.jsonl'}"):
        corpus = open_corpus(resolve_options("default", {"source": source, "keep_secrets": True}))
        assert corpus.other_languages == {"C or C++": 2, "CUDA": 1}
        assert not {file.file_path for file in corpus.skipped_files} & set(others)
