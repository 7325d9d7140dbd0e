"""Infer the hints of a source, in rounds that each build on the hints of the one before."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from typing import TypeVar

import msgspec

from ..cache.tables import Table
from ..digests import value_digest
from ..options import Options
from ..processes.gc_threshold import collecting_afterwards
from ..progress import progress_bar
from ..python.analyzers.hints import Hints
from ..python.analyzers.registry import ANALYZERS, COMMON_PACKAGES
from ..python.frameworks import FRAMEWORKS
from ..python.inference.demand import Demand, find_demand, is_read_whole
from ..python.inference.outline import Outline
from ..python.inference.program import Program
from ..python.inference.questions import drop_needless_calls, positions_to_ask
from ..python.inference.rounds import Inference
from ..python.inference.tasks import Observed, ObserveTask, OutlineTask
from ..python.inference.types import parse_signature, parse_types
from ..python.project.layout import Layout
from ..python.project.project import Project
from ..python.project.python_files import dotted_name
from ..python.reach.import_graph import ImportGraph
from ..python.resolve.task import Task
from ..python.syntax.type_names import as_words
from .pool import WorkerPool
from .results import ANALYSIS, ANALYSIS_CODE
from .runner import AnalysisRunner, SourceFingerprints

T = TypeVar("T")

_HINTS = {
    name: Table(
        ANALYSIS,
        f"hints-{name}",
        bytes,
        code=ANALYSIS_CODE,
        libraries=COMMON_PACKAGES + analyzer.packages,
    )
    for name, analyzer in ANALYZERS.items()
    if analyzer.takes_hints
}

# Each round takes about as long as checking the source once, and adds less than the one before. So
# these are the most rounds that a source of up to so many bytes gets.
_ROUNDS = {2**15: 8, 2**22: 4, math.inf: 2}
# Small sources are worked on side by side, and their bars would only flicker.
_FILES_WORTH_A_BAR = 32
_BYTES_WORTH_FREEING = 2**22
_WITHOUT_FILE = "No types are inferred from it"


def hinted_fingerprints(
    tree: Project, options: Options, pool: WorkerPool, chosen: Collection[str] | None = None
) -> SourceFingerprints:
    """Return a source's fingerprints, with its hints if the analyzer takes them.

    The hints are for the `chosen` paths, or for all. Other files count too, as far as `demand.py`
    finds room for them. Every step is cached, so after an edit only the files that can see it are asked
    about again.
    """
    fingerprints = SourceFingerprints(ImportGraph(tree), options.analyzer)
    if options.analyzer not in _HINTS:
        return fingerprints
    # Stubs have no calls, and the limit on size keeps generated tables out.
    files = [
        file
        for file in tree.files
        if not file.path.endswith(".pyi") and file.size_bytes <= Options.max_bytes
    ]
    wanted = {file.path for file in files} if chosen is None else set(chosen)
    choice = None if is_read_whole(files, wanted) else sorted(wanted)
    layout, table = tree.layout, _HINTS[options.analyzer].open()
    dependencies = [base.name for base in layout.library_bases]
    key = value_digest(layout.base.name, layout.describe(), dependencies, choice)
    if (encoded := table.get(key)) is None:
        size = sum(file.size_bytes for file in files)
        rounds = next(count for limit, count in _ROUNDS.items() if size <= limit)
        demand = find_demand(files, wanted, layout.read)
        with _freeing_memory() if size > _BYTES_WORTH_FREEING else nullcontext():
            encoded, is_complete = _run_rounds(fingerprints, demand, rounds, options, pool)
        if is_complete:
            table.put({key: encoded})
    return fingerprints.with_hints(msgspec.msgpack.decode(encoded, type=Hints))


def _run_rounds(
    fingerprints: SourceFingerprints,
    demand: Demand,
    rounds: int,
    options: Options,
    pool: WorkerPool,
) -> tuple[bytes, bool]:
    """Return the last round's hints, and whether no file's analysis was cut short.

    They are encoded, since their objects would keep all the memory of the outlines in use.
    """
    graph, tree = fingerprints.graph, fingerprints.graph.project
    paths = [file.path for file in demand.files]
    runner = AnalysisRunner(tree, options, pool, fingerprints)
    detailed = tuple(sorted({name for framework in FRAMEWORKS for name in framework.calls}))
    # The graph outlives the outlines. If its objects lay among theirs, no memory could be given back.
    reading = [OutlineTask(path, detailed) for path in paths]
    found = _results(
        runner, "Reading", reading, Outline, meanwhile=partial(fingerprints.prepare, paths)
    )
    is_complete = not runner.lost
    outlines = dict(zip(paths, found, strict=True))
    modules = {path: _module_names(tree.layout, path) for path in paths}
    drop_needless_calls(found)
    asked = {path: positions_to_ask(outline, detailed) for path, outline in outlines.items()}
    tasks = [ObserveTask(path, msgspec.msgpack.encode(own)) for path, own in asked.items() if own]
    # A round ends with its last file, so the longest go first.
    tasks.sort(key=lambda task: -len(task.positions))

    inference = Inference(graph, FRAMEWORKS, demand.named_elsewhere)
    hints = inference.first_hints
    for number in range(1, rounds + 1):
        fingerprints = fingerprints.with_hints(hints)
        runner = AnalysisRunner(tree, options, pool, fingerprints)
        answers = _results(runner, f"Inferring, round {number}", tasks, Observed)
        is_complete &= not runner.lost
        observed = {
            task.path: dict(zip(asked[task.path], map(texts.__getitem__, indexes), strict=True))
            for task, (texts, indexes) in zip(tasks, answers, strict=True)
        }
        hints = inference.next_hints(Program(outlines, modules, observed, graph.interfaces))
        if hints == fingerprints.hints and not inference.has_news:
            break
    return msgspec.msgpack.encode(hints), is_complete


@contextmanager
def _freeing_memory() -> Iterator[None]:
    """Give back what the rounds have used, before the analyzers need it."""
    with collecting_afterwards():
        yield
        parse_types.cache_clear()
        parse_signature.cache_clear()


def _results(
    runner: AnalysisRunner,
    stage: str,
    tasks: Sequence[Task],
    kind: type[T],
    meanwhile: Callable[[], None] = lambda: None,
) -> list[T]:
    """Return the results of some tasks. `meanwhile` is called while the workers are at them."""
    encoded: list[bytes] = []
    bar = progress_bar(stage, len(tasks), " files")
    with (
        bar if len(tasks) >= _FILES_WORTH_A_BAR else nullcontext(),
        closing(runner.run(tasks, lookahead=len(tasks), if_lost=_WITHOUT_FILE)) as answers,
    ):
        for answer in answers:
            if not encoded:
                meanwhile()
            encoded.append(answer)
            bar.update()
    return [msgspec.msgpack.decode(answer, type=kind) for answer in encoded]


def _module_names(layout: Layout, path: str) -> list[str]:
    """Return a file's dotted name, and then the others by which an analyzer may know it."""
    file = layout.root / path
    roots = [*layout.for_file(path).search_path, *layout.fallback_folders(file)]
    others = [dotted_name(file.relative_to(root)) for root in roots if file.is_relative_to(root)]
    importable = [name for name in (layout.module_name(file), *others) if name == as_words(name)]
    return list(dict.fromkeys([*importable, as_words(layout.module_name(file))]))
