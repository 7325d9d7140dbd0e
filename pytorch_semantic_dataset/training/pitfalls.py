"""Warn of, or refuse, set-ups under which a `SemanticCodeModel` runs without an error, but learns badly."""

from typing import Any

import torch
from torch import Tensor, nn

from ..errors import DataError, ModelError
from ..progress import logger
from ..provenance import Provenance
from .adapters import describe_adapters
from .documents import why_documents_mix
from .fusion import SemanticFusion
from .leak import SpanDetector

_SPAN_LEAKS = (
    "The span alignment leaks: a name's first token carries the whole name, so next-token loss "
    'looks better than it is. Train on alignment="causal".'
)


class Pitfalls:
    """The warnings of one model. Each is given at most once, however many batches call for it."""

    def __init__(self, base: Any) -> None:
        self._given: set[str] = set()
        self._span_detector = SpanDetector()
        self._why_documents_mix = why_documents_mix(base)

    def check_alignment(self, alignment: str) -> None:
        """Warn if the model is told that its data has the span alignment."""
        if alignment == "span":
            self._warn_once(_SPAN_LEAKS)

    def check_descriptions(self, trained_on: Provenance, given: Provenance) -> None:
        """Warn if the model is given descriptions of another version than it was trained on."""
        if trained_on["description_version"] != given["description_version"]:
            self._warn_once(
                f"The model was trained on description_version {trained_on['description_version']}, "
                f"but is given {given['description_version']}, which describes the same code in "
                "other words. It still runs, but may do worse. To avoid that, train and run it on "
                "data from one release."
            )

    def check_batch_for_span(self, input_ids: Tensor, vectors: Tensor) -> None:
        """Warn if the batches so far look like the span alignment, whatever the model was told."""
        if _SPAN_LEAKS not in self._given and self._span_detector.finds_span(input_ids, vectors):
            self._given.add(_SPAN_LEAKS)
            logger.warning("These rows look like they have the span alignment. %s", _SPAN_LEAKS)

    def check_frozen_base(self, base: Any) -> None:
        """Warn if `freeze_base` has frozen adapters, which were surely added to be trained."""
        if describe_adapters(base):
            self._warn_once("freeze_base freezes the adapters too. Leave it out to train them.")

    def check_fusion_can_learn(self, fusion: SemanticFusion, *, is_inside_peft: bool) -> None:
        """Warn if the fusion was frozen before it had learnt anything. Refuse if PEFT has done that."""
        # DataParallel's replicas have no leaves for weights, and are not frozen for that.
        weight = fusion.from_own.weight
        if not isinstance(weight, nn.Parameter) or weight.requires_grad or weight.any():
            return
        if is_inside_peft:
            raise ModelError(
                "PEFT has frozen the untrained fusion, and would not save it. Give its config "
                'modules_to_save=["fusion"], or add the adapter with model.add_adapter(config).'
            )
        self._warn_once("The fusion is frozen and untrained, so the semantic stream has no effect.")

    def check_candidates(self, *, has_pointer: bool, has_candidates: bool) -> None:
        """Warn if a pointer is given no candidates, and refuse candidates where there is no pointer."""
        if has_candidates and not has_pointer:
            raise DataError(
                "The batch has candidate_ids, but the model has no pointer. Make the model with "
                "provenance=psd.provenance(windows), or the windows without candidates."
            )
        if has_pointer and not has_candidates:
            self._warn_once(
                "The batch has no candidate_ids, so the model's pointer has no effect. Use the "
                "windows of PackedDataset.from_store(store, candidates=True)."
            )

    def check_packed_batch(self, *, wants_cache: bool) -> None:
        """Warn of what cannot be done for a batch that has several documents in a row."""
        if wants_cache:
            self._warn_once(
                "use_cache is ignored for packed rows, whose documents would see each other. "
                "To get a cache, give one document a row."
            )
        if self._why_documents_mix:
            self._warn_once(
                f"This base {self._why_documents_mix}, so packed documents may see each other. To "
                'keep them apart, train on store.dataset(alignment="causal"), which is not packed.'
            )

    def check_trainers_own_loss(self, *, has_aux_loss: bool) -> None:
        """Warn of what goes wrong when Trainer has kept the labels, to compute the loss itself."""
        if has_aux_loss:
            self._warn_once(
                "Trainer computes the loss itself, and so leaves out the experts' auxiliary loss. "
                "Turn label smoothing off, or add outputs.aux_loss in your compute_loss_func."
            )
        if torch.compiler.is_compiling():
            self._warn_once(
                "If label smoothing is on, turn it or torch_compile off. Trainer does not shift the "
                "labels for a compiled model, which then learns to copy its input."
            )

    def _warn_once(self, message: str) -> None:
        if message not in self._given:
            self._given.add(message)
            logger.warning("%s", message)
