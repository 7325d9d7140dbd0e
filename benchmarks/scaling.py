"""How the time of analysing one file grows with its size: ten times the code, in several shapes.

python benchmarks/scaling.py [--analyzer jedi] [--shapes class line]

The time is CPU time, of this package and of ty together, without their start.
"""

import argparse
import re
import time
from typing import NamedTuple

import psutil
from measure import cold_caches, show

from pytorch_semantic_dataset.analysis.pool import WorkerPool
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
    # ty takes the type of these two from all of their uses, so none of the text can be left out.
    "one-list": Shape("causal", 80, "def f(x: int):\n    out = []\n", "    out.append(x + {n})\n"),
    "one-counter": Shape(
        "causal", 20, CLASS, "    def add{n}(self):\n        self.total += 1\n", step=2
    ),
    "line": Shape("span", 6000, "a = 1\nb = [", "a, ", "]\n"),
    "distinct-line": Shape("span", 6000, "b = [", "a{n}, ", "]\n"),
    "causal-line": Shape("causal", 6000, "a = 1\nprint(", "a, ", ")\n"),
}


def analysis_seconds(analyzer, shape, size):
    """Return the CPU time of one analysis, by a new worker with empty caches."""

    def cpu_seconds():
        children = psutil.Process().children(recursive=True)
        times = [child.cpu_times() for child in children]
        return time.process_time() + sum(spent.user + spent.system for spent in times)

    text = SHAPES[shape].text(size)
    task = AnnotateTask("long.py")
    if SHAPES[shape].alignment == "causal":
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--analyzer", choices=["ty", "jedi", "auto"], default="ty")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size")
    arguments = parser.parse_args()
    show("Shape", "Sizes", "Seconds", "Ratio")
    show(*["---"] * 4)
    for shape in arguments.shapes:
        small = int(SHAPES[shape].size * arguments.scale)
        first, second = (
            analysis_seconds(arguments.analyzer, shape, size) for size in (small, 10 * small)
        )
        sizes = f"{small:,} and {10 * small:,}"
        show(shape, sizes, f"{first:.1f} and {second:.1f}", f"{second / first:.1f}")


if __name__ == "__main__":
    main()
