"""Cut a file's tokens into rows."""

from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ..errors import OptionError
from ..python.syntax.boundaries import find_boundaries
from ..python.syntax.parsed_file import ParsedFile
from ..symbols.symbol import Boundaries
from .tokens import Ints, Tokens


class Cut(IntEnum):
    """What lies between two tokens, from the worst end for a row to the best."""

    INSIDE_CHARACTER = 0
    INSIDE_LINE = 1
    LINE = 2
    STATEMENT = 3
    DEFINITION = 4


@dataclass(frozen=True)
class Row:
    """Consecutive tokens of a file.

    Attributes:
        index: The row's position among the file's rows, from 0.
        chunk_info: Its first and last line, written like `lines_45_120`.
    """

    index: int
    tokens: Tokens
    chunk_info: str

    @property
    def span(self) -> tuple[int, int]:
        """The range of characters that the row covers."""
        return int(self.tokens.starts.min()), int(self.tokens.ends.max())


@dataclass(frozen=True)
class TokenizedFile:
    """A file that is ready for analysis.

    Attributes:
        source: The name of the source that it belongs to.
        rows: All of its rows or, under a row cap, the chosen ones. A file that is to be cut after its
            analysis has all its tokens in one row.
        spans: The ranges of characters whose identifiers are wanted. None stands for all.
        is_saved: Whether the analyzer finds `text` at `path`. If not, it is sent the text.
    """

    source: str
    path: str
    split: str
    text: str
    rows: list[Row]
    spans: tuple[tuple[int, int], ...] | None = None
    is_saved: bool = True

    @property
    def unsaved_text(self) -> str | None:
        """The text, if the analyzer must be sent it."""
        return None if self.is_saved else self.text


def split_rows(
    text: str, tokens: Tokens, max_length: int, boundaries: Boundaries | None = None
) -> list[Row]:
    """Cut a text's tokens into rows of at most `max_length`, between definitions where possible.

    Without its `boundaries` the text may have to be parsed, which takes most of the time.
    """
    line_starts = _line_starts(text)
    ends = [len(tokens)] if len(tokens) else []
    if len(tokens) > max_length:
        boundaries = boundaries or find_boundaries(ParsedFile(text))
        ends = _row_ends(_rate_cuts(text, line_starts, boundaries, tokens), max_length)
    parts = [tokens[start:end] for start, end in pairwise([0, *ends])]
    characters = [_first_and_last_character(text, part) for part in parts]
    lines = np.searchsorted(line_starts, characters, side="right").tolist()
    return [
        Row(index, part, f"lines_{first}_{last}")
        for index, (part, (first, last)) in enumerate(zip(parts, lines, strict=True))
    ]


def _line_starts(text: str) -> Ints:
    """Return the character offset at which each line begins."""
    characters = np.frombuffer(text.encode("utf-32-le"), dtype="<u4")
    line_feeds = np.flatnonzero(characters == ord("\n"))
    return np.concatenate([[0], line_feeds + 1]).astype(np.int32)


def _row_ends(cuts: bytes, max_length: int) -> list[int]:
    """Return the index of the token after each row."""
    ends, start, count = [], 0, len(cuts) - 1
    while start + max_length < count:
        start += 1 + _best_cut(cuts[start + 1 : start + max_length + 1])
        ends.append(start)
    return [*ends, count]


def _best_cut(reachable: bytes) -> int:
    """Return the index of the last among the best of the cuts that one row can reach."""
    # A cut between statements is worth a shorter row, but not one that is less than half full.
    for cut in (Cut.DEFINITION, Cut.STATEMENT):
        index = reachable.rfind(cut, len(reachable) // 2)
        if index >= 0:
            return index
    # A line end is worth a row of any length.
    index = max(map(reachable.rfind, (Cut.DEFINITION, Cut.STATEMENT, Cut.LINE)))
    if index < 0:
        index = reachable.rfind(Cut.INSIDE_LINE)
    if index < 0:
        raise OptionError(
            f"One character takes more than {len(reachable)} tokens. Raise max_length."
        )
    return index


def _rate_cuts(text: str, line_starts: Ints, boundaries: Boundaries, tokens: Tokens) -> bytes:
    """Return the `Cut` before each token, and after the last, as one byte each."""
    line_cuts = np.full(len(line_starts), Cut.LINE, dtype=np.int8)
    line_cuts[boundaries.statements] = Cut.STATEMENT
    line_cuts[boundaries.definitions] = Cut.DEFINITION
    ends = np.maximum.accumulate(tokens.ends)
    first_tokens = np.searchsorted(ends, line_starts, side="right")

    # One token may hold a line end and more, which is usually the next line's indentation.
    first_token_starts = np.append(tokens.starts, len(text))[first_tokens]
    lines = np.flatnonzero(first_token_starts < line_starts)
    on_this_line = _are_spaces(text, line_starts[lines], ends[first_tokens[lines]])
    on_earlier_lines = _are_spaces(text, first_token_starts[lines], line_starts[lines])
    first_tokens[lines[on_this_line]] += 1
    line_cuts[lines[~on_this_line & ~on_earlier_lines]] = Cut.INSIDE_LINE

    cuts = np.full(len(tokens) + 1, Cut.INSIDE_LINE, dtype=np.int8)
    np.maximum.at(cuts, first_tokens, line_cuts)
    shares_character = tokens.starts[1:] < ends[:-1]
    cuts[1:-1][shares_character] = Cut.INSIDE_CHARACTER
    return cuts.tobytes()


def _are_spaces(text: str, starts: Ints, ends: Ints) -> NDArray[np.bool_]:
    """Return whether each of these ranges of a text is all white space."""
    ranges = zip(starts.tolist(), ends.tolist(), strict=True)
    return np.array([text[start:end].isspace() for start, end in ranges], dtype=bool)


def _first_and_last_character(text: str, tokens: Tokens) -> tuple[int, int]:
    # White space that a token shares with a neighbouring line does not count as that line.
    start, end = int(tokens.starts[0]), int(tokens.ends.max())
    first_token = text[start : tokens.ends[0]]
    if first_token.strip():
        start += len(first_token) - len(first_token.lstrip())
    end = start + len(text[start:end].rstrip(" \t"))
    return start, max(start, end - 1)
