"""Keep the bars of Hugging Face's libraries off the screen, and show their work as our stages."""

import logging
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from tqdm import tqdm

from .display import announce, erase_stages, stage

# A model's settings and vocabulary arrive at once. Only a larger download is worth a message.
_LARGE_DOWNLOAD_BYTES = 5_000_000
# Parts of the libraries' messages that say nothing about the result.
_NOTICES = ("You are sending unauthenticated requests", "The tokenizer has new PAD/BOS/EOS tokens")
_COLOUR = re.compile("\x1b\\[[0-9;]*m")

_quiet_lock = threading.Lock()
os.register_at_fork(
    before=_quiet_lock.acquire,
    after_in_parent=_quiet_lock.release,
    after_in_child=_quiet_lock.release,
)
# The settings are changed when the first block begins, and restored when the last one ends.
_quiet_blocks = 0
_quiet_settings = ExitStack()


@contextmanager
def loading_stage(what: str, name: str, repo_type: str = "model") -> Iterator[None]:
    """Show that something is being loaded from the Hub or a folder, and keep the libraries quiet.

    If it has to be downloaded, a message says so and the stage counts the bytes. Only the libraries
    know which files they need, so a download is recognised by the growth of the Hub's cache.

    Args:
        what: What is loaded, such as "tokenizer".
        name: Its name on the Hub, or its folder.
        repo_type: "model" or "dataset".
    """
    from huggingface_hub.constants import HF_HUB_CACHE

    blobs = Path(HF_HUB_CACHE, f"{repo_type}s--{name.replace('/', '--')}", "blobs")
    size_at_start = _folder_size(blobs)
    has_announced = False

    def download_note() -> str:
        nonlocal has_announced
        downloaded = _folder_size(blobs) - size_at_start
        if downloaded < _LARGE_DOWNLOAD_BYTES:
            return ""
        if not has_announced:
            has_announced = True
            announce(f"Downloading the {what} {name} ...")
        return f"{tqdm.format_sizeof(downloaded)}B downloaded"

    with stage(f"Loading the {what}", download_note), quiet_libraries():
        yield


@contextmanager
def quiet_libraries() -> Iterator[None]:
    """Hide the bars and idle notices of Hugging Face's libraries, and restore their settings after.

    Their warnings and errors are still shown, since some tell of a wrong result, such as weights
    that a checkpoint lacks. Blocks may be nested, and may overlap in threads.
    """
    global _quiet_blocks
    with _quiet_lock:
        if not _quiet_blocks:
            _quiet_settings.enter_context(_libraries_silenced())
        # It is slow to import, so only code that uses it does, perhaps inside an outer block.
        if "transformers" in sys.modules:
            _quiet_settings.enter_context(_transformers_silenced())
        _quiet_blocks += 1
    try:
        yield
    finally:
        with _quiet_lock:
            _quiet_blocks -= 1
            if not _quiet_blocks:
                _quiet_settings.close()


@contextmanager
def _libraries_silenced() -> Iterator[None]:
    """Change each library's global settings, and undo exactly those changes afterwards."""
    from huggingface_hub import constants
    from huggingface_hub.utils.tqdm import (
        are_progress_bars_disabled,
        disable_progress_bars,
        progress_bar_states,
    )

    with ExitStack() as undo:
        # A choice that was made in the environment has priority, and the library would say so.
        if constants.HF_HUB_DISABLE_PROGRESS_BARS is None:
            undo.callback(progress_bar_states.update, dict(progress_bar_states))
            undo.callback(progress_bar_states.clear)
            if "transformers" not in sys.modules and not are_progress_bars_disabled():
                undo.callback(_enable_transformers_bars)
            disable_progress_bars()

        # datasets is slow to import, and code that uses it has imported it already.
        datasets = sys.modules.get("datasets")
        if (
            datasets
            and datasets.config.HF_DATASETS_DISABLE_PROGRESS_BARS is None
            and not datasets.are_progress_bars_disabled()
        ):
            undo.callback(datasets.enable_progress_bars)
            datasets.disable_progress_bars()

        handlers = [logging.lastResort] if logging.lastResort else []
        for library in ("", "huggingface_hub", "datasets"):
            handlers += logging.getLogger(library).handlers
        _tidy_messages(handlers, undo)
        yield


@contextmanager
def _transformers_silenced() -> Iterator[None]:
    from transformers.utils.logging import set_tqdm_hook

    with ExitStack() as undo:
        undo.callback(set_tqdm_hook, set_tqdm_hook(_disabled_bar))
        _tidy_messages(logging.getLogger("transformers").handlers, undo)
        yield


def _enable_transformers_bars() -> None:
    """transformers copies the Hub's setting when it is imported, which may have been in a quiet block."""
    if transformers := sys.modules.get("transformers"):
        transformers.logging.enable_progress_bar()


def _tidy_messages(handlers: list[logging.Handler], undo: ExitStack) -> None:
    for handler in handlers:
        handler.addFilter(_tidy_library_message)
        undo.callback(handler.removeFilter, _tidy_library_message)


def _disabled_bar(factory: Callable[..., Any], positional: Any, keywords: dict[str, Any]) -> Any:
    """Return the bar that transformers asks for, but switched off."""
    return factory(*positional, **keywords | {"disable": True})


def _tidy_library_message(record: logging.LogRecord) -> bool:
    """Drop an idle notice. Give any other message a clean line, and no colour codes."""
    if any(notice in str(record.msg) for notice in _NOTICES):
        return False
    if isinstance(record.msg, str):
        record.msg = _COLOUR.sub("", record.msg)
    erase_stages()
    return True


def _folder_size(folder: Path) -> int:
    """Return the bytes in a folder that may be missing, and whose files may be renamed meanwhile."""
    size = 0
    with suppress(OSError, ValueError):
        for path in folder.iterdir():
            with suppress(OSError):
                size += path.stat().st_size
    return size
