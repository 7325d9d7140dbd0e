"""Open what training saved, or borrow a model that is in use."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..embedding.encoder import choose_device
from ..errors import ModelError
from ..hub import loading
from .model import SemanticCodeModel


@contextmanager
def open_model(
    model: SemanticCodeModel | str | os.PathLike[str], device: str | None
) -> Iterator[SemanticCodeModel]:
    """Yield the model in eval mode on `device`, and then put its modes and device back.

    Without a `device`, a checkpoint goes to the best one and a model object stays where it is.
    """
    if not isinstance(model, SemanticCodeModel):
        target = choose_device(device)
        yield _load(Path(model).expanduser()).to(target).eval()
        return
    borrowed: Any = model
    home, target = model.device, choose_device(device) if device else model.device
    modes = {module: module.training for module in model.modules()}
    try:
        if target != home:
            borrowed.to(target)
        yield model.train(False)
    finally:
        if target != home:
            borrowed.to(home)
        for module, mode in modes.items():
            module.training = mode


def _load(folder: Path) -> Any:
    if not (folder / "config.json").is_file():
        raise ModelError(f"{folder} holds no model. Give the --output of a finished `train`.")
    with loading("model", str(folder), "train it again"):
        return SemanticCodeModel.from_pretrained(folder)
