import json
import os
import socket
import subprocess
import sys
from pathlib import Path

from test_packing import inputs, write_shards

import pytorch_semantic_dataset as psd


def torchrun(folder, processes, workers, fatal_step=-1):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [
        sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={processes}",
        "--master-addr=127.0.0.1", f"--master-port={port}",
        Path(__file__).with_name("torchrun_loop.py"), folder, str(workers), str(fatal_step),
    ]  # fmt: skip
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    result = subprocess.run(command, env=os.environ | loopback, capture_output=True, timeout=300)
    assert (result.returncode == 0) == (fatal_step < 0), result.stderr.decode()[-2000:]
    return json.loads((folder / "checkpoint.json").read_text())[1]


def test_a_killed_run_resumes_on_fewer_and_on_more_processes(tmp_path):
    shards = write_shards(tmp_path, 0, rows=20)
    unbroken = inputs(psd.PackedDataset(psd.DatasetConfig(shards, 5, shuffle=True)))
    assert torchrun(tmp_path, processes=2, workers=2, fatal_step=3) == unbroken[:12]
    saved = (tmp_path / "checkpoint.json").read_text()
    assert torchrun(tmp_path, processes=1, workers=1) == unbroken
    (tmp_path / "checkpoint.json").write_text(saved)
    assert torchrun(tmp_path, processes=3, workers=0) == unbroken[: len(unbroken) // 3 * 3]
