"""What each repository of a table costs: time, the driver's memory, and on Ray the driver's share of the CPU.

The repositories are made of small files of real packages. Each count is built cold by each of the arms:

    local   The local engine.
    as-one  The same files as one repository, which shows what a repository costs beyond its code.
    ray     A head without CPUs, and a node with a cache of its own. So all that would cross a network
            goes through the cache server.
"""

import argparse
import os
import random
import threading
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from measure import Run, cold_caches, run_command, show

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.options import PRESETS, PYTORCH, usable_cores
from pytorch_semantic_dataset.options.sources import read_source_list
from pytorch_semantic_dataset.sources.select import NEAR_COPY
from pytorch_semantic_dataset.sources.tree import open_source

PACKAGES = [PYTORCH, *read_source_list(Path(__file__).with_name("corpus.txt"))]
FILES_EACH = 3
SMALL_BYTES = range(500, 6000)
ARMS = ("local", "as-one", "ray")
DRIVER, SERVER, WORKERS, DAEMONS = ROLES = ("Driver", "Cache server", "Workers", "Ray's daemons")


class Built(NamedTuple):
    run: Run
    tables: dict  # a shard's name holds the digest of its bytes
    megabytes: float  # of Python
    cpu_seconds: Counter[str]  # by role, on Ray


def neighbours():
    """Return groups of small files that lie in one folder, each with its package's notice."""
    groups = []
    for package in PACKAGES:
        tree = open_source(package)
        notice = min(tree.licences.items(), key=lambda item: len(item[0]))[1]
        small = [
            file.path
            for file in tree.files
            if file.size_bytes in SMALL_BYTES and file.path.endswith(".py")
        ]
        for _, paths in groupby(small, lambda path: path.rpartition("/")[0]):
            paths = list(paths)
            for start in range(len(paths) - FILES_EACH + 1):
                files = {path: tree.layout.read(path) for path in paths[start : start + FILES_EACH]}
                groups.append(files | {"LICENSE": notice})
    return groups


def write_rows(file, groups, count, *, as_one):
    """Write `count` repositories, with their rows shuffled. A last line makes each file distinct.

    Returns the megabytes of Python.
    """
    draw = random.Random(0)
    rows = []
    for number in range(count):
        name = f"lab/project{number:05}"
        for path, text in draw.choice(groups).items():
            place = ("lab/all", f"project{number:05}/{path}") if as_one else (name, path)
            content = f"{text}\n# {name}\n"
            rows.append({"repo_name": place[0], "path": place[1], "content": content})
    draw.shuffle(rows)
    pq.write_table(pa.Table.from_pylist(rows), file, row_group_size=1000)
    return sum(len(row["content"].encode()) for row in rows if row["path"].endswith(".py")) / 1e6


@contextmanager
def cluster_flags(node_cache):
    """Start a cluster on this machine, and yield the flags that build on it."""
    # Ray reads the first when it is imported. The command inherits both.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    os.environ.setdefault("RAY_AUTH_TOKEN", os.urandom(16).hex())
    from ray.cluster_utils import Cluster

    from pytorch_semantic_dataset.pipeline.engines.ray.connection import on_loopback_only

    with on_loopback_only():
        head = {"num_cpus": 0, "num_gpus": 0, "include_dashboard": False}
        cluster = Cluster(initialize_head=True, head_node_args=head)
    try:
        with on_loopback_only(), patch.dict(os.environ, SEMANTIC_DATASET_CACHE=str(node_cache)):
            cluster.add_node(num_cpus=usable_cores(), num_gpus=0)
        yield "--engine", "ray", "--ray-address", cluster.address
    finally:
        cluster.shutdown()


def cpu_by_process():
    """Yield the id, role and CPU seconds of the driver and of each of Ray's processes.

    The driver and the workers count with all that they have started, such as git and the analyzers.
    """

    def with_descendants(process):
        total = sum(process.cpu_times()[:4])
        for descendant in process.children(recursive=True):
            with suppress(psutil.Error):
                total += sum(descendant.cpu_times()[:4])
        return total

    waiting = psutil.Process().children()
    while waiting:
        process = waiting.pop()
        with suppress(psutil.Error, IndexError):
            command = process.cmdline()
            if "build" in command:
                yield process.pid, DRIVER, with_descendants(process)
            elif command[0].startswith("ray::"):
                role = SERVER if "CacheServer" in command[0] else WORKERS
                yield process.pid, role, with_descendants(process)
            else:
                yield process.pid, DAEMONS, sum(process.cpu_times()[:2])
                waiting += process.children()


