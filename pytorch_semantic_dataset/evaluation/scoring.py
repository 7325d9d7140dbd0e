"""Cut a store's files into examples, and score a model's predictions on them by kind of token.

A member is a name after a dot, such as `start` in `motor.start()`. The semantic stream should help
most there.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NotRequired, TypedDict, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional as F

from ..rows.align import NO_SYMBOL
from ..rows.analysed_file import AnalysedFile
from ..rows.tokens import Ints, Tokens

# Each measure, and the name of the count that it is a mean over.
MEASURES = {
    "loss": "tokens",
    "identifier_loss": "identifier_tokens",
    "member_loss": "member_tokens",
    "member_exact_match": "member_names",
}
# Those that only a comparison with a baseline takes.
COMPARISON_MEASURES = {
    "seen_exact_match": "seen_names",
    "other_file_exact_match": "other_file_names",
    "neither_exact_match": "neither_names",
    "nonexistent_members": "known_receivers",
}


@dataclass(frozen=True)
class Example:
    """Consecutive tokens of one file. Each array has an entry for each token.

    Attributes:
        tokens: The ids, and their offsets in the file.
        description_ids: Each token's description in the store, or 0 for none.
        symbols: The index of each token's identifier in the file's analysis, or `NO_SYMBOL`.
        is_member: Whether the token is part of a member.
        whole_members: The tokens of each member that touches neither end of the example.
    """

    tokens: Tokens
    description_ids: Ints
    symbols: Ints
    is_member: NDArray[np.bool_]
    whole_members: list[range]


def examples_of(file: AnalysedFile, ids_by_row: list[Ints], length: int) -> Iterator[Example]:
    """Yield a file's tokens in examples of at most `length`, none of which spans a gap in its rows."""
    follows_dot = [file.text[start - 1 : start] == "." for start in file.analysis.starts]
    # NO_SYMBOL is -1, which picks the entry that is appended here.
    is_member_by_symbol = np.array([*follows_dot, False])
    for run in _consecutive_rows(file):
        tokens = Tokens.joined([row.tokens for row in file.rows[run]])
        description_ids = np.concatenate(ids_by_row[run])
        symbols = np.concatenate(file.row_symbols[run])
        # A single token at the end would have nothing to predict.
        for start in range(0, len(tokens) - 1, length):
            part = slice(start, start + length)
            is_member = is_member_by_symbol[symbols[part]]
            members = _whole_members(symbols[part], is_member)
            yield Example(tokens[part], description_ids[part], symbols[part], is_member, members)


def _consecutive_rows(file: AnalysedFile) -> list[slice]:
    """Return the slices of `file.rows` that have no gap, such as `max_sequences` can leave."""
    if not file.rows:
        return []
    gaps = np.flatnonzero(np.diff([row.index for row in file.rows]) != 1) + 1
    return [slice(start, stop) for start, stop in pairwise([0, *gaps.tolist(), len(file.rows)])]


def _whole_members(symbols: Ints, is_member: NDArray[np.bool_]) -> list[range]:
    changes = (np.flatnonzero(np.diff(symbols)) + 1).tolist()
    return [range(start, stop) for start, stop in pairwise(changes) if is_member[start]]


class Scores(TypedDict):
    """How well a model predicts. A mean is None if there was nothing to take it over.

    Attributes:
        loss: The mean next-token loss, in nats.
        identifier_loss: The same, over the tokens of identifiers.
        member_loss: The same, over the tokens of names after a dot.
        member_exact_match: The share of names after a dot that greedy decoding writes exactly.
        tokens: The number of tokens behind `loss`.
        identifier_tokens: The number behind `identifier_loss`.
        member_tokens: The number behind `member_loss`.
        member_names: The number of names behind `member_exact_match`.
        seen_exact_match: `member_exact_match` over the `seen_names`, which stand earlier in the window.
        other_file_exact_match: The same over the `other_file_names`, which do not, and are defined in
            another file of the source.
        neither_exact_match: The same over the rest, the `neither_names`.
        nonexistent_members: The share of the `known_receivers` on which the model writes a name that
            the analyzer cannot find.
    """

    loss: float | None
    identifier_loss: float | None
    member_loss: float | None
    member_exact_match: float | None
    tokens: int
    identifier_tokens: int
    member_tokens: int
    member_names: int
    seen_exact_match: NotRequired[float | None]
    other_file_exact_match: NotRequired[float | None]
    neither_exact_match: NotRequired[float | None]
    nonexistent_members: NotRequired[float | None]
    seen_names: NotRequired[int]
    other_file_names: NotRequired[int]
    neither_names: NotRequired[int]
    known_receivers: NotRequired[int]


