"""Open what training saved."""

import os
from pathlib import Path

from ..embedding.encoder import choose_device
from ..errors import ModelError
from ..hub import loading
from .model import SemanticCodeModel


def open_model(
    model: SemanticCodeModel | str | os.PathLike[str], device: str | None
) -> SemanticCodeModel:
    if not isinstance(model, SemanticCodeModel):
        folder = Path(model).expanduser()
        if not (folder / "config.json").is_file():
            raise ModelError(f"{folder} holds no model. Give the --output of a finished `train`.")
        with loading("model", str(folder), "train it again"):
            model = SemanticCodeModel.from_pretrained(folder).to(choose_device(device))  # type: ignore[arg-type]
    return model.eval()
