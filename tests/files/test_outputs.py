"""A command that writes an output never harms a file that is not its own."""

import errno
import fcntl
import json
import os
import random
import shutil
from contextlib import suppress
from pathlib import Path

import datasets
import pytest
from helpers import DATA, TOKENIZER, tables_of, write_tree

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.errors import DataError, OptionError, StoreError
from pytorch_semantic_dataset.files.outputs.commit import WORK_FOLDER
from pytorch_semantic_dataset.files.outputs.output import Output
from pytorch_semantic_dataset.files.outputs.storage import FolderStorage
from pytorch_semantic_dataset.store.manifest import LOCK
from pytorch_semantic_dataset.store.transaction import StoreOutput
from pytorch_semantic_dataset.training.run_folder import RunFolder

WRITERS = ["build", "embed", "export", "report", "pretokenize", "train"]
HIDDEN = [".git/HEAD", ".env", ".ssh/id", ".draft/plan.txt", f"{WORK_FOLDER}/mine.txt"]
VISIBLE = [
    "notes.txt", "vectors/glove.txt", "data/mine.parquet", "licences/MINE", "cache-1a2b.arrow",
    "descriptions/mine.txt", "page_files/style.css", "page_files/99.js", "page_files/.keep",
    "data/train-00000-0123456789abcdef.parquet", "checkpoint-2-best/trainer_state.json",
    "checkpoint-1/notes.txt", "checkpoint-3/config.json", "model-00001-of-00002.safetensors",
]  # fmt: skip


def write_problems(file, solution):
    record = {"question": "Add.", "solutions": [solution], "starter_code": "", "input_output": "{}"}
    file.write_text(json.dumps(record))
    return file


@pytest.fixture
def write(request, options, store, tmp_path):
    """A function that runs the named command into a folder. Round 1 writes other files than round 0."""
    name = request.param

    def train(folder, round):
        arguments = [request.getfixturevalue(name) for name in ("causal_store", "base_model")]
        with pytest.MonkeyPatch.context() as patch, suppress(KeyboardInterrupt):
            if round == 0:
                stop_after_checkpoint(patch, 2)
            psd.train(*arguments, folder, context_length=8, steps=4, batch_size=1)

    def embed(folder, round):
        if round == 0:
            shutil.copytree(store.path, folder, dirs_exist_ok=True)
        psd.embed(folder, options["embedding_model"], embedding_dim=8 + round,
                  description_fields=["name", "kind"][: 1 + round])  # fmt: skip

    def pretokenize(folder, round):
        problems = write_problems(tmp_path / "in.jsonl", f"total{round} = 1\n")
        psd.pretokenize(TOKENIZER, problems, folder, ".", 1, semantic=True, alignment="span",
                        embedding_model=options["embedding_model"])  # fmt: skip

    def build(folder, round):
        psd.build(folder, **options | {"max_length": 32 - 12 * round, "embedding_dim": 8 + round})

    def report(folder, round):
        shown = request.getfixturevalue("causal_store") if round else store
        psd.report(shown, folder / "page.html")

    def export(folder, round):
        psd.export(store, folder)

    writers = [build, embed, export, report, pretokenize, train]
    return next(writer for writer in writers if writer.__name__ == name)


def stop_after_checkpoint(patch, last_step):
    """Make training stop as if by Ctrl-C, once the checkpoint of this step is in its folder."""

    def keep(run, staging, step, real=RunFolder.keep_checkpoint):
        real(run, staging, step)
        if step == last_step:
            raise KeyboardInterrupt

    patch.setattr(RunFolder, "keep_checkpoint", keep)


def snapshot(folder):
    """Return the bytes of each file below the folder, and the target of each link."""
    return {
        path: os.readlink(path) if path.is_symlink() else path.read_bytes()
        for path in folder.rglob("*")
        if path.is_symlink() or path.is_file()
    }


