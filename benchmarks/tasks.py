"""Make each task's rows from a store of all PyTorch, and score its baseline on the test split."""

import argparse
import json
import tempfile

import datasets
from measure import run_command, show

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.options import PRESETS
from pytorch_semantic_dataset.tasks.config import TASK_NAMES


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", help="built here if it is not there")
    parser.add_argument("--task", action="append", choices=TASK_NAMES)
    arguments = parser.parse_args()
    tokenizer = PRESETS["small"].tokenizer
    psd.build(arguments.store, "full", analyzer="ty", tokenizer=tokenizer, embedding_model=None)

    show("Task", "Train", "Test", "Seconds", "Peak MiB", "Baseline", "Gave no row")
    for name in arguments.task or TASK_NAMES:
        with tempfile.TemporaryDirectory() as folder:
            run = run_command("task", arguments.store, name, "--output", f"{folder}/rows", "--json")
            rows = datasets.Dataset.from_parquet(f"{folder}/rows/test-*", cache_dir=folder)
            scores = psd.score(rows, psd.baseline(rows))
        result = json.loads(run.output)
        show(
            name,
            *(f"{count:,}" for count in result["rows"].values()),
            f"{run.seconds:.0f}",
            f"{run.all_mib:,.0f}",
            ", ".join(f"{measure} {value:.3f}" for measure, value in scores.items()),
            ", ".join(f"{reason} {count:,}" for reason, count in result["skipped"].items()),
        )


if __name__ == "__main__":
    main()
