"""Fine-tune a SemanticCodeModel on a store."""

import json
import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import torch
from transformers import Trainer, TrainingArguments, set_seed

from ..digests import value_digest
from ..embedding.encoder import choose_device, has_bfloat16
from ..errors import DataError, OptionError
from ..options import check_integer
from ..store.reader import Store, as_store
from .collator import SemanticDataCollator
from .model import SemanticCodeModel
from .packing.dataset import PackedDataset
from .vocabulary import check_embedding_count, shared_tokenizer

_RUN = "semantic_run.json"
_SAVES = 10


def train(
    store: Store | str | os.PathLike[str],
    base_model: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    alignment: str = "causal",
    context_length: int = 512,
    steps: int | None = None,
    batch_size: int = 4,
    learning_rate: float | None = None,
    freeze_base: bool = False,
    seed: int = 42,
) -> SemanticCodeModel:
    """Train for `steps`, or for one epoch. Run again with the same settings, it carries on."""
    store, base_model, folder = as_store(store), os.fspath(base_model), Path(output).expanduser()
    check_integer("batch_size", batch_size, 1)
    check_integer("steps", 1 if steps is None else steps, 1)
    if learning_rate is None:
        learning_rate = 1e-3 if freeze_base else 1e-4
    if not learning_rate > 0:
        raise OptionError(f"learning_rate must be above 0, not {learning_rate}.")
    stream = PackedDataset.from_store(
        store, context_length, "train", alignment, seed=seed, shuffle=True, mask_boundaries=True
    )
    if not len(stream):
        raise DataError(
            f"The train split has no window of {context_length} tokens. Lower context_length."
        )
    tokenizer = shared_tokenizer(store, base_model)
    set_seed(seed)
    model = SemanticCodeModel(base_model, provenance=stream.provenance, freeze_base=freeze_base)
    check_embedding_count(store, tokenizer, base_model, model.get_input_embeddings().num_embeddings)
    if context_length > (limit := model.max_positions or context_length):
        raise OptionError(
            f"context_length is {context_length}, but {base_model} takes at most {limit}."
        )
    _claim(folder, {
        "data": value_digest(store.manifest.files), "base_model": base_model, "alignment": alignment,
        "context_length": context_length, "steps": steps, "batch_size": batch_size,
        "learning_rate": learning_rate, "freeze_base": freeze_base, "seed": seed,
    })  # fmt: skip
    arguments = TrainingArguments(
        str(folder),
        max_steps=steps or -1,
        num_train_epochs=1,
        per_device_train_batch_size=batch_size,
        learning_rate=learning_rate,
        warmup_steps=0.05,
        save_steps=1 / _SAVES,
        save_total_limit=2,
        logging_steps=1 / _SAVES,
        train_sampling_strategy="sequential",  # the stream is shuffled, in an order that is quick to read
        bf16=has_bfloat16(choose_device(None)),
        dataloader_pin_memory=torch.cuda.is_available(),
        seed=seed,
        report_to="none",
    )
    collator = SemanticDataCollator(tokenizer)
    trainer = Trainer(model, arguments, collator, stream.map_style(), processing_class=tokenizer)
    with redirect_stdout(sys.stderr):  # Trainer prints its progress
        trainer.train(resume_from_checkpoint=_latest_checkpoint(folder))
    trainer.save_model()
    return model


def _claim(folder: Path, run: dict[str, Any]) -> None:
    """Make sure that the folder is empty, or holds an earlier start of this very run."""
    if (folder / _RUN).exists():
        earlier = json.loads((folder / _RUN).read_text())
        if changed := [name for name in run if earlier.get(name) != run[name]]:
            raise OptionError(
                f"{folder} holds a run with another {', '.join(changed)}. Name a new output."
            )
    elif folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise OptionError(f"{folder} is not empty, so it is left alone. Name a new output.")
    else:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _RUN).write_text(json.dumps(run, indent=1))


def _latest_checkpoint(folder: Path) -> str | None:
    # The trainer's state is written last, so a checkpoint without it was cut short.
    whole = [path.parent for path in folder.glob("checkpoint-*/trainer_state.json")]
    return max(map(str, whole), key=lambda name: int(name.rpartition("-")[2]), default=None)
