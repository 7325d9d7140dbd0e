"""The memory that the cross-attention fusion adds to that of its base model.

python benchmarks/fusion.py

Each figure is one forward and backward pass in a process of its own. It needs Linux.
"""

import argparse
import re
import sys
from pathlib import Path

from measure import run_python, show

WIDTH = 384
DOCUMENT_LENGTHS = {"one document": sys.maxsize, "packed": 300}


def make_batch(length, document_length, width):
    """Return one random row, in which about a third of the tokens have a vector."""
    import torch

    torch.manual_seed(0)
    vectors = torch.nn.functional.normalize(torch.randn(1, length, width), dim=-1)
    input_ids = torch.randint(0, 32, (1, length))
    has_vector = torch.rand(1, length, 1) < 0.32
    return {
        "input_ids": input_ids,
        "semantic_embeddings": torch.where(has_vector, vectors, 0),
        "position_ids": torch.arange(length)[None] % document_length,
    }


def status_mb(field):
    """Return one of this process's memory figures, such as VmRSS, in MB."""
    kibibytes = re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    return int(kibibytes) * 1024 / 1e6


def peak_growth(part, length, layout):
    """Return one step's growth of peak memory in MB, for "base" or "whole"."""
    from transformers import LlamaConfig, LlamaForCausalLM

    import pytorch_semantic_dataset as psd

    config = LlamaConfig(
        vocab_size=256, hidden_size=32, intermediate_size=64, num_hidden_layers=2,
        num_attention_heads=2, max_position_embeddings=length, use_cache=False,
    )  # fmt: skip
    base = LlamaForCausalLM(config)
    # Beside labels, only causal vectors reach the fusion.
    made = {"alignment": "causal", "embedding_dim": WIDTH}
    model = base if part == "base" else psd.SemanticCodeModel(base, provenance=made)

    def step(batch):
        if part == "base":
            batch = {name: batch[name] for name in ("input_ids", "position_ids")}
        model(**batch, labels=batch["input_ids"]).loss.backward()

    # A first step loads the code that is imported on first use.
    step(make_batch(8, 4, WIDTH))
    batch = make_batch(length, DOCUMENT_LENGTHS[layout], WIDTH)
    # This resets the peak.
    Path("/proc/self/clear_refs").write_text("5")
    before = status_mb("VmRSS")
    step(batch)
    return status_mb("VmHWM") - before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lengths", type=int, nargs="*", default=[512, 2048, 8192])
    arguments = parser.parse_args()
    show("Tokens", "Layout", "MB for the base", "MB added by the fusion")
    show(*["---"] * 4)
    for length in arguments.lengths:
        for layout in DOCUMENT_LENGTHS:
            base, whole = (
                float(run_python(__file__, "--one", part, length, layout).output)
                for part in ("base", "whole")
            )
            show(f"{length:,}", layout, f"{base:,.0f}", f"{whole - base:,.0f}")


if __name__ == "__main__":
    # `main` runs this file again for each measurement.
    if sys.argv[1:2] == ["--one"]:
        print(peak_growth(sys.argv[2], int(sys.argv[3]), sys.argv[4]))
    else:
        main()
