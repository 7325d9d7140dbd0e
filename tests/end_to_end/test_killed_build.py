"""A build that is killed takes its processes and its scratch folders with it."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from helpers import wait_until, workshop, write_tree


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def stop_a_language_server(build):
    """Hang one of the build's ty processes, and its worker. False if there is none yet."""
    time.sleep(0.1)  # listing processes is costly
    assert is_running(build)
    for process in build.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if process.name() == "ty":
                process.suspend()
                process.parent().suspend()
                return True
    return False


@pytest.fixture
def temporary():
    """With a short path, as the processes of num_proc put a socket there."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Path(folder)


@pytest.mark.parametrize(
    ("call", "number"),
    [
        ("list(psd.analyze(options['source'], analyzer='ty', workers=2))", signal.SIGTERM),
        ("psd.build('store', workers=2, **options | {'embedding_model': None})", signal.SIGKILL),
        ("psd.load(num_proc=2, **options)", signal.SIGKILL),
        (
            "psd.build('store', engine='ray', workers=1, **options | {'embedding_model': None})",
            signal.SIGKILL,
        ),
    ],
    ids=["analyze", "build", "num_proc", "ray"],
)
def test_nothing_outlives_a_killed_build(call, number, options, tmp_path, temporary, cold_cache):
    source = write_tree(tmp_path / "saw", workshop("saw", files=200))
    options = options | {"source": str(source)}
    code = f"import json, sys, pytorch_semantic_dataset as psd; options = json.loads(sys.argv[1]); {call}"
    environment = {
        "TMPDIR": str(temporary),
        "RAY_TMPDIR": "/tmp",  # the paths of its sockets must be short
        "HF_DATASETS_CACHE": str(tmp_path / "datasets"),
    }
    command = [sys.executable, "-c", code, json.dumps(options)]
    started = []
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | environment) as process:
        build = psutil.Process(process.pid)
        try:
            wait_until(lambda: stop_a_language_server(build), 300)
            started = build.children(recursive=True)
            assert list(temporary.glob(".semantic-dataset-*"))
            build.send_signal(number)
            assert process.wait(30) == -number
            wait_until(lambda: not any(map(is_running, started)), 15)
        finally:
            for leftover in filter(is_running, [*started, build]):
                print("Still running:", leftover.cmdline()[:3])
                leftover.kill()
    assert list(temporary.glob(".semantic-dataset-*/scratch/ty.toml")) == []
