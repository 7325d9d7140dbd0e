"""Which files of a source are read: ignored files, environments, scripts and submodules."""

import os
import random
import shutil
import zipapp
from contextlib import closing

import pytest
from helpers import git, last_named, write_tree

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.completion.complete import _read_as_source
from pytorch_semantic_dataset.completion.live import LiveAnalysis
from pytorch_semantic_dataset.errors import SourceError
from pytorch_semantic_dataset.options import resolve_options
from pytorch_semantic_dataset.python.analyzers.registry import ANALYZERS
from pytorch_semantic_dataset.python.project.python_files import has_python_shebang
from pytorch_semantic_dataset.sources.corpus import open_corpus
from pytorch_semantic_dataset.sources.read import folder as folders
from pytorch_semantic_dataset.sources.tree import open_source

IGNORED = "ignored by git"
ENVIRONMENT = "hidden folder or virtual environment"
SHEBANG = "#!/usr/bin/env python3\n"


def write_modules(root, *paths):
    """Write files that are no copies of each other."""
    return write_tree(root, {path: f"# {path}\n" for path in paths})


def commit_all(folder):
    git(folder, "init", "-qb", "main")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "One")


def chosen_and_skipped(source, **options):
    """Return the paths that give rows, and the reason for each skipped path other than `.git`."""
    corpus = open_corpus(resolve_options("default", {"source": str(source), **options}))
    (files,) = corpus.files.values()
    skipped = [file for file in corpus.skipped_files if not file.file_path.endswith(".git")]
    reasons = {file.file_path: file.reason for file in skipped}
    assert len(reasons) == len(skipped)
    return [file.path for file in files], reasons


def visible(source):
    return [file.path for file in open_source(str(source)).files]


def as_source(folder, kind):
    if kind == "folder":
        return folder
    if kind == "git":
        commit_all(folder)
        return f"git+{folder.as_uri()}@main"
    return shutil.make_archive(folder, kind, folder.parent, folder.name)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_an_ignored_build_folder_gives_no_rows(tmp_path, encoding, line_end):
    package = {"pantry/__init__.py": "from pantry.jars import Jar\n", "pantry/jars.py": "Jar = 1\n"}
    write_tree(tmp_path, package | {"pantry/tins.py": "LIMIT = 2\n"})
    write_tree(
        tmp_path / "build/lib", package | {"pantry/tins.py": "LIMIT = 1\n", "pantry/c.pyi": ""}
    )
    (tmp_path / ".gitignore").write_bytes(f"build/{line_end}# More{line_end}".encode(encoding))
    own = [*package, "pantry/tins.py"]
    assert chosen_and_skipped(tmp_path) == (own, {"build": IGNORED})
    assert visible(tmp_path) == own
    assert "build/lib/pantry/tins.py" in chosen_and_skipped(tmp_path, gitignore=False)[0]


def test_the_files_that_give_rows_are_those_that_git_would_add(tmp_path):
    draw = random.Random(0)
    patterns = [
        "*",
        "*/",
        "*.py",
        "a",
        "b/",
        "/a",
        "a/*",
        "a/**",
        "**/b/x.py",
        "x.py",
        "/y.py",
        "[xy].py",
    ]
    places = ["", "a/", "b/", "a/a/", "a/b/", "b/a/", "b/é :c/"]
    for number in range(25):
        paths = draw.sample([place + name for place in places for name in ("x.py", "y.py")], 8)
        root = write_modules(tmp_path / str(number), *paths)
        git(root, "init", "-q")
        git(root, "add", "--", *draw.sample(paths, 2))
        for file in [
            *(place + ".gitignore" for place in draw.sample(places, 3)),
            ".git/info/exclude",
        ]:
            lines = [draw.choice(["", "", "!"]) + pattern for pattern in draw.sample(patterns, 2)]
            write_tree(root, {file: "\n".join(lines)})
        added = git(root, "ls-files", "-zco", "--exclude-standard", "*.py").split("\0")[:-1]
        chosen, skipped = chosen_and_skipped(root)
        assert chosen == sorted(added)
        for path in set(paths) - set(chosen):
            assert [skipped[name] for name in skipped if f"{path}/".startswith(f"{name}/")] == [
                IGNORED
            ]


def test_the_repository_above_a_source_counts_also_in_a_linked_worktree(tmp_path):
    main = write_modules(tmp_path / "main", "part/a.py", "part/old_kept.py")
    commit_all(main)
    write_tree(main, {".git/info/exclude": "mine.py\n"})
    git(main, "worktree", "add", "-q", tmp_path / "linked")
    for top in (main, tmp_path / "linked"):
        write_tree(top, {".gitignore": "old_*\n"})
        write_modules(top, "part/old_b.py", "part/mine.py")
        assert chosen_and_skipped(top / "part") == (
            ["a.py", "old_kept.py"],
            {"mine.py": IGNORED, "old_b.py": IGNORED},
        )


