"""The Ray engine, on real nodes on loopback."""

import os
import platform
import signal
import socket
import sys
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import datasets
import numpy as np
import psutil
import pytest
import ray
from helpers import (
    as_flags,
    assert_same_rows,
    cached_entries,
    git,
    tables_of,
    wait_until,
    workshop,
    write_tree,
    write_wheel,
)  # fmt: skip
from ray.cluster_utils import Cluster

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.analysis.pool import WorkerPool
from pytorch_semantic_dataset.cache.survey import survey_cache
from pytorch_semantic_dataset.embedding.devices import cpu_has_bfloat16
from pytorch_semantic_dataset.errors import EngineError, OptionError, SourceError, StoreError
from pytorch_semantic_dataset.options import Options
from pytorch_semantic_dataset.pipeline.engines.ray import (
    analysis,
    connection,
    engine,
    opening,
    pool,
    resources,
)
from pytorch_semantic_dataset.pipeline.engines.ray.context import Context, installed_software
from pytorch_semantic_dataset.sources.copies.copying import file_list_of
from pytorch_semantic_dataset.sources.opener import Opener
from pytorch_semantic_dataset.store import interner, vectors, writer
from pytorch_semantic_dataset.store.interner import Interner
from pytorch_semantic_dataset.store.manifest import LOCK, MANIFEST

NODE = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 100 * 2**20}


@pytest.fixture(scope="module")
def cluster(s3_server):
    """A head with one CPU. Like any, it takes some fifteen seconds to notice a dead node."""
    with connection.on_loopback_only():
        head = NODE | {"include_dashboard": False}
        cluster = Cluster(initialize_head=True, head_node_args=head)
    yield cluster
    cluster.shutdown()


def test_two_nodes_give_the_local_store_although_one_is_killed(
    cluster, options, tmp_path, wheel_index, cold_cache, monkeypatch
):
    write_wheel(wheel_index, "parts", "1.0", {"parts.py": "def bolt() -> int: ...\n"})
    files = workshop("kit") | {"a.py": "import parts, nuts\n\nparts.bolt(), nuts.size\n"}
    kit = write_wheel(wheel_index, "kit", "1.0", files, "Requires-Dist: parts")
    sources = [kit, options["source"], write_tree(tmp_path / "saw", workshop("saw"))]
    options = options | {"source": sources, "dependencies": True, "alignment": "causal"}
    monkeypatch.setattr(writer, "BATCH_BYTES", 1500)
    monkeypatch.setattr(vectors, "IDS_PER_SHARD", 100)
    monkeypatch.setattr(resources, "_TEXTS_PER_THREAD", 32)
    monkeypatch.setattr(analysis, "_LEAST_PART_BYTES", 150)
    monkeypatch.setattr(interner, "_GROUP_ROWS", 16)
    with monkeypatch.context() as patch, connection.on_loopback_only():
        patch.setenv("SEMANTIC_DATASET_CACHE", str(tmp_path / "node"))
        node = cluster.add_node(**NODE)

    def intern(self, texts, real=Interner.intern):
        if node in cluster.worker_nodes and self.count > 50:
            cluster.remove_node(node, allow_graceful=False)
        return real(self, texts)

    with monkeypatch.context() as patch:
        patch.setattr(Interner, "intern", intern)
        built = psd.build(tmp_path / "ray", engine="ray", ray_address=cluster.address, **options)
    assert not cluster.worker_nodes and not ray.is_initialized()
    assert {path.name for path in (tmp_path / "node").rglob("*.py")} >= {"a.py", "parts.py"}
    shipped = {path for path in (tmp_path / "node/shipped").glob("[!.]*") if path.is_dir()}
    assert all(file_list_of(copy).is_file() for copy in shipped)
    assert shipped <= {entry.path for entry in survey_cache(tmp_path / "node").entries}
    assert cached_entries(cold_cache, "analysis") == 2 * built.stats["files"]
    assert cached_entries(cold_cache, "vectors") == built.stats["descriptions"]
    assert not (built.path / ".semantic-dataset").exists()

    for folder in ("analysis", "vectors"):
        (cold_cache / folder).rename(tmp_path / folder)
    local = psd.build(tmp_path / "local", **options)
    assert built.table("symbols", name="bolt")["type"].to_pylist() == ["() -> int"]
    assert built.stats["unseen_packages"] == {"nuts": 3}
    assert len(built.shard_names("files")) > 1
    assert built.manifest.tables == local.manifest.tables  # their names hold their digests
    assert built.manifest.vectors["precision"] == "float32"
    assert (built.stats, built.manifest.options) == (local.stats, local.manifest.options)
    for one, other in zip(built.vectors.blocks(), local.vectors.blocks(), strict=True):
        np.testing.assert_allclose(one, other, atol=1e-3)


