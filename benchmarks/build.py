"""The product beside the plain recipe, from cold caches.

The plain recipe is one process, Jedi's `goto` and `infer` for each identifier, one embedding for
each occurrence, and dense rows. It would take hours on all of PyTorch, so it gets a seeded sample.
"""

import argparse
import random
import sysconfig
import time
from contextlib import suppress

import jedi
from measure import cold_caches, run_command, show

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.embedding.embedder import Embedder
from pytorch_semantic_dataset.options import MINILM, PRESETS, PYTORCH
from pytorch_semantic_dataset.python.syntax.parsed_file import ParsedFile
from pytorch_semantic_dataset.sources.select import select_files
from pytorch_semantic_dataset.sources.tree import open_source

DENSE_WIDTH = 1024


def plain_loop(layout, paths, scratch):
    jedi.settings.cache_directory = str(scratch)
    stdlib = sysconfig.get_path("stdlib")
    project = jedi.Project(
        layout.root, sys_path=[str(layout.root), stdlib, f"{stdlib}/lib-dynload"]
    )
    count = defined = typed = 0
    start = time.perf_counter()
    for path in paths:
        text = layout.read(path)
        script = jedi.Script(text, path=layout.root / path, project=project)
        for identifier in ParsedFile(text).identifiers():
            count += 1
            with suppress(Exception):
                defined += bool(
                    script.goto(identifier.line, identifier.column, follow_imports=True)
                )
                typed += bool(script.infer(identifier.line, identifier.column))
    return count, time.perf_counter() - start, defined, typed


def build(folder, tokenizer, *flags, paths=()):
    includes = [flag for path in paths for flag in ("--include", f"/{path}")]
    fixed = ["--preset", "full", "--tokenizer", tokenizer, "--embedding-model", "none"]
    return run_command("build", folder, *fixed, *includes, *flags), psd.Store(folder)


def compare_embedding(descriptions):
    from sentence_transformers import SentenceTransformer

    model, embedder = SentenceTransformer(MINILM, device="cpu"), Embedder(PRESETS["small"])
    seconds = []
    for embed in (model.encode, embedder.embed):
        start = time.perf_counter()
        embed(descriptions)
        seconds.append(time.perf_counter() - start)
    print(
        f"Embedding {len(descriptions):,} occurrences with MiniLM: plain {seconds[0]:.0f} s, "
        f"ours {seconds[1]:.0f} s, {seconds[0] / seconds[1]:.1f}x"
    )


def describe_whole(store, tokenizer):
    stats = store.stats
    tables = sum(entry["bytes"] for entry in store.manifest.files.values())
    compact, dense = (
        tables + stats["descriptions"] * DENSE_WIDTH * 2,
        stats["tokens"] * DENSE_WIDTH * 4,
    )
    print(
        f"{stats['tokens']:,} tokens, {stats['descriptions']:,} descriptions: "
        f"{stats['identifiers'] / stats['descriptions']:.1f}x fewer than occurrences\n"
        f"Tables {tables / 1e6:.0f} MB; with float16 vectors {DENSE_WIDTH} wide {compact / 1e6:.0f} MB; "
        f"dense {dense / 1e9:.1f} GB, {dense / compact:.0f}x"
    )
    run, _ = build(store.path, tokenizer, "--max-length", 512)
    print(f"Another max_length: {run.seconds:.0f} s. {run.messages.splitlines()[-1]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokenizer", default=PRESETS["full"].tokenizer)
    parser.add_argument("--files", type=int, default=24, help="in the plain recipe's sample")
    parser.add_argument("--causal", action="store_true", help="also build the causal stream, whole")
    arguments = parser.parse_args()
    tree = open_source(PYTORCH)
    candidates = [file.path for file in select_files(tree, PRESETS["default"], originals={}).files]
    sample = sorted(random.Random(0).sample(candidates, arguments.files))
    everything = [file.path for file in select_files(tree, PRESETS["full"], originals={}).files]

    show(
        "Run",
        "Identifiers",
        "Seconds",
        "A second",
        "Ratio",
        "Definition",
        "Type",
        "MiB, all",
        "MiB, main",
        "CPU seconds",
    )
    with cold_caches() as scratch:
        count, seconds, defined, typed = plain_loop(tree.layout, sample, scratch)
    baseline = count / seconds
    shares = f"{defined / count:.1%}", f"{typed / count:.1%}"
    show(
        "plain Jedi loop, sample",
        f"{count:,}",
        f"{seconds:.0f}",
        f"{baseline:.0f}",
        1,
        *shares,
        "",
        "",
        "",
    )

    cases = [
        ("jedi", "span", "sample", sample),
        ("ty", "span", "every tenth file", everything[::10]),
        ("ty", "span", "all of PyTorch", ()),
        ("auto", "span", "all of PyTorch", ()),
    ]
    if arguments.causal:
        cases.append(("ty", "causal", "all of PyTorch, with `causal`", ()))
    for analyzer, alignment, label, paths in cases:
        with cold_caches() as scratch:
            flags = "--analyzer", analyzer, "--alignment", alignment
            run, store = build(scratch / "store", arguments.tokenizer, *flags, paths=paths)
            count = store.stats["identifiers"]
            rate = count / run.seconds
            show(
                f"`{analyzer}`, {label}", f"{count:,}", f"{run.seconds:.0f}", f"{rate:,.0f}",
                f"{rate / baseline:.1f}",
                *(f"{store.stats[key] / count:.1%}" for key in ("with_definition", "with_type")),
                f"{run.all_mib:,.0f}", f"{run.own_mib:,.0f}",
                ", ".join(f"{name} {seconds:.0f}" for name, seconds in run.cpu_seconds.items()),
            )  # fmt: skip
            if store.stats["cut_short"]:
                print("Cut short:", *store.stats["cut_short"])
            if not paths and analyzer == PRESETS["full"].analyzer:
                describe_whole(store, arguments.tokenizer)
                compare_embedding(store.table("symbols", ["description"])[0][:3000].to_pylist())


if __name__ == "__main__":
    main()