@pytest.mark.parametrize("pattern", ["data/", "data/*", "data/project/*", "*"])
def test_a_source_that_is_itself_ignored_goes_by_its_own_ignore_files(tmp_path, pattern):
    git(tmp_path, "init", "-q")
    write_tree(tmp_path, {".gitignore": pattern, "data/project/.gitignore": "b.py"})
    source = write_modules(tmp_path / "data/project", "a.py", "b.py")
    assert chosen_and_skipped(source) == (["a.py"], {"b.py": IGNORED})


def test_a_repository_inside_a_source_has_its_own_rules(tmp_path):
    write_modules(tmp_path, "a.py", "b.py", "all/a.py", "all/in/a.py", "all/in/b.py", "all/in/c.py")
    write_tree(tmp_path, {".gitignore": "a.py", "all/in/.gitignore": "[bc].py"})
    git(tmp_path / "all/in", "init", "-q")
    git(tmp_path / "all/in", "add", "-f", "c.py")
    assert chosen_and_skipped(tmp_path)[0] == ["all/in/a.py", "all/in/c.py", "b.py"]


def test_no_git_setting_ignores_a_file_or_runs_a_program(tmp_path, monkeypatch):
    source = write_modules(tmp_path / "source", "top.py", "part/a.py")
    commit_all(source)
    write_modules(source, "part/b.py", "part/c.py")
    files = {"git/ignore": "b.py", "hook": f"#!/bin/sh\ntouch {tmp_path}/ran\n"}
    write_tree(tmp_path, files | {"source/.gitignore": "c.py"})
    (tmp_path / "hook").chmod(0o755)
    git(source, "config", "core.fsmonitor", tmp_path / "hook")
    git(source, "config", "core.excludesFile", tmp_path / "git/ignore")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("GIT_INDEX_FILE", str(tmp_path / "hook"))
    assert chosen_and_skipped(source / "part")[0] == ["a.py", "b.py"]
    assert not (tmp_path / "ran").exists()
    monkeypatch.delenv("GIT_INDEX_FILE")
    assert git(source, "ls-files", "-o", "--exclude-standard") == ".gitignore"
    assert (tmp_path / "ran").exists()


def test_a_folder_without_ignore_rules_needs_no_git(tmp_path, monkeypatch, caplog):
    write_modules(tmp_path, "a.py", "b.py")
    monkeypatch.setenv("PATH", "")
    assert (visible(tmp_path), caplog.text) == (["a.py", "b.py"], "")


def test_a_source_with_only_ignored_files_names_the_option(tmp_path):
    write_tree(tmp_path, {".gitignore": "*", "a.py": "a = 1"})
    with pytest.raises(SourceError, match=r"1 ignored by git.*gitignore"):
        chosen_and_skipped(tmp_path)


def test_only_generated_files_stay_visible(tmp_path):
    own = ["pkg/__init__.py", "run.py"]
    generated = """
        api_pb2.py pkg/_C.pyi pkg/_version.py pkg/config_pb2.py pkg/gen/v1/api.py pkg/parser.py
        typings/fast.pyi
    """.split()  # noqa: SIM905
    hidden = """
        scratch.py old/pkg/__init__.py pkg/local_settings.py pkg/secrets.py pkg/api_keys.py
        pkg/build/lib/x.py pkg/run-1/x.py pkg/LICENSE pkg/gen/venv/x.py pkg/gen/venv/pyvenv.cfg
    """.split()  # noqa: SIM905
    commit_all(write_modules(tmp_path, *own))
    write_modules(tmp_path, *generated, *hidden, "uv.lock", "__pycache__/run.cpython-311.pyc")
    write_tree(tmp_path, {".gitignore": "*"})
    tree = open_source(str(tmp_path))
    assert [file.path for file in tree.files] == sorted(own + generated)
    assert (tree.licences, list(tree.project_files)) == ({}, ["uv.lock"])
    chosen, skipped = chosen_and_skipped(tmp_path)
    assert (chosen, set(skipped.values())) == (own, {IGNORED})
    assert "__pycache__" not in skipped


def test_a_large_ignored_folder_is_not_searched(tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "MAX_IGNORED_NAMES", 3)
    write_modules(tmp_path, "a.py", "small/x/b.pyi", "small/c", "data/b.pyi", "data/x/c", "data/d")
    write_tree(tmp_path, {".gitignore": "small\ndata"})
    assert visible(tmp_path) == ["a.py", "small/x/b.pyi"]
    assert chosen_and_skipped(tmp_path)[1] == {"data": IGNORED, "small": IGNORED}