@contextmanager
def counting_cpu(by_role):
    """Add the CPU seconds that are used inside this. Each process's last half second may be missed."""
    before = {pid: seconds for pid, _, seconds in cpu_by_process()}
    roles, most, is_over = {}, Counter(), threading.Event()

    def watch():
        while not is_over.wait(0.5):
            for pid, role, seconds in cpu_by_process():
                # A process gets its name a while after its start, and may lose it at its end.
                roles[pid] = min(role, roles.get(pid, role), key=ROLES.index)
                most[pid] = max(most[pid], seconds - before.get(pid, 0))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        is_over.set()
        watcher.join()
    for pid, seconds in most.items():
        by_role[roles[pid]] += seconds


def build(groups, count, arm, *flags):
    with cold_caches() as scratch, ExitStack() as stack:
        megabytes = write_rows(scratch / "rows.parquet", groups, count, as_one=arm == "as-one")
        cpu_seconds = Counter()
        if arm == "ray":
            flags += stack.enter_context(cluster_flags(scratch / "node"))
            stack.enter_context(counting_cpu(cpu_seconds))
        run = run_command(
            "build", scratch / "store", "--source", f"rows:{scratch / 'rows.parquet'}",
            "--tokenizer", PRESETS["small"].tokenizer, "--embedding-model", "none", *flags,
        )  # fmt: skip
        stack.close()
        store = psd.Store(scratch / "store")
        files = store.stats["files"] + store.stats["skipped"].get(NEAR_COPY, 0)
        assert files == count * FILES_EACH and not store.stats["cut_short"]
        return Built(run, store.manifest.tables, megabytes, cpu_seconds)


def show_builds(built):
    show("Repositories", "Arm", "Seconds", "Driver's peak MiB", "Against `local`")
    show(*["---"] * 5)
    for (count, arm), one in built.items():
        local, comparison = built.get((count, "local")), ""
        if local and arm == "ray":
            comparison = "the same shards" if one.tables == local.tables else "OTHER SHARDS"
        elif local and arm == "as-one":
            comparison = f"{(local.run.seconds - one.run.seconds) / count:.3f} s less for each"
        show(f"{count:,}", arm, f"{one.run.seconds:.0f}", f"{one.run.own_mib:.0f}", comparison)


def show_shares(on_ray):
    """Print the CPU seconds of each role. The last row leaves out what every build costs once."""
    rows = {f"{count:,}": (one.megabytes, one.cpu_seconds) for count, one in on_ray.items()}
    if len(on_ray) > 1:
        few, many = on_ray[min(on_ray)], on_ray[max(on_ray)]
        more = {role: many.cpu_seconds[role] - few.cpu_seconds[role] for role in ROLES}
        rows["The difference"] = many.megabytes - few.megabytes, more
    print()
    show("Repositories on Ray", "MB of Python", *(f"{role}, CPU s" for role in ROLES))
    show(*["---"] * 6)
    for label, (megabytes, seconds) in rows.items():
        total = sum(seconds.values())
        cells = (f"{seconds[role]:.1f} ({seconds[role] / total:.1%})" for role in ROLES)
        show(label, f"{megabytes:.2f}", *cells)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--analyzer", choices=["ty", "auto", "jedi"], default="ty")
    parser.add_argument("--counts", type=int, nargs="+", default=[200, 2000])
    parser.add_argument("--arms", choices=ARMS, nargs="+", default=["local", "as-one"])
    parser.add_argument(
        "--max-similarity", default="1", help="below 1, near copies are dropped, as by default"
    )
    arguments = parser.parse_args()
    flags = ("--analyzer", arguments.analyzer, "--max-similarity", arguments.max_similarity)
    groups = neighbours()
    built = {
        (count, arm): build(groups, count, arm, *flags)
        for count in arguments.counts
        for arm in arguments.arms
    }
    show_builds(built)
    if "ray" in arguments.arms:
        show_shares({count: built[count, "ray"] for count in arguments.counts})


if __name__ == "__main__":
    main()
