"""Open the output folders of earlier releases' runs. The rest of `train` sees only today's shape."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from ..digests import value_digest
from ..errors import ModelError, OptionError
from ..files.outputs.staging import StagingArea
from ..model.inference import read_config
from ..store.reader import Store
from .run_folder import RunFolder, read_record

# The settings that earlier releases lacked or recorded as None, with the values that their runs had.
_LATER_SETTINGS = {"gradient_accumulation": 1, "precision": "auto", "save_base": True}


def open_run(path: Path, settings: dict[str, Any], store: Store) -> RunFolder:
    """Return the `RunFolder` for these settings, whichever release has begun the run in it."""
    record = read_record(path)
    if not record:
        return RunFolder(path, settings, record)
    record |= {name: old for name, old in _LATER_SETTINGS.items() if record.get(name) is None}
    # The first two releases took a digest of all the store's files.
    if record.get("data") == value_digest(store.manifest.files):
        record["data"] = settings["data"]
    run = (RunFolder if "files" in record else _RunWithoutDigests)(path, settings, record)
    if settings["alignment"] == "span":
        _refuse_run_that_reads_span(run)
    return run


def began_without_pointer(checkpoint: Path | None) -> bool:
    """Return whether a run must go on without a pointer, since its checkpoint has none."""
    begun = read_config(checkpoint) if checkpoint else None
    return begun is not None and not begun.pointer_size


class _RunWithoutDigests(RunFolder):
    """A run of the first two releases, which recorded no files. They are used, but never removed."""

    @property
    def holds_model(self) -> bool:
        return (self.path / "config.json").is_file()

    def record_settings(self, staging: StagingArea) -> None:
        """Keep the old record until there is a new checkpoint, since a new one disowns the old ones."""

    def _is_own_checkpoint(self, name: str, step: int) -> bool:
        return name == f"checkpoint-{step}"


def _refuse_run_that_reads_span(run: RunFolder) -> None:
    # A config that is missing or damaged is written again.
    with suppress(ModelError):
        begun = read_config(run.latest_checkpoint() or run.path)
        if begun and not begun.has_predictor:
            raise OptionError(
                f"{run.path} holds a run that read its span vectors, which give the next token away. "
                "Name a new output."
            )