@pytest.mark.parametrize("analyzer", ANALYZERS)
def test_generated_files_answer_and_stale_copies_do_not(tmp_path, analyzer):
    files = {
        ".gitignore": "*.pyi\n_version.py\nbackup/\nbuild/",
        "pkg/__init__.py": "",
        "pkg/_version.py": "number = 3\n",
        "pkg/_C.pyi": "def spin() -> float: ...\n",
        "pkg/tins.py": "LIMIT = 2\n",
        "build/lib/pkg/tins.py": "LIMIT = 'old'\n",
        "backup/src/pkg/__init__.pyi": "",
        "backup/src/pkg/tins.pyi": "LIMIT: str\n",
        "run.py": """
            from pkg._C import spin
            from pkg._version import number
            from pkg.tins import LIMIT
            print(spin(), number, LIMIT)
        """,
    }
    records = list(psd.analyze(write_tree(tmp_path, files), analyzer=analyzer, workers=1))
    assert {record["file_path"] for record in records} == {"pkg/tins.py", "run.py"}
    homes = [last_named(records, name)["defined_in"] for name in ("spin", "number", "LIMIT")]
    assert homes == ["pkg/_C.pyi", "pkg/_version.py", "pkg/tins.py"]


@pytest.mark.parametrize("kind", ["folder", "zip", "gztar"])
def test_environments_are_counted_and_not_read(tmp_path, kind, caplog):
    environments = {
        "env": [
            "conda-meta/history",
            "lib/python3.11/site-packages/foreign/__init__.py",
            "bin/x.py",
        ],
        "venv": ["pyvenv.cfg", "bin/x.py"],
        "old": ["bin/activate_this.py", "lib/x.py"],
        "copy/site-packages": ["x.py", "y.py"],
        "usr/lib/python3.9": ["os.py"],
        "web/node_modules": ["gyp/x.py"],
        "target": ["six.py", "six-1.dist-info/INSTALLER"],
    }
    own = ["envs/env/mine.py", "mine.py", "pkg/__init__.py", "pkg/_vendor/six.py", "python3.9/a.py"]
    source = write_modules(tmp_path / "project", *own, "pkg/_vendor/six-1.dist-info/INSTALLER")
    # `python -m venv .` makes the project itself an environment.
    write_modules(source, "pyvenv.cfg")
    for folder, paths in environments.items():
        write_modules(source, *(f"{folder}/{path}" for path in paths))
    found = chosen_and_skipped(as_source(source, kind), environment=None)
    assert found == (own, dict.fromkeys(environments, ENVIRONMENT))
    assert len(caplog.records) == 1 and "'target': packages were installed" in caplog.text


@pytest.mark.parametrize("kind", ["folder", "zip", "gztar", "git"])
def test_scripts_are_read_and_what_looks_like_python_is_counted(tmp_path, kind):
    lookalikes = {
        "fast.pyx": "Cython", "fast.pxd": "Cython", "study.ipynb": "broken notebook", "OLD.PYI": "stub",
        "setup.py.in": "template of Python", "SConstruct": "other kind of Python file",
    }  # fmt: skip
    source = write_modules(tmp_path / "project", "OLD.PY", "lib.py", "window.pyw", *lookalikes)
    script = SHEBANG + "target = 'stage'\n" * 1000
    write_tree(
        source, {"bin/deploy": script, "bin/run": "#!/bin/sh\npython", "bin/blob": b"\0\xff"}
    )
    source = as_source(source, kind)
    assert chosen_and_skipped(source) == (
        ["OLD.PY", "bin/deploy", "lib.py", "window.pyw"],
        lookalikes,
    )
    assert open_source(str(source)).layout.read("bin/deploy") == script


@pytest.mark.parametrize(
    ("line", "is_python"),
    [
        ("#!python", True), ("#! /usr/bin/python3.11 -u", True), ("#!/usr/bin/env pypy3\r\n", True),
        ("\ufeff#!/usr/bin/env -S python -O\n", True), ("#!/usr/bin/env -S uv run --script\n", True),
        ("#!/opt/python/bin/bash\n", False), ("#!/bin/sh\npython x", False), ("# python", False),
        ("#!/usr/bin/python-config\n", False), ("", False),
    ],
)  # fmt: skip
def test_shebang_lines(line, is_python):
    assert has_python_shebang(line.encode()) == is_python


@pytest.mark.parametrize("name", ["deploy", "OLD.PY", "window.pyw"])
def test_a_script_can_be_the_whole_source(tmp_path, name):
    write_tree(tmp_path, {name: SHEBANG})
    assert chosen_and_skipped(tmp_path / name) == ([name], {})


def test_a_zip_application_is_an_archive(tmp_path):
    zipapp.create_archive(write_modules(tmp_path / "in", "__main__.py"), tmp_path / "app", "python")
    assert visible(tmp_path / "app") == ["__main__.py"]


