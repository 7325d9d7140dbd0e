"""The output folder of `train`: its settings, its checkpoints and the finished model.

Trainer deletes and overwrites files by name, so it only ever writes into a staging area. Each save is
moved from there into the folder under the rule for every output: a file is replaced or removed only if
the folder's record lists it, and it is unchanged.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..digests import digests_of
from ..errors import OptionError
from ..files.outputs.output import Output, OutputKind
from ..files.outputs.ownership import Digests, with_record
from ..files.outputs.staging import StagingArea

# The record holds the run's settings, and under "files" the digest of each file that the run wrote.
_RECORD = "semantic_run.json"
_TRAINER_STATE = "trainer_state.json"
_CHECKPOINTS_KEPT = 2
_MODEL_FILES = (
    "config.json", "generation_config.json", "model.safetensors", "training_args.bin",
    "tokenizer.json", "tokenizer_config.json", "chat_template.jinja",
)  # fmt: skip
_RUN = OutputKind(
    "run",
    OptionError,
    is_foreign="is not empty",
    after_failure="Mend this and run the same command again; it carries on from the last checkpoint.",
)


class RunFolder:
    """A folder that is empty, or holds an earlier start of the run with these settings.

    Making one changes nothing, and raises an `OptionError` if the folder holds anything else.

    Args:
        path: The folder, which need not exist.
        settings: The JSON values that define the run. "data" is a digest of the training data.
        record: What the folder records, from `read_record`.
    """

    def __init__(self, path: Path, settings: dict[str, Any], record: dict[str, Any]) -> None:
        self.path = path
        self._settings = settings
        self._output = Output(path, _RUN, self._recorded_digests)
        self._files: dict[str, str] = record.get("files", {})
        changed = [name for name, value in settings.items() if record.get(name) != value]
        if record and changed:
            raise OptionError(
                f"{path} holds a run with another {', '.join(changed)}. Name a new output."
            )

    @property
    def holds_model(self) -> bool:
        """Whether the run has got as far as saving its model."""
        return "config.json" in self._files and (self.path / "config.json").is_file()

    def latest_checkpoint(self) -> Path | None:
        """Return the run's furthest checkpoint that is whole. A full disk can leave one cut short."""
        steps = {}
        for state in self.path.glob(f"checkpoint-*/{_TRAINER_STATE}"):
            with suppress(OSError, ValueError, KeyError, TypeError):
                steps[state.parent] = int(json.loads(state.read_bytes())["global_step"])
        for folder, step in sorted(steps.items(), key=lambda item: item[1], reverse=True):
            if self._is_own_checkpoint(folder.name, step):
                return folder
        return None

    @contextmanager
    def transaction(self) -> Iterator[StagingArea]:
        """Keep other runs out, and yield the staging area for Trainer to save into.

        If nothing is kept inside, the folder is left as it was.
        """
        self._output.reserve([_RECORD, *_MODEL_FILES])
        with self._output.transaction() as staging:
            yield staging

    def record_settings(self, staging: StagingArea) -> None:
        """Claim the folder for this run, so that a run with other settings is refused."""
        self.keep(staging)

    def keep_checkpoint(self, staging: StagingArea, step: int) -> None:
        """Move a checkpoint from the staging area into the folder, and remove the oldest one."""
        saved = staging.folder / f"checkpoint-{step}"
        name = self._free_name_for(saved)
        saved.rename(staging.folder / name)

        # The record lists the checkpoints in the order in which they were saved.
        tops = dict.fromkeys(_top(file) for file in self._files)
        others = [top for top in tops if top.startswith("checkpoint-") and top != name]
        outdated = {name, *others[: -(_CHECKPOINTS_KEPT - 1)]}
        self._files = {
            file: digest for file, digest in self._files.items() if _top(file) not in outdated
        }
        self.keep(staging)

    def keep(self, staging: StagingArea) -> None:
        """Move whatever has been saved in the staging area into the folder, and record it."""
        for path in _files_below(staging.folder):
            staging.add(path, name_by_digest=False)
        self._files |= digests_of(staging.files)
        staging.add_text(_RECORD, json.dumps(self._settings | {"files": self._files}, indent=1))
        self._output.commit(staging, _RECORD, kept=self._files)

    def _is_own_checkpoint(self, name: str, step: int) -> bool:
        """Return whether this run wrote a checkpoint folder, and all its files are still as written."""
        files = [file for file in self._files if file.startswith(f"{name}/")]
        paths = [self.path / file for file in files]
        is_complete = bool(paths) and all(path.is_file() and path.stat().st_size for path in paths)
        return is_complete and not self._output.foreign(files)

    def _free_name_for(self, checkpoint: Path) -> str:
        """Return a staged checkpoint's name, with a suffix such as `.1` if something is in its way."""
        files = [path.relative_to(checkpoint).as_posix() for path in _files_below(checkpoint)]
        name, suffix = checkpoint.name, 0
        while not self._can_write(name, files):
            suffix += 1
            name = f"{checkpoint.name}.{suffix}"
        return name

    def _can_write(self, subfolder: str, files: list[str]) -> bool:
        path = self.path / subfolder
        if path.is_symlink() or (path.exists() and not path.is_dir()):
            return False
        return not self._output.foreign(f"{subfolder}/{file}" for file in files)

    def _recorded_digests(self) -> Digests | None:
        if not (self.path / _RECORD).is_file():
            return None
        return with_record(self.path, _RECORD, read_record(self.path).get("files", {}))


def read_record(folder: Path) -> dict[str, Any]:
    """Return a folder's record as it was written, or an empty dict if no run has started there."""
    path = folder / _RECORD
    if not path.is_file():
        return {}
    # A full disk may have left the record empty. If that is all there is, nothing can be lost.
    if path.stat().st_size == 0 and len(list(folder.glob("[!.]*"))) == 1:
        return {}
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise OptionError(
            f"{path} is damaged, so the settings of the run in {folder} are unknown. Name a new output."
        ) from error


def _top(file: str) -> str:
    """Return the first part of a recorded file's name."""
    return file.partition("/")[0]


def _files_below(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())
