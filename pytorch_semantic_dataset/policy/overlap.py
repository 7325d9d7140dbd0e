"""Find the texts of a benchmark in code, whatever their spacing and their kind of quotes."""

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import ahocorasick

from ..errors import OptionError, SourceError
from ..progress import counted, logger
from ..records import Record, read_records

# A shorter text, such as `return x + y`, is in much code that never saw the benchmark.
LEAST_TOKENS = 12
_ENOUGH_TOKENS = re.compile(rf"(?:\s*+(?:\w++|\S)){{{LEAST_TOKENS}}}")
_DOCSTRING = re.compile(r'"""(.*?)"""|\'\'\'(.*?)\'\'\'', re.DOTALL)
# Only the starts of the texts are indexed, so that long ones take no room in the automaton.
_START_LENGTH = 48
_ID_COLUMNS = ("task_id", "id", "problem_id", "question_id", "name")


class Overlap(NamedTuple):
    """A benchmark's text in a file: the line on which it starts, and its record's name and column."""

    line: int
    label: str


class Benchmark:
    """The texts of a benchmark: every string of its records, and the docstrings within those."""

    def __init__(self, paths: Sequence[str]) -> None:
        """Read JSON Lines or Parquet files, or folders, globs or URLs of them.

        Raises:
            OptionError: It cannot be read whole, or has no text that is long enough.
        """
        # The label of each squeezed text, by that text's start.
        by_start: dict[str, dict[str, str]] = defaultdict(dict)
        without_text = 0
        try:
            records = (one for path in paths for one in read_records(path, lambda _, names: names))
            for record in records:
                texts = list(_labelled_texts(record))
                without_text += not texts
                for label, text in texts:
                    by_start[text[:_START_LENGTH]].setdefault(text, label)
        except SourceError as error:
            raise OptionError(f"The benchmark cannot be used. {error}") from error
        if not by_start:
            raise OptionError(
                f"The benchmark {', '.join(paths)} has no text of {LEAST_TOKENS} tokens or more."
            )
        if without_text:
            logger.warning(
                "In the benchmark, %s cannot be looked for, having no text of %d tokens or more.",
                counted(without_text, "record"), LEAST_TOKENS,
            )  # fmt: skip
        self._starts = ahocorasick.Automaton()
        for start, labels in by_start.items():
            self._starts.add_word(start, (len(start), labels))
        self._starts.make_automaton()

    def overlaps(self, code: str) -> list[Overlap]:
        """Return the benchmark's texts that some code holds, by line."""
        squeezed = _squeezed(code)
        found = []
        for last, (length, labels) in self._starts.iter(squeezed):
            start = last + 1 - length
            found += [(start, labels[text]) for text in labels if squeezed.startswith(text, start)]
        if not found:
            return []
        line_ends = list(accumulate(len(_squeezed(line)) for line in code.split("\n")))
        return sorted({Overlap(bisect(line_ends, start) + 1, label) for start, label in found})


def _labelled_texts(record: Record) -> Iterator[tuple[str, str]]:
    fields = record.fields
    if fields is None:
        raise SourceError(f"{record.where} is not a JSON object. Mend that line.")
    name = next((fields[column] for column in _ID_COLUMNS if column in fields), record.where)
    for column, value in fields.items():
        for text in _strings_in(value):
            docstrings = ["".join(groups) for groups in _DOCSTRING.findall(text)]
            for part in filter(_ENOUGH_TOKENS.match, (text, *docstrings)):
                yield f"{name}, {column}", _squeezed(part)


def _strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings_in(item)


def _squeezed(text: str) -> str:
    """Return a text without what a formatter would change."""
    return "".join(text.split()).replace("'", '"')
