"""Refuse set-ups under which a `SemanticCodeModel` would run without an error, but learn wrongly.

A set-up that gives right results, though perhaps not the ones that were meant, gets a notice.
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import DataError, ModelError
from ..options.provenance import Provenance
from ..progress import announce, logger
from .config import SemanticCodeConfig
from .fusion import SemanticFusion

_IF_CAUSAL = 'If the rows hold the causal stream, make or open the model with alignment="causal".'


class Pitfalls:
    """The checks of one model. Each notice is given at most once, however many batches call for it."""

    def __init__(self) -> None:
        self._given: set[str] = set()

    def check_descriptions(self, trained_on: Mapping[str, Any], given: Provenance) -> None:
        """Warn if the model is given descriptions of another version than it was trained on."""
        if trained_on["description_version"] != given["description_version"]:
            self._say_once(
                f"The model was trained on description_version {trained_on['description_version']}, "
                f"but is given {given['description_version']}, which describes the same code in "
                "other words. It still runs, but may do worse. To avoid that, train and run it on "
                "data from one release."
            )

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
        self._say_once("The fusion is frozen and untrained, so the semantic stream has no effect.")

    def check_next_token_training(
        self, config: SemanticCodeConfig, base: nn.Module, logits: Tensor
    ) -> None:
        """Refuse to train on vectors that may give the labels away, or on targets that teach nothing."""
        if config.has_causal_stream:
            return
        if not config.has_predictor:
            raise ModelError(
                "This checkpoint reads its vectors, and span vectors give the next token away. To "
                f"train its base on them as targets, wrap its language_model anew. {_IF_CAUSAL}"
            )
        if torch.is_grad_enabled() and _is_frozen(base, logits):
            raise ModelError(
                "These vectors are only targets, so with a frozen base the model's predictions could "
                f"not change. Leave freeze_base out, or add an adapter. {_IF_CAUSAL}"
            )
        if config.stream is None:
            self._say_once(
                "The model was not told which stream its rows hold, so it learns to predict their "
                f"vectors and does not read them. {_IF_CAUSAL}",
                announce,
            )

    def check_own_loss(self, config: SemanticCodeConfig, logits: Tensor) -> None:
        """Warn if logits that have read span vectors are given a loss, which may be a next-token loss."""
        if config.has_causal_stream or not logits.requires_grad:
            return
        message = (
            "The batch had no labels, so these logits have read vectors that may give the next token "
            "away. If your loss is on the next token, pass labels too."
        )
        logits.register_hook(lambda _: self._say_once(message))

    def check_candidates(
        self, *, has_pointer: bool, has_candidates: bool, is_inference: bool
    ) -> None:
        """Refuse candidates without a pointer, and a pointer without them, except to write with."""
        if has_candidates and not has_pointer:
            raise DataError(
                "The batch has candidate_ids, but the model has no pointer. Make the model with "
                "provenance=psd.provenance(windows), or the windows without candidates."
            )
        if has_pointer and not has_candidates:
            message = (
                "The batch has no candidate_ids, so the model's pointer has no effect. Use the "
                "windows of PackedDataset.from_store(store, candidates=True)."
            )
            if not is_inference:
                raise DataError(message)
            self._say_once(message)

    def check_packed_batch(self, *, wants_cache: bool) -> None:
        """Warn that a batch with several documents in a row gets no cache."""
        if wants_cache:
            self._say_once(
                "use_cache is ignored for packed rows, whose documents would see each other. "
                "To get a cache, give one document a row."
            )

    def _say_once(self, message: str, say: Callable[[str], None] = logger.warning) -> None:
        if message not in self._given:
            self._given.add(message)
            say(message)


def _is_frozen(base: nn.Module, logits: Tensor) -> bool:
    # The logits alone do not tell: activation checkpointing gives them a gradient in any case.
    learns = [parameter.requires_grad for parameter in base.parameters()]
    # DataParallel's replicas list no parameters.
    return not any(learns) if learns else not logits.requires_grad
