"""Train the models, and let each arm write the names through `psd.Completer`."""

import random
from contextlib import closing
from typing import NamedTuple

from data import WINDOW

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.completion.live import LiveAnalysis
from pytorch_semantic_dataset.embedding.devices import cpu_has_bfloat16
from pytorch_semantic_dataset.evaluation.invented import is_invented
from pytorch_semantic_dataset.model.adapters import merge_lora
from pytorch_semantic_dataset.symbols.cursor_context import CursorContext

LORA_RANK = 8
BATCH_SIZE = 2
NAME_TOKENS = 16


class Arm(NamedTuple):
    """`alignment` is what its model is trained with. None stands for the base as it is."""

    label: str
    alignment: str | None
    has_context: bool = False
    is_constrained: bool = False


TUNED = Arm("Tuned without a stream", "none")
CONSTRAINT = Arm("Constraint", "none", is_constrained=True)
STREAM_AND_CONSTRAINT = Arm("Stream and constraint", "causal", is_constrained=True)
BASE = Arm("The base", None)
# The first arm of each trial is its baseline.
TRIALS = {
    "stream": (TUNED, BASE, Arm("Shuffled stream", "shuffled"), Arm("Stream", "causal")),
    "constraint": (TUNED, CONSTRAINT, STREAM_AND_CONSTRAINT),
    "untuned": (
        BASE,
        Arm("Context as text", None, has_context=True),
        Arm("Constraint", None, is_constrained=True),
    ),
}


def train(work, base, alignment, steps):
    psd.train(
        work / "store", base, work / alignment, alignment=alignment, context_length=WINDOW,
        steps=steps, batch_size=BATCH_SIZE, lora=LORA_RANK, save_base=False,
        precision="bfloat16" if cpu_has_bfloat16() else "float32",
    )  # fmt: skip


def write_names(work, base, arms, source, places):
    """Return for each arm and place the name that is written, and whether it is invented.

    The arms have one model and one kind of prompt, so they share a completer and its cache.
    """
    alignment, context_tokens = arms[0].alignment, WINDOW // 2 if arms[0].has_context else 0
    results = {arm.label: [] for arm in arms}
    with (
        psd.Completer(
            model_of(work, base, alignment), source, dependencies=True, context_length=WINDOW,
            context_tokens=context_tokens,
        ) as completer,
        closing(LiveAnalysis("ty", completer._live.layout)) as judge,
    ):  # fmt: skip
        if alignment == "shuffled":
            shuffle_stream(completer, psd.Store(work / "store"))
        for place in places:
            text = judge.layout.read(place.path)
            prefix, suffix = place.around(text)
            for arm in arms:
                name = completer.complete(
                    place.path, prefix, NAME_TOKENS, arm.is_constrained, stop=r"\W", suffix=suffix
                )
                invented = place.is_known and is_invented(judge, place.path, text, place.span, name)
                assert not (completer._live.has_failed or judge.has_failed)
                results[arm.label].append((name, invented))
    return results


def model_of(work, base, alignment):
    if alignment != "shuffled":
        return work / alignment if alignment else base
    # A completer refuses this control, since it has no stream to give it. `shuffle_stream` makes one.
    model = psd.SemanticCodeModel.from_pretrained(work / alignment)
    model.config.provenance["alignment"] = "causal"
    merge_lora(model)
    return model


def shuffle_stream(completer, store):
    """Give each token that has a description that of a random training token instead."""
    pool, draw = [], random.Random(0)
    for row in store.table("outlooks").to_pylist():
        pool += [CursorContext(*map(row.get, CursorContext._fields))] * len(row["tokens"])
    live = completer._live
    ask = live.cursor_contexts
    live.cursor_contexts = lambda *where: [true and draw.choice(pool) for true in ask(*where)]
    # Nothing trains this model meanwhile, so its cache can be kept.
    completer._is_borrowed = False
