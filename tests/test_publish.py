"""Uploads to a stand-in for the Hub."""

import json
import re
import shutil
from functools import partial

import datasets
import huggingface_hub
import pytest
from helpers import DATA, REPO, run_python, write_tree
from hub import running_hub

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.errors import StoreError
from pytorch_semantic_dataset.sharing import upload
from pytorch_semantic_dataset.store.card.edits import Card
from pytorch_semantic_dataset.store.card.text import loading_from_hub


@pytest.fixture
def hub(monkeypatch):
    """A stand-in Hub on loopback, to which every upload of this process goes."""
    with running_hub() as hub:
        api = partial(huggingface_hub.HfApi, endpoint=hub.endpoint, token="stand-in")
        monkeypatch.setattr(upload, "HfApi", api)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_XET", True)
        monkeypatch.setattr(upload, "_SECONDS_BEFORE_RETRIES", (0, 0))
        yield hub


@pytest.mark.parametrize("kind", ["store", "export"])
def test_an_edited_card_is_published_with_a_licence_name(hub, tmp_path, kind):
    folder = shutil.copytree(DATA / "release-2" / kind, tmp_path / kind)
    front_matter = Card.parse((folder / "README.md").read_text()).front_matter
    (folder / "README.md").write_text(f"---\n{front_matter}---\nSee https://example.com/?id=7.\n")
    write_tree(folder, {"data/private.parquet": "Mine."})
    psd.publish(folder, "lab/data")
    card = Card.parse(hub.repos["lab/data"]["README.md"].decode())
    assert card.body == "See https://example.com/?id=7.\n"
    assert card.metadata["license_name"] == "source-licences"
    assert "data/private.parquet" not in hub.repos["lab/data"]


def test_a_token_that_the_second_release_stored_goes_no_further(hub, tmp_path, embedder):
    folder = shutil.copytree(DATA / "release-2/store", tmp_path / "store")
    name = "repo.git?private_token=s3cr3t"
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["stats"]["failed_sources"] = [name]
    (folder / "manifest.json").write_text(json.dumps(manifest))
    line = f"too small.\nMissing, as they could not be fetched: {name}.\n"
    card = folder / "README.md"
    card.write_text(card.read_text().replace("too small.\n", line))
    psd.publish(folder, "lab/data")
    assert not any(b"s3cr3t" in content for content in hub.repos["lab/data"].values())
    psd.embed(folder, embedder)
    assert "fetched: repo.git.\n" in card.read_text()
    assert "s3cr3t" not in card.read_text() + (folder / "manifest.json").read_text()


def test_commits_are_small_and_the_manifest_comes_after_its_files(hub, store, monkeypatch):
    monkeypatch.setattr(upload, "_FILES_PER_COMMIT", 3)
    old, backup = (f"{top}/part-00000-0123456789abcdef.npy" for top in ("vectors", "vectors_old"))
    hub.repos["lab/data"] = {old: b"old", backup: b"Mine."}
    psd.publish(store, "lab/data")
    assert max(map(len, hub.commits)) == 3
    assert [name for commit in hub.commits for name in commit][-3:] == [
        "README.md", "manifest.json", old,
    ]  # fmt: skip
    assert any({"README.md", "manifest.json"} <= set(commit) for commit in hub.commits)
    assert hub.repos["lab/data"].keys() == {*store.manifest.files, "manifest.json", backup}


def test_a_failure_that_passes_is_retried(hub, store):
    hub.commit_failures = [500, 502]
    psd.publish(store, "lab/data")
    assert hub.repos["lab/data"].keys() == {*store.manifest.files, "manifest.json"}


@pytest.mark.parametrize(
    ("statuses", "remedy"),
    [([401], "Log in"), ([403], "token may write"), ([400], "Mend what"), ([500] * 3, "is busy")],
)
def test_each_failure_has_its_own_remedy(hub, store, statuses, remedy):
    hub.commit_failures = statuses
    with pytest.raises(StoreError, match=remedy) as error:
        psd.publish(store, "lab/data")
    assert ("hf auth login" in str(error.value)) == (remedy == "Log in")


def test_every_damaged_file_is_named(own_store):
    missing, flipped = next(own_store.glob("symbols/*")), next(own_store.glob("vectors/*"))
    missing.unlink()
    flipped.write_bytes(flipped.read_bytes()[::-1])
    with pytest.raises(
        StoreError, match=f"(?s){missing.name} is missing.*{flipped.name} is damaged"
    ):
        psd.publish(own_store, "lab/data", dry_run=True)


