"""Any causal language model, with the semantic stream fused in before its output layer."""

import os
from collections.abc import Mapping
from inspect import signature
from threading import get_ident
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedConfig, PreTrainedModel
from transformers.modeling_outputs import CausalLMOutputWithPast

from ..errors import DataError, ModelError
from ..hub import loading
from ..origin import provenance as provenance_of
from ..progress import logger
from ..store.vectors import VectorTable
from .fusion import SemanticFusion
from .packing.windows import IGNORED

CHECKPOINT_VERSION = 1


class SemanticCodeConfig(PreTrainedConfig):
    model_type = "semantic-code"

    format_version: int = CHECKPOINT_VERSION
    base: dict[str, Any] | None = (
        None  # the whole config, so a checkpoint needs nothing from the Hub
    )
    semantic_dim: int = 1024
    fusion_heads: int = 4
    fusion_head_dim: int = 32
    freeze_base: bool = False
    provenance: dict[str, Any] | None = None
    keys_to_ignore_at_inference = ["cache"]  # noqa: RUF012


class SemanticCodeModel(PreTrainedModel):
    """Untrained, it gives exactly the logits of its base."""

    config_class = SemanticCodeConfig
    base_model_prefix = "language_model"
    supports_gradient_checkpointing = True
    accepts_loss_kwargs = True

    def __init__(
        self,
        base_model_name: str | os.PathLike[str] | PreTrainedModel | SemanticCodeConfig,
        semantic_dim: int | None = None,
        *,
        provenance: Mapping[str, Any] | None = None,
        freeze_base: bool = False,
    ) -> None:
        """`semantic_dim` is that of the provenance if it is left out, else 1024."""
        if isinstance(
            base_model_name, SemanticCodeConfig
        ):  # from_pretrained, which brings the weights
            config, base = base_model_name, _empty_base(base_model_name)
        else:
            base = _load_base(base_model_name)
            config = SemanticCodeConfig(
                base=base.config.to_dict(),
                semantic_dim=semantic_dim or (provenance or {}).get("embedding_dim") or 1024,
                freeze_base=freeze_base,
                provenance=dict(provenance) if provenance else None,
            )
        super().__init__(config)
        self.language_model = base
        hidden_size = base.get_output_embeddings().weight.shape[1]
        self.fusion = SemanticFusion(
            hidden_size, config.semantic_dim, config.fusion_heads, config.fusion_head_dim
        )
        self.fusion.to(base.device)
        self.register_buffer("vector_table", None, persistent=False)
        self.post_init()  # type: ignore[no-untyped-call]
        self.language_model.requires_grad_(not config.freeze_base)
        self.train(base.training)
        if "position_ids" not in signature(base.forward).parameters:
            logger.warning(
                "This base takes no position_ids, so packed documents will see each other."
            )
        if config.provenance:
            self._check_width(config.provenance["embedding_dim"] or config.semantic_dim)
            if config.provenance["alignment"] == "span":
                logger.warning(
                    "The span alignment leaks: a name's first token carries the whole name, so "
                    'next-token loss looks better than it is. Train on alignment="causal".'
                )

    def init_weights(self) -> None:
        """The base is loaded and the fusion sets itself up, so only the ties are left to make."""
        self.tie_weights(recompute_mapping=False)

    def train(self, mode: bool = True) -> "SemanticCodeModel":
        super().train(mode)
        if self.config.freeze_base:  # loading a checkpoint turns gradients on again
            self.language_model.requires_grad_(False).eval()
        return self

    @property
    def max_positions(self) -> int | None:
        return getattr(self.language_model.config, "max_position_embeddings", None)

    def get_input_embeddings(self) -> Any:
        return self.language_model.get_input_embeddings()

    def get_output_embeddings(self) -> Any:
        return self.language_model.get_output_embeddings()

    def use_vectors(self, vectors: VectorTable) -> None:
        """Keep a store's vectors on the model's device, so that batches can carry `description_ids`."""
        self._check_width(vectors.width)
        blocks = [torch.tensor(block) for block in vectors.blocks()]
        self.vector_table = torch.cat([torch.zeros_like(blocks[0][:1]), *blocks]).to(self.device)

    def check(self, data: Any) -> None:
        """Raise an error unless this data was made like the data that the model was trained on."""
        own, other = self.config.provenance, provenance_of(data)
        if own is not None:
            sides = {
                "tokenizer": "{tokenizer} at {tokenizer_revision}",
                "embedding model": "{embedding_model} at {embedding_revision}",
                "description fields": "{description_fields}",
                "alignment": "{alignment}",
            }
            keys = ("tokenizer_revision", "embedding_revision", "description_fields", "alignment")
            for key, (what, side) in zip(keys, sides.items(), strict=True):
                if own[key] != other[key]:  # type: ignore[literal-required]
                    raise DataError(
                        f"The model was trained with the {what} {side.format(**own)}, but this data has "
                        f"{side.format(**other)}. Build or embed the data with the model's."
                    )
        self._check_width(other["embedding_dim"] or self.config.semantic_dim)

    def forward(
        self,
        input_ids: Tensor,
        semantic_embeddings: Tensor | None = None,
        semantic_positions: Tensor | None = None,
        attention_mask: Tensor | None = None,
        position_ids: Tensor | None = None,
        labels: Tensor | None = None,
        description_ids: Tensor | None = None,
        # Trainer drops the fields that are not named here, before the collator can see them.
        loss_mask: Tensor | None = None,
        document_boundaries: Tensor | None = None,
        source_ids_lens: Tensor | None = None,
        num_items_in_batch: Tensor | int | None = None,
        **base_arguments: Any,
    ) -> CausalLMOutputWithPast:
        """With a `cache`, the semantic stream covers the cached tokens too."""
        if any(field is not None for field in (loss_mask, document_boundaries, source_ids_lens)):
            raise DataError("This batch has not been collated. Use SemanticDataCollator.")
        # Not a named argument, or Trainer would take only batches that have it as labelled.
        shift_labels = base_arguments.pop("shift_labels", None)
        vectors = self._vectors(semantic_embeddings, description_ids)
        documents = None
        if (
            position_ids is not None
            and (position_ids[:, 1:] == 0).any()
            and _is_right_padded(attention_mask)
        ):
            documents = (position_ids == 0).cumsum(dim=1).expand_as(input_ids)
            attention_mask = None  # with a mask or a cache, the base would not keep documents apart
        base_arguments.setdefault("use_cache", False)
        caller = get_ident()

        def fuse(_: Any, inputs: tuple[Tensor, ...]) -> Tensor | None:
            if (
                vectors is None or get_ident() != caller
            ):  # DataParallel's replicas share their hooks
                return None
            has_vector = (
                vectors.any(dim=-1) if semantic_positions is None else semantic_positions > 0
            )
            if attention_mask is not None:
                has_vector = has_vector & (attention_mask > 0)
            own_documents = torch.zeros_like(has_vector) if documents is None else documents
            fused: Tensor = self.fusion(inputs[0], vectors, has_vector, own_documents)
            return fused

        # A hook keeps whatever the base does around its output layer, such as capping the logits.
        with self.get_output_embeddings().register_forward_pre_hook(fuse):
            output = self.language_model(
                input_ids=input_ids,
                attention_mask=attention_mask,
                position_ids=position_ids,
                **base_arguments,
            )
        if shift_labels is None and labels is not None:
            shift_labels = F.pad(labels[:, 1:], (0, 1), value=IGNORED)
        loss: Any = (
            None if shift_labels is None else _loss(output.logits, shift_labels, num_items_in_batch)
        )
        return CausalLMOutputWithPast(loss=loss, logits=output.logits, cache=output.get("cache"))

    def _vectors(self, embeddings: Tensor | None, description_ids: Tensor | None) -> Tensor | None:
        if embeddings is not None:
            self._check_width(embeddings.shape[-1])
            return embeddings
        if description_ids is None:
            return None
        if self.vector_table is None:
            raise DataError(
                "The batch has description_ids. Call model.use_vectors(store.vectors) first."
            )
        return F.embedding(description_ids, self.vector_table)

    def _check_width(self, width: int) -> None:
        if width != self.config.semantic_dim:
            raise DataError(
                f"The data's vectors are {width} wide, but the model's semantic_dim is "
                f"{self.config.semantic_dim}."
            )


