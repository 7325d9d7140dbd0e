"""Rows of files or of repositories as a source."""

import gc
import gzip
import json
import random
import tracemalloc

import datasets
import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import TOKENIZER, last_named, tables_of, workshop, write_tree, write_wheel
from made_up import GPL, MIT, notebook

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.analysis import pool
from pytorch_semantic_dataset.errors import OptionError, SourceError
from pytorch_semantic_dataset.options import resolve_options
from pytorch_semantic_dataset.pipeline.pipeline import Pipeline
from pytorch_semantic_dataset.sources.corpus import open_corpus
from pytorch_semantic_dataset.sources.repositories import spool
from pytorch_semantic_dataset.store.card.document import read_card
from pytorch_semantic_dataset.store.source_table import stored_pins

QUICK = {"analyzer": "ty", "tokenizer": TOKENIZER, "embedding_model": None, "workers": 2}
PROJECTS = {
    "axe": workshop("axe", 2) | {"LICENSE": MIT, "README.md": "# Axe\n"},
    "kit": workshop("kit", 2)
    | {"demo.ipynb": notebook("from shop.tool import Tool\nTool().kit()")},
    "one": {"only/main.py": "import os\n\nos.getcwd()\n"},
    "rope": {
        "__init__.py": "from .knot import tie\n",
        "knot.py": "def tie() -> str: ...\n",
        "bin/run": "#!/usr/bin/env python\nprint('run')\n",
        "env/pyvenv.cfg": "",
        "env/installed.py": "x = 1\n",
        "fast.pyx": "cdef int x\n",
    },
}


def file_rows(projects=PROJECTS, names=("repo_name", "path", "content")):
    rows = [
        dict(zip(names, (repo, path, text), strict=True)) | {"stars": 3}
        for repo, files in projects.items()
        for path, text in files.items()
    ]
    random.Random(0).shuffle(rows)
    return rows


def repository_rows():
    return [
        {"repo_path": repo, "files": [{"file_path": p, "content": t} for p, t in files.items()]}
        for repo, files in PROJECTS.items()
    ]


def write_rows(file, rows):
    file.parent.mkdir(exist_ok=True)
    if file.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), file, row_group_size=3)
    else:
        file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return f"rows:{file}"


def corpus_of(source, **options):
    return open_corpus(resolve_options("default", {"source": source, **options}))


def texts_of(corpus):
    return {
        (name, file.path): corpus.trees[name].layout.read(file.path)
        for name, files in corpus.files.items()
        for file in files
    }


@pytest.mark.parametrize("analyzer", ["ty", "auto", "jedi"])
def test_rows_give_the_tables_of_the_same_files_in_folders(tmp_path, monkeypatch, analyzer):
    options = QUICK | {"analyzer": analyzer, "alignment": "causal"}
    started = []
    monkeypatch.setattr(
        pool, "_Worker", lambda real=pool._Worker: started.append(1) or real(), raising=True
    )
    monkeypatch.setenv("SEMANTIC_DATASET_CACHE", str(tmp_path / "cache"))
    rows = write_rows(tmp_path / "rows.parquet", file_rows())
    from_rows = psd.build(tmp_path / "a", source=rows, **options)
    assert len(started) == 2 and from_rows.stats["files"] == 11

    # With as many workers as sources, the other way of sharing out the work is taken.
    monkeypatch.setenv("SEMANTIC_DATASET_CACHE", str(tmp_path / "other cache"))
    folders = [write_tree(tmp_path / name, files) for name, files in PROJECTS.items()]
    from_folders = psd.build(tmp_path / "b", source=folders, **options | {"workers": 4})
    assert tables_of(from_rows) == tables_of(from_folders)


def test_the_manifest_and_the_card_sum_the_repositories_up(tmp_path, cli):
    projects = {f"lab/{name}": files for name, files in PROJECTS.items()}
    rows = write_rows(tmp_path / "data/rows.jsonl", file_rows(projects))
    store = psd.build(tmp_path / "store", source=rows, **QUICK)
    (record,) = store.manifest.sources
    assert (record["name"], record["repositories"]) == ("rows:rows.jsonl", 4)
    sources = store.table("sources").to_pylist()
    assert [source["source"] for source in sources] == list(projects)
    assert sources[0]["notices"] == [{"path": "LICENSE", "text": MIT}] and not store.licences()
    card = str(read_card(store.path))
    assert "of 4 Python projects" in card and "--source=rows:rows.jsonl" in card
    assert "lab/rope" not in card and str(tmp_path) not in card
    assert store.manifest.options["max_similarity"] == 0.8
    assert psd.show(store, "lab/rope/knot.py")["text"] == PROJECTS["rope"]["knot.py"]
    assert len(psd.task(store, "completion", split="all")) > 0
    psd.verify(store, regenerate=True, use_cache=True)