@pytest.mark.skipif(
    platform.machine() != "x86_64" or not cpu_has_bfloat16(), reason="needs AVX-512 BF16"
)
def test_auto_is_bfloat16_only_if_every_node_has_it(cluster, monkeypatch):
    monkeypatch.setattr(connection, "_try_joining", lambda address: None)  # other tests do that
    with connection.connected(cluster.address):
        assert resources.embedding_resources(Options()).precision == "bfloat16"
        with monkeypatch.context() as patch, connection.on_loopback_only():
            patch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
            older = cluster.add_node(**NODE)
        precision = resources.embedding_resources(Options()).precision
        cluster.remove_node(older)
    assert precision == "float32"


@pytest.fixture
def served(wheel_index, monkeypatch):
    """The URL of `wheel_index`, which is all that pip sees. It also holds `drill.git`."""
    work = write_tree(wheel_index.parent / "drill", workshop("drill", 1))
    git(work, "init", "-qb", "main")
    git(work, "add", ".")
    git(work, "commit", "-qm", "One")
    git(wheel_index, "clone", "-q", "--bare", work, "drill.git")
    git(wheel_index / "drill.git", "update-server-info")
    handler = partial(SimpleHTTPRequestHandler, directory=wheel_index)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("PIP_FIND_LINKS", url)
        monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for name in ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL"):
            monkeypatch.delenv(name, raising=False)
        yield url
        server.shutdown()


def test_another_node_opens_and_infers_all_but_what_needs_the_driver(
    cluster, options, tmp_path, wheel_index, served, monkeypatch, capsys
):
    write_wheel(wheel_index, "parts", "1.0", {"parts.py": "def bolt() -> int: ...\n"})
    code = "import parts\n\ndef use(value): ...\n\nuse(parts.bolt())\n"
    kit = write_wheel(wheel_index, "kit", "1.0", {"a.py": code}, "Requires-Dist: parts")
    rows = [
        {"repo": f"lab/{name}", "path": path, "content": f"{text}# {name}@garage-lab.org\n"}
        for name in ("axe", "saw")
        for path, text in workshop(name, 2).items()
    ]
    folder = write_tree(tmp_path / "own", {"own.py": "own = 1  # own@garage-lab.org\n"})
    with_password = f"git+{served.replace('//', '//me:secret@')}/drill.git#subdirectory=shop"
    hidden, gone = f"git+{served}/hidden.git", f"git+{served}/gone.git"
    sources = [datasets.Dataset.from_list(rows), kit, hidden, f"git+{served}/drill.git"]
    options = options | {"source": [*sources, gone, with_password, folder], "dependencies": True}
    options |= {"analyzer": "auto", "embedding_model": None, "clean": True, "exclude": "tool.py"}
    with monkeypatch.context() as patch, connection.on_loopback_only():
        patch.setenv("SEMANTIC_DATASET_CACHE", str(tmp_path / "node"))
        node = cluster.add_node(**NODE, resources={"other": 1})
    # This stands for a key or a credential helper that only the driver has.
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", f"url.{served}/drill.git.insteadOf")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", f"{served}/hidden.git")
    opened_here = []

    def open_batch(self, batch, real=Opener.__call__):
        opened_here.extend(request.source for request in batch)
        return real(self, batch)

    def on_the_node(*arguments, **needs):
        return pool.map_on_actors(*arguments, **needs, resources={"other": 1})

    with monkeypatch.context() as patch, pytest.raises(SourceError) as on_ray:
        patch.setattr(Opener, "__call__", open_batch)
        patch.delattr(WorkerPool, "run")
        patch.setattr(analysis, "_LEAST_PART_BYTES", 100)
        for module in (analysis, opening):
            patch.setattr(module, "map_on_actors", on_the_node)
        psd.build(tmp_path / "ray", engine="ray", ray_address=cluster.address, workers=1, **options)
    cluster.remove_node(node)
    assert sorted(opened_here) == sorted([hidden, gone, with_password, str(folder)])
    assert "nodes left 2 sources to this machine" in capsys.readouterr().err
    texts = {
        cache: [file.read_text() for file in (tmp_path / cache).rglob("*.py")]
        for cache in ("node", "cache")
    }
    assert any("own = 1" in text for text in texts["node"])
    assert not any("own@" in text for text in texts["node"])
    assert not any("axe@" in text for text in texts["cache"])

    monkeypatch.setenv("SEMANTIC_DATASET_CACHE", str(tmp_path / "other cache"))
    with pytest.raises(SourceError, match=r"1 of the sources(.|\n)*gone.git") as local:
        psd.build(tmp_path / "local", **options)
    assert str(on_ray.value).splitlines()[1:] == str(local.value).splitlines()[1:]
    built = psd.Store(tmp_path / "ray")
    assert built.manifest.to_json() == psd.Store(tmp_path / "local").manifest.to_json()
    assert built.table("symbols", name="value")["type"].to_pylist() == ["int"]


