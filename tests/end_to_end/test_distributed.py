"""The packed dataset and `train` under torchrun, on the CPU."""

import json
import os
import socket
import subprocess
import sys

from helpers import REPO, write_tree
from windows import inputs, write_shards

import pytorch_semantic_dataset as psd


def launch(processes, *arguments, cwd=None):
    """Run a script under torchrun, on the loopback interface."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [
        sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={processes}",
        "--master-addr=127.0.0.1", f"--master-port={port}", *arguments,
    ]  # fmt: skip
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    environment = os.environ | loopback
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, timeout=300)


def run_loop(folder, processes, workers, fatal_step=-1):
    """Run torchrun_loop.py, and return the windows that its checkpoint counts as consumed."""
    loop = REPO / "tests/support/torchrun_loop.py"
    result = launch(processes, loop, folder, str(workers), str(fatal_step))
    assert (result.returncode == 0) == (fatal_step < 0), result.stderr.decode()[-2000:]
    return json.loads((folder / "checkpoint.json").read_text())[1]


def test_a_killed_run_resumes_on_fewer_and_on_more_processes(tmp_path):
    shards = write_shards(tmp_path, 0, rows=20)
    unbroken = inputs(psd.PackedDataset(psd.DatasetConfig(shards, 5, shuffle=True)))
    assert run_loop(tmp_path, processes=2, workers=2, fatal_step=3) == unbroken[:12]
    saved = (tmp_path / "checkpoint.json").read_text()
    assert run_loop(tmp_path, processes=1, workers=1) == unbroken
    (tmp_path / "checkpoint.json").write_text(saved)
    assert run_loop(tmp_path, processes=3, workers=0) == unbroken[: len(unbroken) // 3 * 3]


def test_two_ranks_train_into_one_folder(causal_store, base_model, tmp_path):
    templates = {"default": "{{ messages }}", "tool_use": "{{ tools }}"}
    script = f"""
        import pytorch_semantic_dataset as psd
        from pytorch_semantic_dataset.training import train

        def with_templates(*arguments, real=train.shared_tokenizer):
            tokenizer = real(*arguments)
            tokenizer.chat_template = {templates!r}
            return tokenizer

        train.shared_tokenizer = with_templates
        psd.train({str(causal_store.path)!r}, {base_model!r}, "run", context_length=8, steps=3, batch_size=1)
    """
    write_tree(tmp_path, {"script.py": script})
    result = launch(2, "script.py", cwd=tmp_path)
    assert result.returncode == 0, result.stderr.decode()[-2000:]
    recorded = json.loads((tmp_path / "run/semantic_run.json").read_text())["files"]
    files = [path for path in (tmp_path / "run").rglob("*") if path.is_file()]
    assert {str(path.relative_to(tmp_path / "run")) for path in files} == {
        *recorded,
        "semantic_run.json",
    }
    assert recorded.keys() >= {
        "model.safetensors", "additional_chat_templates/tool_use.jinja", "checkpoint-2/rng_state_0.pth",
        "checkpoint-3/rng_state_1.pth", "checkpoint-3/additional_chat_templates/tool_use.jinja",
    }  # fmt: skip
    assert not (tmp_path / "run/checkpoint-1").exists()
