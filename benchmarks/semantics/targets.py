"""Do span vectors help as targets? Tune a model with none, with shuffled ones and with the true ones.

Finished parts are kept in the work folder, so a stopped run carries on.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

import torch
from arms import LORA_RANK
from data import EMBEDDER, TEST, TRAIN, WINDOW
from peft import LoraConfig
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    Trainer,
    TrainingArguments,
    set_seed,
)

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.evaluation.comparison import difference
from pytorch_semantic_dataset.evaluation.scoring import (
    MEASURES,
    Scorer,
    Tally,
    examples_of,
    scores_of,
)
from pytorch_semantic_dataset.model.adapters import merge_lora
from pytorch_semantic_dataset.options.sources import read_source_list
from pytorch_semantic_dataset.store.replay import replay_with_ids
from pytorch_semantic_dataset.store.stream_inputs import StreamInputs
from pytorch_semantic_dataset.training.controls import ShuffledInputs

NO_TARGET, SHUFFLED, TARGETS = "No target", "Shuffled targets", "Targets"
LOSSES = {"loss": "All tokens", "identifier_loss": "Tokens of names"}


def sample_of(listing, folder, base, rows, embedding_model):
    """Return a store of a seeded sample of some packages' rows, all in its train split."""
    if not folder.exists():
        psd.build(
            folder, "full", source=read_source_list(listing), analyzer="ty", tokenizer=base,
            embedding_model=embedding_model, max_length=WINDOW, max_sequences=rows, test_size=0,
        )  # fmt: skip
    return psd.Store(folder)


def windows_of(store, arm):
    """Return the training windows. Only their vectors depend on the arm."""
    inputs = StreamInputs(store)
    if arm == SHUFFLED:
        inputs = ShuffledInputs(store, "train", "span", candidates=False)
    packed = psd.PackedDataset.from_store(
        store, WINDOW, alignment="span", vectors=False, mask_boundaries=True
    )
    windows = list(packed)
    for window in windows:
        ids = window.pop("description_ids").numpy()
        if arm != NO_TARGET:
            window |= inputs.of(window["input_ids"].numpy(), ids)
    return windows


def tuned(work, base, store, arm, seed):
    """Return a model after one epoch, with the rate and the adapters of `train --lora`."""
    set_seed(seed)
    language_model = AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
    language_model.add_adapter(
        LoraConfig(r=LORA_RANK, lora_alpha=2 * LORA_RANK, target_modules="all-linear")
    )
    model = psd.SemanticCodeModel(language_model, provenance=psd.provenance(store))
    arguments = TrainingArguments(
        work, num_train_epochs=1, per_device_train_batch_size=1, learning_rate=1e-3,
        warmup_steps=0.05, seed=seed, logging_steps=0.1, save_strategy="no", report_to="none",
        dataloader_pin_memory=torch.cuda.is_available(), disable_tqdm=True,
    )  # fmt: skip
    collator = psd.SemanticDataCollator(AutoTokenizer.from_pretrained(base))
    Trainer(model, arguments, collator, windows_of(store, arm)).train()
    merge_lora(model)
    return model.eval()


@torch.inference_mode()
def tallies_of(model, base, store):
    """Return a tally for each file of the store. The model is given nothing but tokens."""
    scorer, tallies = Scorer(AutoTokenizer.from_pretrained(base)), []
    for file, ids in replay_with_ids(store, "train", "span"):
        tallies.append(Tally())
        for example in examples_of(file, ids, WINDOW):
            tokens = torch.tensor(example.tokens.ids, dtype=torch.int64, device=model.device)
            scorer.add(tallies[-1], file, example, model(tokens[None]).logits[0])
    return tallies


def report(tallies):
    """Print each arm's losses, and then the differences with their intervals."""
    scores = {arm: scores_of(own, MEASURES) for arm, own in tallies.items()}
    titles = (f"{title} ({scores[TARGETS][MEASURES[one]]:,})" for one, title in LOSSES.items())
    print(f"{sum(bool(tally.counts) for tally in tallies[TARGETS])} files")
    print("| Arm |", " | ".join(titles), "|")
    for arm, own in scores.items():
        print(f"| {arm} |", " | ".join(f"{own[one]:.4f}" for one in LOSSES), "|")
    for arm, other in ((TARGETS, NO_TARGET), (SHUFFLED, NO_TARGET), (TARGETS, SHUFFLED)):
        gaps = (difference(tallies[arm], tallies[other], one) for one in LOSSES)
        cells = ("{mean:+.4f} ({low:+.4f} to {high:+.4f})".format(**gap) for gap in gaps)
        print(f"| {arm} minus {other.lower()} |", " | ".join(cells), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--base", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--train-rows", type=int, default=300)
    parser.add_argument("--test-rows", type=int, default=150)
    parser.add_argument("--seed", type=int, default=42)
    arguments = parser.parse_args()
    work, base, seed = arguments.work, arguments.base, arguments.seed

    train = sample_of(TRAIN, work / "train-store", base, arguments.train_rows, EMBEDDER)
    tallies = {}
    for arm in (NO_TARGET, SHUFFLED, TARGETS):
        file = work / f"{arm}, seed {seed}.json"
        if not file.exists():
            model = tuned(work, base, train, arm, seed)
            test = sample_of(TEST, work / "test-store", base, arguments.test_rows, None)
            file.write_text(json.dumps([vars(tally) for tally in tallies_of(model, base, test)]))
        kept = json.loads(file.read_text())
        tallies[arm] = [Tally(Counter(one["sums"]), Counter(one["counts"])) for one in kept]
    report(tallies)


if __name__ == "__main__":
    main()
