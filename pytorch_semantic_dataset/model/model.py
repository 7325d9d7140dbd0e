"""Any causal language model, with the semantic stream fused in before its output layer."""

import os
from collections.abc import Mapping
from dataclasses import replace
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import AutoModelForCausalLM, GenerationMixin, PreTrainedModel
from wrapt import register_post_import_hook

from ..errors import DataError, ModelError
from ..options.provenance import provenance
from ..packing.windows import IGNORED
from ..store.vectors import VectorTable
from .config import SemanticCodeConfig, check_consistent, check_data, check_width, new_config
from .documents import mixes_documents, packed_documents, run_unpacked, separating_arguments
from .fusion import SemanticFusion, zero_from
from .hooks import BatchStream, FusionHooks, check_lengths, following_generation
from .loss import SemanticOutput, added_losses, next_token_loss, vector_loss, weighted_aux_loss
from .pitfalls import Pitfalls
from .wrapper import BaseWrapper, empty_base, load_base


class SemanticCodeModel(BaseWrapper, GenerationMixin):
    """A causal language model that also reads, or learns to predict, a vector for each token.

    Causal vectors are read. Span vectors give the next token away, so beside next-token labels they are
    targets and never reach the logits. So are vectors whose stream is not known.

    To read the vectors, a small fusion module adds a correction just before the base model's output
    layer. If the data has candidates, a pointer then raises the logits of the names
    that the analyzer offers. Both start at zero, so an untrained model gives exactly the logits of its
    base. The model works with `Trainer` and PEFT, and `AutoModelForCausalLM` opens its checkpoints.

    Args:
        base_model_name: A transformers causal language model: a Hub name, a folder, or the model
            itself. Its PEFT adapters and frozen layers are kept.
        semantic_dim: The width of the vectors. By default it is the provenance's, or else 1024.
        provenance: How the training data was made, from `psd.provenance(data)`. It is saved with the
            model, so that `check` can refuse other data. `psd.Completer` needs it. The model gets a
            pointer if this says that the data has candidates. Without one, it takes that of the data
            that a `Trainer` trains it on.
        alignment: "causal" or "span", for rows that no longer say which stream they hold.
        freeze_base: Whether to train only the fusion.
        save_base: If false, checkpoints leave out the base's unchanged weights, and take them from
            `base_source` when they are opened.
        attn_implementation: The base's kind of attention, such as "eager" or "flash_attention_2".

    Attributes:
        language_model: The base model.
        fusion: The module that adds the correction.
        base_source: The Hub name or folder that the base came from.

    Raises:
        ModelError: The base cannot be loaded, or has an adapter that cannot work here.
        DataError: `semantic_dim` or `alignment` is not what `provenance` gives.
        OptionError: `alignment` names no stream.

    Example:
        >>> dataset = psd.PackedDataset.from_store("store", context_length=16)
        >>> model = psd.SemanticCodeModel("base_model", provenance=psd.provenance(dataset))
        >>> batch = next(iter(dataset.loader(batch_size=2)))
        >>> logits = model(batch["input_ids"], batch["semantic_embeddings"]).logits
        >>> logits.shape
        torch.Size([2, 16, 49152])
        >>> logits.equal(model.language_model(batch["input_ids"]).logits)
        True
        >>> psd.SemanticCodeModel.from_pretrained("model").config.provenance["alignment"]
        'causal'
    """

    accepts_loss_kwargs = True

    def __init__(
        self,
        base_model_name: str | os.PathLike[str] | PreTrainedModel | SemanticCodeConfig,
        semantic_dim: int | None = None,
        *,
        provenance: Mapping[str, Any] | None = None,
        alignment: str | None = None,
        freeze_base: bool = False,
        save_base: bool = True,
        attn_implementation: str | None = None,
    ) -> None:
        # `from_pretrained` passes a config, and fills in the weights afterwards.
        if isinstance(base_model_name, SemanticCodeConfig):
            config = base_model_name
            base = empty_base(config)
        else:
            base = load_base(base_model_name)
            if isinstance(base, SemanticCodeModel):
                raise ModelError(
                    "This base is a SemanticCodeModel already. Open it with from_pretrained, or wrap "
                    "its language_model."
                )
            config = new_config(semantic_dim, provenance, alignment, freeze_base=freeze_base)
        check_consistent(config)
        super().__init__(config, base, save_base=save_base, attn_implementation=attn_implementation)

        hidden_size = base.get_output_embeddings().weight.shape[1]
        self.fusion = SemanticFusion(
            hidden_size,
            config.semantic_dim,
            config.fusion_heads,
            config.fusion_head_dim,
            config.pointer_size,
            config.has_predictor,
        )
        self.fusion.to(base.device)
        self.register_buffer("vector_table", None, persistent=False)
        self.post_init()  # type: ignore[no-untyped-call]
        # This tells Trainer that a row's first label is no target, when it counts the targets.
        self.loss_type = "ForCausalLM"
        self._pitfalls = Pitfalls()
        self._base_mixes_documents = mixes_documents(base)
        self.train(base.training)

    def use_vectors(self, vectors: VectorTable) -> None:
        """Copy a store's vectors to the model's device, so that batches can carry `description_ids`.

        The copy is not saved with the model.

        Args:
            vectors: The `vectors` of the store that the batches come from.

        Raises:
            DataError: The vectors are not `semantic_dim` wide.
        """
        check_width(self.config, vectors.width)
        blocks = [torch.tensor(block) for block in vectors.blocks()]
        # Id 0 stands for no description.
        zero_row = torch.zeros_like(blocks[0][:1])
        self.vector_table = torch.cat([zero_row, *blocks]).to(self.device)

    def check(self, data: Any) -> None:
        """Raise an error unless this data was made like the data that the model was trained on.

        Data of another `description_version` is accepted, with one warning for each model.

        Args:
            data: Anything that `psd.provenance` takes, such as a store or a packed dataset.

        Raises:
            DataError: The tokenizer, embedding model, description fields, alignment or width differs.
                A model without a provenance checks only the width.
            OptionError: The data does not say how it was made.
        """
        check_data(self.config, data)
        if self.config.provenance:
            self._pitfalls.check_descriptions(self.config.provenance, provenance(data))

    def forward(
        self,
        input_ids: Tensor | None = None,
        semantic_embeddings: Tensor | None = None,
        semantic_positions: Tensor | None = None,
        attention_mask: Tensor | None = None,
        position_ids: Tensor | None = None,
        labels: Tensor | None = None,
        description_ids: Tensor | None = None,
        loss_mask: Tensor | None = None,
        document_boundaries: Tensor | None = None,
        source_ids_lens: Tensor | None = None,
        num_items_in_batch: Tensor | int | None = None,
        candidate_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        **base_arguments: Any,
    ) -> Any:
        """Compute the logits of a batch, and its next-token loss if it has labels.

        Args:
            input_ids: The tokens, as (batch, tokens).
            semantic_embeddings: The vectors, as (batch, tokens, semantic_dim). With a `cache`, they
                cover the cached tokens too. Without vectors, the base runs alone.
            semantic_positions: 1 where a token has a vector. By default, where it is not all zeros.
            attention_mask: 0 on padding.
            position_ids: Where they restart at 0, a new document begins, which sees no earlier one.
            labels: The unshifted next tokens, with -100 where there is none. With them, only causal
                vectors are read.
            description_ids: Ids to look up in place of `semantic_embeddings`, after `use_vectors`.
            loss_mask: Must be None. It is for the collator, and is named here only because Trainer
                drops every field that `forward` does not name.
            document_boundaries: Must be None, like `loss_mask`.
            source_ids_lens: Must be None, like `loss_mask`.
            num_items_in_batch: What to divide the summed loss by, under gradient accumulation.
            candidate_ids: The tokens for the pointer, as (batch, tokens, candidates), padded with -1.
            inputs_embeds: The tokens' embeddings, in place of `input_ids`.
            **base_arguments: Passed on to the base, such as `use_cache`, `cache` and
                `output_hidden_states`. The exception is `shift_labels`: targets that are shifted
                already, which are used in place of `labels`.

        Returns:
            The `loss` and `logits`, with the `cache`, `hidden_states`, `attentions` and `aux_loss` that
            the base gives. The last of the hidden states has the fusion's correction in it. In
            training on vectors that are targets, `vector_loss` is their part of the `loss`.

        Raises:
            DataError: The batch was not collated, its vectors have the wrong shape or cannot be looked
                up, it lacks the pointer's candidates, or its packed documents come with a cache or
                with padding on the left.
            ModelError: PEFT has frozen the fusion before it was trained, the vectors are targets
                and the base is frozen, or a checkpoint that reads span vectors is trained on labels.
        """
        if any(field is not None for field in (loss_mask, document_boundaries, source_ids_lens)):
            raise DataError("This batch has not been collated. Use SemanticDataCollator.")
        # If this were a named argument, Trainer would take only batches that have it for labelled.
        targets = base_arguments.pop("shift_labels", None)
        if targets is None and labels is not None:
            targets = F.pad(labels[:, 1:], (0, 1), value=IGNORED)

        tokens = input_ids if inputs_embeds is None else inputs_embeds[..., 0]
        if tokens is None:
            raise DataError("The batch has neither input_ids nor inputs_embeds.")
        wants_tuple = base_arguments.pop("return_dict", None) is False
        base_arguments = {"use_cache": False, "attention_mask": attention_mask} | base_arguments
        base_arguments |= {"input_ids": input_ids, "position_ids": position_ids}
        if inputs_embeds is not None:
            base_arguments["inputs_embeds"] = inputs_embeds
        documents = packed_documents(position_ids, attention_mask)
        if documents is not None:
            documents, attention_mask = documents.expand_as(tokens), None
        # Under label smoothing or a `compute_loss_func`, Trainer keeps the labels and gives their count.
        has_labels = targets is not None or num_items_in_batch is not None
        are_targets = has_labels and self.config.predicts_vectors

        is_inference = not (has_labels or self.training)
        vectors = self._vectors(
            semantic_embeddings, description_ids, candidate_ids, is_inference=is_inference
        )
        if vectors is not None:
            check_lengths(vectors, tokens, base_arguments.get("cache"), is_training=self.training)
            if self.training:
                is_inside_peft = hasattr(self, "peft_config")
                self._pitfalls.check_fusion_can_learn(self.fusion, is_inside_peft=is_inside_peft)

        stream = BatchStream.of(
            vectors, semantic_positions, attention_mask, documents, candidate_ids
        )
        hooks = FusionHooks(self.fusion, None if are_targets else stream)
        with hooks.on(self.get_output_embeddings()):
            output = self._run_base(base_arguments, documents)

        result = SemanticOutput(
            logits=output.logits,
            cache=output.get("cache"),
            hidden_states=hooks.with_correction(output.get("hidden_states")),
            attentions=output.get("attentions"),
            aux_loss=output.get("aux_loss"),
            weighted_aux_loss=weighted_aux_loss(self.language_model, output.get("aux_loss")),
        )
        if stream and not has_labels:
            self._pitfalls.check_own_loss(self.config, output.logits)
        # Outside training the loss is the next-token loss alone, and so compares with any model's.
        if stream and has_labels and self.training:
            self._pitfalls.check_next_token_training(
                self.config, self.language_model, output.logits
            )
            if are_targets:
                assert self.fusion.predictor and hooks.hidden is not None
                result["vector_loss"] = zero_from(self.fusion) + vector_loss(
                    self.fusion.predictor, hooks.hidden, stream, targets, num_items_in_batch
                )
        if targets is not None:
            loss: Any = next_token_loss(output.logits, targets, num_items_in_batch)
            result = replace(result, loss=loss + added_losses(result, targets, num_items_in_batch))
        return result.to_tuple() if wants_tuple else result

    def generate(
        self,
        *positional: Any,
        semantic_embeddings: Tensor | None = None,
        semantic_positions: Tensor | None = None,
        description_ids: Tensor | None = None,
        candidate_ids: Tensor | None = None,
        **arguments: Any,
    ) -> Any:
        """Generate as any transformers model does, with the stream of the prompt if that is given.

        The new tokens get no vectors, because each would need a new analysis. `psd.Completer` makes it.

        Args:
            *positional: Those of transformers, such as the prompts' ids.
            semantic_embeddings: The prompts' vectors, as for `forward`. Without any, the base runs alone.
            semantic_positions: As for `forward`.
            description_ids: As for `forward`.
            candidate_ids: As for `forward`.
            **arguments: Those of transformers, such as `do_sample`, `num_beams` and `logits_processor`.

        Returns:
            What the base's `generate` returns.

        Raises:
            DataError: The vectors have the wrong width, or are not as many as the prompts' tokens.

        Example:
            >>> import torch
            >>> model = psd.SemanticCodeModel.from_pretrained("model")
            >>> model.generate(torch.tensor([[5, 6, 7]]), min_new_tokens=2, max_new_tokens=2).shape
            torch.Size([1, 5])
        """
        base = self.language_model
        base.generation_config = self.generation_config
        vectors = self._vectors(
            semantic_embeddings, description_ids, candidate_ids, is_inference=True
        )
        if vectors is None:
            return base.generate(*positional, **arguments)
        named = (arguments.get(name) for name in ("inputs", "input_ids", "inputs_embeds"))
        prompts = next((one for one in (*positional[:1], *named) if one is not None), None)
        if prompts is not None:
            check_lengths(vectors, prompts, None, is_training=False)
        mask = arguments.get("attention_mask")
        stream = BatchStream.of(vectors, semantic_positions, mask, None, candidate_ids)
        hooks = FusionHooks(self.fusion, stream)
        with hooks.on(self.get_output_embeddings()), following_generation(base, hooks):
            return base.generate(*positional, **arguments)

    def _vectors(
        self,
        embeddings: Tensor | None,
        description_ids: Tensor | None,
        candidates: Tensor | None,
        *,
        is_inference: bool,
    ) -> Tensor | None:
        """Return a batch's vectors, given or looked up, or None if it has none."""
        if embeddings is None:
            if description_ids is None:
                return None
            if self.vector_table is None:
                raise DataError(
                    "The batch has description_ids. Call model.use_vectors(store.vectors) first."
                )
            embeddings = F.embedding(description_ids, self.vector_table)
        check_width(self.config, embeddings.shape[-1])
        self._pitfalls.check_candidates(
            has_pointer=bool(self.config.pointer_size),
            has_candidates=candidates is not None,
            is_inference=is_inference,
        )
        return embeddings

    def _run_base(self, arguments: dict[str, Any], documents: Tensor | None) -> Any:
        """Return the base's output. If there are packed `documents`, none sees another."""
        base = self.language_model
        if documents is None:
            return base(**arguments)
        if arguments.get("cache") is not None:
            raise DataError("A cache cannot keep packed documents apart. Give one document a row.")
        self._pitfalls.check_packed_batch(wants_cache=bool(arguments["use_cache"]))
        positions = arguments["position_ids"].expand_as(documents)
        if self._base_mixes_documents:
            return run_unpacked(base, documents, arguments | {"position_ids": positions})
        return base(**arguments | separating_arguments(base, positions))


def _hook_trainer(trainer_module: ModuleType) -> None:
    # Imported here, so that a model which only writes does not wait for Trainer's libraries.
    from .trainer_hooks import install

    install(trainer_module)


register_post_import_hook(_hook_trainer, "transformers.trainer")
AutoModelForCausalLM.register(SemanticCodeConfig, SemanticCodeModel, exist_ok=True)
