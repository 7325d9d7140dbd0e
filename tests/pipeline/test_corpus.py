"""Several sources in one build."""

import json
import random
import shlex
import shutil
import subprocess

import pytest
from helpers import (
    assert_same_rows,
    cached_entries,
    git,
    tables_of,
    workshop,
    write_tree,
    write_wheel,
)

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.errors import SourceError
from pytorch_semantic_dataset.options import resolve_options
from pytorch_semantic_dataset.pipeline import dedup
from pytorch_semantic_dataset.pipeline.dedup import Text, near_copies
from pytorch_semantic_dataset.pipeline.pipeline import Pipeline
from pytorch_semantic_dataset.sources.corpus import open_corpus
from pytorch_semantic_dataset.sources.select import NEAR_COPY, split_of
from pytorch_semantic_dataset.store import writer

NAMES = ("saw", "drill", "file")


@pytest.fixture(scope="module")
def shops(tmp_path_factory):
    home = tmp_path_factory.mktemp("shops")
    return [write_tree(home / name, workshop(name)) for name in NAMES]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory, shops, options):
    return psd.build(tmp_path_factory.mktemp("corpus"), **options | {"source": shops})


@pytest.fixture
def bare(options):
    return options | {"embedding_model": None, "workers": 1}


def plan(bare, **changes):
    settings = resolve_options("default", bare | changes)
    return Pipeline(open_corpus(settings), settings).plan


def code(seed, lines=60):
    draw = random.Random(seed).randrange
    return [f"v{draw(10**6)} = f{draw(10**6)}(x{draw(10**6)})\n" for _ in range(lines)]


def test_each_source_is_analysed_on_its_own(corpus, shops, bare, tmp_path):
    alone = psd.build(tmp_path, **bare | {"source": shops[1]})
    for table, ids in (("symbols", "description_id"), ("data", "description_ids")):
        own = corpus.table(table, source="drill")
        assert own.drop_columns(ids) == alone.table(table).drop_columns(ids)
    texts = corpus.table("descriptions")["description"].to_pylist()
    assert sorted(texts) == sorted(set(corpus.table("symbols")["description"].to_pylist()))
    records = list(psd.analyze(shops, analyzer="ty"))
    assert records == corpus.table("symbols", list(records[0])).to_pylist()


def test_the_card_lists_the_sources_and_its_command_repeats_the_build(
    corpus, shops, options, cli, tmp_path, monkeypatch
):
    card = (corpus.path / "README.md").read_text()
    for name, source in zip(NAMES, corpus.manifest.sources, strict=True):
        assert f"| `{name}` |  | `LICENSE: The {name} licence` | `{source['digest']}` |" in card
        assert (corpus.path / f"licences/{name}/LICENSE").read_text().startswith(f"The {name}")
    assert str(shops[0].parent) not in card
    listing, command = [line for line in card.splitlines() if "sources.txt" in line]
    monkeypatch.chdir(shops[0].parent)
    subprocess.run(listing, shell=True, check=True)
    # The card names a local model without its folder.
    flags = [flag for flag in shlex.split(command)[3:] if not flag.startswith("--embedding-model=")]
    cli("build", tmp_path, *flags, "--embedding-model", options["embedding_model"])
    assert psd.Store(tmp_path).manifest == corpus.manifest


def test_dense_rows_and_regeneration_take_several_sources(corpus, shops, options, tmp_path):
    rows = psd.load(cache_dir=tmp_path, **options | {"source": shops})
    assert_same_rows(rows["train"], corpus.dataset("train"), tolerance=1e-3)
    psd.verify(corpus, regenerate=True)
    with pytest.raises(SourceError, match=r"(?s)need them all.*nowhere"):
        psd.load(**options | {"source": [*shops, "nowhere"]})