def _load_base(base: str | os.PathLike[str] | PreTrainedModel) -> Any:
    if isinstance(base, PreTrainedModel):
        return base
    with loading("base model", os.fspath(base), "choose another causal language model"):
        # Checkpoints are often bfloat16, in which small updates are lost.
        return AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)


def _empty_base(config: SemanticCodeConfig) -> Any:
    if config.format_version > CHECKPOINT_VERSION:
        raise ModelError(
            f"The checkpoint has format version {config.format_version}, and this release reads up to "
            f"{CHECKPOINT_VERSION}. Upgrade pytorch-semantic-dataset."
        )
    if config.base is None:
        raise ModelError("This is not a SemanticCodeModel checkpoint. Give the output of training.")
    return AutoModelForCausalLM.from_config(AutoConfig.for_model(**config.base))


def _is_right_padded(attention_mask: Tensor | None) -> bool:
    return attention_mask is None or bool((attention_mask[:, 1:] <= attention_mask[:, :-1]).all())


def _loss(logits: Tensor, targets: Tensor, count: Tensor | int | None) -> Tensor:
    total = F.cross_entropy(logits.flatten(0, 1).float(), targets.flatten(), reduction="sum")
    # Under gradient accumulation, `count` covers all the batches of the step.
    count = (targets != IGNORED).sum() if count is None else count
    return total / torch.as_tensor(count, device=total.device).clamp(min=1)
