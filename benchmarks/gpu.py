"""Embed a store's descriptions on a GPU, with both engines, beside this machine's CPU.

python benchmarks/gpu.py STORE MODEL [MODEL ...]
"""

import shutil
import sys
import time

import numpy as np
from measure import cold_caches, run_command, show

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.embedding.embedder import Embedder
from pytorch_semantic_dataset.options import Options

CPU_SAMPLE = 300


def rate(model, device, texts):
    """Descriptions a second with the model loaded, through the cache, and the vectors."""
    with cold_caches():
        embedder = Embedder(Options(embedding_model=model, device=device))
        embedder.embed(["warm up"])
        start = time.perf_counter()
        vectors = [embedder.embed(texts[at : at + 4096]) for at in range(0, len(texts), 4096)]
        return len(texts) / (time.perf_counter() - start), np.concatenate(vectors)


def embed_command(store, model, engine):
    with cold_caches() as scratch:
        copy = shutil.copytree(store, scratch / "store")
        run = run_command(
            "embed", copy, "--embedding-model", model, "--engine", engine, "--device", "cuda"
        )
        return run.seconds, np.concatenate(list(psd.Store(copy).vectors.blocks()), dtype=np.float32)


def least_cosine(one, other):
    norms = np.linalg.norm(one, axis=1) * np.linalg.norm(other, axis=1)
    return f"{(np.einsum('ij,ij->i', one, other) / norms).min():.4f}"


def main(store, *models):
    texts = psd.Store(store).table("descriptions")["description"].to_pylist()
    sample = np.random.default_rng(0).choice(len(texts), CPU_SAMPLE, replace=False)
    print(f"{len(texts):,} descriptions")
    show("Model", "CPU/s", "GPU/s", "Ratio", "Cosine", "Local, s", "Ray, s", "Ratio", "Cosine")
    for model in models:
        cpu_rate, exact = rate(model, "cpu", [texts[index] for index in sample])
        gpu_rate, vectors = rate(model, "cuda", texts)
        (local, one), (on_ray, other) = (embed_command(store, model, e) for e in ("local", "ray"))
        show(
            model, f"{cpu_rate:,.0f}", f"{gpu_rate:,.0f}", f"{gpu_rate / cpu_rate:.0f}",
            least_cosine(exact, vectors[sample]),
            f"{local:.0f}", f"{on_ray:.0f}", f"{on_ray / local:.2f}", least_cosine(one, other),
        )  # fmt: skip


if __name__ == "__main__":
    main(*sys.argv[1:])
