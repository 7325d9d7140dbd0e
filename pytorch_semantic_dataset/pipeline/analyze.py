"""`analyze`: symbol records for a source, with no tokenizer or model."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, Unpack

from ..errors import OptionError
from ..options import AnalyzeOptions, Options, Source, holds_rows, resolve_options
from ..progress import announce, progress_bar
from ..python.project.notebooks import cell_positions, is_notebook
from ..rows.analysed_file import AnalysedFile
from ..rows.chunk import TokenizedFile
from ..rows.statistics import Statistics
from ..rows.streams import SPAN
from ..sources.corpus import Corpus, open_corpus
from ..sources.tree import SourceTree
from .engines.local_analysis import LocalAnalysis, SourceFiles
from .per_file import small_sources


def analyze(
    source: Source | Sequence[Source] = (), **options: Unpack[AnalyzeOptions]
) -> Iterator[dict[str, Any]]:
    """Describe every identifier in some Python code. No tokenizer or model is needed.

    Args:
        source: A folder, a Python file, an archive, `pip:NAME==VERSION`, `git+URL@REF`, `rows:PATH`
            or a `datasets` object of such rows, or a list of them.
        **options: The options of a build. Those about rows and vectors have no effect.

    Yields:
        A record for each identifier, by file and position. Its keys are `file_path`, `line`, `column`,
        `name`, `kind`, `type`, `definition`, `docstring`, `module`, `defined_in`, `defined_line`,
        `scope`, `type_origin` and `description`. With several sources it also has a `source`,
        and in a notebook a `cell` and a `cell_line`.

    Raises:
        OptionError: An option is unknown, or its value cannot be used.
        SourceError: A source cannot be fetched, or no file is selected. If other sources can be
            fetched, this comes after their last record.

    Example:
        >>> records = psd.analyze("my_project/", include="trip0.py")
        >>> start = next(record for record in records if record["name"] == "start")
        >>> start["kind"], start["type"], start["defined_in"]
        ('method', '(self, speed: int = 1) -> bool', 'garage/core.py')
    """
    settings = resolve_options("default", {"source": source, **options})
    if settings.engine != "local":
        raise OptionError(
            "analyze runs on this machine. On Ray, build a store and read its symbols."
        )
    # Equal files give no rows twice, but their symbols can differ, so all are listed here.
    return _records(open_corpus(settings, keep_copies=True), settings)


def _records(corpus: Corpus, options: Options) -> Iterator[dict[str, Any]]:
    statistics = Statistics(
        skipped=corpus.skipped, replaced=corpus.replaced, other_languages=corpus.other_languages
    )
    has_several_sources = len(options.source_list) > 1 or holds_rows(options.source_list[0])
    for file in _analysed_files(corpus, options):
        statistics.add(Statistics.of_file(file))
        source = {"source": file.source} if has_several_sources else {}
        cells = cell_positions(file.text) if is_notebook(file.path) else None
        for record in file.analysis.records(file.path, options.description_fields):
            yield source | record | (cells[record["line"]]._asdict() if cells else {})
    announce(statistics.summary(corpus.seen(options)))
    corpus.require_all("The others have been analysed.")


def _analysed_files(corpus: Corpus, options: Options) -> Iterator[AnalysedFile]:
    def without_rows(tree: SourceTree) -> Iterator[TokenizedFile]:
        for file in corpus.files[tree.name]:
            yield TokenizedFile(tree.name, file.path, "", tree.layout.read(file.path), rows=[])

    trees = [tree for tree in corpus.trees.values() if corpus.files[tree.name]]
    sources = (
        SourceFiles(tree, without_rows(tree), [file.path for file in corpus.files[tree.name]])
        for tree in trees
    )
    files = LocalAnalysis(options).run(sources, [SPAN], small_sources(trees, options.worker_count))
    sizes = [file.size_bytes for tree in trees for file in corpus.files[tree.name]]
    with progress_bar("Analysing", sum(sizes), "B") as bar, closing(files):
        for size, file in zip(sizes, files, strict=True):
            yield file
            bar.update(size)