def plant(folder, names, rng):
    """Write a user's file of random bytes under each of these names that is free."""
    for name in names:
        if not os.path.lexists(folder / name):
            write_tree(folder, {name: rng.randbytes(20)})


def plant_copies_and_links(folder, outside, rng):
    """Beside each file and folder, put a copy of it and links to a copy that lies outside."""
    twin = shutil.copytree(folder, outside / f"twin-{rng.random()}", symlinks=True)
    for path in sorted(folder.rglob("[!.]*")):
        copy = shutil.copytree if path.is_dir() else shutil.copy
        copy(path, path.with_stem(f"{path.stem}_old"))
        link = path.with_name(f"linked-{path.name}")
        link.symlink_to(twin / path.relative_to(folder))
    (folder / "dangling").symlink_to(outside / "nowhere")


def survives(planted, run):
    """Check that every planted file is as it was. Return whether the writer did its work."""
    try:
        run()
        has_run = True
    except psd.SemanticDatasetError as error:
        assert "left alone" in str(error) or "damaged" in str(error)
        has_run = False
    for path, content in planted.items():
        assert (os.readlink(path) if path.is_symlink() else path.read_bytes()) == content, path
    return has_run


@pytest.mark.parametrize("write", WRITERS, indirect=True)
@pytest.mark.parametrize("seed", range(2))
def test_foreign_files_dotfiles_copies_and_links_survive(write, seed, tmp_path):
    rng, outside = random.Random(seed), write_tree(tmp_path / "outside", {"file": "Mine."})
    busy, folder = tmp_path / "busy", tmp_path / "output"

    # A first run into a folder that is in use may be refused. Hidden entries are no reason to.
    plant(busy, rng.sample(HIDDEN, 3) + rng.sample(VISIBLE, 6), rng)
    (busy / "link").symlink_to(outside)
    survives(snapshot(busy) | snapshot(outside), lambda: write(busy, 0))
    plant(folder, rng.sample(HIDDEN, 3), rng)
    (folder / ".link").symlink_to(outside)
    planted = snapshot(folder)
    assert survives(planted | snapshot(outside), lambda: write(folder, 0))

    own = snapshot(folder).keys() - planted.keys()
    plant_copies_and_links(folder, outside, rng)
    plant(folder, HIDDEN + VISIBLE, rng)
    before = snapshot(folder)
    planted = {path: content for path, content in before.items() if path not in own}
    elsewhere = snapshot(outside)
    has_run = survives(planted, lambda: write(folder, 1))
    assert snapshot(outside) == elsewhere
    # An export is never written over.
    assert has_run == (write.__name__ != "export")
    assert has_run == (snapshot(folder) != before)


@pytest.mark.parametrize("write", WRITERS, indirect=True)
def test_own_files_that_were_changed_or_became_links_survive(write, tmp_path):
    rng, first = random.Random(0), tmp_path / "first"
    write(first, 0)
    # A card's edits are merged, and a damaged manifest is renamed. Both have tests of their own.
    names = [
        path.relative_to(first)
        for path in sorted(first.rglob("*"))
        if path.name not in ("README.md", "manifest.json", LOCK)
    ]
    files = [name for name in names if (first / name).is_file()]
    folders = [name for name in names if (first / name).is_dir()]
    targets = [*rng.sample(files, 3), rng.choice(folders)]
    changes = ["edit", "edit", "link", "link"]
    for number, (name, change) in enumerate(zip(targets, changes, strict=True)):
        folder, outside = shutil.copytree(first, tmp_path / f"{number}"), tmp_path / f"out{number}"
        outside.mkdir()
        if change == "edit":
            (folder / name).write_bytes((folder / name).read_bytes() + b"Mine.")
        else:
            (folder / name).rename(outside / "moved")
            (folder / name).symlink_to(outside / "moved")
        elsewhere, content = snapshot(outside), snapshot(folder)[folder / name]
        survives({}, lambda folder=folder: write(folder, 1))
        after = snapshot(folder)
        # Only a damaged shard, whose name a new one needs, may be renamed.
        renamed = [f"{name}.kept-1"] if name.suffix in (".parquet", ".npy") else []
        assert content in [after.get(folder / name_now) for name_now in (name, *renamed)]
        assert snapshot(outside) == elsewhere


