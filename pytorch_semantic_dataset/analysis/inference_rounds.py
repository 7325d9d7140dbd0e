"""Infer the hints of a source, in rounds that each build on the hints of the one before."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing, nullcontext
from functools import cache, partial
from typing import TypeVar

from ..cache.tables import Table
from ..digests import value_digest
from ..options import Options
from ..processes.child import BYTES_WORTH_A_PROCESS, call_in_child
from ..progress import progress_bar
from ..python.analyzers.hints import Hints
from ..python.analyzers.registry import ANALYZERS, COMMON_PACKAGES
from ..python.frameworks import FRAMEWORKS
from ..python.inference.demand import Demand, find_demand, is_read_whole
from ..python.inference.rounds import Inference, Round, choose_questions, framework_hints
from ..python.inference.tasks import ObserveTask, OutlineTask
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
        Hints,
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
_WITHOUT_FILE = "No types are inferred from it"


def hinted_fingerprints(
    tree: Project, options: Options, pool: WorkerPool, chosen: Collection[str] | None = None
) -> SourceFingerprints:
    """Return a source's fingerprints, with its hints if the analyzer takes them.

    The hints are for the `chosen` paths, or for all. Other files count too, as far as `demand.py`
    finds room for them. Every step is cached, so after an edit only the files that can see it are asked
    about again.
    """
    fingerprints = SourceFingerprints(ImportGraph(tree, pool.size), options.analyzer)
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
    if (hints := table.get(key)) is None:
        size = sum(file.size_bytes for file in files)
        rounds = next(count for limit, count in _ROUNDS.items() if size <= limit)
        demand = find_demand(files, wanted, layout.read)
        hints, is_complete = _run_rounds(fingerprints, demand, rounds, options, pool)
        if is_complete:
            table.put({key: hints})
    return fingerprints.with_hints(hints)


def _run_rounds(
    fingerprints: SourceFingerprints,
    demand: Demand,
    rounds: int,
    options: Options,
    pool: WorkerPool,
) -> tuple[Hints, bool]:
    """Return the last round's hints, and whether no file's analysis was cut short."""
    runner = AnalysisRunner(fingerprints.graph.project, options, pool, fingerprints)
    inference = _read_source(runner, fingerprints.graph, demand)
    is_complete = not runner.lost
    tasks = [
        ObserveTask(path, own.positions)
        for path, own in inference.questions.items()
        if own.positions
    ]
    # A round ends with its last file, so the longest go first.
    tasks.sort(key=lambda task: -len(task.positions))

    latest = Round(inference.first_hints)
    for number in range(1, rounds + 1):
        fingerprints = fingerprints.with_hints(latest.hints)
        runner = AnalysisRunner(runner.tree, options, pool, fingerprints)
        answers = _results(runner, f"Inferring, round {number}", tasks)
        is_complete &= not runner.lost
        latest = _step(partial(_next_round, inference, latest, answers), demand, pool)
        if latest.hints == fingerprints.hints and not latest.has_news:
            break
    return latest.hints, is_complete


def _read_source(runner: AnalysisRunner, graph: ImportGraph, demand: Demand) -> Inference:
    """Have the workers read the outlines, and return all that the rounds need."""
    layout, paths = runner.tree.layout, [file.path for file in demand.files]
    detailed = tuple(sorted({name for framework in FRAMEWORKS for name in framework.calls}))
    read_graph = cache(lambda: (graph.interfaces.read(paths), graph.imported_paths()))
    reading = [OutlineTask(path, detailed) for path in paths]
    outlines = list(_results(runner, "Reading", reading, meanwhile=read_graph).values())
    questions = _step(partial(choose_questions, outlines, detailed), demand, runner.pool)
    interfaces, imported = read_graph()
    return Inference(
        layout=layout,
        questions=dict(zip(paths, questions, strict=True)),
        modules={path: _module_names(layout, path) for path in paths},
        interfaces=interfaces,
        imported=imported,
        named_elsewhere=demand.named_elsewhere,
        first_hints=framework_hints(layout, FRAMEWORKS),
    )


def _next_round(inference: Inference, last: Round, answers: Mapping[str, bytes]) -> Round:
    # The frameworks cannot be pickled, so each process takes its own.
    return inference.next_round(last, answers, FRAMEWORKS)


def _step(step: Callable[[], T], demand: Demand, pool: WorkerPool) -> T:
    """Take a step that needs no analyzer. On a large source, it never holds memory together with one."""
    if sum(file.size_bytes for file in demand.files) <= BYTES_WORTH_A_PROCESS:
        return step()
    # Each round starts new analyzers anyway.
    pool.stop_idle_workers()
    return call_in_child(step)


def _results(
    runner: AnalysisRunner,
    stage: str,
    tasks: Sequence[Task],
    meanwhile: Callable[[], object] = lambda: None,
) -> dict[str, bytes]:
    """Return the results of some tasks by path. `meanwhile` is called while the workers are at them."""
    results: dict[str, bytes] = {}
    bar = progress_bar(stage, len(tasks), " files")
    with (
        bar if len(tasks) >= _FILES_WORTH_A_BAR else nullcontext(),
        closing(runner.run(tasks, lookahead=len(tasks), if_lost=_WITHOUT_FILE)) as answers,
    ):
        for task, answer in zip(tasks, answers, strict=True):
            if not results:
                meanwhile()
            results[task.path] = answer
            bar.update()
    return results


def _module_names(layout: Layout, path: str) -> list[str]:
    """Return a file's dotted name, and then the others by which an analyzer may know it."""
    file = layout.root / path
    roots = [*layout.for_file(path).search_path, *layout.fallback_folders(file)]
    others = [dotted_name(file.relative_to(root)) for root in roots if file.is_relative_to(root)]
    importable = [name for name in (layout.module_name(file), *others) if name == as_words(name)]
    return list(dict.fromkeys([*importable, as_words(layout.module_name(file))]))
