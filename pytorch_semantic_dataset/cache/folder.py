"""Where the cache lies, and the kinds of things in it."""

import os
import re
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from pathlib import Path

from ..errors import SemanticDatasetError
from .locks import hold

# The pattern of a digest in an entry's name.
DIGEST = "[0-9a-f]{32}"

# Those of the modules that have been imported. `survey.declared_kinds` gives all.
KINDS: dict[str, "Kind"] = {}

_private_root: ContextVar[Path | None] = ContextVar("private_root", default=None)


@dataclass(frozen=True)
class Form:
    """One sort of entry other than a table, and how to tell it from a file of the user's.

    An entry is a file or a folder directly inside a kind's folder. It is pruned only if both its name
    and all of its content are what this package writes there.

    Attributes:
        name: A regular expression for its name.
        has_our_content: Is given an entry, and the paths of its files relative to it.
        companions: The endings by which files beside it, such as its lock, belong to it.
        is_folder: Whether it is a folder, and not a file.
        has_links: Whether it may hold symbolic links. They are never followed.
    """

    name: str
    has_our_content: Callable[[Path, Collection[str]], bool]
    companions: tuple[str, ...] = ()
    is_folder: bool = True
    has_links: bool = False


def files_like(pattern: str) -> Callable[[Path, Collection[str]], bool]:
    """Return the `has_our_content` of a folder whose files' paths all match a regular expression."""
    return lambda entry, files: all(re.fullmatch(pattern, file) for file in files)


class Kind:
    """One folder of the cache. Declare it as a constant of the module that fills it.

    Example:
        COMMITS = Kind("commits", "git commits", Form("[0-9a-f]{40}", files_like(...)))
        repository = COMMITS.folder() / commit
    """

    def __init__(self, name: str, holds: str, *forms: Form, is_download: bool = False) -> None:
        """Declare a kind, so that `semantic-dataset cache` shows and prunes it.

        Args:
            name: The name of its folder, by which the command knows it.
            holds: What is in it, in a few words.
            *forms: The sorts of entries in it, besides its `Table`s and scratch folders.
            is_download: Whether it was fetched and not worked out, so that a `private_cache` shares it.
        """
        self.name, self.holds, self.forms, self._is_download = name, holds, forms, is_download
        KINDS[name] = self

    @property
    def path(self) -> Path:
        """Where the calling thread keeps this kind. The folder may be missing."""
        private = None if self._is_download else _private_root.get()
        return (private or cache_root()) / self.name

    def folder(self, entry: str = "") -> Path:
        """Return the kind's folder, or that of an entry in it, which is made if it is missing.

        Nothing of this kind is pruned while this process runs.

        Raises:
            SemanticDatasetError: The folder cannot be made.
        """
        path = self.path
        if path.parent == cache_root():
            hold(path.parent, self.name)
        make_folder(path / entry)
        if entry:
            mark_used(path / entry)
        return path / entry


def cache_root() -> Path:
    """Return the cache's folder: SEMANTIC_DATASET_CACHE, or else one in Hugging Face's home."""
    root = os.environ.get("SEMANTIC_DATASET_CACHE") or hugging_face_home() / "semantic-dataset"
    return Path(root).expanduser().resolve()


def hugging_face_home() -> Path:
    xdg_cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.environ.get("HF_HOME") or f"{xdg_cache}/huggingface").expanduser()


def make_folder(folder: Path) -> None:
    """Make a folder of the cache if it is missing, or raise a SemanticDatasetError."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise unusable_cache(folder, error) from error


def mark_used(entry: Path) -> None:
    """Note that an entry of the cache is used now, for pruning by age."""
    # It may not exist yet, or be another user's.
    with suppress(OSError):
        os.utime(entry)


@contextmanager
def private_cache(folder: Path) -> Iterator[None]:
    """Keep all but downloads in `folder`, so that no earlier result is used and none is left behind.

    This holds for the calling thread and for its `cache_threads`. Others keep the usual cache.
    """
    token = _private_root.set(folder)
    try:
        yield
    finally:
        _private_root.reset(token)


def cache_threads(count: int) -> ThreadPoolExecutor:
    """Return a pool of threads that open the same cache as the caller, even a `private_cache`."""
    callers = copy_context()

    def inherit() -> None:
        for variable, value in callers.items():
            variable.set(value)

    return ThreadPoolExecutor(count, initializer=inherit)


def unusable_cache(path: Path, error: Exception) -> SemanticDatasetError:
    """Return the error for a failed write to the cache."""
    return SemanticDatasetError(
        f"Cannot use the cache at {path}: {error}. "
        f"Make room there, or name another folder in {_variable_for(path)}."
    )


def cache_without_locks(path: Path, error: Exception) -> SemanticDatasetError:
    """Return the error for a failure to lock a part of the cache."""
    return SemanticDatasetError(
        f"Cannot lock the cache at {path}: {error}. It needs working file locks, which network "
        f"file systems often lack. Name a folder on a local disk in {_variable_for(path)}."
    )


def _variable_for(path: Path) -> str:
    """Return the variable that moves this part of the cache. A private one is a temporary folder."""
    private = _private_root.get()
    return "TMPDIR" if private and path.is_relative_to(private) else "SEMANTIC_DATASET_CACHE"
