"""Pin a model or tokenizer to an exact revision, and explain why one cannot be loaded."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from huggingface_hub import _CACHED_NO_EXIST, hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import (
    EntryNotFoundError,
    GatedRepoError,
    HFValidationError,
    LocalEntryNotFoundError,
    RevisionNotFoundError,
)

from .cache.file_digests import remembered_digest
from .credentials import without_credentials
from .digests import value_digest
from .errors import ModelError, SemanticDatasetError, first_line
from .progress import loading_stage, logger

_WEIGHT_SUFFIXES = (".safetensors", ".bin", ".pt", ".pth", ".onnx", ".gguf")
# Every model or tokenizer has one of these small files.
_CONFIG_FILES = ("config.json", "tokenizer_config.json", "modules.json", "tokenizer.json")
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
    """Asks the Hub, in the background, whether a downloaded model's branch or tag has moved."""

    def __init__(self, name: str, revision: str | None) -> None:
        self._name, self._revision = name, revision
        self._cached = None if Path(name).expanduser().is_dir() else _cached_config(name, revision)
        self._deadline = time.monotonic() + _PATIENCE_SECONDS
        self._failure: str | None = f"no answer in {_PATIENCE_SECONDS} seconds"
        # A daemon, so that a request that hangs does not keep the program from ending.
        self._request = threading.Thread(target=self._ask, daemon=True)
        self._request.start()

    def revision(self) -> str | None:
        """Return the revision to give `pin_model`, after a short wait at most.

        It is a commit, which needs no further request, unless the model is a folder or has yet to be
        downloaded. If the Hub does not answer, it is the downloaded commit, with a warning.
        """
        if self._cached is None:
            return self._revision
        self._request.join(self._deadline - time.monotonic())
        failure = self._failure
        if failure is None:
            return self._revision
        commit = self._cached.parent.name
        logger.warning(
            "Cannot ask the Hub whether %s has changed (%s), so the downloaded revision %s is used. "
            "Set HF_HUB_OFFLINE=1 to do that without asking.",
            self._name, failure, commit[:7],
        )  # fmt: skip
        return commit

    def _ask(self) -> None:
        try:
            if self._cached:
                file = hf_hub_download(self._name, self._cached.name, revision=self._revision)
                self._revision = Path(file).parent.name
        except (EntryNotFoundError, RevisionNotFoundError):
            # The repo has changed, and `pin_model` will find out how.
            pass
        except Exception as error:  # such as a proxy's refusal, which the library passes on
            self._failure = without_credentials(first_line(error))
            return
        self._failure = None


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
    return PinnedModel(name, _commit_of(name, revision), is_folder=False)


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
        # A traceback shows the cause, which repeats the name with any credentials in it.
        cause = error if without_credentials(name) == name else None
        raise ModelError(
            f"Cannot load the {what} {name} ({first_line(error)}). "
            f"Check the name and the network, or {remedy}."
        ) from cause


def _folder_digest(folder: Path, *, with_weights: bool) -> str:
    digests = {}
    visible = [path for path in folder.iterdir() if not path.name.startswith(".")]
    # An embedding model's modules lie in its subfolders, which may be links.
    subfolders = [
        path for path in visible if path.is_dir() and (with_weights or not path.is_symlink())
    ]
    for path in chain(visible, *(subfolder.rglob("*") for subfolder in subfolders)):
        if (with_weights or path.suffix not in _WEIGHT_SUFFIXES) and path.is_file():
            digests[path.relative_to(folder).as_posix()] = remembered_digest(path)
    return value_digest(digests)


def _is_known_to_lack(repo: str, commit: str, file_name: str) -> bool:
    """Return whether the Hub has said that a file is missing. `hf_hub_download` would ask again."""
    return try_to_load_from_cache(repo, file_name, revision=commit) is _CACHED_NO_EXIST


def _cached_config(repo: str, revision: str | None) -> Path | None:
    """Return a downloaded file of a revision. Its folder is named after the commit."""
    with suppress(HFValidationError):
        for file_name in _CONFIG_FILES:
            path = try_to_load_from_cache(repo, file_name, revision=revision)
            if isinstance(path, str):
                return Path(path)
    return None


def _commit_of(repo: str, revision: str | None) -> str:
    """Return a revision's commit. Downloading a small file tells it, from the cache if offline."""
    cached = _cached_config(repo, revision)
    if cached and cached.parent.name == revision:
        return revision
    for file_name in _CONFIG_FILES:
        try:
            return Path(hf_hub_download(repo, file_name, revision=revision)).parent.name
        except LocalEntryNotFoundError as error:
            # Offline, another of the files may be in the cache.
            failure: Exception = error
        except EntryNotFoundError:
            failure = FileNotFoundError("the repo holds no model or tokenizer")
    raise failure
