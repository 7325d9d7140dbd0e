"""The width of a sentence-transformers model's vectors, found without its weights where possible."""

import posixpath
from collections.abc import Callable
from typing import Any

from ..cache.folder import Kind
from ..cache.tables import Table
from ..hub import PinnedModel

VECTORS = Kind("vectors", "descriptions' and passages' vectors")
_MEASURED = Table(VECTORS, "widths", int, code=())


def width_of(model: PinnedModel, measure: Callable[[], int]) -> int:
    """Return the width that a model's settings declare, or else call `measure`, once for a revision."""
    return _declared_width(model) or _MEASURED.open().cached(model.revision, measure)


def _declared_width(model: PinnedModel) -> int | None:
    """Read the width of a model's vectors from its settings, if it ends in pooling or a dense layer.

    Nearly all do. For any other the result is None, and only its weights can tell.
    """
    modules = [m for m in model.read_json("modules.json") or () if _kind(m) != "Normalize"]
    general = model.read_json("config_sentence_transformers.json") or {}
    if not modules or general.get("truncate_dim"):
        return None
    last = modules[-1]
    if _kind(last) not in ("Dense", "Pooling"):
        return None
    config = model.read_json(posixpath.join(last["path"], "config.json"))
    if config is None:
        return None
    if _kind(last) == "Dense":
        return int(config["out_features"])
    width = config.get("embedding_dimension") or config["word_embedding_dimension"]
    return int(width * _pooling_mode_count(config))


def _kind(module: dict[str, str]) -> str | None:
    """Return the class name of an entry of `modules.json`, if the class is the library's own."""
    package, _, name = module["type"].rpartition(".")
    return name if package.startswith("sentence_transformers.") else None


def _pooling_mode_count(config: dict[str, Any]) -> int:
    """Return how many poolings are joined end to end. Older models have a flag for each mode."""
    modes = config.get("pooling_mode")
    if modes is None:
        modes = [key for key, is_on in config.items() if key.startswith("pooling_mode_") and is_on]
    # With no flag on, the library takes the mean.
    return 1 if isinstance(modes, str) else max(1, len(modes))
