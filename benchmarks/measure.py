"""What the benchmarks share: cold caches, time and memory of a whole process tree, and output."""

import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from pytorch_semantic_dataset.python.packages.index import WHEELS


@dataclass(frozen=True)
class Run:
    seconds: float
    all_mib: float  # peak resident memory of the process and all its descendants together
    own_mib: float  # peak of the first process alone
    cpu_seconds: Counter[str]  # by program, where "main" is the first process
    output: str
    messages: str


def run_python(*arguments) -> Run:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as messages:
        start = time.perf_counter()
        command = [sys.executable, *map(str, arguments)]
        process = psutil.Popen(command, stdout=output, stderr=messages)
        peak = own_peak = 0
        used = {}
        while True:
            try:
                process.wait(timeout=0.5)
                break
            except (psutil.TimeoutExpired, subprocess.TimeoutExpired):
                family = [process, *process.children(recursive=True)]
                sizes = [_resident(member) for member in family]
                peak, own_peak = max(peak, sum(sizes)), max(own_peak, sizes[0])
                for member in family:
                    with suppress(psutil.Error):
                        name = "main" if member is process else member.name()
                        used[member.pid] = Counter({name: sum(member.cpu_times()[:2])})
        seconds = time.perf_counter() - start
        output.seek(0)
        messages.seek(0)
        if process.returncode:
            sys.exit(messages.read())
        cpu_seconds = sum(used.values(), Counter())
        return Run(
            seconds, peak / 2**20, own_peak / 2**20, cpu_seconds, output.read(), messages.read()
        )


def run_command(*arguments) -> Run:
    return run_python("-m", "pytorch_semantic_dataset", *arguments)


@contextmanager
def cold_caches():
    """An empty cache but for downloaded wheels, and a scratch folder."""
    wheels, before = WHEELS.folder(), os.environ.get("SEMANTIC_DATASET_CACHE", "")
    with tempfile.TemporaryDirectory() as scratch:
        cache = Path(scratch, "cache")
        cache.mkdir()
        (cache / "wheels").symlink_to(wheels)
        os.environ["SEMANTIC_DATASET_CACHE"] = str(cache)
        try:
            yield Path(scratch)
        finally:
            os.environ["SEMANTIC_DATASET_CACHE"] = before


def show(*cells) -> None:
    """Print a row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def _resident(process: psutil.Process) -> int:
    try:
        return process.memory_info().rss
    except psutil.Error:
        return 0
