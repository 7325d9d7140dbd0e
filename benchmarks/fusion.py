"""The fusion's memory and results, beside those of an earlier release.

mkdir release && git archive 1bc5970 | tar -x -C release
python benchmarks/fusion.py release

Each figure is one forward and backward pass in a process of its own. It needs Linux and 4 GB.
"""

import argparse
import re
import sys
import tempfile
import time
from pathlib import Path

REPO = Path(__file__).resolve().parents[1]
CHECKPOINTS = sorted(REPO.glob("tests/data/release-[12]/model"))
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


def print_cost(part, length, layout):
    """Print one step's growth of peak memory in MB and its CPU seconds, for "base" or "whole"."""
    from transformers import LlamaConfig, LlamaForCausalLM

    import pytorch_semantic_dataset as psd

    config = LlamaConfig(
        vocab_size=256, hidden_size=32, intermediate_size=64, num_hidden_layers=2,
        num_attention_heads=2, max_position_embeddings=int(length), use_cache=False,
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
    batch = make_batch(int(length), DOCUMENT_LENGTHS[layout], WIDTH)
    # This resets the peak.
    Path("/proc/self/clear_refs").write_text("5")
    before, start = status_mb("VmRSS"), time.process_time()
    step(batch)
    print(status_mb("VmHWM") - before, time.process_time() - start)


def save_results(path):
    """Save the logits and the gradients that the checkpoints of the first two releases give."""
    import torch

    import pytorch_semantic_dataset as psd

    results = {}
    for folder in CHECKPOINTS:
        for layout, document_length in DOCUMENT_LENGTHS.items():
            model = psd.SemanticCodeModel.from_pretrained(folder)
            batch = make_batch(1100, document_length, model.config.semantic_dim)
            output = model(**batch, labels=batch["input_ids"])
            output.loss.backward()
            gradients = [p.grad.flatten() for p in model.parameters() if p.grad is not None]
            results[folder.parent.name, layout] = output.logits.detach(), torch.cat(gradients)
    torch.save(results, path)


def run_with(package_folder, function, *arguments):
    """Call a function of this file in a new process that imports the package from that folder."""
    from measure import run_python

    folders = [str(package_folder), str(Path(__file__).parent)]
    code = f"import sys; sys.path[:0] = {folders}; import fusion; fusion.{function.__name__}"
    return run_python("-c", code + "(*sys.argv[1:])", *arguments).output


def cost(package_folder, part, length, layout):
    """Return the MB and the seconds that `print_cost` measures with the package in this folder."""
    megabytes, seconds = run_with(package_folder, print_cost, part, length, layout).split()
    return float(megabytes), float(seconds)


def compare_costs(release, lengths):
    from measure import show

    show(
        "Tokens", "Layout", "Base, MB", "Release, MB more", "Now, MB more", "Time, of the release's"
    )
    show(*["---"] * 6)
    for length in lengths:
        for layout in DOCUMENT_LENGTHS:
            base, _ = cost(REPO, "base", length, layout)
            old, old_seconds = cost(release, "whole", length, layout)
            new, seconds = cost(REPO, "whole", length, layout)
            sizes = (f"{size:,.0f}" for size in (base, old - base, new - base))
            show(f"{length:,}", layout, *sizes, f"{seconds / old_seconds:.2f}")


def compare_results(release):
    import torch
    from measure import show

    with tempfile.TemporaryDirectory() as scratch:
        run_with(release, save_results, Path(scratch, "old"))
        run_with(REPO, save_results, Path(scratch, "new"))
        old, new = (torch.load(Path(scratch, name)) for name in ("old", "new"))
    print("\nThe largest difference from the release, as a share of the largest value:\n")
    show("Checkpoint", "Layout", "Logits", "Gradients")
    show(*["---"] * 4)
    for key in old:
        pairs = zip(old[key], new[key], strict=True)
        show(*key, *(f"{(a - b).abs().max() / a.abs().max():.0e}" for a, b in pairs))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path, help="a folder that holds the earlier release")
    parser.add_argument("--lengths", type=int, nargs="*", default=[512, 2048, 8192])
    arguments = parser.parse_args()
    if not (arguments.release / "pytorch_semantic_dataset").is_dir():
        parser.error(f"{arguments.release} holds no pytorch_semantic_dataset folder")
    compare_costs(arguments.release.resolve(), arguments.lengths)
    compare_results(arguments.release.resolve())