def test_inferred_types_and_the_own_environment_reach_the_actors(
    cluster, options, tmp_path, cold_cache, monkeypatch
):
    monkeypatch.setattr(analysis, "_LEAST_PART_BYTES", 10)
    files = {
        "lib.py": "def use(value): ...\n",
        "main.py": "from fuel import pump\nfrom lib import use\nuse(pump())\n",
        ".venv/pyvenv.cfg": "",
        ".venv/lib/python3.12/site-packages/fuel.py": "def pump() -> int: ...\n",
    }
    changes = {"source": write_tree(tmp_path / "source", files), "analyzer": "auto"}
    options = options | changes | {"embedding_model": None}
    built = psd.build(tmp_path / "ray", engine="ray", ray_address=cluster.address, **options)
    assert built.table("symbols", name="value")["type"].to_pylist() == ["int"]


def test_a_source_is_added_to_a_store_at_a_url(cluster, s3_url, options, tmp_path, cold_cache, cli):
    options = options | {"embedding_model": "none"}
    psd.build(s3_url, **options)
    added = write_tree(tmp_path / "saw", workshop("saw"))
    (tmp_path / "more.txt").write_text("saw")
    on_ray = (
        "--sources",
        tmp_path / "more.txt",
        "--engine",
        "ray",
        "--ray-address",
        cluster.address,
    )
    assert "analysed 7 files" in cli("build", s3_url, *as_flags(options), *on_ray).err
    store = psd.Store(s3_url)
    assert store.path.names() == {*store.manifest.files, MANIFEST, LOCK}
    local = psd.build(tmp_path / "local", **options | {"source": [options["source"], added]})
    assert tables_of(store) == tables_of(local)


def test_what_goes_wrong_on_a_node_is_explained_and_frees_it(cluster, monkeypatch, caplog):
    def fill_the_disk():
        raise OSError("No room.")

    monkeypatch.setattr(connection, "_try_joining", lambda address: None)  # other tests do that
    monkeypatch.setattr(pool, "_PATIENCE_SECONDS", 0.01)
    kept = []  # as a notebook keeps tracebacks, and with them the actors
    with connection.connected(cluster.address):
        for make_worker, kind, message in [
            (fill_the_disk, OSError, r"^No room\.$"),
            (lambda: __import__("absent"), EngineError, "No module named 'absent'.*Every node"),
        ]:
            with pytest.raises(kind, match=message) as error, connection.explaining_failures():
                list(pool.map_on_actors(make_worker, [1], 1, num_cpus=1))
            kept.append(error)
            wait_until(lambda: ray.available_resources().get("CPU"), 20)
        with connection.connected(None):
            pass
        assert ray.is_initialized()  # a connection that was there is left open
    assert "`ray status` shows" in caplog.text


