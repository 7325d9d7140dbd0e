"""What replacing secrets adds to a build and a load, and what is flagged in PyTorch and twelve packages.

With `--flagged FILE`, each finding is written there with its line of code, for a reader to judge.
"""

import argparse
import json
import os
from pathlib import Path

from loading import FUNCTION, medians, run
from measure import cold_caches, run_command, show

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.options import PRESETS, PYTORCH
from pytorch_semantic_dataset.sharing.findings import finding_line, summary

SOURCES = {
    "PyTorch": ["--source", PYTORCH, "--include", "torch/**"],
    "The twelve packages": ["--sources", Path(__file__).with_name("corpus.txt")],
}
QUICKEST = [
    "--analyzer", "ty", "--embedding-model", "none", "--tokenizer", PRESETS["small"].tokenizer,
]  # fmt: skip
LOADS = 9


def flagged_lines(store):
    """Yield each finding with the line that it points to."""
    audit = psd.audit(store)
    print(summary(audit))
    files = store.table("files", ["source", "file_path", "text"]).to_pylist()
    lines = {(file["source"], file["file_path"]): file["text"].split("\n") for file in files}
    for finding in audit["findings"]:
        # A licence notice can be flagged too, and is not among the files.
        own_lines = lines.get((finding["source"], finding["file_path"]))
        line = own_lines[finding["line"] - 1] if own_lines else "(in a notice)"
        yield f"{finding_line(finding)}\t{line.strip()[:120]}\n"


def compare_builds(name, flags):
    """Show the times of two cold builds, and return what the audit flags where secrets are kept."""
    with cold_caches() as scratch:
        keeping = run_command("build", scratch / "store", *flags, *QUICKEST, "--keep-secrets")
        flagged = list(flagged_lines(psd.Store(scratch / "store")))
    with cold_caches() as scratch:
        replacing = run_command("build", scratch / "store", *flags, *QUICKEST)
        # This exits with an error if it refuses.
        run_command("publish", scratch / "store", "lab/code", "--public", "--dry-run")
        print("Replaced:", psd.Store(scratch / "store").stats["replaced"])
    show_times(f"A cold build of {name}", keeping.seconds, replacing.seconds)
    return flagged


def compare_loads():
    """Show the median times of new processes that find the `small` preset's rows already built."""
    calls = [json.dumps(["small", {"keep_secrets": keeps}]) for keeps in (True, False)]
    with cold_caches() as scratch:
        os.environ["HF_DATASETS_CACHE"] = str(scratch / "datasets")
        _, *turns = ([run(FUNCTION, call) for call in calls] for _ in range(1 + LOADS))
    show_times("A second load of `small`", *(medians(own)[0] for own in zip(*turns, strict=True)))


def show_times(work, keeping, replacing):
    show(work, f"{keeping:.2f}", f"{replacing:.2f}", f"{replacing / keeping:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flagged", type=Path)
    arguments = parser.parse_args()
    show("Work", "With `--keep-secrets`, s", "Without, s", "Ratio")
    flagged = [line for name, flags in SOURCES.items() for line in compare_builds(name, flags)]
    compare_loads()
    if arguments.flagged:
        arguments.flagged.write_text("".join(flagged))


if __name__ == "__main__":
    main()
