"""Stores behind a URL, on a real S3 server on loopback."""

import pickle
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain

import boto3
import fsspec
import pytest
import torch
from helpers import as_flags, assert_same_rows, tables_of

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.digests import digests_of
from pytorch_semantic_dataset.errors import StoreError
from pytorch_semantic_dataset.files.location import Url, locate
from pytorch_semantic_dataset.files.outputs.output import Output, OutputKind
from pytorch_semantic_dataset.store.manifest import LOCK, MANIFEST
from pytorch_semantic_dataset.store.transaction import StoreOutput


@pytest.fixture
def remote(s3_url, options):
    return psd.build(s3_url, **options)


def test_a_store_at_a_url_equals_one_in_a_folder(s3_url, causal_store, options, cli, cold_cache):
    built = cli("build", f"{s3_url}/", "--alignment", "causal", *as_flags(options))
    assert built.out == f"{s3_url}\n"
    store = psd.Store(s3_url)
    assert store.path.names() == {*store.manifest.files, MANIFEST, LOCK}
    # No scratch is left, and nothing is fetched yet.
    assert not [*cold_cache.glob("scratch/*"), *cold_cache.glob("stores/*")]
    streams = [psd.PackedDataset.from_store(s, 16) for s in (s3_url, causal_store)]
    # The vectors are first fetched in the workers, after a fork.
    loaders = [streams[0].loader(None, num_workers=2, timeout=60), streams[1]]
    torch.testing.assert_close(*map(list, loaders), atol=1e-3, rtol=0)
    assert tables_of(store) == tables_of(causal_store)
    assert_same_rows(pickle.loads(pickle.dumps(store.dataset())), causal_store.dataset(), 1e-3)
    assert "class Engine" in cli("show", s3_url, "core.py").out
    assert "is whole" in cli("verify", s3_url).out
    assert "licences/LICENSE" in cli("publish", s3_url, "owner/name", "--dry-run").out


def test_embedding_again_replaces_only_the_vectors(remote, options):
    (remote.path / "notes.txt").write_bytes(b"Mine.")
    narrow = psd.embed(str(remote.path), options["embedding_model"], embedding_dim=8)
    assert (narrow.vectors.width, narrow.manifest.tables) == (8, remote.manifest.tables)
    assert narrow.path.names() == {*narrow.manifest.files, MANIFEST, LOCK, "notes.txt"}
    psd.verify(narrow)


@pytest.mark.parametrize("embedding", [None, {}, {"description_fields": "name"}])
def test_a_shard_that_is_checked_and_read_is_transferred_once(
    remote, embedder, cold_cache, monkeypatch, embedding
):
    hashed, copied = set(), set()

    def digest(url, real=Url.digest):
        hashed.add(url)
        return real(url)

    def cached_copy(url, sha256, real=Url.cached_copy, **how):
        copied.add(url)
        return real(url, sha256, **how)

    monkeypatch.setattr(Url, "digest", digest)
    monkeypatch.setattr(Url, "cached_copy", cached_copy)
    # A commit reads what it replaces, which is another matter.
    monkeypatch.setattr(StoreOutput, "commit", lambda *arguments: None)
    if embedding is None:
        psd.publish(remote, "owner/name", dry_run=True)
    else:
        psd.embed(remote, embedder, **embedding)
    shards = {remote.path / one["path"] for one in chain(*remote.manifest.tables.values())}
    assert copied and not copied & hashed and shards <= copied | hashed


def test_damage_is_found_at_the_url_and_mended_in_the_cache(remote, cold_cache):
    (name,) = remote.shard_names("files")
    remote.checked_path(name).write_bytes(b"torn")
    assert len(psd.Store(remote.path).table("files")) == 9
    (remote.path / name).write_bytes((remote.path / name).read_bytes()[::-1])
    with pytest.raises(StoreError, match=f"{name} is damaged"):
        psd.verify(remote)
    with pytest.raises(StoreError, match=f"{name} is damaged"):
        psd.publish(remote, "lab/cars", dry_run=True)
    remote.checked_path(name).unlink()
    with pytest.raises(StoreError, match=f"{name} is damaged"):
        psd.Store(remote.path).table("files")
    remote.path.remove([name])
    with pytest.raises(StoreError, match=f"{name} is missing"):
        psd.Store(remote.path).table("files")


@pytest.mark.parametrize("failing", ["/vectors/", MANIFEST])
def test_a_failed_upload_leaves_the_old_store_and_a_rerun_clears_up(
    remote, options, monkeypatch, failing
):
    def upload(url, file, real=Url.upload):
        if failing in url.address:
            raise OSError("no room")
        real(url, file)

    options = options | {"max_length": 20, "embedding_dim": 8}
    with monkeypatch.context() as patch, pytest.raises(StoreError, match="no room"):
        patch.setattr(Url, "upload", upload)
        psd.build(str(remote.path), **options)
    assert psd.Store(remote.path).manifest == remote.manifest
    psd.verify(remote)
    store = psd.build(str(remote.path), **options | {"max_length": 24})
    assert store.path.names() == {*store.manifest.files, MANIFEST, LOCK}


def test_a_failed_request_is_not_taken_for_an_unfinished_store(remote, monkeypatch):
    def time_out(*arguments):
        raise TimeoutError

    monkeypatch.setattr(fsspec.url_to_fs(str(remote.path))[0], "cat_file", time_out)
    with pytest.raises(StoreError, match="TimeoutError"):
        StoreOutput(remote.path)


