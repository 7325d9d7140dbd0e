"""How a dataset's vectors were made."""

import json
from dataclasses import asdict, dataclass
from typing import Any

DESCRIPTION = (
    "Python code as token rows in which every identifier carries an embedding of what static "
    "analysis knows about it. The row format follows ant-des/pytorch-semantic-dataset-fixed "
    "by Antoine Descamps."
)
_MARK = "\n\nProvenance: "


@dataclass(frozen=True)
class Provenance:
    alignment: str
    tokenizer: str
    tokenizer_revision: str
    embedding_model: str | None
    embedding_revision: str | None
    embedding_dim: int | None
    description_fields: tuple[str, ...]

    @classmethod
    def from_options(cls, options: dict[str, Any], width: int | None) -> "Provenance":
        values = {name: options[name] for name in cls.__dataclass_fields__}
        values |= {
            "embedding_dim": width,
            "description_fields": tuple(options["description_fields"]),
        }
        return cls(**values)

    def as_description(self) -> str:
        """`DatasetInfo` has no free field, and its description survives `map` and `save_to_disk`."""
        return DESCRIPTION + _MARK + json.dumps(asdict(self))
