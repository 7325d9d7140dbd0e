"""Turn a slice of the token stream into the tensors of one training window."""

from collections.abc import Sequence
from typing import Any, NotRequired, TypedDict, cast

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.utils.data import default_collate

from ..errors import OptionError
from .shards import Array

# The label that PyTorch's losses ignore.
IGNORED = -100


class FlashLengths(TypedDict, total=False):
    """Where the documents start and how long the longest is, under FlashAttention's names."""

    cu_seq_lens_q: Tensor
    cu_seq_lens_k: Tensor
    max_length_q: int
    max_length_k: int


class Window(FlashLengths):
    """One training window, or a batch of them. These tensors have an entry for each input token.

    Attributes:
        input_ids: The tokens that the model reads.
        labels: In the "shifted" layout, the token after each input. In the "transformers" layout,
            the inputs again, with -100 at each document's first token.
        loss_mask: 1.0 where a label counts. Only in the "shifted" layout.
        document_boundaries: 1 at each document's last token. Only in the "shifted" layout.
        position_ids: Each token's place in its document. Only in the "transformers" layout, which
            also has the keys of `FlashLengths`.
        semantic_embeddings: Each token's vector, or zeros if it has none. Only from a store.
        description_ids: The ids of those vectors, which replace them if `vectors=False`.
        semantic_positions: 1 where a token has a vector. Only from a store.
        candidate_ids: For each token, the tokens with which the names in its description go on, and
            -1 in the unused places. Only with `candidates=True`.
    """

    input_ids: Tensor
    labels: Tensor
    loss_mask: NotRequired[Tensor]
    document_boundaries: NotRequired[Tensor]
    position_ids: NotRequired[Tensor]
    semantic_embeddings: NotRequired[Tensor]
    description_ids: NotRequired[Tensor]
    semantic_positions: NotRequired[Tensor]
    candidate_ids: NotRequired[Tensor]


def pack_sequence(tokens: ArrayLike, boundaries: ArrayLike) -> Window:
    """Make one window of L inputs from L + 1 tokens, as `PackedDataset` does.

    Args:
        tokens: Two or more token ids. The last one serves only as a label.
        boundaries: For each token, 1 if it ends its document and else 0. The last token's flag may
            be left out.

    Returns:
        A dict of `input_ids`, shifted `labels`, a `loss_mask` of ones and `document_boundaries`.

    Raises:
        OptionError: There are too few tokens, or `boundaries` is not a 0 or 1 for each of them.

    Example:
        >>> psd.pack_sequence([5, 6, 7, 8], boundaries=[0, 1, 0, 0])
        {'input_ids': tensor([5, 6, 7]), 'labels': tensor([6, 7, 8]),
         'loss_mask': tensor([1., 1., 1.]), 'document_boundaries': tensor([0, 1, 0])}
    """
    ids, flags = np.asarray(tokens), np.asarray(boundaries)
    if ids.ndim != 1 or len(ids) < 2 or flags.shape not in (ids.shape, (len(ids) - 1,)):
        raise OptionError(
            "pack_sequence needs two or more tokens and a boundary flag for each, "
            f"not shapes {ids.shape} and {flags.shape}."
        )
    if not np.isin(flags, (0, 1)).all():
        raise OptionError("boundaries must be flags of 0 or 1, not positions.")
    return shifted_window(ids, flags[: len(ids) - 1].astype(bool), mask_boundaries=False)


def shifted_window(tokens: Array, ends_document: Array, *, mask_boundaries: bool) -> Window:
    """Return the "shifted" layout of L + 1 tokens. `ends_document` covers the first L."""
    if mask_boundaries:
        loss_mask = (~ends_document).astype(np.float32)
    else:
        # At a window's size, `np.ones` takes twice as long.
        loss_mask = np.empty(len(ends_document), np.float32)
        loss_mask.fill(1)
    return {
        "input_ids": torch.from_numpy(tokens[:-1].astype(np.int64)),
        "labels": torch.from_numpy(tokens[1:].astype(np.int64)),
        "loss_mask": torch.from_numpy(loss_mask),
        "document_boundaries": torch.from_numpy(ends_document.astype(np.int64)),
    }


def transformers_window(tokens: Array, ends_document: Array) -> Window:
    """Return the "transformers" layout, whose labels are unshifted because the model shifts them."""
    edges = _document_edges(ends_document)
    input_ids = tokens[:-1].astype(np.int64)
    labels = input_ids.copy()
    labels[edges[:-1]] = IGNORED
    window = {
        "input_ids": torch.from_numpy(input_ids),
        "labels": torch.from_numpy(labels),
        "position_ids": torch.from_numpy(_positions_between(edges)),
    }
    longest = int((edges[1:] - edges[:-1]).max())
    return cast(
        Window, window | _as_flash_lengths(torch.from_numpy(edges.astype(np.int32)), longest)
    )


def restarting_positions(ends_document: Array) -> Array:
    """Return position ids that count up from 0, and start again after each document's end."""
    return _positions_between(_document_edges(ends_document))


def _document_edges(ends_document: Array) -> Array:
    """Return the index at which each document starts, and then the number of tokens."""
    (inner_ends,) = ends_document[:-1].nonzero()
    return np.concatenate(([0], inner_ends + 1, [len(ends_document)]))


def _positions_between(edges: Array) -> Array:
    starts = edges[:-1]
    positions = np.arange(edges[-1], dtype=np.int64)
    positions -= starts.repeat(edges[1:] - starts)
    return positions


def flash_lengths(position_ids: Tensor) -> FlashLengths:
    """Describe the documents of a window, or of a batch whose rows are laid end to end."""
    flat = position_ids.flatten()
    document_starts = torch.nonzero(flat == 0)[:, 0]
    edges = torch.cat([document_starts, torch.tensor([len(flat)])]).int()
    return _as_flash_lengths(edges, longest=int(edges.diff().max()))


def _as_flash_lengths(edges: Tensor, longest: int) -> FlashLengths:
    return {
        "cu_seq_lens_q": edges,
        "cu_seq_lens_k": edges,
        "max_length_q": longest,
        "max_length_k": longest,
    }


def stack_windows(windows: Sequence[Window]) -> Window:
    """Collate windows into a batch.

    FlashAttention's lengths cannot be stacked, so they are computed again for the whole batch.
    """
    rows = cast(Sequence[dict[str, Any]], windows)
    names = [name for name in rows[0] if name not in FlashLengths.__annotations__]
    batch = {name: default_collate([row[name] for row in rows]) for name in names}
    if "position_ids" in batch:
        batch.update(flash_lengths(batch["position_ids"]))
    return cast(Window, batch)
