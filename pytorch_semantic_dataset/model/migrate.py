"""Open the checkpoints of earlier releases. The rest of the package sees only today's shape.

Format 2 added `adapters` and `frozen_parameters`, format 3 the pointer and `left_out`, and format 4
the predictor. The config's defaults for these fields are what an earlier checkpoint had.
"""

from typing import Any

from ..errors import ModelError
from ..options.provenance import provenance

CHECKPOINT_VERSION = 4


def upgraded_config(saved: dict[str, Any]) -> dict[str, Any]:
    """Return the content of a config.json in today's format.

    Raises:
        ModelError: It is of a later format, or of another kind of model.
    """
    if saved.get("format_version", 0) > CHECKPOINT_VERSION:
        raise ModelError(
            f"The checkpoint has format version {saved['format_version']}, and this release reads up "
            f"to {CHECKPOINT_VERSION}. Upgrade pytorch-semantic-dataset."
        )
    if saved.get("base") is None:
        raise ModelError("This is not a SemanticCodeModel checkpoint. Give the output of training.")
    made, base = saved.get("provenance"), saved["base"]
    return saved | {
        "format_version": CHECKPOINT_VERSION,
        "provenance": made and provenance(made),
        # PEFT reads this from a checkpoint's config when it saves an adapter for it.
        "vocab_size": (base.get("text_config") or base).get("vocab_size"),
    }


def restore_end_token(model: Any) -> None:
    """Take from the base where a text ends, if the checkpoint came without a generation config."""
    if model.generation_config.eos_token_id is None:
        model.generation_config.eos_token_id = model.language_model.generation_config.eos_token_id