@dataclass
class Tally:
    """The sum of each measure over one file, and the number of things that were summed."""

    sums: Counter[str] = field(default_factory=Counter)
    counts: Counter[str] = field(default_factory=Counter)

    def add(self, measure: str, total: Any, count: int = 1) -> None:
        self.sums[measure] += total
        self.counts[measure] += count

    def add_name(self, group: str, *, is_exact: bool) -> None:
        """Count a name after a dot, overall and in its group."""
        self.add("member_exact_match", is_exact)
        self.add(f"{group}_exact_match", is_exact)


def scores_of(tallies: Iterable[Tally], measures: dict[str, str]) -> Scores:
    """Return the means of these measures over all files, and then their counts."""
    whole = Tally()
    for tally in tallies:
        whole.sums.update(tally.sums)
        whole.counts.update(tally.counts)
    counts = {name: whole.counts[measure] for measure, name in measures.items()}
    means = {
        measure: whole.sums[measure] / counts[name] if counts[name] else None
        for measure, name in measures.items()
    }
    return cast(Scores, means | counts)


def group_of(file: AnalysedFile, symbol: int, window_start: int) -> str:
    """Return "seen", "other_file" or "neither" for a member, by where a model could know it from."""
    info = file.analysis.symbol_infos[file.analysis.info_indexes[symbol]]
    if info.name in re.findall(r"\w+", file.text[window_start : file.analysis.starts[symbol]]):
        return "seen"
    return "neither" if info.defined_in in (None, file.path) else "other_file"


class Scorer:
    """Scores a model's logits on examples. It takes a transformers tokenizer."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._bracket = tokenizer.encode("(", add_special_tokens=False)

    def add(
        self, tally: Tally, file: AnalysedFile, example: Example, logits: torch.Tensor
    ) -> list[bool]:
        """Add an example to a tally, and return whether each of its whole members was written exactly.

        `logits[i]` predicts token i + 1.
        """
        targets = torch.tensor(example.tokens.ids[1:], dtype=torch.int64, device=logits.device)
        losses = F.cross_entropy(logits[:-1].float(), targets, reduction="none").cpu().numpy()
        masks = {
            "loss": np.ones_like(example.is_member),
            "identifier_loss": example.symbols != NO_SYMBOL,
            "member_loss": example.is_member,
        }
        for measure, mask in masks.items():
            tally.add(measure, losses[mask[1:]].sum(dtype=float).item(), int(mask[1:].sum()))

        guesses = logits[:-1].argmax(dim=-1).cpu().numpy()
        is_right = guesses == example.tokens.ids[1:]
        exact = []
        for member in example.whole_members:
            # Greedy decoding writes the name if it gets each of its tokens, and then ends the name.
            gets_all_tokens = bool(is_right[member.start - 1 : member.stop - 1].all())
            exact.append(
                gets_all_tokens and not self._continues_name(int(guesses[member.stop - 1]))
            )
            group = group_of(file, example.symbols[member.start], example.tokens.starts[0])
            tally.add_name(group, is_exact=exact[-1])
        return exact

    def _continues_name(self, token: int) -> bool:
        """Return whether a token starts with a letter, a digit or an underscore."""
        # It is decoded after a bracket, because some tokenizers drop a space that starts the text.
        text = self._tokenizer.decode([*self._bracket, token])
        return re.match(r"\s*\(\w", text) is not None
