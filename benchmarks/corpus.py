"""Build the packages of corpus.txt with each engine, and compare time, memory and results.

python benchmarks/corpus.py
"""

import logging
import os
import shutil
import sqlite3
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import product
from pathlib import Path
from unittest.mock import patch

os.environ |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_TOKEN": os.urandom(16).hex()}

import boto3
import numpy as np
from measure import cold_caches, run_command, show
from moto.server import ThreadedMotoServer
from ray.cluster_utils import Cluster

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.options.sources import read_source_list
from pytorch_semantic_dataset.pipeline.engines.ray.connection import on_loopback_only
from pytorch_semantic_dataset.sources.tree import open_source

SOURCES = read_source_list(Path(__file__).with_name("corpus.txt"))
NO_VECTORS = ("--embedding-model", "none")
VECTORS = ("--description-fields", "name,kind")  # short texts, for two cores' sake
RAY = ("--engine", "ray")
LOCAL, NODES, OWN = "local", "two Ray nodes", "Ray started by the command"


def build(store, sources, *flags):
    with tempfile.NamedTemporaryFile("w") as listing:
        listing.write("\n".join(sources))
        listing.flush()
        settings = ("--preset", "small", "--analyzer", "ty", "--sources", listing.name)
        return run_command("build", store, *settings, *flags)


def add_worker(cluster):
    """With a cache of its own, as on another machine."""
    cache = tempfile.mkdtemp(dir=os.environ["SEMANTIC_DATASET_CACHE"])
    with on_loopback_only(), patch.dict(os.environ, SEMANTIC_DATASET_CACHE=cache):
        return cluster.add_node(num_cpus=1, num_gpus=0)


@contextmanager
def two_nodes():
    with on_loopback_only():
        head = {"num_cpus": 1, "num_gpus": 0, "include_dashboard": False}
        cluster = Cluster(initialize_head=True, head_node_args=head)
    try:
        add_worker(cluster)
        yield cluster, (*RAY, "--ray-address", cluster.address)
    finally:
        cluster.shutdown()


@contextmanager
def s3_bucket():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    settings = {
        "AWS_ENDPOINT_URL": "http://{}:{}".format(*server.get_host_and_port()),
        "AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true",
    }  # fmt: skip
    with patch.dict(os.environ, settings):
        boto3.client("s3").create_bucket(Bucket="stores")
        yield "s3://stores"
    server.stop()


def computed(stage):
    """How many results have been put into the cache. One that is put twice counts twice."""
    total = 0
    for path in Path(os.environ["SEMANTIC_DATASET_CACHE"], stage).glob("*.sqlite"):
        with closing(sqlite3.connect(path, 60)) as database, suppress(sqlite3.OperationalError):
            total += database.execute("SELECT max(rowid) FROM entries").fetchone()[0] or 0
    return total


def compare(store, local):
    store, local = psd.Store(store), psd.Store(local)
    if store.manifest.tables != local.manifest.tables:  # a shard's name holds its digest
        return "DIFFERENT TABLES"
    if not local.manifest.vectors:
        return "same bytes"
    one, other = (
        np.concatenate(list(s.vectors.blocks()), dtype=np.float32) for s in (store, local)
    )
    cosines = (
        (one * other).sum(axis=1) / np.linalg.norm(one, axis=1) / np.linalg.norm(other, axis=1)
    )
    return f"same tables, cosine {cosines.min():.4f}"


def time_engines(local, label, flags, engines, rounds):
    """The engines take turns, as a machine's speed drifts. `local` gets the local engine's store."""
    runs, results = {engine: [] for engine in engines}, {engine: set() for engine in engines}
    for _, engine in product(range(rounds), engines):
        with cold_caches() as scratch, ExitStack() as stack:
            store = local if engine == LOCAL else scratch / "store"
            how = stack.enter_context(two_nodes())[1] if engine == NODES else RAY * (engine == OWN)
            runs[engine].append(build(store, SOURCES, *flags, *how))
            results[engine].add("" if engine == LOCAL else compare(store, local))
            print(engine, f"{runs[engine][-1].seconds:.0f}", results[engine], file=sys.stderr)
    medians = {engine: np.median([run.seconds for run in runs[engine]]) for engine in engines}
    for engine in engines:
        show(
            f"{engine}, {label}", ", ".join(f"{run.seconds:.0f}" for run in runs[engine]),
            f"{medians[engine] / medians[LOCAL]:.2f}", f"{max(run.own_mib for run in runs[engine]):,.0f}",
            "; ".join(results[engine]),
        )  # fmt: skip


def measure_memory():
    show("Sources", "Identifiers", "Driver's peak MiB")
    for count in (1, 10):
        with cold_caches() as scratch:
            run = build(scratch / "store", SOURCES[:count], *NO_VECTORS, *RAY)
            show(
                count,
                f"{psd.Store(scratch / 'store').stats['identifiers']:,}",
                f"{run.own_mib:,.0f}",
            )
            if count == 10:
                added = build(scratch / "store", SOURCES[:11], *NO_VECTORS, *RAY)
                print(
                    f"Adding {SOURCES[10]}, {added.seconds:.0f} s:", added.messages.splitlines()[-1]
                )


def kill_nodes(local):
    """Into S3. The worker node dies in the analysis, and its successor in the embedding."""
    stats = psd.Store(local).stats
    totals = {"analysis": stats["files"], "vectors": stats["descriptions"]}
    with (
        cold_caches(), s3_bucket() as bucket, two_nodes() as (cluster, on_cluster),
        ThreadPoolExecutor(1) as thread,
    ):  # fmt: skip
        running = thread.submit(build, url := f"{bucket}/corpus", SOURCES, *VECTORS, *on_cluster)
        for stage, share in (("analysis", 0.5), ("vectors", 0.8)):
            while computed(stage) < share * totals[stage] and not running.done():
                time.sleep(1)
            cluster.remove_node(*cluster.worker_nodes, allow_graceful=False)
            print(f"Killed the worker node at {computed(stage):,} of {totals[stage]:,} ({stage}).")
            if stage == "analysis":
                add_worker(cluster)
        print(f"Built in {running.result().seconds:.0f} s: {compare(url, local)}.")
        print("Computed:", {stage: computed(stage) for stage in totals}, "of", totals)
        psd.verify(url)
        streams = [psd.PackedDataset.from_store(s, alignment="span") for s in (url, local)]
        same = sum(
            one["input_ids"].equal(other["input_ids"])
            and one["semantic_embeddings"].allclose(other["semantic_embeddings"], atol=0.02)
            for one, other in zip(*streams, strict=True)
        )
        print(f"Read back from S3: {same:,} of {len(streams[1]):,} windows are the local store's.")


def main():
    for source in SOURCES:  # downloads are not timed
        open_source(source)
    local = Path(tempfile.mkdtemp())
    show("Engine", "Seconds", "Ratio of medians", "Driver's peak MiB", "Against local")
    time_engines(local, "no vectors", NO_VECTORS, (LOCAL, NODES, OWN), rounds=3)
    print(psd.Store(local).stats)
    time_engines(local, "MiniLM", VECTORS, (LOCAL, NODES), rounds=1)
    kill_nodes(local)
    shutil.rmtree(local)
    measure_memory()


if __name__ == "__main__":
    main()
