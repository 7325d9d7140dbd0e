"""Make checkpoints known to the Auto classes of transformers, without importing it or torch early."""

from importlib import import_module
from types import ModuleType
from typing import Any

from wrapt import register_post_import_hook


def register_on_import() -> None:
    """Register the config and the model now if their Auto classes are imported, and else once they are."""
    register_post_import_hook(_register_config, "transformers.models.auto.configuration_auto")
    register_post_import_hook(_register_model, "transformers.models.auto.modeling_auto")


def _register_config(_: ModuleType) -> None:
    # The module registers its own class, since it may be the one that is importing transformers.
    import_module(".config", __package__)


def _register_model(modeling_auto: ModuleType) -> None:
    from .config import SemanticCodeConfig

    modeling_auto.AutoModelForCausalLM.register(SemanticCodeConfig, _ImportedOnUse, exist_ok=True)


class _ImportedOnUse:
    """Stands in for `SemanticCodeModel`, which cannot be imported while transformers is half loaded."""

    @staticmethod
    def from_pretrained(*positional: Any, **arguments: Any) -> Any:
        from .model import SemanticCodeModel

        return SemanticCodeModel.from_pretrained(*positional, **arguments)

    @staticmethod
    def _from_config(*positional: Any, **arguments: Any) -> Any:
        from .model import SemanticCodeModel

        return SemanticCodeModel._from_config(*positional, **arguments)  # type: ignore[no-untyped-call]
