"""Symbol records for a source, with no tokenizer or model."""

import os
from collections.abc import Iterator
from typing import Any

from ..analysis.annotate import Annotate
from ..analysis.runner import AnalysisRunner
from ..analysis.symbols import FileAnalysis
from ..options import Options, resolve_options
from ..progress import progress_bar, report
from ..sources.select import Selection, select_files
from ..sources.tree import SourceTree, open_source
from .statistics import Statistics


def analyze(source: str | os.PathLike[str], **options: Any) -> Iterator[dict[str, Any]]:
    """Yield a record for each identifier in `source`, by file and position.

    The options are those of a build; the ones about rows and vectors have no effect.
    """
    settings = resolve_options("default", {"source": source, **options})
    tree = open_source(settings.source)
    # Equal files give no rows twice, but their symbols can differ, so all are listed here.
    return _records(tree, select_files(tree, settings, keep_copies=True), settings)


def _records(tree: SourceTree, selection: Selection, options: Options) -> Iterator[dict[str, Any]]:
    statistics = Statistics(skipped=selection.skipped)
    tasks = (Annotate(file.path) for file in selection.files)
    results = AnalysisRunner(tree, options).run(tasks, lookahead=16)
    with progress_bar("Analysing", sum(file.size_bytes for file in selection.files), "B") as bar:
        for file, result in zip(selection.files, results, strict=True):
            analysis = FileAnalysis.from_bytes(result)
            statistics.count_symbols(file.path, analysis)
            yield from analysis.records(file.path, options.description_fields)
            bar.update(file.size_bytes)
    report(statistics.summary())
