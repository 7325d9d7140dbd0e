"""What each repository of a table costs, beyond its code: time, and the driver's memory.

The repositories are made of small files of real packages. The baseline is the same files as one
repository, which has no such cost.
"""

import argparse
import random
from itertools import groupby
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from measure import cold_caches, run_command, show

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.options import PRESETS, PYTORCH
from pytorch_semantic_dataset.options.sources import read_source_list
from pytorch_semantic_dataset.sources.tree import open_source

PACKAGES = [PYTORCH, *read_source_list(Path(__file__).with_name("corpus.txt"))]
FILES_EACH = 3
SMALL_BYTES = range(500, 6000)
PLANNED_REPOSITORIES = 100_000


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
    """Write `count` repositories, with their rows shuffled. A last line makes each file distinct."""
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


def build(groups, count, analyzer, *flags, as_one=False):
    """Return a cold build's run, and the digest of each shard."""
    with cold_caches() as scratch:
        write_rows(scratch / "rows.parquet", groups, count, as_one=as_one)
        run = run_command(
            "build", scratch / "store", "--source", f"rows:{scratch / 'rows.parquet'}",
            "--analyzer", analyzer, "--tokenizer", PRESETS["small"].tokenizer,
            "--embedding-model", "none", "--max-similarity", 1, *flags,
        )  # fmt: skip
        store = psd.Store(scratch / "store")
        assert store.stats["files"] == count * FILES_EACH and not store.stats["cut_short"]
        return run, store.manifest.tables


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--analyzer", choices=["ty", "auto", "jedi"], default="ty")
    parser.add_argument("--counts", type=int, nargs="+", default=[200, 2000])
    parser.add_argument("--ray", action="store_true", help="also build the largest on Ray")
    arguments = parser.parse_args()
    groups, analyzer = neighbours(), arguments.analyzer

    times = ("Seconds", "As one source", "Overhead of each, s")
    show("Repositories", *times, "Driver's MiB", "As one source")
    show(*["---"] * 6)
    runs = {}
    for count in arguments.counts:
        runs[count], tables = build(groups, count, analyzer)
        baseline, _ = build(groups, count, analyzer, as_one=True)
        overhead = (runs[count].seconds - baseline.seconds) / count
        seconds = (f"{run.seconds:.0f}" for run in (runs[count], baseline))
        mib = (f"{run.own_mib:.0f}" for run in (runs[count], baseline))
        show(f"{count:,}", *seconds, f"{overhead:.3f}", *mib)

    few, many = min(runs), max(runs)
    if arguments.ray:
        run, on_ray = build(groups, many, analyzer, "--engine", "ray")
        # A shard's name holds the digest of its bytes.
        print(
            f"On Ray: {run.seconds:.0f} s, with {'the same' if on_ray == tables else 'OTHER'} shards."
        )
    if many > few:
        steps = (PLANNED_REPOSITORIES - many) / (many - few)
        seconds = runs[many].seconds + steps * (runs[many].seconds - runs[few].seconds)
        mib = runs[many].own_mib + steps * (runs[many].own_mib - runs[few].own_mib)
        print(
            f"In a straight line to {PLANNED_REPOSITORIES:,}: {seconds / 3600:.1f} hours, "
            f"and {mib / 1024:.1f} GiB."
        )


if __name__ == "__main__":
    main()