@pytest.mark.any_datasets
def test_every_form_of_a_table_gives_the_same_files(tmp_path):
    expected = texts_of(corpus_of(write_rows(tmp_path / "plain.jsonl", file_rows())))
    assert len(expected) == 11
    rows = file_rows()
    for number in range(3):
        write_rows(tmp_path / f"shards [v1]/part-{number}.parquet", rows[number::3])
    write_tree(
        tmp_path / "shards [v1]", {"dataset_info.json": "{}", "_SUCCESS": "", "README.md": ""}
    )
    lines = "\r\n\r\n".join(json.dumps(row) for row in rows)
    (tmp_path / "windows.json.gz").write_bytes(gzip.compress(lines.encode("utf-8-sig")))
    fsspec.filesystem("memory").pipe(f"{tmp_path}/rows.jsonl", lines.encode())
    stack = ("max_stars_repo_name", "max_stars_repo_path", "content")
    dataset = datasets.Dataset.from_list(rows)
    as_columns = [
        row | {"files": pa.Table.from_pylist(row["files"]).to_pydict()} for row in repository_rows()
    ]
    for source in [
        f"rows:{tmp_path}/shards [v1]",
        f"rows:{tmp_path}/shards*/part-*.parquet",
        f"rows:{tmp_path}/windows.json.gz",
        f"rows:memory://{tmp_path}/rows.jsonl",
        write_rows(tmp_path / "stack.parquet", file_rows(names=stack)),
        write_rows(tmp_path / "repositories.parquet", repository_rows()),
        write_rows(tmp_path / "repositories.jsonl", repository_rows()),
        dataset.with_format("numpy"),
        dataset.to_iterable_dataset(),
        datasets.Dataset.from_list(as_columns),
    ]:
        assert texts_of(corpus_of(source)) == expected, source
    named = write_rows(tmp_path / "named.parquet", file_rows(names=("project", "path", "code")))
    assert texts_of(corpus_of(named, columns="repo=project, content=code")) == expected


@pytest.mark.any_datasets
def test_a_dataset_object_builds_and_loads(tmp_path, options):
    options = options | {"source": datasets.Dataset.from_list(file_rows()).to_iterable_dataset()}
    store = psd.build(tmp_path / "store", **options)
    assert "was a `datasets` object" in store.manifest.card
    assert (
        psd.load(cache_dir=tmp_path / "rows", num_proc=2, **options).num_rows == store.stats["rows"]
    )
    with pytest.raises(SourceError, match="cannot be fetched again"):
        psd.verify(store, regenerate=True)
    (exported,) = (psd.export(store, tmp_path / "dense") / "licences/sources").iterdir()
    assert pq.read_table(exported) == store.table("sources")
    with pytest.raises(OptionError, match=r"one split of a dataset\. Choose from: train"):
        corpus_of(datasets.DatasetDict(train=datasets.Dataset.from_list(file_rows())))


