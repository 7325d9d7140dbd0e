"""Pin a model or tokenizer to an exact revision, and explain why one cannot be loaded."""

import json
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import _CACHED_NO_EXIST, constants, hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import (
    EntryNotFoundError,
    GatedRepoError,
    HFValidationError,
    RevisionResolutionError,
)
from huggingface_hub.file_download import repo_folder_name

from .cache.file_digests import cached_file_digest, stamp_of
from .credentials import cause_to_show
from .digests import value_digest
from .errors import ModelError, SemanticDatasetError, first_line
from .progress import loading_stage, logger

_WEIGHT_SUFFIXES = (".safetensors", ".bin", ".pt", ".pth", ".onnx", ".gguf")
_PATIENCE_SECONDS = 2


@dataclass(frozen=True)
class PinnedModel:
    """A model or tokenizer at an exact revision.

    Attributes:
        name: The Hub repo, or the absolute path of the folder.
        revision: The repo's commit, or the digest of the folder's content.
    """

    name: str
    revision: str
    is_folder: bool

    @property
    def hub_revision(self) -> str | None:
        """The `revision` argument for a `from_pretrained`."""
        return None if self.is_folder else self.revision

    def stamp(self) -> str:
        """Return a text that changes with the model's files on this machine, as when one is deleted."""
        if self.is_folder:
            return self.revision
        repo = repo_folder_name(repo_id=self.name, repo_type="model")
        snapshot = Path(constants.HF_HUB_CACHE, repo, "snapshots", self.revision)
        return self.revision + stamp_of(sorted(map(str, snapshot.rglob("*.*"))))

    def read_json(self, file_name: str) -> Any:
        """Return the content of one of the model's JSON files, or None if it has no such file."""
        try:
            if self.is_folder:
                path = Path(self.name, file_name)
            elif _is_known_to_lack(self.name, self.revision, file_name):
                return None
            else:
                path = Path(hf_hub_download(self.name, file_name, revision=self.revision))
            return json.loads(path.read_bytes())
        except (FileNotFoundError, EntryNotFoundError):
            return None


class RevisionCheck:
    """Asks the Hub, in the background, which commit a model's branch or tag leads to.

    `resolve_revision` does the work, from the cache if need be. But it would wait for ever for a Hub
    that is silent.
    """

    def __init__(self, name: str, revision: str | None) -> None:
        self._name, self._revision = name, revision
        self._downloaded: str | None = None
        self._answer: Future[str] = Future()
        if Path(name).expanduser().is_dir():
            return
        with suppress(RevisionResolutionError, HFValidationError):
            self._downloaded = self._resolve(from_cache=True)
        self._asked_at = time.monotonic()
        # A daemon, so that a request that hangs does not keep the program from ending.
        threading.Thread(target=self._ask, daemon=True).start()

    def revision(self) -> str | None:
        """Return the revision to give `pin_model`, after a short wait at most.

        It is a commit, which needs no further request, unless the model is a folder or has yet to be
        downloaded.
        """
        return self.commit(_PATIENCE_SECONDS) if self._downloaded else self._revision

    def commit(self, patience: float) -> str:
        """Return a repo's commit. If the Hub does not tell it in time, warn and give the downloaded one."""
        try:
            if not wait([self._answer], self._asked_at + patience - time.monotonic()).done:
                raise TimeoutError(f"no answer in {patience} seconds")
            return self._answer.result()
        except Exception as error:  # also a refusal, as of a proxy or for too many requests
            if self._downloaded is None:
                raise
            logger.warning(
                "Cannot ask the Hub whether %s has changed (%s), so the downloaded revision %s is "
                "used. Set HF_HUB_OFFLINE=1 to do that without asking.",
                self._name, first_line(error), self._downloaded[:7],
            )  # fmt: skip
            return self._downloaded

    def _ask(self) -> None:
        try:
            self._answer.set_result(self._resolve(from_cache=constants.is_offline_mode()))
        except Exception as error:
            self._answer.set_exception(error)

    def _resolve(self, *, from_cache: bool) -> str:
        return huggingface_hub.resolve_revision(
            self._name, revision=self._revision, local_files_only=from_cache
        ).resolved


def pin_model(name: str, revision: str | None, *, with_weights: bool) -> PinnedModel:
    """Find the exact revision of a Hub repo or a folder. Call this inside `loading`.

    Without `with_weights`, a folder's digest leaves out its weights, so a tokenizer stays the same
    when the model beside it is trained.
    """
    folder = Path(name).expanduser()
    if folder.is_dir():
        digest = _folder_digest(folder, with_weights=with_weights)
        return PinnedModel(str(folder.resolve()), digest, is_folder=True)
    if name.startswith((".", "/", "~")):
        raise FileNotFoundError("there is no such folder")
    commit = RevisionCheck(name, revision).commit(constants.HF_HUB_ETAG_TIMEOUT)
    return PinnedModel(name, commit, is_folder=False)


@contextmanager
def loading(what: str, name: str, remedy: str) -> Iterator[None]:
    """Show that a model or tokenizer is loading, and turn any failure into a ModelError with a remedy."""
    try:
        with loading_stage(what, name):
            yield
    except SemanticDatasetError:
        raise
    except Exception as error:  # the libraries below raise a dozen unrelated kinds
        if isinstance(error, GatedRepoError) or isinstance(error.__cause__, GatedRepoError):
            raise ModelError(
                f"The {what} {name} is gated. Accept its terms on the Hub and log in with "
                f"`hf auth login`, or {remedy}."
            ) from error
        raise ModelError(
            f"Cannot load the {what} {name} ({first_line(error)}). "
            f"Check the name and the network, or {remedy}."
        ) from cause_to_show(error, name)


def _folder_digest(folder: Path, *, with_weights: bool) -> str:
    digests = {}
    visible = [path for path in folder.iterdir() if not path.name.startswith(".")]
    # An embedding model's modules lie in its subfolders, which may be links.
    subfolders = [
        path for path in visible if path.is_dir() and (with_weights or not path.is_symlink())
    ]
    for path in chain(visible, *(subfolder.rglob("*") for subfolder in subfolders)):
        if (with_weights or path.suffix not in _WEIGHT_SUFFIXES) and path.is_file():
            digests[path.relative_to(folder).as_posix()] = cached_file_digest(path)
    return value_digest(digests)


def _is_known_to_lack(repo: str, commit: str, file_name: str) -> bool:
    """Return whether the Hub has said that a file is missing. `hf_hub_download` would ask again."""
    return try_to_load_from_cache(repo, file_name, revision=commit) is _CACHED_NO_EXIST
