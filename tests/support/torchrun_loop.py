"""A distributed loop that saves its position at every step, and can kill itself.

Arguments: the folder of shards, the number of workers, and the step at which to die (-1 for none).
"""

import json
import os
import signal
import sys
from pathlib import Path

import torch.distributed as dist

import pytorch_semantic_dataset as psd

folder, workers, fatal_step = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
dist.init_process_group("gloo")
rank, world_size = dist.get_rank(), dist.get_world_size()
shards = sorted(folder.glob("*.parquet"))
dataset = psd.PackedDataset(
    psd.DatasetConfig(shards, 5, shuffle=True, rank=rank, world_size=world_size)
)
checkpoint, seen = folder / "checkpoint.json", []
if checkpoint.exists():
    state, seen = json.loads(checkpoint.read_text())
    dataset.load_state_dict(state)

for step, batch in enumerate(dataset.loader(2, num_workers=workers)):
    batches = [None] * world_size
    dist.all_gather_object(batches, batch["input_ids"].tolist())
    if step == fatal_step:
        os.kill(os.getpid(), signal.SIGKILL)
    seen += [window for windows in zip(*batches, strict=True) for window in windows]
    if rank == 0:
        checkpoint.write_text(json.dumps([dataset.state_dict(), seen]))
dist.destroy_process_group()