def test_links_and_pipes_are_no_scripts(tmp_path):
    write_tree(tmp_path, {"outside": SHEBANG, "source/cli.py": SHEBANG})
    source = tmp_path / "source"
    (source / "away").symlink_to(tmp_path / "outside")
    (source / "by_name").symlink_to("cli.py")
    os.mkfifo(source / "pipe")
    assert chosen_and_skipped(source) == (["cli.py"], {"by_name": "copy of another file"})


@pytest.mark.parametrize("kind", ["git", "folder", "zip"])
def test_a_submodule_without_files_is_named_and_counted(tmp_path, kind, caplog):
    commit_all(write_modules(tmp_path / "inner", "vend.py"))
    outer = write_modules(tmp_path / "outer", "top.py")
    git(outer, "init", "-qb", "main")
    git(
        outer,
        "-c",
        "protocol.file.allow=always",
        "submodule",
        "-q",
        "add",
        "../inner",
        "my libs/third",
    )
    commit_all(outer)
    assert chosen_and_skipped(outer) == (["my libs/third/vend.py", "top.py"], {})

    git(tmp_path, "clone", "-q", outer, "clone")
    (tmp_path / "clone/empty").mkdir()
    source = f"git+{outer.as_uri()}@main" if kind == "git" else as_source(tmp_path / "clone", kind)
    assert chosen_and_skipped(source) == (["top.py"], {"my libs/third": "git submodule"})
    assert "'my libs/third': it is a git submodule" in caplog.text


SCRIPT = f"""{SHEBANG}from tools import Saw
import window

class Plan:
    "What to cut."
    def size(self) -> int: ...

def run(plan: Plan, saw: Saw):
    return plan.size(), saw.cut(), later(), window.Plan

def later() -> str: ...
"""
SCRIPTS = {"bin/deploy": "deploy", "OLD.PY": "OLD", "window.pyw": "window"}


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    """A source with one text under each kind of name."""
    files = {path: f"{SCRIPT}# {path}\n" for path in ["plain.py", *SCRIPTS]}
    files["tools.py"] = "class Saw:\n    def cut(self) -> float: ...\n"
    return write_tree(tmp_path_factory.mktemp("scripts"), files)


@pytest.mark.parametrize("analyzer", list(ANALYZERS))
def test_a_script_is_described_as_a_module_is(scripts, analyzer):
    records = list(psd.analyze(scripts, analyzer=analyzer, workers=1))
    # A description only repeats the other fields.
    records = [record | {"description": None} for record in records]
    plain = [record for record in records if record["file_path"] == "plain.py"]
    homes = [last_named(plain, name)["defined_in"] for name in ("size", "cut", "later", "Plan")]
    assert homes == ["plain.py", "tools.py", "plain.py", None]
    for path, stem in SCRIPTS.items():
        module = path.removesuffix(path.rpartition("/")[2]).replace("/", ".") + stem
        renamed = {"plain.py": path, "plain": module}
        expected = [{key: renamed.get(value, value) for key, value in row.items()} for row in plain]
        assert [record for record in records if record["file_path"] == path] == expected


@pytest.mark.parametrize("analyzer", list(ANALYZERS))
def test_a_script_has_the_causal_stream_of_a_module(scripts, analyzer):
    cursors = tuple(SCRIPT.index(typed) + len(typed) for typed in ("plan.", "saw.", "saw.cut("))
    with closing(LiveAnalysis(analyzer, open_source(str(scripts)).layout)) as live:
        plain = live.cursor_contexts("plain.py", SCRIPT, cursors)
        assert [context.members for context in plain[:2]] == [".size", ".cut"]
        for path in SCRIPTS:
            assert live.cursor_contexts(path, SCRIPT, cursors) == plain


def test_a_file_can_be_completed_even_if_it_is_ignored(tmp_path):
    write_tree(write_modules(tmp_path, "a.py", "b.py"), {".gitignore": "b.py"})
    for name, gitignore, sees_b in [
        ("a.py", True, False),
        ("a.py", False, True),
        ("b.py", True, True),
    ]:
        text, hides_ignored = _read_as_source(tmp_path / name, tmp_path, gitignore=gitignore)
        assert (text, not hides_ignored) == ((tmp_path / name).read_text(), sees_b)


def test_a_flag_turns_gitignore_off(tmp_path, cli):
    write_tree(tmp_path, {"a.py": "kept = 1", "b.py": "scratch = 1", ".gitignore": "b.py"})
    command = ["analyze", tmp_path, "--analyzer", "ty", "--workers", "1"]
    assert "scratch" not in cli(*command).out
    assert "scratch" in cli(*command, "--no-gitignore").out
