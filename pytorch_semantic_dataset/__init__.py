"""Python code as token rows in which every identifier carries what static analysis knows about it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import SemanticDatasetError
from .version import __version__

if TYPE_CHECKING:
    from .builder import PyTorchSemanticDataset, load
    from .pipeline.analyze import analyze
    from .store.build import build, embed
    from .store.export import export
    from .store.reader import Store
    from .store.verify import verify

# Imported on first use, so that workers and `--help` do not wait for torch and datasets.
_HOMES = {
    "PyTorchSemanticDataset": "builder",
    "load": "builder",
    "analyze": "pipeline.analyze",
    "Store": "store.reader",
    "build": "store.build",
    "embed": "store.build",
    "export": "store.export",
    "verify": "store.verify",
}

__all__ = [
    "PyTorchSemanticDataset",
    "SemanticDatasetError",
    "Store",
    "__version__",
    "analyze",
    "build",
    "embed",
    "export",
    "load",
    "verify",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
