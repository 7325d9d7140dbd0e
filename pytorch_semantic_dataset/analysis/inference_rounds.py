"""Infer the hints of a whole source, in rounds that each build on the hints of the one before."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from typing import TypeVar

import msgspec

from ..cache.tables import Table
from ..digests import value_digest
from ..options import Options
from ..progress import progress_bar
from ..python.analyzers.hints import Hints
from ..python.analyzers.registry import ANALYZERS, COMMON_PACKAGES
from ..python.inference.flow import Slot, solve_flows
from ..python.inference.hint_writer import write_hints
from ..python.inference.outline import CallSite, Expression, Outline
from ..python.inference.program import Program
from ..python.inference.tasks import ObserveTask, OutlineTask
from ..python.inference.types import Types
from ..python.project.layout import Layout
from ..python.project.project import Project
from ..python.project.python_files import dotted_name
from ..python.reach.import_graph import ImportGraph
from ..python.resolve.task import Task
from ..python.syntax.type_names import as_words
from ..python.target import BUILTINS
from .pool import WorkerPool
from .runner import ANALYSIS, ANALYSIS_CODE, AnalysisRunner, SourceFingerprints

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

# Each round takes about as long as checking the source once. Those after the second add little, so a
# large source goes without them.
_ROUNDS, _ROUNDS_IF_LARGE = 4, 2
_LARGE_BYTES = 4 * 2**20
# Small sources are worked on side by side, and their bars would only flicker.
_FILES_WORTH_A_BAR = 32
_WITHOUT_FILE = "No types are inferred from it"


def hinted_fingerprints(tree: Project, options: Options, pool: WorkerPool) -> SourceFingerprints:
    """Return a source's fingerprints, with its hints if the analyzer takes them.

    All its files count, also those that give no rows. Every step is cached, so after an edit only
    the files that it can reach are asked about again.
    """
    fingerprints = SourceFingerprints(ImportGraph(tree))
    if options.analyzer not in _HINTS:
        return fingerprints
    layout, table = tree.layout, _HINTS[options.analyzer].open()
    dependencies = [base.name for base in layout.library_bases]
    key = value_digest(layout.base.name, layout.describe(), dependencies)
    if hints := table.get(key):
        return fingerprints.with_hints(hints)
    fingerprints, lost = _run_rounds(fingerprints, options, pool)
    if not lost:
        table.put({key: fingerprints.hints})
    return fingerprints


def _run_rounds(
    fingerprints: SourceFingerprints, options: Options, pool: WorkerPool
) -> tuple[SourceFingerprints, set[str]]:
    """Return the fingerprints with the last round's hints, and the files whose analysis was cut short."""
    tree = fingerprints.graph.project
    # Stubs have no calls, and the limit on size keeps generated tables out.
    files = [
        file
        for file in tree.files
        if not file.path.endswith(".pyi") and file.size_bytes <= Options.max_bytes
    ]
    paths = [file.path for file in files]
    runner = AnalysisRunner(tree, options, pool, fingerprints)
    found = _results(runner, "Reading", [OutlineTask(path) for path in paths], Outline)
    lost = set(runner.lost)
    outlines = dict(zip(paths, found, strict=True))
    modules = {path: _module_names(tree.layout, path) for path in paths}
    _drop_foreign_calls(found)
    tasks = [task for task in map(_observe_task, paths, found) if task.positions]
    # A round ends with its last file, so the longest go first.
    tasks.sort(key=lambda task: -len(task.positions))

    solved: Mapping[Slot, Types] = {}
    is_large = sum(file.size_bytes for file in files) > _LARGE_BYTES
    for number in range(1, (_ROUNDS_IF_LARGE if is_large else _ROUNDS) + 1):
        runner = AnalysisRunner(tree, options, pool, fingerprints)
        types = _results(runner, f"Inferring, round {number}", tasks, list[str | None])
        lost |= runner.lost
        observed = {
            task.path: dict(zip(task.positions, own, strict=True))
            for task, own in zip(tasks, types, strict=True)
        }
        program = Program(outlines, modules, observed)
        solution = solve_flows(program, solved)
        solved = solution.types
        hints = write_hints(program, solution, fingerprints.graph.is_imported)
        if hints == fingerprints.hints:
            break
        fingerprints = fingerprints.with_hints(hints)
    return fingerprints, lost


def _results(runner: AnalysisRunner, stage: str, tasks: Sequence[Task], kind: type[T]) -> list[T]:
    results, bar = [], progress_bar(stage, len(tasks), " files")
    with (
        bar if len(tasks) >= _FILES_WORTH_A_BAR else nullcontext(),
        closing(runner.run(tasks, lookahead=len(tasks), if_lost=_WITHOUT_FILE)) as answers,
    ):
        for answer in answers:
            results.append(msgspec.msgpack.decode(answer, type=kind))
            bar.update()
    return results


def _module_names(layout: Layout, path: str) -> list[str]:
    """Return a file's dotted name, and then the others by which an analyzer may know it."""
    file = layout.root / path
    roots = [*layout.for_file(path).search_path, *layout.fallback_folders(file)]
    others = [dotted_name(file.relative_to(root)) for root in roots if file.is_relative_to(root)]
    importable = [name for name in (layout.module_name(file), *others) if name == as_words(name)]
    return list(dict.fromkeys([*importable, as_words(layout.module_name(file))]))


def _drop_foreign_calls(outlines: Collection[Outline]) -> None:
    """Remove the calls that cannot lead into the source, to save asking about them."""
    functions = {
        one.short_name for outline in outlines for one in outline.functions if one.open_parameters
    }
    names = {"__class__", *functions}
    for outline in outlines:
        names |= {one.name.rpartition(".")[2] for one in outline.classes}
        names |= {store.name for store in outline.stores}

    def may_matter(call: CallSite) -> bool:
        is_foreign = call.is_member or call.name in BUILTINS
        passes_function = any(value.name in functions for _, value in call.arguments)
        return call.name in names or passes_function or not is_foreign

    for outline in outlines:
        outline.calls = list(filter(may_matter, outline.calls))


def _observe_task(path: str, outline: Outline) -> ObserveTask:
    positions = {expression.position for expression in _expressions(outline)}
    return ObserveTask(path, tuple(sorted(filter(None, positions))))


def _expressions(outline: Outline) -> Iterator[Expression]:
    """Yield every expression of an outline whose type the inference reads."""
    for function in outline.functions:
        if function.owner:
            yield Expression(function.position)
        yield from (
            one.default for one in function.parameters if one.default and not one.is_annotated
        )
    for cls in outline.classes:
        yield from cls.bases
    for call in outline.calls:
        yield call.callee
        yield from (argument for _, argument in call.arguments)
    for store in outline.stores:
        yield store.value
        if store.receiver:
            yield store.receiver