@pytest.mark.parametrize("write", WRITERS, indirect=True)
def test_the_output_may_be_a_link_to_an_empty_folder(write, tmp_path):
    (tmp_path / "disk").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "disk")
    write(tmp_path / "link", 0)
    assert (tmp_path / "link").is_symlink() and snapshot(tmp_path / "disk")
    assert not list(tmp_path.rglob(WORK_FOLDER))


def test_a_link_in_the_way_is_refused_before_the_long_work(
    own_store, options, tmp_path, cold_cache
):
    (own_store / "vectors").rename(tmp_path / "elsewhere")
    (own_store / "vectors").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(StoreError, match="vectors is a link"):
        psd.build(own_store, **options)
    with pytest.raises(StoreError, match="vectors is a link"):
        psd.embed(own_store, options["embedding_model"])
    assert not list(cold_cache.glob("analysis/*")) + list(cold_cache.glob("vectors/*"))


def test_a_copied_shard_survives_under_its_own_name(own_store, options):
    (shard,) = own_store.glob("vectors/*")
    content = shard.read_bytes()
    psd.embed(own_store, options["embedding_model"], embedding_dim=8)
    assert not shard.exists()
    shard.write_bytes(content)
    psd.embed(own_store, options["embedding_model"], embedding_dim=4)
    assert shard.read_bytes() == content and len(list(own_store.glob("vectors/*"))) == 2


def test_a_file_that_appears_during_the_run_is_kept(store, tmp_path, monkeypatch, caplog):
    def commit(*arguments, real=Output.commit):
        (tmp_path / "page.html").write_text("Mine.")
        real(*arguments)

    monkeypatch.setattr(Output, "commit", commit)
    assert "<html" in psd.report(store, tmp_path / "page.html").read_text()
    assert (tmp_path / "page.html.kept-1").read_text() == "Mine."
    assert "kept as page.html.kept-1" in caplog.text


