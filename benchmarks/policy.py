"""What cleaning adds to a cold build, and what the audit flags in PyTorch and the twelve packages.

With `--flagged FILE`, each finding is written there with its line of code, for a reader to judge.
"""

import argparse
from pathlib import Path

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


def flagged_lines(store):
    """Yield each finding, and each licence that a header states, with the line that it points to."""
    audit = psd.audit(store)
    print(summary(audit))
    files = store.table("files", ["source", "file_path", "text"]).to_pylist()
    lines = {(file["source"], file["file_path"]): file["text"].split("\n") for file in files}
    stated = [file | {"kind": "licence", "detail": file["licence"]} for file in audit["licences"]]
    for finding in [*audit["findings"], *(file for file in stated if file["line"])]:
        # A licence notice can be flagged too, and is not among the files.
        own_lines = lines.get((finding["source"], finding["file_path"]))
        line = own_lines[finding["line"] - 1] if own_lines else "(in a notice)"
        yield f"{finding_line(finding)}\t{line.strip()[:120]}\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flagged", type=Path)
    arguments = parser.parse_args()
    flagged = []
    show("Code", "Plain, s", "With `--clean`, s", "Ratio", "Tokens kept", "`publish --public`, s")
    for name, flags in SOURCES.items():
        with cold_caches() as scratch:
            plain = run_command("build", scratch / "store", *flags, *QUICKEST)
            # This exits with an error if it refuses.
            publish = run_command("publish", scratch / "store", "lab/code", "--public", "--dry-run")
            store = psd.Store(scratch / "store")
            flagged += flagged_lines(store)
        with cold_caches() as scratch:
            clean = run_command("build", scratch / "store", *flags, *QUICKEST, "--clean")
            cleaned = psd.Store(scratch / "store")
            print("After cleaning:", summary(psd.audit(cleaned)))
        show(
            name, f"{plain.seconds:.0f}", f"{clean.seconds:.0f}", f"{clean.seconds / plain.seconds:.2f}",
            f"{cleaned.stats['tokens'] / store.stats['tokens']:.0%}", f"{publish.seconds:.0f}",
        )  # fmt: skip
    if arguments.flagged:
        arguments.flagged.write_text("".join(flagged))


if __name__ == "__main__":
    main()
