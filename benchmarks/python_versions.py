"""Build the same stores under several Pythons, and compare their digests with the recorded ones.

Each interpreter needs this package's dependencies, except torch and what is built on it.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from measure import cold_caches, show

import pytorch_semantic_dataset as psd

REPO = Path(__file__).resolve().parents[1]
sys.path.append(str(REPO / "tests/support"))

from store_digests import BUILDS, RECORD, descriptions_of, digests_of  # noqa: E402

SHOWN_DIFFERENCES = 5


def build_under(python, names):
    """Return the versions of the tools, and each build's digests and descriptions, from a cold cache."""
    with cold_caches() as scratch:
        command = [python, REPO / "tests/support/store_digests.py", scratch, *names]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": str(REPO)}, check=True)
        stores = {name: psd.Store(scratch / name) for name in names}
        tools = dict(item for store in stores.values() for item in store.manifest.tools.items())
        digests = {name: digests_of(store) for name, store in stores.items()}
        return tools, digests, {name: set(descriptions_of(store)) for name, store in stores.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pythons", nargs="*", default=[sys.executable], help="interpreters")
    parser.add_argument("--builds", nargs="+", choices=BUILDS, default=list(BUILDS))
    parser.add_argument("--record", action="store_true", help="record the first one's digests")
    arguments = parser.parse_args()

    record = json.loads(RECORD.read_text(encoding="utf-8"))
    first_descriptions, differing = None, 0
    show("Python", "Build", "Descriptions", "Digest of ids", "Of descriptions", "As recorded")
    show(*["---"] * 6)
    for python in arguments.pythons:
        version = subprocess.check_output([python, "--version"], text=True).split()[1]
        tools, digests, descriptions = build_under(python, arguments.builds)
        if first_descriptions is None:
            first_descriptions = descriptions
            if arguments.record:
                record = {"tools": record["tools"] | tools, "builds": record["builds"] | digests}
                RECORD.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
        for name, found in digests.items():
            is_same = found == record["builds"].get(name)
            differing += not is_same
            beginnings = (digest[:12] for digest in found.values())
            show(version, name, len(descriptions[name]), *beginnings, "yes" if is_same else "no")
            for text in sorted(descriptions[name] ^ first_descriptions[name])[:SHOWN_DIFFERENCES]:
                print("+" if text in descriptions[name] else "-", text, file=sys.stderr)
    if differing:
        sys.exit(f"{differing} builds differ from {RECORD}.")


if __name__ == "__main__":
    main()
