"""Open what training saved."""

import os
from pathlib import Path
from typing import Any

from ..embedding.encoder import choose_device
from ..errors import ModelError
from ..hub import loading
from .model import SemanticCodeModel


def open_model(
    model: SemanticCodeModel | str | os.PathLike[str], device: str | None
) -> SemanticCodeModel:
    if isinstance(model, SemanticCodeModel):
        return model.train(False)
    folder = Path(model).expanduser()
    if not (folder / "config.json").is_file():
        raise ModelError(f"{folder} holds no model. Give the --output of a finished `train`.")
    with loading("model", str(folder), "train it again"):
        loaded: Any = SemanticCodeModel.from_pretrained(folder)
    return open_model(loaded.to(choose_device(device)), device)
