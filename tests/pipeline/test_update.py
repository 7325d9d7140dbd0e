"""A rebuild loses nothing for want of a flag, and no flag is dropped for another of its name."""

import json
import shutil

import pytest
from helpers import DATA, GARAGE, TOKENIZER, as_flags, tables_of, workshop, write_tree

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.errors import OptionError, SourceError, StoreError

QUICK = {"analyzer": "ty", "tokenizer": TOKENIZER, "embedding_model": None}


def paths_of(store):
    return psd.Store(store).table("files")["file_path"].to_pylist()


def test_update_keeps_every_option_and_takes_the_source_as_it_is_now(options, tmp_path, cli):
    source = write_tree(tmp_path / "project", GARAGE)
    changes = {"source": source, "alignment": "causal", "exclude": "trip7.py", "embedding_dim": 8}
    old = psd.build(tmp_path / "store", **options | changes)
    write_tree(source, {"garage/wheel.py": "radius = 3\n"})
    cli("update", old.path, "--workers", 1)
    new = psd.Store(old.path)
    assert new.manifest.options == old.manifest.options and new.vectors.width == 8
    assert "garage/wheel.py" in paths_of(new.path)
    assert tables_of(new) == tables_of(psd.build(tmp_path / "fresh", **options | changes))

    changed = psd.update(new, max_length=16, embedding_model=None).manifest.options
    assert {name for name, value in changed.items() if value != old.manifest.options[name]} == {
        "max_length", "embedding_model", "embedding_revision", "embedding_dim",
    }  # fmt: skip


@pytest.mark.parametrize(
    ("forgotten", "loss"),
    [
        ("alignment", "its causal stream"),
        ("embedding_model", "its vectors"),
        ("source", "the rows"),
    ],
)
def test_a_build_drops_nothing_for_want_of_an_option(causal_store, options, forgotten, loss):
    given = options | {"alignment": "causal"}
    del given[forgotten]
    with pytest.raises(OptionError, match=f"would lose {loss}.*semantic-dataset update"):
        psd.build(causal_store.path, **given)
    assert psd.Store(causal_store.path).manifest == causal_store.manifest


@pytest.mark.parametrize(
    ("option", "value", "off"),
    [("exclude", "trip1.py", []), ("clean", True, False), ("licences", "NOASSERTION", [])],
)
def test_a_build_lifts_no_policy_for_want_of_an_option(garage, tmp_path, option, value, off):
    old = psd.build(tmp_path, source=garage, **QUICK, **{option: value})
    with pytest.raises(OptionError, match=f"what --{option} kept out.*semantic-dataset update"):
        psd.build(tmp_path, source=garage, **QUICK)
    assert psd.Store(tmp_path).manifest == old.manifest
    assert not psd.build(tmp_path, source=garage, **QUICK, **{option: off}).manifest.options[option]


def test_a_build_that_says_so_may_drop_them_and_other_changes_are_named(
    causal_store, options, tmp_path, caplog
):
    path = shutil.copytree(causal_store.path, tmp_path / "store")
    psd.build(path, **options, alignment="causal")
    assert caplog.messages == []
    given = options | {"alignment": "span", "embedding_model": None}
    del given["max_length"]
    assert psd.build(path, **given).alignments == ("span",)
    (warning,) = caplog.messages
    assert "was built with max_length=32, which" in warning and "update" in warning