@pytest.mark.parametrize("write", ["build", "report", "pretokenize"], indirect=True)
def test_after_a_kill_at_any_move_a_rerun_leaves_only_its_own_files(write, tmp_path, monkeypatch):
    folder, kills = tmp_path / "output", []
    write(folder, 0)
    expected = snapshot(folder)

    def move(*arguments, real=FolderStorage.move):
        # A copy of the folder is what a kill at this moment would leave.
        kills.append(shutil.copytree(folder, tmp_path / f"killed-{len(kills)}"))
        real(*arguments)

    def remove(*arguments, real=FolderStorage.remove):
        kills.append(shutil.copytree(folder, tmp_path / f"killed-{len(kills)}"))
        real(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(FolderStorage, "move", move)
        patch.setattr(FolderStorage, "remove", remove)
        write(folder, 1)
    assert len(kills) > 8
    for killed in kills[::2]:
        if write.__name__ == "build":
            assert psd.Store(killed).dataset()[0]["num_symbols"]
        shutil.rmtree(folder)
        killed.rename(folder)
        write(folder, 0)
        assert snapshot(folder) == expected


def test_problems_that_are_half_replaced_do_not_open(tmp_path, monkeypatch):
    def run(solution):
        problems = write_problems(tmp_path / "in.jsonl", solution)
        psd.pretokenize(TOKENIZER, problems, tmp_path, "out", 1)

    def move(storage, name, new_name, real=FolderStorage.move):
        if new_name == "problems.json":
            shutil.copytree(tmp_path / "out", tmp_path / "killed")
            raise OSError(errno.ENOSPC, "No space left on device")
        real(storage, name, new_name)

    run("a = 1")
    before = snapshot(tmp_path / "out")
    monkeypatch.setattr(FolderStorage, "move", move)
    with pytest.raises(DataError, match="No space left"):
        run("b = 2")
    assert snapshot(tmp_path / "out") == before
    with pytest.raises(DataError, match="was killed"):
        psd.load_problems(tmp_path / "killed")


@pytest.mark.parametrize("name", ["", ".", "link"])
def test_pretokenize_spares_hidden_files_and_other_saved_datasets(tmp_path, name):
    problems = write_problems(tmp_path / "in.jsonl", "a = 1")
    home = write_tree(tmp_path / "home", {".ssh/id": "key", ".config/app": "setting"})
    (home / "link").symlink_to(write_tree(tmp_path / "repo", {".git/HEAD": "main"}))
    if name != "link":
        (home / "link").unlink()
    assert survives(snapshot(tmp_path), lambda: psd.pretokenize(TOKENIZER, problems, home, name, 1))
    assert len(psd.load_problems(home / name)) == 1
    datasets.Dataset.from_dict({"a": [1]}).save_to_disk(tmp_path / "saved")
    saved = snapshot(tmp_path / "saved")
    assert not survives(saved, lambda: psd.pretokenize(TOKENIZER, problems, tmp_path, "saved", 1))


@pytest.mark.parametrize("old", ["1/problems", "2/problems", "2/plain-problems"])
def test_problems_of_earlier_releases_are_replaced_unless_changed(old, tmp_path):
    problems = write_problems(tmp_path / "in.jsonl", "a = 1")
    for name in ("same", "changed"):
        shutil.copytree(DATA / f"release-{old}", tmp_path / name)
    psd.pretokenize(TOKENIZER, problems, tmp_path, "same", 1)
    assert len(snapshot(tmp_path / "same")) == 4
    assert list(psd.load_problems(tmp_path / "same")[0]) == ["input_ids", "source_ids_lens"]
    datasets.Dataset.from_dict({"a": [1]}).save_to_disk(tmp_path / "changed")
    changed = snapshot(tmp_path / "changed")
    assert not survives(
        changed, lambda: psd.pretokenize(TOKENIZER, problems, tmp_path, "changed", 1)
    )


def test_a_report_of_an_earlier_release_is_replaced_unless_changed(store, tmp_path):
    shutil.copytree(DATA / "release-2/report_files", tmp_path / "report_files")
    page = Path(shutil.copy(DATA / "release-2/report.html", tmp_path))
    old = page.read_bytes()
    page.write_bytes(old + b"<p>Mine.</p>")
    assert not survives(snapshot(tmp_path), lambda: psd.report(store, page))
    page.write_bytes(old)
    write_tree(tmp_path, {"report_files/9.js": b"receiveFile({});", "report_files/10.js": b"Mine."})
    assert psd.report(store, page).read_bytes() != old
    assert not (tmp_path / "report_files/9.js").exists()
    assert (tmp_path / "report_files/10.js").read_bytes() == b"Mine."


@pytest.mark.parametrize("release", ["release-1", "release-2"])
def test_a_store_of_an_earlier_release_is_rebuilt_without_leftovers(release, options, tmp_path):
    folder = shutil.copytree(DATA / release / "store", tmp_path / "store")
    files = psd.build(folder, **options, alignment="span").manifest.files
    assert snapshot(folder).keys() == {folder / name for name in (*files, "manifest.json", LOCK)}


def test_a_store_with_a_damaged_manifest_is_rebuilt(own_store, options, store):
    (own_store / "manifest.json").write_text('{"form')
    assert tables_of(psd.build(own_store, **options)) == tables_of(store)
    assert (own_store / "manifest.json.kept-1").read_text() == '{"form'
    assert (own_store / "README.md").read_text() == (store.path / "README.md").read_text()


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_without_flock_a_build_works_and_the_later_of_two_wins(
    options, tmp_path, monkeypatch, code
):
    def flock(*arguments):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", flock)
    old = psd.build(tmp_path, **options)
    early = StoreOutput(tmp_path)
    with pytest.raises(StoreError, match="Another build"), early.transaction() as staging:
        new = psd.build(tmp_path, **options | {"max_length": 20})
        early.commit(staging, old.manifest)
    assert psd.Store(tmp_path).manifest == new.manifest != old.manifest
    psd.verify(tmp_path)


def test_a_url_never_becomes_a_local_folder(store, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    url = "s3://KEY:secret@bucket/out"
    commands = [
        ["report", store.path, "--output", url],
        ["train", store.path, "--base-model", "any", "--output", url],
        ["pretokenize", "--cache-dir", url],
    ]
    for command in commands:
        assert "cannot write to the URL s3://bucket/out" in cli(*command, code=2).err
    with pytest.raises(OptionError, match="lost a slash"):
        psd.export(store, Path(url))
    assert not list(tmp_path.iterdir())


@pytest.fixture
def resume(causal_store, base_model, tmp_path, monkeypatch):
    """Stop a run of five steps after the third. Return a function that resumes it and lists its steps."""

    def train():
        psd.train(causal_store, base_model, tmp_path, context_length=8, steps=5, batch_size=1)

    def carry_on():
        steps = []

        def keep(run, staging, step, real=RunFolder.keep_checkpoint):
            steps.append(step)
            real(run, staging, step)

        monkeypatch.setattr(RunFolder, "keep_checkpoint", keep)
        train()
        return steps

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop_after_checkpoint(patch, 3)
        train()
    return carry_on


def test_a_stopped_run_skips_checkpoints_that_are_cut_short_or_foreign(resume, tmp_path):
    shutil.copytree(tmp_path / "checkpoint-3", tmp_path / "checkpoint-3-best")
    (tmp_path / "checkpoint-3/trainer_state.json").write_bytes(b"")
    assert resume() == [3, 4, 5]
    names = sorted(path.name for path in tmp_path.glob("checkpoint-*"))
    assert names == ["checkpoint-3-best", "checkpoint-4", "checkpoint-5"]
    finished = snapshot(tmp_path)
    assert resume() == [] and snapshot(tmp_path) == finished


def test_a_run_of_an_earlier_release_carries_on_and_loses_nothing(resume, tmp_path):
    record = json.loads((tmp_path / "semantic_run.json").read_text())
    del record["files"]
    (tmp_path / "semantic_run.json").write_text(json.dumps(record))
    (tmp_path / "checkpoint-3/trainer_state.json").write_bytes(b"")
    checkpoints = snapshot(tmp_path / "checkpoint-2") | snapshot(tmp_path / "checkpoint-3")
    assert resume() == [3, 4, 5]
    assert checkpoints.items() <= snapshot(tmp_path).items()


def test_a_finished_run_of_the_second_release_is_recognised(tmp_path):
    folder = shutil.copytree(DATA / "release-2/model", tmp_path / "model")
    settings = {"context_length": 16, "steps": 150, "learning_rate": 0.02}
    before = snapshot(folder)
    model = psd.train(DATA / "release-2/store", "base", folder, **settings)
    assert isinstance(model, psd.SemanticCodeModel) and snapshot(folder) == before


def test_train_explains_a_full_disk_and_what_it_left(
    causal_store, base_model, tmp_path, monkeypatch
):
    import torch

    def train():
        psd.train(causal_store, base_model, tmp_path, context_length=8, steps=1, batch_size=1)

    (tmp_path / "semantic_run.json").write_bytes(b"")
    with monkeypatch.context() as patch, pytest.raises(OptionError, match="full disk"):
        patch.setattr(torch, "save", lambda value, path, real=torch.save: real(value, "/dev/full"))
        train()
    train()
    (tmp_path / "semantic_run.json").write_bytes(b"")
    with pytest.raises(OptionError, match=r"semantic_run\.json is damaged"):
        train()
