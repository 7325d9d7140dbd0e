"""What the pipeline hands to the builder and the store."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..analysis.symbols import FileAnalysis
from ..rows.align import align_spans
from ..rows.chunk import Row
from ..rows.tokens import Ints
from .statistics import Statistics

NO_MEANING = -1


@dataclass(frozen=True)
class AnalysedFile:
    source: str
    path: str
    split: str
    text: str
    analysis: FileAnalysis
    rows: list[Row]

    @cached_property
    def row_meanings(self) -> list[Ints]:
        """For each token of each row, an index into the analysis's meanings, or NO_MEANING."""
        starts = np.array(self.analysis.starts, dtype=np.int32)
        ends = np.array(self.analysis.ends, dtype=np.int32)
        # A token with no symbol has index -1, which picks the entry appended here.
        meanings = np.array([*self.analysis.meaning_indexes, NO_MEANING], dtype=np.int32)
        return [meanings[align_spans(row.tokens, starts, ends)] for row in self.rows]

    def descriptions(self, fields: Collection[str]) -> list[str]:
        return [meaning.describe(fields) for meaning in self.analysis.meanings]

    def statistics(self) -> Statistics:
        statistics = Statistics(
            rows={self.split: len(self.rows)},
            tokens=sum(len(row.tokens) for row in self.rows),
            tokens_with_symbol=sum(int((m != NO_MEANING).sum()) for m in self.row_meanings),
        )
        statistics.count_symbols(self.path, self.analysis)
        return statistics
