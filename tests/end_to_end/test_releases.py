"""What earlier releases stored still opens. data/release-N holds what the Nth release wrote."""

import hashlib
import json
import shutil
from dataclasses import replace

import datasets
import pyarrow as pa
import pytest
import torch
from helpers import DATA, GARAGE, assert_same_rows, tables_of

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.errors import ModelError, OptionError, StoreError
from pytorch_semantic_dataset.options import DESCRIPTION_FIELDS
from pytorch_semantic_dataset.store.migrate import FORMAT_VERSION
from pytorch_semantic_dataset.store.replay import replay_files
from pytorch_semantic_dataset.store.schemas import SCHEMAS
from pytorch_semantic_dataset.symbols.symbol import DESCRIPTION_VERSION

SIXTH = DATA / "release-6"


@pytest.fixture(params=["release-1", "release-2", "release-6"])
def release(request):
    return DATA / request.param


@pytest.fixture(params=["release-1", "release-2", "release-3"])
def old(request, tmp_path):
    """A copy of a store of each format version that has the first version of descriptions."""
    return psd.Store(shutil.copytree(DATA / request.param / "store", tmp_path / "store"))


def expected_of(release):
    return json.loads((release / "expected.json").read_text())


def open_store(folder, tmp_path):
    store = psd.Store(folder)
    psd.verify(store)
    for name, table in tables_of(store).items():
        assert len(table) == sum(shard["rows"] for shard in store.manifest.tables[name])
        assert set(SCHEMAS[name].names) <= set(table.column_names)
    for split in store.splits:
        for alignment in store.alignments:
            assert len(list(store.dataset(split, alignment))) == store.stats["rows"][split]
    assert (
        hashlib.sha256(store.manifest.card.encode()).hexdigest()
        == (store.manifest.files["README.md"]["sha256"])
    )
    # Written again, it has today's format, and still tells what its maker could not choose.
    (tmp_path / "manifest.json").write_text(store.manifest.to_json())
    written = psd.Store.unchecked(tmp_path).manifest
    assert written == replace(store.manifest, format_version=FORMAT_VERSION)
    assert written.chosen_options().gitignore and not written.chosen_options().keep_secrets


def open_export(folder, tmp_path):
    rows = datasets.load_dataset(str(folder))
    assert {split: len(rows[split]) for split in rows} == {"train": 18, "test": 9}
    published = psd.publish(folder, "lab/garage", dry_run=True)
    assert published["audit"]["secret"] == 0
    assert {path.relative_to(folder).as_posix() for path in folder.rglob("*.*")} <= set(
        published["files"]
    )


def open_model(folder, tmp_path):
    assert psd.SemanticCodeModel.from_pretrained(folder).num_parameters()


def open_problems(folder, tmp_path):
    problems = psd.load_problems(folder)
    assert len(problems) and all(len(problems[n]["input_ids"]) for n in range(len(problems)))


def open_report(folder, tmp_path):
    shutil.copytree(folder, tmp_path / folder.name)
    page = shutil.copy(folder.parent / "report.html", tmp_path)
    assert (
        psd.report(SIXTH / "store", page).read_bytes()
        != (folder.parent / "report.html").read_bytes()
    )


OPENERS = {
    "store": open_store, "export": open_export, "model": open_model, "problems": open_problems,
    "report_files": open_report,
}  # fmt: skip


@pytest.mark.parametrize(
    "folder", sorted(DATA.glob("release-*/*/")), ids=lambda path: f"{path.parent.name}/{path.name}"
)
def test_every_folder_of_every_release_opens_whole(folder, tmp_path):
    """The last word of a folder's name says what it holds."""
    OPENERS[folder.name.rpartition("-")[2]](folder, tmp_path)


def test_a_stream_state_and_a_checkpoint_carry_on(release):
    expected = expected_of(release)
    stream = psd.PackedDataset.from_store(release / "store", 16, shuffle=True)
    stream.load_state_dict(expected["state"])
    window = next(iter(stream))
    assert window["input_ids"].tolist() == expected["next_input_ids"]
    assert window["semantic_embeddings"].sum() == pytest.approx(
        expected["next_vector_sum"], abs=1e-3
    )
    model = psd.SemanticCodeModel.from_pretrained(release / "model")
    model.check(stream)
    # The first release's model knows only 32 ids.
    input_ids = window["input_ids"][None] % model.get_input_embeddings().num_embeddings
    with torch.no_grad():
        logits = model(input_ids, window["semantic_embeddings"][None]).logits
    chosen = logits[0, -1, expected.get("logit_ids", [0, 1, 2, 3])]
    assert chosen.tolist() == pytest.approx(expected["logits"], abs=1e-3)