def test_bad_rows_are_counted_and_named_and_the_rest_goes_on(tmp_path, caplog):
    files = [
        ("good.py", "a = 1\n"), ("./good.py", "b = 2\n"), ("null.py", None), ("number.py", 7),
        ("C:/absolute.py", "c = 3\n"), (f"../..{tmp_path}/outside.py", "d = 4\n"),
        ("broken.ipynb", "{"), ("half.py", "e = '\ud83d'\n"), (None, "f = 6\n"),
        ("old.py", "# -*- coding: latin-1 -*-\r\nname = 'café'\r\n"), ("logo.png", None),
    ]  # fmt: skip
    rows = [{"repo": "lab/app", "file_path": path, "content": text} for path, text in files]
    source = write_rows(tmp_path / "rows.jsonl", [*rows, {"file_path": "a.py", "content": ""}, [1]])
    store = psd.build(tmp_path / "store", source=source, **QUICK)
    assert store.table("files")["text"].to_pylist() == [
        "a = 1\n", "# -*- coding: latin-1 -*-\nname = 'café'\n",
    ]  # fmt: skip
    skipped = {row["file_path"]: row["reason"] for row in store.table("skipped").to_pylist()}
    assert skipped == {
        "good.py": "duplicate name", "null.py": "no content", "number.py": "no content",
        "C:/absolute.py": "unsafe path", f"../..{tmp_path}/outside.py": "unsafe path",
        "broken.ipynb": "broken notebook", "half.py": "undecodable",
        **{f"rows.jsonl:{line}": "broken row" for line in (9, 12, 13)},
    }  # fmt: skip
    assert all(repr(path) in caplog.text for path in skipped)
    assert not (tmp_path / "outside.py").exists() and store.manifest.source_count == 1


def test_thousands_of_bad_rows_give_few_warnings(tmp_path, caplog):
    rows = [{"repo": "app", "path": f"{n}.py", "content": None if n else "x"} for n in range(99)]
    assert corpus_of(write_rows(tmp_path / "rows.parquet", rows)).skipped == {"no content": 98}
    assert len(caplog.messages) == 21 and "78 more rows" in caplog.messages[-1]


@pytest.mark.parametrize(("limit", "value"), [("BYTES", 300), ("FILES", 4)])
def test_a_repository_past_a_limit_is_refused_alone(tmp_path, monkeypatch, caplog, limit, value):
    monkeypatch.setattr(spool, f"MAX_REPOSITORY_{limit}", value)
    projects = {"huge": workshop("huge", 9), "one": PROJECTS["one"]}
    corpus = corpus_of(write_rows(tmp_path / "rows.parquet", file_rows(projects)))
    assert list(texts_of(corpus)) == [("one", "only/main.py")]
    assert [file[:3] for file in corpus.skipped_files] == [("huge", ".", "repository too large")]
    assert "In huge" in caplog.text and "256 MiB" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"name": "a", "code": "x"}', r"columns name, code\. Expected .*repo_name"),
        ("a.jsonl", '{"repo": "a", "files": [{"body": ""}]}', "A file in a.jsonl:1 has the fields"),
        ("a.jsonl", '{"repo": "a", "path": "a.py"}', "None of them is known to hold the code"),
        ("a.jsonl", '{"repo": "a", "path": "/a.py", "blob_id": "0a"}', "blob_id only tells where"),
        ("a.jsonl", '{"repo": "a", "files": [{"path": "a.py", "blob_id": "0a"}]}', "only tells"),
        ("a.jsonl", '{"repo": "a", "path": "a.js", "content": ""}', "No row of"),
        ("a.json", '[\n{\n"repo": "a"\n}\n]', r"has the columns repo\. Expected"),
        ("a.parquet", "PAR1 cut off", "Cannot read .*a.parquet"),
        ("a.jsonl.gz", "not gzip", "Cannot read"),
        ("missing/*.parquet", None, "There is no file at"),
    ],
)
def test_a_table_that_cannot_be_used_is_refused(tmp_path, name, content, message):
    if content:
        (tmp_path / name).write_text(content)
    with pytest.raises(SourceError, match=message):
        corpus_of(f"rows:{tmp_path / name}")


@pytest.mark.parametrize("columns", ["repo", "repository=name", "repo=,path=a"])
def test_a_malformed_list_of_columns_is_refused(columns):
    with pytest.raises(OptionError, match="columns cannot be"):
        resolve_options("default", {"columns": columns})


def test_all_that_a_row_its_file_and_its_repository_state_counts(tmp_path):
    rows = [
        {"repo": repo, "path": path, "content": text, "licenses": licences}
        for repo, licences, path, text in [
            ("free", ["mit"], "a.py", "a = 1"),
            ("free", ["mit"], "b.py", "# SPDX-License-Identifier: GPL-2.0-only\nb = 1"),
            ("free", ["gpl-3.0"], "f.py", "# SPDX-License-Identifier: MIT\nf = 1"),
            ("free", ["mit"], "vendor/g.py", "g = 1"),
            ("free", [], "h.py", "h = 1"),
            ("free", ["mit"], "h.py", "h = 2"),
            ("free", ["mit"], "pyproject.toml", '[project]\nlicense = {text = "See LICENSE"}'),
            ("torn", ["mit"], "pyproject.toml", '[project]\nlicense = "GPL-3.0-only"'),
            ("torn", ["mit"], "e.py", "e = 1"),
            ("mixed", ["MIT", "GPL-3.0"], "c.py", "c = 1"),
            ("silent", [], "d.py", "d = 1"),
            ("silent", [], "COPYING", GPL),
        ]
    ]
    corpus = corpus_of(write_rows(tmp_path / "rows.parquet", rows), licences="MIT")
    assert list(texts_of(corpus)) == [("free", "a.py")]


