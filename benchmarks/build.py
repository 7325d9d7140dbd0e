"""Builds without vectors beside the plain recipe and beside pyrefly's own index, from cold caches.

The plain recipe is one process, Jedi's `goto` and `infer` for each identifier, one embedding for
each occurrence, and dense rows. It would take hours on all of PyTorch, so it gets a seeded sample.
Each source is a folder with a package's Python files.
"""

import argparse
import random
import shutil
import sysconfig
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import jedi
from measure import cold_caches, run_command, run_python, show

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.embedding.embedder import Embedder
from pytorch_semantic_dataset.options import MINILM, PRESETS, PYTORCH
from pytorch_semantic_dataset.python.syntax.parsed_file import ParsedFile
from pytorch_semantic_dataset.sources.select import select_files
from pytorch_semantic_dataset.sources.tree import open_source

DENSE_WIDTH = 1024
PARTS = ("whole", "one-file", "unannotated", "jedi", "causal", "sizes")
UNANNOTATED = "pip:networkx==3.4.2"
ONE_FILE = "torch/optim/lr_scheduler.py"
# Nearly all of PyTorch reaches this file, and the edit moves most of its definitions.
EDITED = "torch/nn/modules/module.py"
IN_AN_ANNOTATED_BODY = "        return self._apply(lambda t: t.cpu())\n"
ADDED = '        size = len("a")\n        print(size)\n'


def plain_loop(layout, paths, scratch):
    jedi.settings.cache_directory = str(scratch)
    stdlib = sysconfig.get_path("stdlib")
    project = jedi.Project(
        layout.root, sys_path=[str(layout.root), stdlib, f"{stdlib}/lib-dynload"]
    )
    count = typed = 0
    start = time.perf_counter()
    for path in paths:
        text = layout.read(path)
        script = jedi.Script(text, path=layout.root / path, project=project)
        for identifier in ParsedFile(text).identifiers():
            count += 1
            with suppress(Exception):
                script.goto(identifier.line, identifier.column, follow_imports=True)
                typed += bool(script.infer(identifier.line, identifier.column))
    return count, time.perf_counter() - start, typed


def pyreflys_index(source, scratch):
    """Time pyrefly's SCIP index of a folder, with the bodies of unannotated functions checked too."""
    settings = scratch / "pyrefly.toml"
    settings.write_text(
        f'project-includes = ["{source}"]\nsearch-path = ["{source}"]\nsite-package-path = []\n'
        'skip-interpreter-query = true\ncheck-unannotated-defs = true\npreset = "off"\n'
        'infer-return-types = "checked"\n'
    )
    report = scratch / "index.scip"
    run = run_python("-m", "pyrefly", "check", "--config", settings, "--report-scip", report)
    assert report.stat().st_size
    show("pyrefly's index", "", f"{run.seconds:.1f}", "", "", f"{run.all_mib:,.0f}", cpu_of(run))
    return run.seconds


def cpu_of(run):
    return ", ".join(f"{name} {seconds:.0f}" for name, seconds in run.cpu_seconds.items())


class Builder:
    """Builds stores of one source, and prints a row for each. `baseline` is the plain loop's rate."""

    def __init__(self, source, tokenizer, baseline=None):
        self.source, self._tokenizer, self._baseline = source, tokenizer, baseline

    def run(self, folder, analyzer, paths, *flags):
        includes = [flag for path in paths for flag in ("--include", f"/{path}")]
        return run_command(
            "build", folder, "--preset", "full", "--source", self.source, "--analyzer", analyzer,
            "--tokenizer", self._tokenizer, "--embedding-model", "none", *includes, *flags,
        )  # fmt: skip

    def timed(self, label, folder, analyzer, paths, *flags):
        run = self.run(folder, analyzer, paths, *flags)
        stats = psd.Store(folder).stats
        assert not stats["cut_short"], stats["cut_short"]
        count = stats["identifiers"]
        ratio = f"{count / run.seconds / self._baseline:.1f}" if self._baseline else ""
        show(
            f"`{analyzer}`, {label}", f"{count:,}", f"{run.seconds:.1f}", ratio,
            f"{stats['with_type'] / count:.1%}", f"{run.all_mib:,.0f}", cpu_of(run),
        )  # fmt: skip
        return run

    def cold(self, label, analyzer, paths, *flags):
        with cold_caches() as scratch:
            return self.timed(label, scratch / "store", analyzer, paths, *flags).seconds


