"""How long it takes to find rows that are built, beside opening their Arrow files.

python tests/support/standins.py stand-ins
python benchmarks/loading.py --stand-ins stand-ins

Each figure is the median time of a whole new process, and the ways take turns. To keep the first
builds short, every case is analysed with ty and capped at 40 rows. Finding rows depends on neither.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
import zipfile
from pathlib import Path

from measure import cold_caches, show

from pytorch_semantic_dataset.options import PYTORCH
from pytorch_semantic_dataset.python.packages.wheels import PipSource, fetch_wheel

REPO = Path(__file__).parents[1]
QUICK = {"analyzer": "ty", "max_sequences": 40}

OPEN_ARROW = """
import sys, datasets
for file in sys.argv[1:]:
    datasets.Dataset.from_file(file)
"""
LOAD = """
import json, sys
preset, options = json.loads(sys.argv[1])
{call}
files = [file["filename"] for split in rows.values() for file in split.cache_files]
print(json.dumps([files, [name for name in ("torch", "transformers") if name in sys.modules]]))
"""
SCRIPT = LOAD.format(
    call="import datasets; rows = datasets.load_dataset("
    "'./pytorch_semantic_dataset.py', preset, trust_remote_code=True, **options)"
)
FUNCTION = LOAD.format(
    call="import pytorch_semantic_dataset as psd; rows = psd.load(preset, **options)"
)


def run(code, *arguments, **variables):
    """Run code in the clone. Return its seconds, its CPU seconds and its last line of output."""
    start, cpu_start = time.perf_counter(), children_cpu()
    result = subprocess.run(
        [sys.executable, "-c", code, *arguments],
        cwd=REPO,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    if result.returncode:
        sys.exit(result.stderr)
    last_line = result.stdout.rstrip().rpartition("\n")[2]
    return time.perf_counter() - start, children_cpu() - cpu_start, last_line


def children_cpu():
    times = os.times()
    return times.children_user + times.children_system


def compare(case, preset, options, rounds):
    call = json.dumps([preset, QUICK | options])
    ways = {
        "`load_dataset`": (SCRIPT, {}),
        "`load_dataset`, offline": (SCRIPT, {"HF_HUB_OFFLINE": "1"}),
        "`psd.load`": (FUNCTION, {}),
    }

    built = {}
    for way, (code, variables) in ways.items():
        files, _ = json.loads(run(code, call, **variables)[2])
        built[way] = {file: os.stat(file).st_mtime_ns for file in files}

    baseline, runs = [], {way: [] for way in ways}
    for _ in range(rounds):
        baseline.append(run(OPEN_ARROW, *built["`load_dataset`"]))
        for way, (code, variables) in ways.items():
            runs[way].append(run(code, call, **variables))

    floor, cpu_floor = medians(baseline)
    show(case, "Open the Arrow files", f"{floor:.2f}", "1", f"{cpu_floor:.2f}", "")
    for way, results in runs.items():
        files, heavy = json.loads(results[-1][2])
        if {file: os.stat(file).st_mtime_ns for file in files} != built[way]:
            sys.exit(f"{way} built its rows again.")
        seconds, cpu = medians(results)
        show("", way, f"{seconds:.2f}", f"{seconds / floor:.2f}", f"{cpu:.2f}", ", ".join(heavy))


def medians(results):
    seconds, cpu_seconds, _ = zip(*results, strict=True)
    return statistics.median(seconds), statistics.median(cpu_seconds)


def unpacked_pytorch(folder):
    """PyTorch's whole wheel as a user's folder: 12,700 files, of which 2,400 are Python."""
    with zipfile.ZipFile(fetch_wheel(PipSource.parse(PYTORCH))) as wheel:
        wheel.extractall(folder)
    return str(folder)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--stand-ins", type=Path, help="a folder written by tests/support/standins.py"
    )
    parser.add_argument("--rounds", type=int, default=5)
    cases = ("small", "default", "folder")
    parser.add_argument("--cases", nargs="+", choices=cases, default=cases)
    arguments = parser.parse_args()
    models = {}
    if stand_ins := arguments.stand_ins and arguments.stand_ins.resolve():
        models = {"tokenizer": f"{stand_ins}/tokenizer", "embedding_model": f"{stand_ins}/embedder"}

    show("Case", "Way", "Seconds", "Ratio", "CPU seconds", "Imports")
    show("---", "---", "--:", "--:", "--:", "---")
    with cold_caches() as scratch:
        os.environ["HF_DATASETS_CACHE"] = str(scratch / "datasets")
        os.environ["HF_MODULES_CACHE"] = str(scratch / "modules")
        for case in arguments.cases:
            if case == "folder":
                preset, options = "small", {"source": unpacked_pytorch(scratch / "pytorch")}
            else:
                preset, options = case, models if case == "default" else {}
            compare(case, preset, options, arguments.rounds)


if __name__ == "__main__":
    main()