def test_each_file_keeps_its_rows_licence_in_the_filter_the_counts_and_the_audit(tmp_path):
    files = [
        ("free.py", "permissive", ["MIT"], "MIT"),
        ("other.py", "permissive", ["Apache-2.0", "MIT"], "Apache-2.0 AND MIT"),
        ("bare.py", "no_license", [], "NOASSERTION"),
        ("odd.py", "non_permissive", ["MIT"], "MIT AND NOASSERTION"),
        ("shared.py", "non_permissive", ["GPL-3.0-only"], "GPL-3.0-only"),
    ]
    row = {
        "repo_path": "lab/app",
        "files": [
            {"file_path": path, "content": f"{path[:-3]} = 1\n", "license_type": kind,
             "detected_licenses": detected}
            for path, kind, detected, _ in files
        ],
    }  # fmt: skip
    source, expected = write_rows(tmp_path / "v3.parquet", [row]), {f[0]: f[3] for f in files}
    store = psd.build(tmp_path / "store", source=source, **QUICK)
    assert {one["file_path"]: one["licence"] for one in psd.audit(store)["licences"]} == expected
    assert store.stats["licences"] == dict.fromkeys(expected.values(), 1)
    assert list(texts_of(corpus_of(source, licences="MIT"))) == [("lab/app", "free.py")]

    row["files"].append({"file_path": "LICENSE", "content": MIT})
    source = write_rows(tmp_path / "v3.jsonl", [row])
    assert list(texts_of(corpus_of(source, licences="MIT"))) == [("lab/app", "free.py")]


@pytest.mark.parametrize(("key", "columns"), [("license", None), ("terms", "licence=terms")])
def test_a_column_that_the_first_lines_lack_counts(tmp_path, key, columns):
    rows = [{"repo": "bare", "path": f"a{n}.py", "content": f"x = {n}\n"} for n in range(99)]
    rows.append({"repo": "shared", "path": "a.py", "content": "y = 1\n", key: "gpl-3.0"})
    source = write_rows(tmp_path / "rows.jsonl", rows)
    corpus = corpus_of(source, licences=["MIT", "NOASSERTION"], columns=columns)
    assert {name for name, _ in texts_of(corpus)} == {"bare"}
    with pytest.raises(SourceError, match="has the column trems"):
        corpus_of(source, columns="licence=trems")


CODE = "# Licensed under the MIT License.\nimport os\n"


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
@pytest.mark.parametrize(
    "row",
    [
        {"max_stars_repo_name": "lab/app", "max_stars_repo_path": "a/b.py", "content": CODE,
         "max_stars_repo_licenses": ["MIT"], "max_forks_repo_name": "fork/app"},
        {"repository_name": "lab/app", "path": "a/b.py", "content": CODE, "licenses": ["MIT"]},
        {"repo_name": "lab/app", "path": "/a/b.py", "content": CODE, "blob_id": "0a",
         "detected_licenses": [], "license_type": "permissive", "gha_license_id": "MIT"},
        {"repo_name": "lab/app", "gha_license_id": "MIT",
         "files": [{"path": "/a/b.py", "content": CODE, "blob_id": "0a"}]},
        {"repo_name": "lab/app", "path": "a/b.py", "code": CODE, "license": "mit"},
        {"max_stars_repo_name": "lab/app", "max_stars_repo_path": "a/b.py",
         "content": f"<reponame>lab/app<filename>a/b.py<gh_stars>1-10\n{CODE}"},
        {"max_stars_repo_name": "lab/app", "max_stars_repo_path": "a/b.py",
         "content": f"<gh_stars>0\n{CODE}"},
    ],
    ids=["v1", "v1-smol", "v2", "v2-grouped", "github-code", "starcoderdata", "one-tag"],
)  # fmt: skip
def test_public_sets_of_code_are_read_as_they_are(tmp_path, row, suffix):
    corpus = corpus_of(write_rows(tmp_path / f"rows.{suffix}", [row]), licences="MIT")
    assert texts_of(corpus) == {("lab/app", "a/b.py"): CODE}