def test_batches_hold_the_same_and_survive_new_descriptions(
    corpus, shops, options, tmp_path, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(writer, "BATCH_BYTES", 300)
        batched = psd.build(tmp_path, **options | {"source": shops})
    assert len(names := batched.shard_names("files")) > 3 and names == sorted(names)
    assert tables_of(batched) == tables_of(corpus)
    psd.verify(batched, regenerate=True)
    renamed = psd.embed(tmp_path, options["embedding_model"], description_fields="name")
    assert renamed.shard_names("files") == names
    assert renamed.table("descriptions")["description"][0].as_py() == "name: shop."


def test_files_of_one_path_are_told_apart(corpus, cli):
    assert "def drill" in psd.show(corpus, "drill/shop/tool.py")["text"]
    assert "several files" in cli("show", corpus.path, "tool.py", code=2).err
    found = psd.references(corpus, "Tool")
    assert [(f["source"], len(f["references"])) for f in found] == [(n, 12) for n in sorted(NAMES)]
    assert {r["source"] for r in psd.search(corpus, "tool", kinds="class")} == set(NAMES)
    assert "saw/shop/tool.py:2" in cli("search", corpus.path, "Tool.saw", "--references").out
    assert set(psd.stats(corpus)["by_package"]) == {f"{name}/shop" for name in NAMES}


def test_a_cap_draws_on_all_sources(shops, bare):
    jobs = plan(bare, source=shops, max_sequences=15).jobs
    assert sum(len(job.row_indexes) for job in jobs) == 15
    assert {job.source for job in jobs} == set(NAMES)


def test_sources_of_one_name_get_a_number_and_one_source_counts_once(tmp_path, bare, caplog):
    first, second = (write_tree(tmp_path / name / "src", workshop(name)) for name in NAMES[:2])
    jobs = plan(bare, source=[first, second, f"{first}/"]).jobs
    assert [job.source for job in jobs] == ["src"] * 7 + ["src-2"] * 7
    assert "listed twice" in caplog.text


def test_copies_do_not_leak_into_the_test_split(tmp_path, bare, caplog):
    paths = [f"m{n}.py" for n in range(40)]
    train, test = ([p for p in paths if split_of(p, 42, 0.4) == s] for s in ("train", "test"))
    original = code(1)
    projects = {
        "original": {train[0]: original},
        "mirror": {test[0]: original},
        "fork": {
            test[1]: [line.replace(" = ", "=") for line in original[:-2]],
            test[2]: original[:30] + code(2, 30),
            train[1]: original[1:],
        },
    }
    sources = [
        write_tree(tmp_path / name, {path: "".join(lines) for path, lines in files.items()})
        for name, files in projects.items()
    ]
    result = plan(bare, source=sources)
    assert {job.path for job in result.jobs} == {train[0], train[1], test[2]}
    stats = psd.build(tmp_path / "store", **bare | {"source": sources}).stats
    assert (stats["files"], stats["skipped"]) == (3, {"copy of another file": 1, NEAR_COPY: 1})
    assert "mirror gives no rows" in caplog.text
    assert not plan(bare, source=sources, max_similarity=1).dropped
    assert plan(bare, source=sources[2]).dropped == {NEAR_COPY: 1}


def as_texts(files):
    return [Text(text, text.__str__) for text in map("".join, files)]


@pytest.mark.parametrize("limit", [0.5, 0.8, 0.95])
@pytest.mark.parametrize("has_template", [False, True])
def test_near_copies_equal_those_of_comparing_every_pair(limit, has_template):
    train = [code(seed) for seed in range(30)]
    test = [lines[n:] + code(100 + n, n) for n, lines in enumerate(train)] + [["x"], [""]]
    if has_template:
        train = [code(0) + code(200 + n, 30 - n) for n in range(30)]
        test = [code(0)[n % 4 :] + code(300 + n, 2 * n) for n in range(30)]
    train, test = as_texts(train), as_texts(test)

    def runs(text):
        tokens = text.read().replace("(", " ( ").replace(")", " ) ").split()
        return set(zip(*(tokens[n:] for n in range(5)), strict=False))

    train_runs, test_runs = ({text.digest: runs(text) for text in side} for side in (train, test))
    expected = {
        copy: original
        for original, a in reversed(train_runs.items())
        for copy, b in test_runs.items()
        if len(a & b) > limit * len(a | b)
    }
    assert 0 < len(expected) < len(train)
    for _ in ("computed", "cached"):
        assert near_copies(train, test, limit) == expected


@pytest.mark.parametrize(("own_lines", "copies"), [(11, 0), (2, 40)])
def test_files_from_one_template_are_not_compared_in_pairs(monkeypatch, own_lines, copies):
    compared, jaccard = [], dedup._jaccard
    monkeypatch.setattr(dedup, "_jaccard", lambda *pair: compared.append(1) or jaccard(*pair))
    texts = as_texts(code(0, 60) + code(n, own_lines) for n in range(1, 81))
    assert len(near_copies(texts[:40], texts[40:], 0.8)) == copies
    assert len(compared) <= 40


def test_split_by_source_holds_whole_packages_out(tmp_path, bare, wheel_index):
    sources = [write_tree(tmp_path / f"p{n}", workshop(f"p{n}")) for n in range(8)]
    sources += [write_wheel(wheel_index, "kit", f"{n}.0", workshop(f"kit{n}")) for n in range(2)]
    sources[-1] = next(wheel_index.glob("kit-1.0*"))
    sides = set()
    for seed in range(3):
        jobs = plan(bare, source=sources, split_by="source", seed=seed).jobs
        splits = {("kit" if "kit" in job.source else job.source, job.split) for job in jobs}
        assert len(splits) == 9
        sides |= splits
    assert len(sides) > 9 and {split for _, split in sides} == {"train", "test"}


def test_a_failed_source_is_named_and_a_rerun_does_only_that_one(
    tmp_path, shops, options, wheel_index, cold_cache, cli
):
    first = write_wheel(wheel_index, "first", "1.0", workshop("first"), "License: MIT")
    write_tree(tmp_path, {"sources.txt": f"{first}\npip:late==2.0  # not yet\n{shops[0]}\n"})
    command = ["build", tmp_path / "store", "--sources", tmp_path / "sources.txt"]
    for name in ("tokenizer", "embedding_model", "analyzer"):
        command += [f"--{name.replace('_', '-')}", options[name]]
    assert "cannot download a wheel for pip:late==2.0" in cli(*command, code=2).err.splitlines()[-1]
    partial = psd.Store(tmp_path / "store")
    assert (partial.stats["files"], partial.stats["failed_sources"]) == (14, ["pip:late==2.0"])
    card = (partial.path / "README.md").read_text()
    assert "fetched: pip:late==2.0" in card and f"| `{first}` | `1.0` | `MIT` |" in card
    psd.verify(partial, regenerate=True)

    write_wheel(wheel_index, "late", "2.0", workshop("late"))
    messages, whole = cli(*command).err, psd.Store(tmp_path / "store")
    new = whole.stats["descriptions"] - partial.stats["descriptions"]
    assert f"analysed 7 files and embedded {new} " in messages
    assert messages.count("Downloading") == 1
    assert cached_entries(cold_cache, "analysis") == whole.stats["files"] == 21
    assert [source["name"] for source in whole.manifest.sources] == [first, "pip:late==2.0", "saw"]
    assert whole.stats["failed_sources"] == []


def test_a_source_that_is_gone_does_not_take_its_rows_with_it(tmp_path, shops, bare):
    sources = [shops[0], shutil.copytree(shops[1], tmp_path / "gone")]
    before = psd.build(tmp_path / "store", **bare | {"source": sources}).manifest
    shutil.rmtree(sources[1])
    with pytest.raises(SourceError, match=r"(?s)left as it is.*gone"):
        psd.build(tmp_path / "store", **bare | {"source": sources})
    assert psd.Store(tmp_path / "store").manifest == before
    after = psd.build(tmp_path / "store", **bare | {"source": sources[:1]})
    assert [path.name for path in (after.path / "licences").iterdir()] == ["LICENSE"]


def test_a_failed_ref_or_a_moved_repository_loses_nothing(tmp_path, shops, bare):
    repository = write_tree(tmp_path / "repo", workshop("repo"))
    for command in (("init", "-q"), ("add", "."), ("commit", "-qm", "One")):
        git(repository, *command)
    sources = [shops[0], f"git+{repository}"]
    psd.build(tmp_path / "store", **bare | {"source": sources})
    more = [*sources, f"git+{repository}@no1", f"git+{repository}@no2", shops[1]]
    with pytest.raises(SourceError, match=r"(?s)2 of.*holds the others.*no1.*no2"):
        psd.build(tmp_path / "store", **bare | {"source": more})
    repository.rename(tmp_path / "moved")
    with pytest.raises(SourceError, match="would lose the rows of repo,"):
        psd.build(tmp_path / "store", **bare | {"source": [*sources, shops[1]]})
    assert psd.Store(tmp_path / "store").stats["files"] == 21


def test_analyze_goes_on_past_a_failed_source(shops, cli):
    output = cli("analyze", "nowhere", shops[0], "--analyzer", "ty", code=2)
    assert json.loads(output.out.splitlines()[0])["source"] == "saw" and "nowhere" in output.err
    assert "No source is left" in cli("analyze", "nowhere", "pip:unpinned", code=2).err