def cold_and_again(builder, analyzer, *, with_sizes):
    """Build all of PyTorch, and then again after an edit that no other file can see."""
    file = builder.source / EDITED
    text = file.read_text()
    assert text.count(IN_AN_ANNOTATED_BODY) == 1
    with cold_caches() as scratch:
        cold = builder.timed("all of PyTorch", scratch / "store", analyzer, ["torch/"])
        file.write_text(text.replace(IN_AN_ANNOTATED_BODY, ADDED + IN_AN_ANNOTATED_BODY))
        again = builder.timed("again after an edit", scratch / "store", analyzer, ["torch/"])
        file.write_text(text)
        work = next(line for line in again.messages.splitlines() if line.startswith("This run"))
        print(f"The rebuild takes {again.seconds / cold.seconds:.2f} of the time. {work}")
        if with_sizes:
            store = psd.Store(scratch / "store")
            describe_size(store)
            compare_embedding(store.table("symbols", ["description"])[0][:3000].to_pylist())
    return cold.seconds


def as_folder(tree, folder):
    shutil.copytree(tree.layout.root, folder, copy_function=shutil.copyfile)
    return folder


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


def describe_size(store):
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


def on_pytorch(arguments, scratch):
    tree, parts = open_source(PYTORCH), arguments.parts
    candidates = [file.path for file in select_files(tree, PRESETS["default"], originals={}).files]
    sample = sorted(random.Random(0).sample(candidates, arguments.files))
    source = as_folder(tree, scratch / "pytorch")
    if "one-file" in parts:
        builder = Builder(source, arguments.tokenizer)
        ty, auto = (builder.cold("one file", name, [ONE_FILE]) for name in ("ty", "auto"))
        print(f"On one file, `auto` takes {auto / ty:.1f} times as long as `ty`.")
    if not {"whole", "jedi", "causal", "sizes"} & set(parts):
        return
    count, seconds, typed = plain_loop(tree.layout, sample, scratch)
    show("plain Jedi loop, sample", f"{count:,}", f"{seconds:.1f}", 1, f"{typed / count:.1%}")
    builder = Builder(source, arguments.tokenizer, count / seconds)
    if "whole" in parts or "sizes" in parts:
        index = pyreflys_index(source, scratch)
        cold_and_again(builder, "ty", with_sizes=False)
        auto = cold_and_again(builder, "auto", with_sizes="sizes" in parts)
        print(f"`auto` takes {auto / index:.1f} times as long as pyrefly's index.")
    if "jedi" in parts:
        builder.cold("sample", "jedi", sample)
    if "causal" in parts:
        builder.cold("all of PyTorch, with `causal`", "ty", ["torch/"], "--alignment", "causal")


def on_unannotated(arguments, scratch):
    source = as_folder(open_source(UNANNOTATED), scratch / "unannotated")
    index = pyreflys_index(source, scratch)
    auto = Builder(source, arguments.tokenizer).cold(UNANNOTATED, "auto", [])
    print(f"`auto` takes {auto / index:.1f} times as long as pyrefly's index.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokenizer", default=PRESETS["full"].tokenizer)
    parser.add_argument("--files", type=int, default=24, help="in the plain recipe's sample")
    parser.add_argument("--parts", choices=PARTS, nargs="+", default=PARTS[:3])
    arguments = parser.parse_args()
    show(
        "Run", "Identifiers", "Seconds", "Times the loop", "With a type", "Peak MiB", "CPU seconds"
    )
    with tempfile.TemporaryDirectory() as scratch:
        on_pytorch(arguments, Path(scratch))
        if "unannotated" in arguments.parts:
            on_unannotated(arguments, Path(scratch))


if __name__ == "__main__":
    main()