def test_a_notebooks_outputs_do_not_count_toward_the_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "MAX_FILE_BYTES", 1000)
    monkeypatch.setattr(spool, "MAX_REPOSITORY_BYTES", 1000)
    book = json.loads(notebook("x = 1"))
    book["cells"][-1]["outputs"] = [{"output_type": "stream", "name": "stdout", "text": "." * 2000}]
    source = write_rows(tmp_path / "rows.jsonl", file_rows({"app": {"a.ipynb": json.dumps(book)}}))
    assert "x = 1" in texts_of(corpus_of(source))["app", "a.ipynb"]


def test_a_repository_may_have_modules_named_like_the_standard_ones(tmp_path):
    projects = PROJECTS | {"odd": {"builtins.py": "x = 1\n", "typing.py": "y = 1\n"}}
    store = psd.build(
        tmp_path / "store", source=write_rows(tmp_path / "r.parquet", file_rows(projects)), **QUICK
    )
    assert store.stats["cut_short"] == []
    assert store.table("symbols", source="odd")["type"].to_pylist() == ["int", "int"]


def test_each_repository_keeps_the_dependencies_that_it_was_analysed_with(tmp_path, wheel_index):
    write_wheel(wheel_index, "parts", "1.0", {"parts.py": "def bolt() -> int: ...\n"})
    project = {"requirements.txt": "parts\n", "a.py": "import parts\n\nsize = parts.bolt()\n"}
    source = write_rows(tmp_path / "rows.parquet", file_rows({"lab/app": project}))
    psd.build(tmp_path / "store", source=source, dependencies=True, **QUICK)
    write_wheel(wheel_index, "parts", "2.0", {"parts.py": "def bolt() -> str: ...\n"})
    store = psd.build(tmp_path / "store", source=source, dependencies=True, **QUICK)
    assert store.table("symbols", name="size")["type"].to_pylist() == ["int"]
    pins = stored_pins(store.path, store.manifest)
    assert [dependency.name for dependency in pins.of_repositories["lab/app"]] == ["pip:parts==1.0"]


def test_a_corpus_and_its_plan_hold_nothing_of_each_repository_in_memory(tmp_path):
    def held(count):
        projects = {f"r{n}": {"a.py": f"a = {n}\n", "a.pyi": ""} for n in range(count)}
        source = write_rows(tmp_path / f"{count}.jsonl", file_rows(projects))
        options = resolve_options("default", QUICK | {"source": source, "max_sequences": None})
        pipeline = Pipeline(open_corpus(options), options)
        assert len(pipeline.plan.jobs) == count == pipeline.corpus.skipped["stub"]
        gc.collect()
        with_it = tracemalloc.get_traced_memory()[0]
        del pipeline.corpus, pipeline.plan
        gc.collect()
        return with_it - tracemalloc.get_traced_memory()[0]

    held(20)  # imports are slow while memory is traced
    tracemalloc.start()
    try:
        few, many = held(20), held(120)
    finally:
        tracemalloc.stop()
    # Buffers of a fixed size account for some of this. One tree alone takes several KB.
    assert many - few < 100 * 1000


def test_analyze_names_the_repository(tmp_path):
    source = write_rows(tmp_path / "rows.parquet", file_rows({"lab/one": PROJECTS["one"]}))
    record = last_named(psd.analyze(source, analyzer="ty"), "getcwd")
    assert (record["source"], record["file_path"]) == ("lab/one", "only/main.py")


def test_a_list_of_sources_finds_rows_beside_itself(tmp_path):
    write_rows(tmp_path / "rows.jsonl", file_rows())
    write_tree(tmp_path, {"list.txt": "rows:rows.jsonl\naxe\n", "axe/own.py": "own = 1\n"})
    corpus = open_corpus(resolve_options("default", {"sources": tmp_path / "list.txt"}))
    assert list(corpus.trees) == [*PROJECTS, "axe-2"]
