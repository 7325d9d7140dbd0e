"""The stages that every file goes through: tokenize it, analyse it for each stream, and cut it.

Both engines, `analyze` and `pretokenize` do their work through these functions.
"""

from collections.abc import Collection, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import tee
from typing import Any

from ..analysis.inference_rounds import hinted_fingerprints
from ..analysis.pool import WorkerPool
from ..analysis.runner import AnalysisRunner
from ..options import Options
from ..python.project.layout import Layout
from ..python.resolve.private_strings import without_private_strings
from ..python.resolve.unseen_packages import UnseenPackages
from ..rows.analysed_file import AnalysedFile
from ..rows.chunk import Row, TokenizedFile, split_rows
from ..rows.streams import SPAN, Stream
from ..rows.tokens import Tokenizer
from ..sources.tree import SourceTree
from .plan import Job

# How many tasks each worker may run ahead of the file that is due, so that one slow file idles none.
LOOKAHEAD = 64
_SMALL_SOURCE_BYTES = 2**18


def small_sources(trees: Iterable[SourceTree], workers: int) -> set[str]:
    """Return the sources that each go whole to one worker, so that only one analyzer starts for them.

    There are none unless they are enough to keep all the workers busy.
    """
    small = {
        tree.name
        for tree in trees
        if sum(file.size_bytes for file in tree.files) <= _SMALL_SOURCE_BYTES
    }
    return small if len(small) > workers else set()


def open_runner(
    tree: SourceTree, options: Options, pool: WorkerPool, chosen: Collection[str] | None = None
) -> AnalysisRunner:
    """Return a runner for the `chosen` files or for all, with their hints if the analyzer takes any."""
    return AnalysisRunner(tree, options, pool, hinted_fingerprints(tree, options, pool, chosen))


def tokenize_file(job: Job, layout: Layout, tokenizer: Tokenizer, max_length: int) -> TokenizedFile:
    """Read a job's file and tokenize it. After its analysis, it must go through `with_final_rows`.

    Under a row cap it gets the chosen rows now, since only those are analysed. Any other file gets one
    row of all its tokens, because a worker has to parse it anyway, and then says where to cut.
    """
    text = layout.read(job.path)
    if job.row_indexes is None:
        whole = Row(0, tokenizer.encode(text), chunk_info="")
        return TokenizedFile(job.source, job.path, job.split, text, [whole])
    if job.rows is None:
        all_rows = split_rows(text, tokenizer.encode(text), max_length)
        rows = [all_rows[index] for index in job.row_indexes]
    else:
        rows = list(job.rows)
    spans = tuple(row.span for row in rows)
    return TokenizedFile(job.source, job.path, job.split, text, rows, spans)


def with_final_rows(file: AnalysedFile, max_length: int) -> AnalysedFile:
    """Cut a file from `tokenize_file` into its rows, unless a row cap has chosen them."""
    if file.spans is not None:
        return file
    (whole,) = file.rows
    rows = split_rows(file.text, whole.tokens, max_length, file.analysis.boundaries)
    return replace(file, rows=rows)


def analyse_files(
    files: Iterable[TokenizedFile],
    streams: Sequence[Stream[Any]],
    runner: AnalysisRunner,
    lookahead: int = LOOKAHEAD,
) -> Generator[AnalysedFile, None, None]:
    """Yield the files of one source in order, each with the result of every stream."""
    # The runner takes tasks from one copy, ahead of the results that are joined with the other.
    to_submit, to_join = tee(files)
    tasks = (stream.task(file) for file in to_submit for stream in streams)
    unseen = UnseenPackages(runner.tree)
    with closing(runner.run(tasks, lookahead)) as answers:
        for file in to_join:
            results = {stream.name: stream.decode(next(answers)) for stream in streams}
            unfollowed = {}
            if analysis := results.get(SPAN.name):
                results[SPAN.name] = without_private_strings(analysis, runner.tree.private_paths)
                unfollowed = analysis.unfollowed_imports
            yield AnalysedFile(
                **vars(file),
                results=results,
                failures=sum(result.failures for result in results.values()),
                cut_short=any(result.cut_short for result in results.values()),
                unseen_packages=unseen.among(unfollowed),
            )