def test_dense_rows_come_from_a_ray_of_its_own(store, options, tmp_path, cold_cache, monkeypatch):
    # A worker that imported from the working directory would run this.
    monkeypatch.chdir(write_tree(tmp_path / "code", {"tokenizers.py": "raise SystemExit"}))
    handler = signal.getsignal(signal.SIGTERM)
    before, seen = psutil.Process().children(recursive=True), {}

    def fill_caches(self, pipeline, real=engine.RayEngine.fill_caches):
        started = set(psutil.Process().children()) - set(before)
        seen["commands"] = " ".join(part for process in started for part in process.cmdline()[:3])
        seen["nodes"] = [node["NodeManagerAddress"] for node in ray.nodes()]
        result = real(self, pipeline)
        seen["work"] = [cached_entries(cold_cache, name) for name in ("analysis", "vectors")]
        return result

    monkeypatch.setattr(engine.RayEngine, "fill_caches", fill_caches)
    rows = psd.load(cache_dir=tmp_path, engine="ray", workers=1, **options)
    assert_same_rows(rows["train"], store.dataset("train"), tolerance=1e-3)
    assert signal.getsignal(signal.SIGTERM) is handler
    assert seen["nodes"] == ["127.0.0.1"]
    assert "raylet" in seen["commands"] and "dashboard" not in seen["commands"]
    assert seen["work"] == [cached_entries(cold_cache, name) for name in ("analysis", "vectors")]
    assert seen["work"] == [store.stats["files"], store.stats["descriptions"]]
    with pytest.raises(OptionError, match="Leave engine out"):
        psd.load(streaming=True, engine="ray", **options)


@pytest.mark.parametrize(("is_listening", "message"), [(False, "refused"), (True, "in time")])
def test_a_cluster_that_cannot_be_reached_is_named(
    tmp_path, cli, monkeypatch, is_listening, message
):
    monkeypatch.setattr(connection, "JOIN_SECONDS", 1)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if is_listening:
            port.listen()
        address = "{}:{}".format(*port.getsockname())
        error = cli(
            "build", tmp_path / "s", "--engine", "ray", "--ray-address", address, code=2
        ).err
    assert f"Cannot reach the Ray cluster at {address}" in error and message in error
    assert not (tmp_path / "s").exists()


@pytest.mark.parametrize("address", ["ray://head:10001", "head", ":6379"])
def test_a_wrong_address_is_explained(tmp_path, address):
    with pytest.raises(EngineError, match="HOST:PORT"):
        psd.build(tmp_path, engine="ray", ray_address=address)


def test_a_missing_extra_is_named(tmp_path, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert '".[ray]"' in cli("build", tmp_path, "--engine", "ray", code=2).err


def test_an_unfit_node_is_refused(tmp_path):
    fit = Context(Options(), None, tmp_path / "staging", installed_software(Options()))
    fit.leave_marker()
    fit.check_node()
    with pytest.raises(EngineError, match="does not see"):
        replace(fit, staging=tmp_path).check_node()
    with pytest.raises(EngineError, match="another version of pyrefly"):
        replace(fit, software=fit.software | {"pyrefly": "0.1"}).check_node()


def test_a_spill_file_that_has_changed_is_not_unpickled(tmp_path):
    context = Context(Options(), None, tmp_path, {})
    handle = context.spill(["rows"])
    assert context.read_spill(handle) == ["rows"]
    next(tmp_path.rglob(handle.digest)).write_bytes(os.urandom(20))
    with pytest.raises(StoreError, match="changed"):
        context.read_spill(handle)


@pytest.mark.parametrize(
    ("nodes", "device", "expected"),
    [
        ([{"CPU": 16}, {"CPU": 6}], None, (5, 4, 0, "float32")),
        ([{"CPU": 1}, {"CPU": 64}], None, (16, 4, 0, "float32")),
        ([{"CPU": 16}, {"GPU": 2}], None, (2, 0, 1, "bfloat16")),
        ([{"CPU": 2, "GPU": 2}], "cpu", (1, 2, 0, "float32")),
    ],
)
def test_embedding_takes_the_gpus_if_there_are_any(monkeypatch, nodes, device, expected):
    monkeypatch.setattr(ray, "nodes", lambda: [{"Alive": True, "Resources": n} for n in nodes])
    monkeypatch.setattr(resources, "_all_cpus_have_bfloat16", lambda: False)
    need = resources.embedding_resources(Options(device=device))
    assert (need.actors, need.cpus, need.gpus, need.precision) == expected
    with pytest.raises(OptionError, match="cpu or cuda"):
        resources.embedding_resources(Options(device="cuda:1"))