@pytest.mark.parametrize("name", ["span", "untold"])
def test_a_checkpoint_that_reads_span_gives_its_logits_but_learns_no_more_answers(name):
    expected = expected_of(SIXTH)
    window = next(iter(psd.PackedDataset.from_store(SIXTH / "store", 16, alignment="span")))
    model = psd.SemanticCodeModel.from_pretrained(SIXTH / f"{name}-model")
    size = model.config.vocab_size
    ids, vectors = window["input_ids"][None] % size, window["semantic_embeddings"][None]
    for labels in (None, ids):
        logits = model(ids, vectors, labels=labels).logits[0, -1]
        chosen = logits[[id_ % size for id_ in expected["logit_ids"]]]
        assert chosen.tolist() == pytest.approx(expected[f"{name}_logits"], abs=1e-3)
    with pytest.raises(ModelError, match=r'wrap its language_model anew.*alignment="causal"'):
        model.train()(ids, vectors, labels=ids)


def test_an_untold_checkpoint_can_be_told_that_it_reads_the_causal_stream():
    model = psd.SemanticCodeModel.from_pretrained(SIXTH / "untold-model", alignment="causal")
    ids = torch.arange(6)[None]
    model.train()(ids, torch.ones(1, 6, 8), labels=ids).loss.backward()
    assert model.fusion.from_own.weight.grad.any()


@pytest.mark.parametrize("prefix", ["", "span"])
def test_the_sixth_releases_checkpoints_evaluate_as_they_did(prefix):
    model = SIXTH / f"{prefix}-model".lstrip("-")
    expected = expected_of(SIXTH)[f"{prefix}_evaluation".lstrip("_")]
    scores = psd.evaluate(model, SIXTH / "store", context_length=16)
    assert scores == pytest.approx(expected, abs=1e-3)


def test_a_run_that_read_span_is_not_carried_on_but_its_base_can_be(tokenizer, tmp_path):
    run = shutil.copytree(SIXTH / "span-model", tmp_path / "run")
    settings = {"alignment": "span", "context_length": 16, "steps": 60, "learning_rate": 0.02}
    with pytest.raises(OptionError, match=r"read its span vectors.*Name a new output"):
        psd.train(SIXTH / "store", "base", run, **settings)
    tokenizer.save_pretrained(run)
    model = psd.train(SIXTH / "store", run, tmp_path / "new", **settings | {"steps": 1})
    assert model.config.predicts_vectors and not model.fusion.from_own.weight.any()


def test_the_sixth_releases_store_and_export_open_whole(tmp_path, embedder):
    old = psd.Store(shutil.copytree(SIXTH / "store", tmp_path / "store"))
    psd.verify(old)
    assert old.manifest.format_version == 6
    exported = datasets.load_dataset(str(SIXTH / "export"))
    for split in old.splits:
        assert_same_rows(exported[split], old.dataset(split, "span"), tolerance=0)
    assert psd.audit(SIXTH / "export")["passed"] and psd.audit(old)["passed"]
    assert psd.search(old, "Spin the motor up", 1)[0]["name"] == "start"
    assert len(psd.task(old, "types", split="all")) > 0
    tables = tables_of(old)
    new = psd.embed(old, embedder)
    assert tables_of(new) == tables and new.manifest.format_version == FORMAT_VERSION


def version_warnings(caplog):
    return [message for message in caplog.messages if "description_version" in message]


def test_a_checkpoint_evaluates_and_completes_as_it_did(garage, caplog):
    release = DATA / "release-2"
    expected = expected_of(release)
    scores = psd.evaluate(release / "model", release / "store", context_length=16)
    assert scores == pytest.approx(expected["evaluation"], abs=1e-3)
    assert version_warnings(caplog) == []
    completion = psd.complete(
        release / "model", garage / "garage/trip0.py", 7, 17, max_new_tokens=4, context_length=16
    )
    assert completion == expected["completion"]
    (warning,) = version_warnings(caplog)
    assert f"description_version 1, but is given {DESCRIPTION_VERSION}" in warning


def test_a_model_warns_once_of_data_of_another_version(caplog):
    old = psd.Store(DATA / "release-2/store")
    model = psd.SemanticCodeModel.from_pretrained(DATA / "release-2/model")
    model.config.provenance["description_version"] = DESCRIPTION_VERSION
    scores = psd.evaluate(model, old, context_length=16)
    assert scores == pytest.approx(expected_of(DATA / "release-2")["evaluation"], abs=1e-3)
    (warning,) = version_warnings(caplog)
    assert f"description_version {DESCRIPTION_VERSION}, but is given 1" in warning
    model.check(psd.PackedDataset.from_store(old, 16))
    assert len(version_warnings(caplog)) == 1


@pytest.mark.parametrize("release", [DATA / "release-1", DATA / "release-2"], ids=["1", "2"])
def test_all_that_the_first_releases_wrote_is_of_description_version_1(release):
    problems = psd.load_problems(release / "problems")
    assert problems.provenance["description_version"] == 1
    saved_rows = datasets.load_from_disk(release / "problems")
    trained_on = json.loads((release / "model/config.json").read_text())["provenance"]
    for data in (saved_rows, trained_on, psd.PackedDataset.from_store(release / "store", 16)):
        assert psd.provenance(data)["description_version"] == 1


def test_a_new_store_records_its_description_version(causal_store):
    manifest = json.loads((causal_store.path / "manifest.json").read_text())
    assert manifest["description_version"] == DESCRIPTION_VERSION > 1
    assert f"description_version: {DESCRIPTION_VERSION}" in manifest["card"]
    for data in (causal_store, psd.PackedDataset.from_store(causal_store, 16)):
        assert psd.provenance(data)["description_version"] == DESCRIPTION_VERSION


