"""Do the stream and the constraint help? Train on some packages, and write names after a dot in newer ones.

Finished parts are kept in the work folder, so a stopped run carries on. Give each base its own folder.
"""

import argparse
import json
import multiprocessing
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from arms import BATCH_SIZE, CONSTRAINT, STREAM_AND_CONSTRAINT, TRIALS, train, write_names
from audit import audit_prefixes
from data import TEST, VALIDATION, build_store, choose_places

from pytorch_semantic_dataset.evaluation.comparison import difference
from pytorch_semantic_dataset.evaluation.scoring import Tally

MEASURES = {
    "member_exact_match": "All names",
    "seen_exact_match": "Seen in the window",
    "other_file_exact_match": "From another file",
    "neither_exact_match": "Neither",
    "nonexistent_members": "Members that do not exist",
}


def kept_names(work, base, arms, source, places):
    file = work / f"{[arm.label for arm in arms]} {source.partition(':')[2]} {len(places)}.json"
    if not file.exists():
        file.write_text(json.dumps(write_names(work, base, arms, source, places)))
    return json.loads(file.read_text())


def run_arms(trial, work, base, steps, places, workers):
    """Return each arm's results by source. Each process gets one core, which wastes the least."""
    groups = defaultdict(list)
    for arm in trial:
        groups[arm.alignment, arm.has_context].append(arm)
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(workers, spawn, torch.set_num_threads, (1,)) as pool:
        alignments = dict.fromkeys(arm.alignment for arm in trial if arm.alignment)
        training = {one: pool.submit(train, work, base, one, steps) for one in alignments}
        parts = []
        for (alignment, _), arms in groups.items():
            if alignment:
                training[alignment].result()
            for source, own in places.items():
                parts.append((source, pool.submit(kept_names, work, base, arms, source, own)))
        results = defaultdict(dict)
        for source, part in parts:
            for label, own in part.result().items():
                results[label][source] = own
    return results


def tallies_of(places, results):
    by_file = defaultdict(Tally)
    for source, own in places.items():
        for place, (name, invented) in zip(own, results[source], strict=True):
            tally = by_file[source, place.path]
            tally.add_name(place.group, is_exact=name == place.name)
            if place.is_known:
                tally.add("nonexistent_members", invented)
    return list(by_file.values())


def interval(tallies, baseline, measure):
    """Return the interval of a difference as text, in points."""
    gap = difference(tallies, baseline, measure)
    return f"({100 * gap['low']:+.1f} to {100 * gap['high']:+.1f})"


def report(trial, places, results):
    """Print each arm's shares, and in brackets its difference from the first arm, with its interval."""
    tallies = {arm: tallies_of(places, results[arm.label]) for arm in trial}
    baseline = tallies[trial[0]]
    counts = {one: sum(tally.counts[one] for tally in baseline) for one in MEASURES}
    print(f"{len(baseline)} files")
    print("| Arm |", " | ".join(f"{MEASURES[one]} ({counts[one]:,})" for one in MEASURES), "|")
    for arm, own in tallies.items():
        cells = []
        for measure in MEASURES:
            cell = f"{100 * sum(tally.sums[measure] for tally in own) / counts[measure]:.1f}"
            if own is not baseline:
                cell += " " + interval(own, baseline, measure)
            cells.append(cell)
        print(f"| {arm.label} |", " | ".join(cells), "|")
    if STREAM_AND_CONSTRAINT in trial:
        both, alone = tallies[STREAM_AND_CONSTRAINT], tallies[CONSTRAINT]
        added = (interval(both, alone, one) for one in MEASURES)
        print("| What the stream adds to the constraint |", " | ".join(added), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--trial", choices=TRIALS, default="stream")
    parser.add_argument("--base", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--steps", type=int, default=120)
    parser.add_argument("--names", type=int, default=1500)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--validate", action="store_true", help="leave the test packages alone")
    arguments = parser.parse_args()
    work, base, started = arguments.work, arguments.base, time.monotonic()
    trial = TRIALS[arguments.trial]

    work.mkdir(parents=True, exist_ok=True)
    if any(arm.alignment for arm in trial):
        # Rows end between statements, and so are shorter than a window.
        store = build_store(work / "store", base, rows=round(1.25 * BATCH_SIZE * arguments.steps))
    places = choose_places(VALIDATION if arguments.validate else TEST, base, arguments.names)
    report(trial, places, run_arms(trial, work, base, arguments.steps, places, arguments.workers))
    if arguments.trial == "stream":
        audit_prefixes(store)
    print(f"This took {(time.monotonic() - started) / 60:.0f} minutes.")


if __name__ == "__main__":
    main()
