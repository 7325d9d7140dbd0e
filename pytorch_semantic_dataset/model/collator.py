"""Collate rows or windows into one padded batch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import DataError, OptionError
from ..packing.windows import IGNORED, restarting_positions
from ..rows.candidates import NO_CANDIDATE

Row = Mapping[str, Any]

_SEMANTIC_FIELDS = {
    "semantic_embeddings": torch.float32,
    "semantic_positions": torch.int64,
    "description_ids": torch.int64,
    "candidate_ids": torch.int64,
}
# What fields are padded with, if not with 0.
_FILLS = {"labels": IGNORED, "shift_labels": IGNORED, "candidate_ids": NO_CANDIDATE}


class SemanticDataCollator:
    """A `collate_fn` for dense rows, store rows, packed windows and programming problems.

    It pads on the right, and builds labels as transformers expects them: unshifted, with -100 on
    padding and on a problem's prompt. It leaves out fields that a model does not take, such as
    `file_path`.

    Args:
        tokenizer: The transformers tokenizer of the rows. It supplies the padding id, and Trainer saves
            it with each checkpoint.
        pad_to_multiple_of: Rounds the batch's length up to a multiple of this.

    Example:
        >>> from transformers import AutoTokenizer
        >>> collate = psd.SemanticDataCollator(AutoTokenizer.from_pretrained("base_model"))
        >>> batch = collate([{"input_ids": [5, 6, 7]}, {"input_ids": [8, 9]}])
        >>> batch["labels"].tolist()
        [[5, 6, 7], [8, 9, -100]]
        >>> batch["attention_mask"].tolist()
        [[1, 1, 1], [1, 1, 0]]
    """

    def __init__(self, tokenizer: Any, pad_to_multiple_of: int = 1) -> None:
        self.tokenizer = tokenizer
        self.pad_to_multiple_of = pad_to_multiple_of
        # Padding is masked by position, so any id will do.
        self._pad_id = tokenizer.pad_token_id or tokenizer.eos_token_id or 0

    # Trainer's type for a collator demands a plain dict, and would refuse a TypedDict.
    def __call__(self, rows: Sequence[Row]) -> dict[str, Tensor]:
        """Collate rows of one kind.

        Args:
            rows: Dicts with `input_ids`, whose values are lists, arrays or tensors.

        Returns:
            The model's keyword arguments, as tensors whose shapes start with (batch, tokens). There are
            always `input_ids` and `labels`. Packed windows add `position_ids`, and other rows an
            `attention_mask`. Shifted windows also add `shift_labels`, which keep their last target.
            `semantic_embeddings`, `semantic_positions`, `description_ids` and `candidate_ids` come if
            the rows have them.

        Raises:
            OptionError: There are no rows.
            DataError: The rows are of different kinds or widths, a row's fields differ in length, or a
                shifted window has lost its `loss_mask`.
        """
        if not rows:
            raise OptionError("There are no rows to collate.")
        examples = [_model_inputs(row) for row in rows]
        fields = [set(example) for example in examples]
        if only_in_some := sorted(set.union(*fields) - set.intersection(*fields)):
            raise DataError(
                f"Only some rows of this batch have {', '.join(only_in_some)}. Do not mix kinds of rows."
            )
        longest = max(len(example["input_ids"]) for example in examples)
        length = longest + (-longest) % self.pad_to_multiple_of
        fills = _FILLS | {"input_ids": self._pad_id}
        batch = {}
        for name in examples[0]:
            values = [example[name] for example in examples]
            batch[name] = _pad_and_stack(name, values, length, fills.get(name, 0))
        return batch


def _model_inputs(row: Row) -> dict[str, Tensor]:
    """Return one row's part of a batch, before padding."""
    input_ids = _tensor(row["input_ids"])
    inputs = {"input_ids": input_ids} | _labels(row, input_ids)
    # A packed window gets no attention mask, because one would let its documents see each other.
    if "position_ids" in row:
        inputs["position_ids"] = _tensor(row["position_ids"])
    elif "document_boundaries" in row:
        ends_document = np.asarray(row["document_boundaries"], dtype=bool)
        inputs["position_ids"] = _tensor(restarting_positions(ends_document))
    else:
        inputs["attention_mask"] = _tensor(row.get("attention_mask", np.ones(len(input_ids))))
    for name, dtype in _SEMANTIC_FIELDS.items():
        if name in row:
            inputs[name] = _tensor(row[name], dtype)

    for name, values in inputs.items():
        if len(values) != len(input_ids):
            raise DataError(
                f"A row has {len(input_ids)} tokens but {len(values)} entries in {name}."
            )
    return inputs


def _labels(row: Row, input_ids: Tensor) -> dict[str, Tensor]:
    """Return a row's unshifted `labels`, and for a shifted window its `shift_labels` too."""
    labels = _tensor(row.get("labels", input_ids)).clone()
    is_shifted_window = "loss_mask" in row
    if is_shifted_window:
        shifted = labels.masked_fill(_tensor(row["loss_mask"], torch.float32) == 0, IGNORED)
        # `shift_labels` keeps the last target, for which unshifted labels have no room.
        return {
            "labels": torch.cat([torch.tensor([IGNORED]), shifted[:-1]]),
            "shift_labels": shifted,
        }

    matches_next_tokens = torch.equal(labels[:-1], input_ids[1:])
    if matches_next_tokens and not torch.equal(labels[:-1], input_ids[:-1]):
        raise DataError(
            "This window's labels are shifted, but its loss_mask is gone. Give Trainer "
            'remove_unused_columns=False, or pack with layout="transformers".'
        )
    prompt_length = int(row.get("source_ids_lens", 0))
    labels[:prompt_length] = IGNORED
    if "attention_mask" in row:
        labels[_tensor(row["attention_mask"]) == 0] = IGNORED
    return {"labels": labels}


def _tensor(values: Any, dtype: torch.dtype = torch.int64) -> Tensor:
    # NumPy converts nested lists many times quicker than torch does.
    tensor = values if torch.is_tensor(values) else torch.from_numpy(np.array(values))
    return tensor.to(dtype)


def _pad_and_stack(name: str, rows: list[Tensor], length: int, fill: int) -> Tensor:
    widths = {tuple(row.shape[1:]) for row in rows}
    if len(widths) > 1:
        raise DataError(f"The rows' {name} have different widths: {sorted(widths)}.")
    batch = rows[0].new_full((len(rows), length, *rows[0].shape[1:]), fill)
    for index, row in enumerate(rows):
        batch[index, : len(row)] = row
    return batch
