"""Build the `default` preset from cold caches, with a random embedder of the default model's shape.

The build runs in a new process. It makes a share of the rows, or with `--whole` all of them. Run it in
a clone, on an idle machine.
"""

import argparse
import json
import random
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from measure import cold_caches, run_python, show
from transformers.utils.logging import disable_progress_bar

from pytorch_semantic_dataset.embedding.sentence_model import map_on_threads
from pytorch_semantic_dataset.options import PRESETS

REPO = Path(__file__).resolve().parents[1]
ALL_ROWS = PRESETS["default"].max_sequences
ALL_LAYERS = 28

# The wrappers only count.
BUILD = """
import json, sys, time
cache_dir, options, vectors_file = sys.argv[1:]
import numpy
import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.embedding.embedder import Embedder
from transformers import Qwen3Model

def watch(owner, name, note):
    real = getattr(owner, name)
    def watched(self, *given, **named):
        start = time.thread_time()
        result = real(self, *given, **named)
        note(given, result, time.thread_time() - start)
        return result
    setattr(owner, name, watched)

vectors, passes = {}, []
watch(Embedder, "embed", lambda given, result, _: vectors.update(zip(given[0], result)))
watch(Qwen3Model, "forward", lambda _, result, seconds: passes.append(
    (result[0][..., 0].numel(), seconds)))

rows = psd.load("default", cache_dir=cache_dir, **json.loads(options))
numpy.savez(vectors_file, texts=list(vectors), vectors=list(vectors.values()))
splits = {name: ([len(ids) for ids in part["input_ids"]], sum(part["num_symbols"]))
          for name, part in rows.items()}
print(json.dumps({"splits": splits, "descriptions": len(vectors),
                  "passes": passes, "precision": psd.provenance(rows).get("embedding_precision")}))
"""


def make_models(folder, layers):
    sys.path.insert(0, str(REPO / "tests/support"))
    from standins import FULL_SHAPE, make_qwen_embedder, make_qwen_tokenizer

    tokenizer, embedder = folder / "tokenizer", folder / f"embedder-{layers}"
    if not tokenizer.exists():
        make_qwen_tokenizer(tokenizer)
    if not embedder.exists():
        make_qwen_embedder(embedder, tokenizer, **FULL_SHAPE | {"num_hidden_layers": layers})
    return {"tokenizer": str(tokenizer), "embedding_model": str(embedder)}


def build(options, vectors_file):
    """Print what the build cost, and return its seconds and counts."""
    with cold_caches() as scratch:
        run = run_python("-c", BUILD, scratch / "rows", json.dumps(options), vectors_file)
    counts = json.loads(run.output)
    show("Descriptions", "Seconds", "Peak MiB")
    show(f"{counts['descriptions']:,}", f"{run.seconds:.0f}", f"{run.all_mib:,.0f}")
    return run.seconds, counts


def product_rate(precision, threads):
    """Return the most operations a second that the cores reach in large matrix products alone."""
    best = 0.0
    for rows, inputs, outputs in [(512, 1024, 3072), (768, 3072, 1024), (2048, 2048, 2048)]:
        layer = torch.nn.Linear(inputs, outputs, bias=False, dtype=getattr(torch, precision))
        batches = [torch.randn(rows, inputs, dtype=layer.weight.dtype)] * (8 * threads)
        for product in [layer.requires_grad_(False)] * 2:
            start = time.perf_counter()
            for _ in map_on_threads(product, batches, threads):
                pass
            seconds = time.perf_counter() - start
            best = max(best, 2 * rows * inputs * outputs * len(batches) / seconds)
    return best


def least_cosine(model, vectors_file, count):
    """Compare a seeded sample of the build's vectors with the library's own, in float32."""
    from sentence_transformers import SentenceTransformer

    with np.load(vectors_file) as built:
        texts, vectors = built["texts"].tolist(), built["vectors"]
    chosen = random.Random(0).sample(range(len(texts)), min(count, len(texts)))
    library = SentenceTransformer(model, device="cpu", model_kwargs={"dtype": torch.float32})
    expected = library.encode([texts[index] for index in chosen], prompt="", batch_size=4)
    return (expected * vectors[chosen]).sum(axis=1).min()


def report_arithmetic(seconds, counts, layers):
    from standins import FULL_SHAPE

    threads = torch.get_num_threads()
    peak = product_rate(counts["precision"], threads)
    tokens, thread_seconds = map(sum, zip(*counts["passes"], strict=True))
    heads = 2 * (FULL_SHAPE["num_attention_heads"] + FULL_SHAPE["num_key_value_heads"])
    outputs = heads * FULL_SHAPE["head_dim"] + 3 * FULL_SHAPE["intermediate_size"]
    flops_per_layer = 2 * FULL_SHAPE["hidden_size"] * outputs * tokens
    flops = flops_per_layer * layers
    rate = flops / thread_seconds * threads
    print(f"The descriptions have {tokens:,} tokens, with their padding.")
    print(f"Their products with the weights are {flops / 1e12:,.1f} TFLOP.")
    print(f"Matrix products alone reach {peak / 1e9:.0f} GFLOP/s in {counts['precision']}.")
    print(
        f"The forward passes reach {rate / peak:.0%} of that, by their CPU time on {threads} threads."
    )
    print(f"The whole build reaches {flops / seconds / peak:.0%}.")
    if layers < ALL_LAYERS:
        missing = flops_per_layer * (ALL_LAYERS - layers)
        print(f"At that rate, {ALL_LAYERS} layers would take {seconds + missing / rate:,.0f} s.")


def report_rows(splits):
    show("Split", "Rows", "Longest", "Mean length", "Tokens with a symbol")
    for split, (lengths, symbols) in splits.items():
        share = symbols / sum(lengths)
        show(split, f"{len(lengths):,}", max(lengths), f"{np.mean(lengths):.0f}", f"{share:.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=48, help=f"how many of the {ALL_ROWS} to build")
    parser.add_argument("--whole", action="store_true", help="build all rows")
    parser.add_argument("--layers", type=int, default=ALL_LAYERS, help="fewer give an estimate")
    parser.add_argument(
        "--stand-ins", type=Path, help="a folder that keeps the models between runs"
    )
    parser.add_argument("--compared", type=int, default=40, help="vectors to compare with float32")
    arguments = parser.parse_args()
    disable_progress_bar()
    rows = ALL_ROWS if arguments.whole else arguments.rows

    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        models = make_models((arguments.stand_ins or scratch).resolve(), arguments.layers)
        options, vectors_file = models | {"max_sequences": rows}, scratch / "vectors.npz"
        print(f"{rows / ALL_ROWS:.1%} of the preset's rows, with {arguments.layers} layers.")
        seconds, counts = build(options, vectors_file)
        report_rows(counts["splits"])
        report_arithmetic(seconds, counts, arguments.layers)
        cosine = least_cosine(models["embedding_model"], vectors_file, arguments.compared)
        print(f"The least cosine with float32, of {arguments.compared} vectors, is {cosine:.5f}.")


if __name__ == "__main__":
    main()
