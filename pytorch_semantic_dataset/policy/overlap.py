"""Find the texts of benchmarks in code, whatever a formatter or a commenter has done to them."""

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

import ahocorasick

from ..credentials import without_credentials
from ..errors import OptionError, SourceError
from ..progress import counted, logger
from .benchmark_texts import LEAST_TOKENS, WORD_OR_NUMBER, bare_code, benchmark_texts

# Formatters add and remove the marks that this leaves out, and `#` is put before quoted lines.
_COMPARED_TOKEN = re.compile(rf"""{WORD_OR_NUMBER}|[^\s(),;'"#]""")
# A text that is kept in a string has its line breaks and quotes escaped.
_ESCAPE = re.compile(r"\\++[nrt]?")
# Formatters write `1.` as `1.0`.
_EMPTY_FRACTION = re.compile(r"\.(?<=\d\.)0*+(?!\w)")
# Only the starts of the texts are indexed, so that long ones take no room in the automaton.
_START_LENGTH = 32


class Overlap(NamedTuple):
    """A benchmark's text in a file: the line on which it starts, and its record, column and benchmark."""

    line: int
    label: str


class Benchmark:
    """The texts of some benchmarks, which `benchmark_texts` chooses, ready to be looked for."""

    def __init__(self, paths: str | Sequence[str]) -> None:
        """Read one or more benchmarks, each of which is a data file, or a folder, glob or URL.

        Raises:
            OptionError: Some cannot be read whole, or have nothing to look for. It names them all.
        """
        # For each text as `_spaced` gives it, its label in each benchmark that has it.
        self._labels: dict[str, list[str]] = defaultdict(list)
        faults = []
        for path in dict.fromkeys([paths] if isinstance(paths, str) else paths):
            try:
                self._add(path)
            except SourceError as error:
                faults.append(f"The benchmark {path} cannot be used. {error}")
        if faults:
            raise OptionError("\n".join(faults))
        self._starts = ahocorasick.Automaton()
        for start, group in groupby(sorted(self._labels), lambda text: text[:_START_LENGTH]):
            texts = list(group)
            self._starts.add_word(start, (len(start), max(map(len, texts)), texts))
        self._starts.make_automaton()

    def overlaps(self, code: str) -> list[Overlap]:
        """Return the benchmarks' texts that some code holds, by line."""
        found = self._found_in(code)
        labels = {overlap.label for overlap in found}
        if (bare := bare_code(code)) != code:
            found |= {overlap for overlap in self._found_in(bare) if overlap.label not in labels}
        return sorted(found)

    def _add(self, path: str) -> None:
        labels, records_without_text = benchmark_texts(path)
        if not labels:
            raise SourceError(
                f"It has no text of {LEAST_TOKENS} tokens or more, apart from boilerplate and test "
                "data. Give the file that holds its problems and solutions."
            )
        name = without_credentials(path)
        if records_without_text:
            logger.warning(
                "In %s, %s cannot be looked for, having no text that tells a copy from honest code.",
                name, counted(records_without_text, "record"),
            )  # fmt: skip
        first_labels = {_spaced(text): label for text, label in reversed(labels.items())}
        for text, label in first_labels.items():
            self._labels[text].append(f"{label}, in {name}")

    def _found_in(self, code: str) -> set[Overlap]:
        spaced = _spaced(code)
        found = []
        for last, (start_length, longest, texts) in self._starts.iter(spaced):
            start = last + 1 - start_length
            found += [(start, text) for text in _prefixes(spaced[start : start + longest], texts)]
        if not found:
            return set()
        line_ends = list(accumulate(len(_spaced(line)) - 1 for line in code.split("\n")))
        return {
            Overlap(bisect(line_ends, start) + 1, label)
            for start, text in found
            for label in self._labels[text]
        }


def _prefixes(string: str, texts: list[str]) -> Iterator[str]:
    """Yield those of some sorted texts with which a string begins, without trying each of them."""
    while index := bisect(texts, string):
        # Any text that begins the string also begins the last one that sorts before it.
        nearest = texts[index - 1]
        if string.startswith(nearest):
            yield nearest
            string = nearest[:-1]
        else:
            pairs = enumerate(zip(string, nearest, strict=False))
            string = string[: next(at for at, (ours, theirs) in pairs if ours != theirs)]


def _spaced(text: str) -> str:
    """Return the tokens that are compared, each between spaces so that only whole ones can match."""
    plain = _EMPTY_FRACTION.sub("", _ESCAPE.sub(" ", text))
    return " ".join(["", *_COMPARED_TOKEN.findall(plain), ""])
