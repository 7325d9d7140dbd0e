"""How the time grows with the input: ten times as much, in several shapes.

python benchmarks/scaling.py [--analyzer jedi] [--stream span] [--shapes class line]

Most shapes are one long file to analyse. The time is CPU time, of this package and of the analyzer
together, without their start.
"""

import argparse
import json
import re
import time
from functools import partial
from typing import NamedTuple

import psutil
from measure import cold_caches, show

from pytorch_semantic_dataset.analysis.pool import WorkerPool
from pytorch_semantic_dataset.pipeline.dedup import Text, near_copies
from pytorch_semantic_dataset.policy.overlap import Benchmark
from pytorch_semantic_dataset.python.causal.tasks import CausalTask
from pytorch_semantic_dataset.python.resolve.annotate import AnnotateTask
from pytorch_semantic_dataset.sources.tree import open_source

METHOD = """\
    def step{n}(self, x: int) -> int:
        self.value{n} = x + self.total
        y = self.step{previous}(x)
        return y + self.value{n}
"""
FUNCTION = """\
def step{n}(x: int) -> int:
    y = step{previous}(x)
    return y.bit_length()

"""
CLASS = "class Long:\n    def __init__(self):\n        self.total = 0\n"


class Shape(NamedTuple):
    """A kind of long file: a `start`, a `repeated` part and an `end`.

    `size` is the smaller of the two sizes, in lines or names, and each repeat adds `step` to it.
    """

    alignment: str
    size: int
    start: str
    repeated: str
    end: str = ""
    step: int = 1

    def text(self, size):
        repeats = range(size // self.step)
        parts = [self.repeated.format(n=n, previous=max(n - 1, 0)) for n in repeats]
        return self.start + "".join(parts) + self.end


SHAPES = {
    "class": Shape("causal", 400, CLASS, METHOD, step=4),
    "module": Shape("causal", 400, "", FUNCTION, step=4),
    "script": Shape("causal", 400, "x = 1\n", "value{n} = x.bit_length() + {n}\n"),
    "function": Shape("causal", 400, "def f(x: int):\n", "    value{n} = abs(x) + {n}\n"),
    "one-name": Shape("causal", 200, "", "x = {n}\n"),
    "one-chain": Shape("causal", 200, "def f(x: int):\n", "    x = abs(x) + {n}\n"),
    "one-list": Shape("causal", 200, "def f(x: int):\n    out = []\n", "    out.append(x + {n})\n"),
    "one-counter": Shape(
        "causal", 200, CLASS, "    def add{n}(self):\n        self.total += 1\n", step=2
    ),
    # Each line ends a probe batch, and each new name has to be shown.
    "many-objects": Shape(
        "causal", 100, "out = []\n", "item{n} = object()\nout.append(item{n})\n", step=2
    ),
    "line": Shape("span", 6000, "a = 1\nb = [", "a, ", "]\n"),
    "distinct-line": Shape("span", 6000, "b = [", "a{n}, ", "]\n"),
    "causal-line": Shape("causal", 6000, "a = 1\nprint(", "a, ", ")\n"),
}


def analysis_seconds(analyzer, stream, shape, size):
    """Return the CPU time of one analysis, by a new worker with empty caches."""

    def cpu_seconds():
        children = psutil.Process().children(recursive=True)
        times = [child.cpu_times() for child in children]
        return time.process_time() + sum(spent.user + spent.system for spent in times)

    text = SHAPES[shape].text(size)
    task = AnnotateTask("long.py")
    if (stream or SHAPES[shape].alignment) == "causal":
        task = CausalTask("long.py", tuple(match.end() for match in re.finditer(r"\w+|\S", text)))
    with cold_caches() as scratch:
        source = scratch / "source"
        source.mkdir()
        (source / "long.py").write_text(text)
        (source / "short.py").write_text("print(len('warm'))\n")
        pool, layout = WorkerPool(analyzer, size=1), open_source(str(source)).layout
        try:
            pool.run(AnnotateTask("short.py"), layout, 600)
            start = cpu_seconds()
            pool.run(task, layout, 3600)
            return cpu_seconds() - start
        finally:
            pool.close()


def template_seconds(count):
    """Return the time to compare files from one template, which are a little below the limit."""
    shared = "".join(f"SETTING_{n} = ['django.part{n}.Thing{n}', {n}]\n" for n in range(60))
    own = "".join(f"OWN_@_{n} = ['app@.x{n}', '@-{n}']\n" for n in range(11))
    texts = [Text(str(n), (shared + own.replace("@", str(n))).__str__) for n in range(count)]
    with cold_caches():
        start = time.process_time()
        near_copies(texts[count // 10 :], texts[: count // 10], 0.8)
        return time.process_time() - start


def common_start_seconds(count):
    """Return the time to read a benchmark whose texts begin alike, and to search as many such files."""
    common = "import sys\ninput = sys.stdin.readline\ncount = int(input())\n"
    records = [json.dumps({"code": f"{common}print({n} + count)\n"}) for n in range(count)]
    with cold_caches() as scratch:
        (scratch / "texts.jsonl").write_text("\n".join(records))
        start = time.process_time()
        benchmark = Benchmark(str(scratch / "texts.jsonl"))
        for n in range(count):
            benchmark.overlaps(f"{common}print('{n}')\n")
        return time.process_time() - start


# The shapes that are many files, each with the smaller of its two counts.
CORPORA = {"template": (300, template_seconds), "common-start": (3000, common_start_seconds)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--analyzer", choices=["ty", "jedi", "auto"], default="ty")
    parser.add_argument("--stream", choices=["span", "causal"], help="in place of each shape's own")
    names = [*SHAPES, *CORPORA]
    parser.add_argument("--shapes", nargs="+", choices=names, default=names)
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size")
    arguments = parser.parse_args()
    show("Shape", "Sizes", "Seconds", "Ratio")
    show(*["---"] * 4)
    for shape in arguments.shapes:
        size, seconds = CORPORA.get(shape) or (
            SHAPES[shape].size,
            partial(analysis_seconds, arguments.analyzer, arguments.stream, shape),
        )
        small = int(size * arguments.scale)
        first, second = seconds(small), seconds(10 * small)
        sizes = f"{small:,} and {10 * small:,}"
        show(shape, sizes, f"{first:.2f} and {second:.2f}", f"{second / first:.1f}")


if __name__ == "__main__":
    main()
