"""Analyse the same files with other worker counts and in other orders, and compare."""

import argparse
import random
from contextlib import closing
from dataclasses import replace

from measure import cold_caches

from pytorch_semantic_dataset.analysis.pool import WorkerPool
from pytorch_semantic_dataset.options import resolve_options
from pytorch_semantic_dataset.pipeline.per_file import open_runner
from pytorch_semantic_dataset.python.resolve.annotate import AnnotateTask
from pytorch_semantic_dataset.sources.select import select_files
from pytorch_semantic_dataset.sources.tree import open_source
from pytorch_semantic_dataset.symbols.symbol import FileAnalysis


def analyse(paths, options):
    """Return each identifier's symbol info by its path, line and column, from an empty cache."""
    with cold_caches(), closing(WorkerPool(options.analyzer, options.worker_count)) as pool:
        runner = open_runner(open_source(options.source), options, pool)
        results = runner.run(map(AnnotateTask, paths), lookahead=32)
        analyses = dict(zip(paths, map(FileAnalysis.from_bytes, results), strict=True))
    infos = {}
    for path, analysis in analyses.items():
        identifiers = zip(analysis.lines, analysis.columns, analysis.info_indexes, strict=True)
        for line, column, index in identifiers:
            infos[path, line, column] = analysis.symbol_infos[index]
    return infos


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--analyzer", default="ty")
    parser.add_argument("--files", type=int, default=200)
    parser.add_argument("--source", help="in place of PyTorch")
    arguments = parser.parse_args()
    options = resolve_options(
        "default", {"analyzer": arguments.analyzer, "source": arguments.source}
    )
    files = select_files(open_source(options.source), options, originals={}).files
    paths = random.Random(0).sample([file.path for file in files], arguments.files)
    first = analyse(sorted(paths), replace(options, workers=2))
    second = analyse(paths, replace(options, workers=3))
    differences = [key for key in first if first[key] != second[key]]
    for key in differences[:20]:
        print(*key, [(a, b) for a, b in zip(first[key], second[key], strict=True) if a != b])
    print(f"{len(differences):,} of {len(first):,} records differ")


if __name__ == "__main__":
    main()
