"""The steps of the inference that need no analyzer."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace

from ...progress import logger
from ..analyzers.hints import Hints
from ..project.python_files import importable_names
from ..reach.import_graph import ImportGraph
from .clues import Judge
from .findings import Cast, Finding, Framework
from .flow import solve_flows
from .hint_writer import instance_type, write_hints
from .inflows import FlowGraph, Slot
from .operations import cast_operations
from .overlays import find_module, overlay_hints
from .program import Program
from .types import Types


class Inference:
    """The inference of one source, which is given what the analyzer says in each round.

    Attributes:
        first_hints: The hints for the first round, which hold what the frameworks say of themselves.
        has_news: Whether the last round changed a type. The next can then find more, even if the hints
            are the same, since no hint says which functions a parameter holds.
    """

    def __init__(
        self, graph: ImportGraph, frameworks: Sequence[Framework], named_elsewhere: Container[str]
    ) -> None:
        """`named_elsewhere` is as in a `Demand`."""
        layout = graph.project.layout
        self._graph, self._frameworks = graph, frameworks
        self._named_elsewhere = named_elsewhere
        self.has_news = True
        self._solved: Mapping[Slot, Types] = {}
        overlays: dict[str, str] = defaultdict(str)
        for one in frameworks:
            is_barred = one.only_without and find_module(layout, one.only_without)
            if not is_barred and (one.only_with is None or find_module(layout, one.only_with)):
                for module, code in one.overlays.items():
                    overlays[module] += code
        present = set().union(*map(importable_names, layout.libraries))
        stubs = [
            package
            for one in frameworks
            for library, package in one.stub_packages.items()
            if library in present
            and not any((root / package).is_dir() for root in layout.libraries)
        ]
        self.first_hints = replace(overlay_hints(layout, overlays), stub_packages=stubs)
        self._absorbing = {name for one in frameworks for name in one.absorbing}
        self._members = {
            cls: members
            for one in frameworks
            for cls, members in one.members.items()
            if cls.partition(".")[0] in present
        }

    def next_hints(self, program: Program) -> Hints:
        """Return the hints that follow from one round's program."""
        findings: list[Finding] = []
        for framework in self._frameworks:
            for finding in _found_by(framework, program):
                findings.append(finding)
                if isinstance(finding, Cast):
                    types = instance_type(program, finding)
                    program.cast(finding.path, finding.span, types, is_call=True)
        findings += cast_operations(program, self._absorbing, self._solved)
        graph = FlowGraph(program, findings, self._solved, self._named_elsewhere)
        solution = solve_flows(graph, Judge(program, self._members))
        self.has_news, self._solved = solution.types != self._solved, solution.types
        return write_hints(program, solution, findings, self.first_hints, self._graph.is_imported)


def _found_by(framework: Framework, program: Program) -> Iterator[Finding]:
    """Yield a framework's findings. Code that it cannot read costs only the rest of those."""
    try:
        yield from framework.find(program)
    except Exception as error:
        name = framework.find.__module__.rpartition(".")[2]
        logger.warning(
            "Some uses of %s could not be followed, and may have no types: %r. Please report this.",
            name,
            error,
        )
