"""What the causal stream knows in packages without annotations, and whether it leaks there.

It does not leak if the context at a cursor is the same when the text after the cursor is deleted.
"""

import argparse
import random
import re
import time
from collections import Counter
from contextlib import closing

from answer_key import unpacked
from packages import LIBRARIES

from pytorch_semantic_dataset.completion.live import LiveAnalysis
from pytorch_semantic_dataset.python.syntax.type_names import is_informative
from pytorch_semantic_dataset.sources.tree import open_source

FILES_OF_A_PACKAGE = 4
CURSORS_OF_A_FILE = 20
MAX_FILE_BYTES = 30_000


def measure(package, analyzer, counts):
    """Add the figures of a few of a package's files to `counts`."""
    tree = open_source(str(unpacked(package) / package.code))
    draw = random.Random(0)
    paths = [
        file.path
        for file in tree.files
        if 2000 < file.size_bytes < MAX_FILE_BYTES and "test" not in file.path
    ]
    with closing(LiveAnalysis(analyzer, tree.layout)) as live:
        for path in draw.sample(paths, min(len(paths), FILES_OF_A_PACKAGE)):
            text = tree.layout.read(path)
            cursors = tuple(match.end() for match in re.finditer(r"\w+|\S", text))
            start = time.perf_counter()
            contexts = dict(zip(cursors, live.cursor_contexts(path, text, cursors), strict=True))
            counts["seconds"] += time.perf_counter() - start

            described = [cursor for cursor in cursors if contexts[cursor]]
            for cursor in described:
                if text[cursor - 1] == "." and not text.endswith("self.", 0, cursor):
                    counts["dots"] += 1
                    counts["typed"] += is_informative(contexts[cursor].type)
            for cursor in draw.sample(described, min(len(described), CURSORS_OF_A_FILE)):
                (alone,) = live.cursor_contexts(path, text[:cursor], (cursor,))
                counts["audited"] += 1
                counts["equal"] += alone == contexts[cursor]
                if alone != contexts[cursor]:
                    print(f"  {path} ...{text[cursor - 40 : cursor]!r}", contexts[cursor], alone)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--packages", choices=LIBRARIES, default="development")
    parser.add_argument("--analyzers", nargs="+", default=["ty", "auto"])
    arguments = parser.parse_args()
    for analyzer in arguments.analyzers:
        counts = Counter()
        for package in LIBRARIES[arguments.packages]:
            if not package.is_annotated:
                measure(package, analyzer, counts)
        print(
            f"{analyzer}: {counts['typed'] / counts['dots']:.1%} of {counts['dots']:,} dots follow a "
            f"known type, {counts['equal']} of {counts['audited']} contexts equal their prefix's, "
            f"{counts['seconds']:.0f} s"
        )


if __name__ == "__main__":
    main()