def test_an_empty_folder_of_either_kind_can_be_built_into(s3_url, tmp_path, options):
    boto3.client("s3").put_object(
        Bucket="stores", Key=f"{tmp_path.name}/"
    )  # as a console makes one
    for url in (s3_url, f"memory://{tmp_path.name}/new/store"):
        psd.verify(psd.build(url, **options | {"embedding_model": None}))


@pytest.mark.parametrize(
    ("root", "name"),
    [("s3://stores", "run[1]"), ("memory://stores", "run["), ("memory://stores", "r*n?")],
)
def test_no_name_is_read_as_a_glob(s3_server, tmp_path, root, name):
    folder = locate(f"{root}/{tmp_path.name}")
    neighbours = {"run1/record": b"Mine.", "run1/a[1]": b"Mine.", f"{name}/a1": b"Mine."}
    record, recorded = folder / name / "record", {}
    for version in (b"first", b"second"):
        output = Output(folder / name, OutputKind("test", StoreError, "is in use"), recorded.copy)
        with output.transaction() as staging:
            for file in ("a[1]", "record"):
                staging.add_bytes(file, version)
            digests = digests_of(staging.files)
            for file, content in neighbours.items():
                (folder / file).write_bytes(content)
            output.commit(staging, "record")
        recorded |= digests
        assert record.read_bytes() == version
    assert {file: (folder / file).read_bytes() for file in folder.names()} == neighbours | {
        f"{name}/a[1]": b"second",
        f"{name}/record": b"second",
    }


@pytest.mark.parametrize("login", ["me:secret@h", "me@corp:se%2Fcret@h", "secret@h"])
def test_secrets_in_a_url_are_not_shown(login):
    url = locate(f"odd://{login}/store")
    assert (str(url), repr(url)) == ("odd://h/store", "Url('odd://h/store')")


def test_of_two_builds_only_the_later_commits(remote):
    early = StoreOutput(remote.path)
    with early.transaction() as staging, StoreOutput(remote.path).transaction():
        with pytest.raises(StoreError, match="Another build"):
            early.commit(staging, remote.manifest)
        psd.verify(remote)


def test_what_is_not_a_store_is_left_alone(s3_url, options):
    (locate(s3_url) / "photo.jpg").write_bytes(b"Mine.")
    for url in (s3_url, f"{s3_url}/photo.jpg"):
        with pytest.raises(StoreError, match="not a store"):
            psd.build(url, **options)
    assert locate(s3_url).names() == {"photo.jpg"}


@pytest.mark.parametrize(
    ("url", "message"),
    [("s3://no-such-bucket/store", "Cannot use"), ("odd://me:secret@here/store", "Cannot open")],
)
def test_a_wrong_url_is_explained(s3_server, options, url, message):
    with pytest.raises(StoreError, match=message) as error:
        psd.build(url, **options)
    assert "secret" not in str(error.value)


def test_a_file_url_is_a_folder(store):
    assert psd.Store(store.path.as_uri()).path == store.path


def test_an_at_sign_in_a_path_is_shown():
    assert str(locate("s3://bucket/runs/me@lab/store")) == "s3://bucket/runs/me@lab/store"


def test_a_signed_url_is_read_and_its_signature_is_not_shown(store, cold_cache):
    class Signed(SimpleHTTPRequestHandler):
        def send_head(self):
            if self.path.endswith("?sig=secret&v=1"):
                return super().send_head()
            return self.send_error(403)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(Signed, directory=store.path.parent)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/{store.path.name}"
        try:
            signed = psd.Store(f"{address}?sig=secret&v=1")
            assert tables_of(signed) == tables_of(store)
            psd.verify(signed)
            with pytest.raises(StoreError) as error:
                psd.Store(f"{address}?sig=secret&v=2")
        finally:
            server.shutdown()
    assert str(signed.path) == address and "secret" not in str(error.value)
    assert not list(cold_cache.rglob("*secret*"))


def test_an_export_goes_to_a_url(store, s3_url, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("export", store.path, s3_url).out == f"{s3_url}\n"
    assert not list(tmp_path.iterdir())
    local = psd.export(store, "dense")
    files = [path.relative_to(local).as_posix() for path in local.rglob("*") if path.is_file()]
    assert {name: (locate(s3_url) / name).read_bytes() for name in locate(s3_url).names()} == {
        name: (local / name).read_bytes() for name in files
    }


def test_copies_and_edits_survive_a_rebuild_at_a_url(remote, options):
    (shard,), url = remote.manifest.vectors["shards"], remote.path
    copy = shard["path"].replace("vectors/", "vectors_old/")
    mine = {copy: (url / shard["path"]).read_bytes(), ".draft/plan.txt": b"Mine."}
    mine[remote.shard_names("data")[0]] = b"Changed."
    for name, content in mine.items():
        (url / name).write_bytes(content)
    (url / "README.md").write_bytes((url / "README.md").read_bytes() + b"\nCite me.\n")
    new = psd.build(str(url), **options | {"max_length": 20, "embedding_dim": 8})
    assert url.names() == {*new.manifest.files, MANIFEST, LOCK, *mine}
    assert {name: (url / name).read_bytes() for name in mine} == mine
    assert (url / "README.md").read_bytes() == new.manifest.card.encode() + b"\nCite me.\n"
