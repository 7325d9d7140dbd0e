"""A file with its rows and its analysis: what the pipeline hands to the builder and the store."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..symbols.cursor_context import CursorContexts
from ..symbols.symbol import FileAnalysis
from .align import identifiers_by_token
from .chunk import TokenizedFile
from .streams import CAUSAL, SPAN, STREAMS
from .tokens import Ints


class StreamValues(NamedTuple):
    """What the tokens of a file carry in one stream.

    Attributes:
        descriptions: The texts to embed.
        rows: A number for each token of each row: n for `descriptions[n - 1]`, and 0 for nothing.
    """

    descriptions: list[str]
    rows: list[Ints]

    def token_ids(self, description_ids: Ints) -> list[Ints]:
        """Return `rows` with each description's number replaced by its id. 0 stays 0."""
        ids = np.concatenate([np.zeros(1, dtype=np.int32), description_ids])
        return [ids[numbers] for numbers in self.rows]


@dataclass(frozen=True, kw_only=True)
class AnalysedFile(TokenizedFile):
    """A tokenized file after analysis.

    Descriptions and alignments are made on first use and kept, also through pickling. So a Ray actor
    can make them, and the task that writes the file need not.

    Attributes:
        results: The result of each stream that was asked for, by the stream's name.
        failures: On how many questions the analyzer raised an error.
        cut_short: Whether the analyzer was lost, so that a result is from syntax alone.
        unseen_packages: How many identifiers come from each package that the analyzer cannot see.
    """

    results: dict[str, Any]
    failures: int
    cut_short: bool
    unseen_packages: dict[str, int] = field(default_factory=dict)
    _aligned: dict[str, list[Ints]] = field(default_factory=dict, init=False, repr=False)
    _described: dict[tuple[str, ...], list[str]] = field(
        default_factory=dict, init=False, repr=False
    )

    @property
    def analysis(self) -> FileAnalysis:
        """The file's identifiers, with what is known about each."""
        analysis: FileAnalysis = self.results[SPAN.name]
        return analysis

    @property
    def cursor_contexts(self) -> CursorContexts | None:
        """What is known after each token, if the causal stream was asked for."""
        return self.results.get(CAUSAL.name)

    @cached_property
    def row_symbols(self) -> list[Ints]:
        """For each token of each row, the index of its identifier, or NO_SYMBOL."""
        return identifiers_by_token(self.analysis, [row.tokens for row in self.rows])

    def stream(self, name: str, fields: Collection[str]) -> StreamValues:
        """Return what the tokens carry in a stream, described with the chosen fields."""
        key = (name, *fields)
        if key not in self._described:
            self._described[key] = STREAMS[name].describe(self.results[name], fields)
        return StreamValues(self._described[key], self.aligned(name))

    def aligned(self, name: str) -> list[Ints]:
        """Return the `rows` of `stream`, which do not depend on the fields."""
        if name not in self._aligned:
            self._aligned[name] = STREAMS[name].align(self.results[name], self.rows)
        return self._aligned[name]