def test_a_store_is_built_into_a_new_repo(options, tokenizer, tmp_path):
    tokenizer.save_pretrained(tmp_path / "tokenizer")
    settings = options | {"tokenizer": "tokenizer", "embedding_model": None}
    code = f"""
        import pytorch_semantic_dataset as psd
        psd.verify(psd.build("hf://datasets/lab/new", **{settings!r}))
    """
    with running_hub() as hub:
        files = {
            ".gitattributes": b"*.npy filter=lfs",
            "README.md": b"---\nlicense: mit\n---\nMine.",
        }
        hub.repos["lab/new"] = files
        run_python(
            code, cwd=tmp_path, env=hub.environment(tmp_path / "hf") | {"HF_TOKEN": "stand-in"}
        )
    card = Card.parse(files["README.md"].decode())
    assert card.metadata["license"] == "mit" and "license_name" not in card.metadata
    assert card.body.startswith("Mine.\n\n# Semantic code dataset")
    assert files[".gitattributes"] == b"*.npy filter=lfs"


def test_edits_on_the_hub_survive_publishing_again(hub, own_store, options, caplog):
    psd.publish(own_store, "lab/data")
    hub.repos["lab/data"]["README.md"] += b"\nAdded on the Hub.\n"
    for max_length in (20, 32):
        psd.publish(psd.build(own_store, **options | {"max_length": max_length}), "lab/data")
        card = loading_from_hub((own_store / "README.md").read_text(), "lab/data")
        assert hub.repos["lab/data"]["README.md"].decode() == f"{card}\nAdded on the Hub.\n"
    assert not caplog.text
    hub.repos["lab/other"] = {"README.md": b"From elsewhere."}
    psd.publish(own_store, "lab/other")
    assert "history keeps it" in caplog.text


def test_an_exports_card_may_list_its_shards_by_a_glob(tmp_path):
    folder = shutil.copytree(DATA / "release-2/export", tmp_path / "export")
    expected = psd.publish(folder, "lab/data", dry_run=True)["files"].keys()
    card = folder / "README.md"
    card.write_text(re.sub(r"path:\n +- (data/\w+-).*", r"path: \1*", card.read_text()))
    assert "data/train-*" in card.read_text()
    assert psd.publish(folder, "lab/data", dry_run=True)["files"].keys() == expected


def test_a_dry_run_lists_the_files(store, cli):
    listed = json.loads(cli("publish", store.path, "lab/data", "--dry-run", "--json").out)
    assert listed["files"].keys() == {*store.manifest.files, "manifest.json"}
    assert not listed["uploaded"]
    script = REPO / "pytorch_semantic_dataset.py"
    assert "of its own name" in cli("publish", script, "lab/x", "--dry-run", code=2).err


@pytest.mark.any_datasets
def test_published_repos_load(store, options, tokenizer, tmp_path):
    tokenizer.save_pretrained(tmp_path / "tokenizer")
    code = f"""
        import datasets, huggingface_hub, pytorch_semantic_dataset as psd
        datasets.config.USE_PARQUET_EXPORT = False  # that is asked of another host
        psd.publish({str(store.path)!r}, "lab/store")
        psd.publish(psd.export({str(store.path)!r}, "dense"), "lab/dense", public=True)
        psd.verify(huggingface_hub.snapshot_download("lab/store", repo_type="dataset"))
        print(*(len(datasets.load_dataset(repo, split="train")) for repo in ("lab/store", "lab/dense")))
        if datasets.__version__ < "4":
            repo = "lab/pytorch_semantic_dataset"
            psd.publish({str(REPO / "pytorch_semantic_dataset.py")!r}, repo)
            options = {options | {"tokenizer": "tokenizer"}!r}
            print(len(datasets.load_dataset(repo, split="train", trust_remote_code=True, **options)))
        try:
            psd.publish({str(store.path)!r}, "lab/dense")
        except psd.SemanticDatasetError as error:
            print(error)
    """
    with running_hub() as hub:
        hub.repos["lab/store"] = {
            "data/train-00000-0123456789abcdef.parquet": b"old",
            "notes.txt": b"Mine.",
        }
        output = run_python(
            code, cwd=tmp_path, env=hub.environment(tmp_path / "hf") | {"HF_TOKEN": "stand-in"}
        )
    counts, _, refusal = output.partition("lab/dense")
    repos_loaded = 3 if datasets.__version__ < "4" else 2
    assert counts.split() == [str(store.stats["rows"]["train"])] * repos_loaded
    assert "exists and is public" in refusal
    assert (hub.private["lab/store"], hub.private["lab/dense"]) == (True, False)
    assert hub.repos["lab/store"].keys() == {*store.manifest.files, "manifest.json", "notes.txt"}
    assert options["source"].encode() not in hub.repos["lab/store"]["manifest.json"]
