"""The config that is saved with a `SemanticCodeModel`, and the checks that need nothing but it."""

from collections.abc import Mapping
from typing import Any, Self

from transformers import AutoConfig, PreTrainedConfig

from ..errors import DataError
from ..options import ALIGNMENTS, NONE, SHUFFLED, check_choice
from ..options.provenance import Provenance, provenance
from .migrate import CHECKPOINT_VERSION, upgraded_config

DEFAULT_SEMANTIC_DIM = 1024
POINTER_SIZE = 64

# What libraries such as PEFT expect to read from any model's config.
_SIZES = ("vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads")

# What the model's data and any other must share: the key in a provenance, what to call it in a
# message, and how to show its value.
_MUST_MATCH = (
    ("tokenizer_revision", "tokenizer", "{tokenizer} at {tokenizer_revision}"),
    ("embedding_revision", "embedding model", "{embedding_model} at {embedding_revision}"),
    ("description_fields", "description fields", "{description_fields}"),
    ("alignment", "alignment", "{alignment}"),
)


class SemanticCodeConfig(PreTrainedConfig):
    """The content of a checkpoint's config.json.

    Attributes:
        format_version: The version of the checkpoint format.
        base: The base model's whole config, so that a checkpoint needs nothing from the Hub.
        semantic_dim: The width of the semantic vectors.
        fusion_heads: The number of attention heads in the fusion. With 0, it reads only a token's own vector.
        fusion_head_dim: The width of each head.
        pointer_size: The width of the pointer's hidden layer, or None if the model has no pointer.
        has_predictor: Whether the model can learn to predict vectors. If not, it reads any.
        freeze_base: Whether only the fusion is trained.
        provenance: How the training data was made, if the model was told.
        alignment: The stream of the training data, if the model was told that without a provenance.
        trained_files: The marks of the files that `train` has read, which `evaluate` leaves out.
        adapters: The base's PEFT adapters, as `describe_adapters` gives them.
        frozen_parameters: The base's frozen parameters, where `freeze_base` does not imply them.
        left_out: The weights that the checkpoint takes from the base's source, and where that is.
        vocab_size: The base's, as are `hidden_size`, `num_hidden_layers` and `num_attention_heads`.
    """

    model_type = "semantic-code"

    format_version: int = CHECKPOINT_VERSION
    base: dict[str, Any] | None = None
    semantic_dim: int = DEFAULT_SEMANTIC_DIM
    fusion_heads: int = 4
    fusion_head_dim: int = 32
    pointer_size: int | None = None
    has_predictor: bool = False
    freeze_base: bool = False
    provenance: dict[str, Any] | None = None
    alignment: str | None = None
    trained_files: list[str] | None = None
    adapters: dict[str, Any] | None = None
    frozen_parameters: list[str] | None = None
    left_out: dict[str, Any] | None = None
    keys_to_ignore_at_inference = ["cache", "aux_loss", "weighted_aux_loss"]  # noqa: RUF012

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], **arguments: Any) -> Self:
        """Return the config that any release has saved. Every way to open a checkpoint comes here."""
        return super().from_dict(upgraded_config(config_dict), **arguments)

    @property
    def stream(self) -> str | None:
        """The stream or control that the model is made for, or None if that is not known."""
        return self.provenance["alignment"] if self.provenance else self.alignment

    @property
    def has_causal_stream(self) -> bool:
        """Whether the vectors are known to say nothing of the tokens after their own."""
        return self.stream in ("causal", SHUFFLED)

    @property
    def predicts_vectors(self) -> bool:
        """Whether the vectors are targets beside next-token labels, and not inputs."""
        return self.has_predictor and not self.has_causal_stream

    def describe_base(self, base_config: PreTrainedConfig) -> None:
        """Record the base's config as it is now."""
        self.base = base_config.to_dict()
        for name in _SIZES:
            setattr(self, name, getattr(base_config.get_text_config(), name, None))


AutoConfig.register(SemanticCodeConfig.model_type, SemanticCodeConfig, exist_ok=True)


def stored_alignment(alignment: str) -> str | None:
    """Return the store's stream that an alignment or a control is made from, if any."""
    return {NONE: None, SHUFFLED: "causal"}.get(alignment, alignment)


def new_config(
    semantic_dim: int | None,
    made: Mapping[str, Any] | None,
    alignment: str | None,
    *,
    freeze_base: bool,
) -> SemanticCodeConfig:
    """Return the config of a new model, with the layers that suit data which was made in this way."""
    trained_on: dict[str, Any] = dict(provenance(made)) if made else {}
    has_candidates = trained_on.pop("candidates", False)
    config = SemanticCodeConfig(
        semantic_dim=semantic_dim or trained_on.get("embedding_dim") or DEFAULT_SEMANTIC_DIM,
        freeze_base=freeze_base,
        provenance=trained_on or None,
        alignment=alignment,
    )
    config.has_predictor = not config.has_causal_stream and config.stream != NONE
    if has_candidates:
        # Beside a pointer, attention over the earlier vectors was found to add nothing.
        config.pointer_size, config.fusion_heads = POINTER_SIZE, 0
    return config


def check_consistent(config: SemanticCodeConfig) -> None:
    """Raise an error unless the alignment and width that a model was given suit its provenance."""
    if config.alignment is not None:
        check_choice("alignment", config.alignment, ALIGNMENTS)
        if config.alignment != config.stream:
            raise DataError(
                f"alignment is {config.alignment}, but the provenance says {config.stream}. Leave "
                "alignment out: it is for data that does not say how it was made."
            )
    if config.provenance and config.provenance["embedding_dim"]:
        check_width(config, config.provenance["embedding_dim"])


def check_stream(config: SemanticCodeConfig, given: Provenance) -> None:
    """Raise a `DataError` if data holds another stream than the one that the model is made for."""
    own, theirs = stored_alignment(config.stream or NONE), stored_alignment(given["alignment"])
    if own and theirs and own != theirs:
        raise DataError(
            f"The model is made for the alignment {own}, but this data has {theirs}. Load the data "
            f'with alignment="{own}", or wrap the model\'s language_model anew.'
        )


def check_data(config: SemanticCodeConfig, data: Any, *, only_tokens: bool = False) -> None:
    """Raise a `DataError` unless `data` was made like the data that the model was trained on.

    With `only_tokens`, the model will be given no vectors, and so they need not match.
    """
    given: dict[str, Any] = dict(provenance(data))
    trained_on = config.provenance
    reads_stream = not only_tokens and config.stream != NONE
    if trained_on is not None:
        trained_on = trained_on | {"alignment": stored_alignment(trained_on["alignment"])}
        for key, name, template in _MUST_MATCH if reads_stream else _MUST_MATCH[:1]:
            if trained_on[key] != given[key]:
                raise DataError(
                    f"The model was trained with the {name} {template.format(**trained_on)}, but this "
                    f"data has {template.format(**given)}. Build or embed the data with the model's."
                )
    elif reads_stream:
        check_stream(config, provenance(data))
    if reads_stream and given["embedding_dim"]:
        check_width(config, given["embedding_dim"])


def check_width(config: SemanticCodeConfig, width: int) -> None:
    """Raise a `DataError` unless the model takes vectors of this width."""
    if width != config.semantic_dim:
        raise DataError(
            f"The data's vectors are {width} wide, but the model's semantic_dim is "
            f"{config.semantic_dim}."
        )
