"""Python code as token rows in which every identifier carries what an editor knows about it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import SemanticDatasetError as SemanticDatasetError
from .origin import provenance as provenance
from .version import __version__ as __version__

if TYPE_CHECKING:
    from .builder import PyTorchSemanticDataset as PyTorchSemanticDataset
    from .builder import load as load
    from .explore.figures import stats as stats
    from .explore.references import references as references
    from .explore.report import report as report
    from .explore.search import search as search
    from .explore.view import show as show
    from .pipeline.analyze import analyze as analyze
    from .problems.pretokenize import pretokenize as pretokenize
    from .problems.rows import load_problems as load_problems
    from .store.build import build as build
    from .store.build import embed as embed
    from .store.export import export as export
    from .store.publish import publish as publish
    from .store.reader import Store as Store
    from .store.verify import verify as verify
    from .training.collator import SemanticDataCollator as SemanticDataCollator
    from .training.complete import complete as complete
    from .training.evaluate import evaluate as evaluate
    from .training.model import SemanticCodeModel as SemanticCodeModel
    from .training.packing.config import DatasetConfig as DatasetConfig
    from .training.packing.dataset import PackedDataset as PackedDataset
    from .training.packing.windows import pack_sequence as pack_sequence
    from .training.train import train as train

# Imported on first use, so that workers and `--help` do not wait for torch and datasets.
_HOMES = {
    "PyTorchSemanticDataset": "builder",
    "load": "builder",
    "stats": "explore.figures",
    "references": "explore.references",
    "report": "explore.report",
    "search": "explore.search",
    "show": "explore.view",
    "publish": "store.publish",
    "analyze": "pipeline.analyze",
    "pretokenize": "problems.pretokenize",
    "load_problems": "problems.rows",
    "build": "store.build",
    "embed": "store.build",
    "export": "store.export",
    "Store": "store.reader",
    "verify": "store.verify",
    "SemanticDataCollator": "training.collator",
    "complete": "training.complete",
    "evaluate": "training.evaluate",
    "SemanticCodeModel": "training.model",
    "DatasetConfig": "training.packing.config",
    "PackedDataset": "training.packing.dataset",
    "pack_sequence": "training.packing.windows",
    "train": "training.train",
}

__all__ = ["SemanticDatasetError", "__version__", "provenance", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
