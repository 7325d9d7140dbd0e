"""`analyze`: symbol records for a source, with no tokenizer or model."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, Unpack

from ..errors import OptionError
from ..options import AnalyzeOptions, Options, resolve_options
from ..progress import announce, progress_bar
from ..rows.analysed_file import AnalysedFile
from ..rows.chunk import TokenizedFile
from ..rows.statistics import Statistics
from ..rows.streams import SPAN
from ..sources.corpus import Corpus, open_corpus
from .files import analyse_files, open_runner

Source = str | os.PathLike[str]


def analyze(
    source: Source | Sequence[Source] = (), **options: Unpack[AnalyzeOptions]
) -> Iterator[dict[str, Any]]:
    """Describe every identifier in some Python code. No tokenizer or model is needed.

    Args:
        source: A folder, a Python file, an archive, `pip:NAME==VERSION` or `git+URL@REF`, or a list
            of them.
        **options: The options of a build. Those about rows and vectors have no effect.

    Yields:
        A record for each identifier, by file and position. Its keys are `file_path`, `line`, `column`,
        `name`, `kind`, `type`, `definition`, `docstring`, `module`, `defined_in`, `defined_line`,
        `scope`, `type_origin` and `description`. With several sources it also has a `source`.

    Raises:
        OptionError: An option is unknown, or its value cannot be used.
        SourceError: A source cannot be fetched, or no file is selected. If other sources can be
            fetched, this comes after their last record.

    Example:
        >>> records = psd.analyze("my_project/", analyzer="ty", include="trip0.py")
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
    statistics = Statistics(skipped=corpus.skipped)
    has_several_sources = len(options.source_list) > 1
    for file in _analysed_files(corpus, options):
        statistics.add(Statistics.of_file(file))
        for record in file.analysis.records(file.path, options.description_fields):
            yield {"source": file.source, **record} if has_several_sources else {**record}
    announce(statistics.summary(options))
    corpus.require_all("The others have been analysed.")


def _analysed_files(corpus: Corpus, options: Options) -> Iterator[AnalysedFile]:
    size = sum(file.size_bytes for files in corpus.files.values() for file in files)
    with progress_bar("Analysing", size, "B") as bar:
        for source, tree in corpus.trees.items():
            selected = corpus.files[source]
            without_rows = (
                TokenizedFile(source, file.path, "", tree.layout.read(file.path), rows=[])
                for file in selected
            )
            runner = open_runner(tree, options)
            with closing(analyse_files(without_rows, [SPAN], runner)) as files:
                for file, analysed in zip(selected, files, strict=True):
                    yield analysed
                    bar.update(file.size_bytes)
