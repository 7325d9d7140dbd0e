"""Provenance: how a dataset's tokens and vectors were made, and how much of that others may see."""

import json
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any, NotRequired, TypedDict, cast

from ..credentials import without_credentials
from ..errors import DataError, OptionError
from .sources import ROWS

DESCRIPTION = (
    "Python code as token rows in which every identifier carries an embedding of what static "
    "analysis knows about it. The row format follows ant-des/pytorch-semantic-dataset-fixed "
    "by Antoine Descamps."
)
FIRST_DESCRIPTION_VERSION = 1
# What holds for saved rows and models from before these keys were recorded.
_IF_NOT_RECORDED = {
    "split_by": "file",
    "description_version": FIRST_DESCRIPTION_VERSION,
    "embedding_precision": None,
}
_MARK = "\n\nProvenance: "


class Provenance(TypedDict):
    """The build options that a model must share with its data, with names pinned to revisions.

    `embedding_dim` is the width of the vectors, whether or not they were cut. `description_version`
    is no option: it tells apart the releases that would describe the same code differently.
    `embedding_precision` is the one that was used, never `auto`, or None if that is not known. It
    only informs: vectors of either precision suit the same model. `candidates` is there, and true,
    only for windows that have `candidate_ids`.
    """

    alignment: str
    analyzer: str
    tokenizer: str
    tokenizer_revision: str
    embedding_model: str | None
    embedding_revision: str | None
    embedding_dim: int | None
    embedding_precision: str | None
    description_fields: list[str]
    seed: int
    test_size: float
    split_by: str
    description_version: int
    candidates: NotRequired[bool]


def provenance(data: Any) -> Provenance:
    """Say how some data was made. A model keeps this, to refuse data that does not fit it.

    Args:
        data: The result of `load`, a `Store`, its rows, its loaded export, a `PackedDataset` made from
            it, or the result of `load_problems`; or a `DataLoader`, `Subset` or `ConcatDataset` of
            these. A provenance is also accepted, and copied.

    Returns:
        A dict of `alignment`, `analyzer`, `tokenizer`, `tokenizer_revision`, `embedding_model`,
        `embedding_revision`, `embedding_dim`, `embedding_precision`, `description_fields`, `seed`,
        `test_size`, `split_by` and `description_version`. Windows with `candidate_ids` add
        `candidates`.

    Raises:
        OptionError: The data does not say how it was made.
        DataError: It was joined from rows of both streams.

    Example:
        >>> made = psd.provenance(psd.Store("store"))
        >>> made["alignment"], made["analyzer"], made["embedding_dim"]
        ('causal', 'ty', 384)
    """
    made = provenance_if_known(data)
    if made is None:
        raise OptionError(
            f"This {type(data).__name__} does not say how it was made. Give a store or loaded rows."
        )
    return made


def provenance_if_known(data: Any) -> Provenance | None:
    """Return what `provenance` does, or None for data that does not say how it was made."""
    records = list(_records_in(data))
    if not records:
        return None
    if len(alignments := {record["alignment"] for record in records}) > 1:
        raise DataError(
            f"This data joins rows of the alignments {' and '.join(sorted(alignments))}, which a "
            "model cannot tell apart. Make all of them with one alignment."
        )
    return cast(Provenance, {**_IF_NOT_RECORDED, **records[0]})


def provenance_from_options(
    options: Mapping[str, Any], width: int | None, precision: str | None, description_version: int
) -> Provenance:
    """Return the provenance of data that was built with these resolved options."""
    known = {
        **options,
        "embedding_precision": precision,
        "description_version": description_version,
    }
    values = {name: known[name] for name in Provenance.__annotations__ if name != "candidates"}
    values["embedding_dim"] = width
    values["description_fields"] = list(options["description_fields"])
    return cast(Provenance, values)


def as_description(made: Provenance) -> str:
    """Return a `DatasetInfo` description that holds the provenance.

    `DatasetInfo` has no free field, and its description survives `map` and `save_to_disk`.
    """
    return DESCRIPTION + _MARK + json.dumps(made)


def shareable_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return a manifest's options as others may see them: without local folders or credentials."""
    shareable = dict(options)
    for name in ("source", "tokenizer", "embedding_model"):
        if isinstance(options[name], str):
            shareable[name] = _shareable_name(options[name])
        elif options[name] is not None:
            shareable[name] = [_shareable_name(item) for item in options[name]]
    if options.get("environment"):
        shareable["environment"] = PurePath(options["environment"]).name or "."
    if options.get("decontaminate"):
        shareable["decontaminate"] = list(map(_shareable_name, options["decontaminate"]))
    return shareable


def _shareable_name(name: str) -> str:
    if name.startswith(ROWS):
        return ROWS + _shareable_name(name.removeprefix(ROWS))
    if name.startswith("git+file:"):
        repository, mark, subdirectory = name.partition("#subdirectory=")
        return repository.rpartition("/")[2] + mark + subdirectory
    if name.startswith(("/", "file://")):
        return name.rpartition("/")[2]
    return without_credentials(name)


def _records_in(data: Any) -> Iterator[Mapping[str, Any]]:
    """Yield the provenance of each part of some data that has one."""
    if isinstance(data, Mapping):
        # The splits of a DatasetDict were all made in the same way.
        yield from [data] if "alignment" in data else _records_in(next(iter(data.values()), None))
    elif own := getattr(data, "provenance", None):
        yield own
    elif description := getattr(getattr(data, "info", None), "description", None):
        # Joining datasets joins their descriptions.
        for marked in description.split(_MARK)[1:]:
            yield json.loads(marked.partition("\n")[0])
    elif hasattr(data, "dataset"):
        # A DataLoader, a Subset or one process's share.
        yield from _records_in(data.dataset)
    elif isinstance(parts := getattr(data, "datasets", None), list):
        # A ConcatDataset or a ChainDataset.
        for part in parts:
            yield from _records_in(part)