def test_problems_open(release):
    vectors = psd.load_problems(release / "problems")[0]["semantic_embeddings"]
    assert vectors.sum() == pytest.approx(expected_of(release)["problem_vector_sum"], abs=1e-3)


def test_a_store_reads_with_todays_columns_and_options(old):
    symbols = old.table("symbols")
    assert symbols.schema == SCHEMAS["symbols"]
    assert symbols["type_origin"].to_pylist() == [None] * 214
    assert len(old.table("symbols", ["type_origin"], type_origin=None)) == 214
    assert len(old.table("symbols", type_origin="inferred")) == 0
    groups = old.row_groups("symbols", columns=["type_origin"])
    assert pa.concat_tables(groups) == symbols.select(["type_origin"])
    options = old.manifest.build_options()
    assert (options.environment, options.import_roots, options.gitignore) == (None, (), False)


def test_a_store_can_be_explored(old, tmp_path):
    assert psd.stats(old)["files"] == 9
    view = psd.show(old, "core.py")
    assert view["text"] == GARAGE["garage/core.py"]
    assert {meaning["type_origin"] for meaning in view["meanings"]} == {None}
    (start,) = psd.references(old, "Engine.start")
    assert len(start["references"]) == 8
    assert psd.search(old, "Spin the motor up", 1)[0]["name"] == "start"
    assert "garage/core.py" in psd.report(old, tmp_path / "report.html").read_text()


def test_a_store_can_be_shared(old, tmp_path):
    card = (psd.export(old, tmp_path / "dense") / "README.md").read_text()
    assert "`garage`" in card and "--no-gitignore" in card
    assert "description_version: 1" in card and "again, but with the descriptions of" in card
    assert "manifest.json" in psd.publish(old, "lab/garage", dry_run=True)["files"]


def test_a_store_can_be_embedded_again(old, embedder):
    tables = tables_of(old)
    new = psd.embed(old, embedder)
    assert tables_of(new) == tables and new.manifest.format_version == FORMAT_VERSION
    new = psd.embed(new, embedder, description_fields=["name", "type"])
    kept = [name for name in SCHEMAS["symbols"].names if not name.startswith("description")]
    assert new.table("symbols", kept) == tables["symbols"].select(kept)
    assert new.provenance["description_version"] == 1
    with pytest.raises(StoreError, match=r"is whole.* 0\.1\.0, .*`embed` has since written it"):
        psd.verify(new, regenerate=True)


def test_a_store_from_before_the_code_tables_opens_whole(tmp_path, embedder):
    old = psd.Store(shutil.copytree(DATA / "release-4/store", tmp_path / "store"))
    psd.verify(old)
    tables = tables_of(old)
    assert old.manifest.format_version == 4 and len(tables["symbols"]) == 214
    assert psd.search(old, "Spin the motor up", 1)[0]["name"] == "start"
    assert len(psd.references(old, "Engine.start")[0]["references"]) == 8
    assert "definitions" not in (psd.export(old, tmp_path / "dense") / "README.md").read_text()

    new = psd.embed(old, embedder)
    assert tables_of(new) == tables
    with pytest.raises(StoreError, match="build the store again"):
        psd.task(new, "types")


def test_a_store_from_before_the_sources_table_opens_whole(tmp_path, embedder):
    old = psd.Store(shutil.copytree(DATA / "release-5/store", tmp_path / "store"))
    psd.verify(old)
    tables, options = tables_of(old), old.manifest.build_options()
    assert (options.clean, options.licences, options.decontaminate) == (False, (), ())
    assert len(psd.task(old, "types", split="all")) > 0
    with pytest.raises(StoreError, match=r"no `sources` table.*build the store again"):
        old.table("sources")
    new = psd.embed(old, embedder)
    assert tables_of(new) == tables and new.licences() == {"licences/LICENSE": GARAGE["LICENSE"]}
    assert psd.audit(new)["passed"]


def test_stored_symbols_are_still_described_as_they_were_embedded(old):
    """`show`, and `embed` with other fields, describe an old store's symbols with today's code."""
    described = {
        description
        for file in replay_files(old)
        for alignment in old.alignments
        for description in file.stream(alignment, DESCRIPTION_FIELDS).descriptions
    }
    assert described == set(old.table("descriptions")["description"].to_pylist())


def test_regenerating_names_the_release_and_builds_nothing(old, cold_cache, cli):
    commit = {1: "bedff72", 2: "1bc5970", 3: "e8ddfb4"}[old.manifest.format_version]
    # The source is not there, so a build would fail in another way.
    message = " ".join(cli("verify", old.path, "--regenerate", code=2).err.split())
    assert "is whole" in message and f"0.1.0 (commit {commit})" in message
    assert "`verify --regenerate` with that release" in message and not cold_cache.exists()
    (old.path / "licences/LICENSE").unlink()
    with pytest.raises(StoreError, match="LICENSE is missing"):
        psd.verify(old, regenerate=True)