@pytest.mark.parametrize("was_embedded", [False, True])
def test_update_replaces_the_secrets_that_an_earlier_release_kept(
    tmp_path, monkeypatch, embedder, was_embedded
):
    monkeypatch.chdir(tmp_path)
    write_tree(tmp_path / "garage", GARAGE | {"garage/db.py": 'PASSWORD = "hunter2"\n'})
    (tmp_path / "bench.jsonl").write_text(
        json.dumps({"text": "x = [f(a, b) for a, b in zip(c, d) if a]"})
    )
    old = psd.Store(shutil.copytree(DATA / "release-6/store", "store"))
    if was_embedded:
        old = psd.embed(old, embedder)
    assert old.manifest.options["keep_secrets"] and old.manifest.options["decontaminate"]
    told = psd.update(shutil.copytree("store", "told"), keep_secrets=True, embedding_model=None)
    assert psd.update(told).stats["replaced"] == {}
    new = psd.update(old, embedding_model=None)
    assert (new.manifest.options["analyzer"], new.manifest.options["environment"]) == ("ty", None)
    assert new.stats["replaced"] == {"secret": 1} and new.alignments == ("span", "causal")


def test_update_needs_a_store_with_all_its_sources(garage, tmp_path):
    with pytest.raises(StoreError, match="is not a store"):
        psd.update(tmp_path)
    with pytest.raises(SourceError, match="holds the others"):
        psd.build(tmp_path / "store", source=[garage, tmp_path / "gone"], **QUICK)
    with pytest.raises(SourceError, match="still lacks gone"):
        psd.update(tmp_path / "store")
    assert psd.update(tmp_path / "store", source=garage).stats["failed_sources"] == []


def test_the_values_of_a_repeated_flag_add_up(tmp_path, cli):
    texts = {
        "add": "def add(a, b):\n    return sum([a, b, 0, 1]) - 1\n",
        "mul": "def mul(a, b):\n    return prod([a, b, 1, 1]) * 1\n",
    }
    write_tree(tmp_path, {f"{name}.jsonl": json.dumps({"code": texts[name]}) for name in texts})
    write_tree(tmp_path, {f"one/{name}.py": texts[name] for name in texts})
    names = ("one", "two", "three", "four")
    write_tree(tmp_path, {f"{name}/{name}.py": f"{name} = 1\n" for name in names})
    write_tree(tmp_path, {f"{name}.txt": str(tmp_path / name) for name in names})

    def twice(flag, *values):
        return [part for value in values for part in (flag, tmp_path / value)]

    build = ["build", tmp_path / "store", *as_flags(QUICK), *twice("--source", "one", "two")]
    cli(*build)
    audit = cli("audit", tmp_path / "store", *twice("--against", "add.jsonl", "mul.jsonl"), code=1)
    assert "2 benchmark overlaps" in audit.out
    more = twice("--sources", "three.txt", "four.txt")
    cli(*build, *more, *twice("--decontaminate", "add.jsonl", "mul.jsonl"))
    assert paths_of(tmp_path / "store") == [f"{name}.py" for name in names]


@pytest.mark.parametrize(
    "command",
    [
        "build store --seed 1 --seed=2", "build store --gitignore --no-gitignore",
        "analyze . --environment a --environment b", "export a b --alignment span --alignment causal",
        "cache prune --older-than 1 --older-than 2",
    ],
)  # fmt: skip
def test_any_other_repeated_flag_is_refused(command, cli):
    assert "takes one value, but is given 2" in cli(*command.split(), code=2).err


def test_near_copies_within_one_source_do_not_straddle_the_splits(tmp_path):
    code = "".join(f"def step{n}(x: int) -> int:\n    return x + {n}\n\n\n" for n in range(10))
    versions = {f"train_v{n}.py": f"RATE = 0.{n}\n\n\n{code}" for n in range(1, 11)}
    source = write_tree(tmp_path / "project", versions | workshop("saw"))
    store = psd.build(tmp_path / "store", source=source, **QUICK)
    splits = {file["file_path"]: file["split"] for file in store.table("files").to_pylist()}
    assert {splits[path] for path in versions if path in splits} == {"train"}
    dropped = store.table("skipped", reason="near copy of a training file").to_pylist()
    assert dropped and all(splits[file["original_path"]] == "train" for file in dropped)
    assert versions.keys() <= set(paths_of(psd.update(store, max_similarity=1).path))
