"""`pretokenize`: programming problems in, a saved dataset out, in one pass."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypedDict, Unpack

from ..errors import DataError, OptionError
from ..files.location import locate_on_disk
from ..options import PROBLEM_DEFAULTS, PROBLEM_OPTIONS, Options, ProblemOptions, usable_cores
from ..pipeline.tools import token_tools
from ..processes.batching import batched_by_size, look_ahead
from ..progress import announce, counted, progress_bar
from ..rows.tokens import Tokenizer
from ..sources.select import list_counts
from ..store.card.commands import install_command
from ..store.package_commit import package_origin
from .encode import ProblemEncoder, Solution
from .output import FORMAT_VERSION, SUMMARY, problems_output, write_rows
from .prompts import Problem
from .readers import read_problems
from .semantics import write_semantic_rows

_CHARACTERS_IN_BATCH = 2**18


class PretokenizeResult(TypedDict):
    """What `pretokenize` returns. Its docstring describes the keys."""

    path: str
    rows: int
    problems: int
    notes: dict[str, int]


def pretokenize(
    tokenizer_dir: str | os.PathLike[str] = "bigcode/starcoder",
    data_path: str | os.PathLike[str] | None = None,
    cache_dir: str | os.PathLike[str] = ".",
    dataset_name: str = "starcoder_tokenized",
    num_workers: int | None = None,
    *,
    max_length: int = 2048,
    semantic: bool = False,
    **options: Unpack[ProblemOptions],
) -> PretokenizeResult:
    """Tokenize TACO or APPS problems into a saved dataset, with one row for each solution.

    A row's `input_ids` are the prompt, the solution and an end token, and `source_ids_lens` is the
    length of the prompt. Open the result with `load_problems` or `datasets.load_from_disk`.

    Args:
        tokenizer_dir: The tokenizer, as a Hub name or a folder.
        data_path: A file, folder, glob or URL of problems. By default, TACO's training split.
        cache_dir: The folder that the output goes in.
        dataset_name: The name of the output's own folder.
        num_workers: How many threads tokenize, and processes analyse. By default, one for each core,
            and no more processes than the memory has room for.
        max_length: The most tokens in a row. A longer solution is cut.
        semantic: Also give the tokens of each solution description ids, and store their vectors.
        **options: With `semantic`, the options of a build that are about analysis and vectors. Here
            the defaults are `analyzer="ty"` and `alignment="causal"`.

    Returns:
        A dict with the output's `path`, the numbers of `rows` and `problems`, and `notes`, which
        counts by reason whatever was dropped or cut.

    Raises:
        OptionError: An option cannot be used, or the output would replace the input.
        DataError: The problems cannot be read or give no row, or the output holds something else.
        ModelError: The tokenizer or the embedding model cannot be loaded.

    Example:
        >>> result = psd.pretokenize("base_model", "problems.jsonl", dataset_name="tokenized")
        >>> result["problems"], result["rows"], result["notes"]
        (1, 1, {})
    """
    for name in options:
        if name not in PROBLEM_OPTIONS or not semantic:
            raise OptionError(
                f"{name} cannot be used here. With semantic, the options are: {', '.join(PROBLEM_OPTIONS)}."
            )
    given = {
        **options,
        "tokenizer": tokenizer_dir,
        "max_length": max_length,
        "workers": num_workers,
    }
    settings = PROBLEM_DEFAULTS.changed(given)
    if semantic and settings.embedding_model is None:
        raise OptionError("A semantic stream for problems needs an embedding_model.")
    source = os.fspath(data_path) if data_path else None
    folder = locate_on_disk(os.path.join(cache_dir, dataset_name), "pretokenize").resolve()
    if source and Path(source).expanduser().resolve().is_relative_to(folder):
        raise OptionError(
            f"The output {folder} would replace the input. Choose another dataset_name."
        )
    return _pretokenize(source, folder, settings, semantic)


def _pretokenize(
    source: str | None, folder: Path, options: Options, semantic: bool
) -> PretokenizeResult:
    output = problems_output(folder, semantic)
    notes: Counter[str] = Counter()
    problems = read_problems(source, notes)
    if source:
        # Reading one problem shows a wrong path or format before any model is loaded.
        problems = chain(list(islice(problems, 1)), problems)
    tokenizer = Tokenizer(options.tokenizer, remedy="choose another with --tokenizer_dir")
    encoder = ProblemEncoder(tokenizer, options.max_length, with_offsets=semantic)
    with output.transaction() as staging, _without_tokenizer_threads():
        solutions = _encode(problems, encoder, options.workers or usable_cores(), notes)
        summary: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "tools": token_tools(),
            "origin": package_origin(),
        }
        if semantic:
            summary |= write_semantic_rows(staging, solutions, options, tokenizer, notes)
        else:
            summary["rows"] = write_rows(staging, ((solution, None) for solution in solutions))
        row_count, problem_count = summary["rows"], notes.pop("problems", 0)
        counts = {reason: count for reason, count in sorted(notes.items()) if count}
        if not row_count:
            raise DataError(f"The {problem_count} problems give no row ({list_counts(counts)}).")
        summary |= {"problems": problem_count, "notes": counts, "files": staging.files}
        summary["install"] = install_command(summary["tools"], summary["origin"])
        staging.add_text(SUMMARY, json.dumps(summary, indent=1))
        output.commit(staging, SUMMARY)
    announce(
        f"{counted(row_count, 'row')} from {counted(problem_count, 'problem')}. "
        f"Notes: {list_counts(counts)}."
    )
    return PretokenizeResult(path=str(folder), rows=row_count, problems=problem_count, notes=counts)


def _encode(
    problems: Iterable[Problem], encoder: ProblemEncoder, workers: int, notes: Counter[str]
) -> Iterator[Solution]:
    """Yield the tokenized solutions in order, and count the problems and all drops in `notes`."""
    # Threads will do: the tokenizer lets go of the interpreter's lock.
    with (
        ThreadPoolExecutor(workers) as threads,
        progress_bar("Tokenizing", None, " solutions") as bar,
    ):
        batches = batched_by_size(problems, _character_count, _CHARACTERS_IN_BATCH)
        submitted = (threads.submit(encoder.encode, batch) for batch in batches)
        for encoded in look_ahead(submitted, 2 * workers + 1):
            solutions, own_notes = encoded.result()
            notes.update(own_notes)
            yield from solutions
            bar.update(len(solutions))


def _character_count(problem: Problem) -> int:
    return len(problem.prompt) + sum(map(len, problem.solutions))


@contextmanager
def _without_tokenizer_threads() -> Iterator[None]:
    """Keep the tokenizer from starting threads of its own, so that num_workers means what it says."""
    name = "TOKENIZERS_PARALLELISM"
    before = os.environ.get(name)
    os.environ[name] = "false"
    try:
        yield
    finally:
        if before is None:
            del os.environ[name]
        else:
            os.environ[name] = before
