"""The progress display and the messages above it.

Work is shown as named stages. In a terminal or a notebook, a stage is a line that is redrawn, and
erased when the stage ends, so that only messages and warnings stay. In a log file it is a whole
line now and then. Forked processes write whole lines too, as they cannot share one that is redrawn.
"""

import logging
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

from tqdm import tqdm

logger = logging.getLogger("pytorch_semantic_dataset")

_REDRAW_SECONDS = 0.2
_LOG_SECONDS = 15
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

# It is held during every write and every fork, so that no child starts in the middle of a write.
_lock = threading.RLock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)
_FIRST_PID = os.getpid()


class _Bar(tqdm):  # type: ignore[type-arg]
    """A tqdm bar with no thread of its own, and no lock that a killed process could keep."""

    monitor_interval = 0


_Bar.set_lock(_lock)
_open_bars: set[_Bar] = set()


class Progress:
    """A stage that is shown while its `with` block runs. Any thread may update it."""

    def __init__(self, action: str, total: int | None, unit: str, done: int) -> None:
        self._action, self._total, self._unit = escape_controls(action), total, unit
        self._done = self._done_at_start = done
        self._note = ""
        self._started = self._last_line = time.monotonic()
        self._last_logged: int | None = None
        self._bar: _Bar | None = None

    def __enter__(self) -> Self:
        if _can_redraw():
            with _lock:
                self._bar = _Bar(
                    desc=self._action,
                    total=self._total,
                    initial=self._done,
                    bar_format=self._layout(bar="|{bar}| "),
                    unit_scale=True,
                    file=sys.stderr,
                    dynamic_ncols=True,
                    mininterval=_REDRAW_SECONDS,
                    miniters=0,
                    smoothing=0.02,
                    leave=False,
                )
                _open_bars.add(self._bar)
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        with _lock:
            if self._bar is not None:
                _open_bars.discard(self._bar)
                self._bar.close()
            elif error_type is None and self._last_logged not in (None, self._done):
                # A log that has mentioned this stage should also show where it ended.
                self._write_line()

    def update(self, amount: int = 1) -> None:
        """Count more work as done, and show the stage again if that is due."""
        with _lock:
            self._done += amount
            if self._bar is not None:
                self._bar.update(amount)
            elif time.monotonic() - self._last_line >= _LOG_SECONDS:
                self._write_line()

    def set_note(self, note: str) -> None:
        """Show a short text, such as the current loss, after the count."""
        with _lock:
            self._note = note
            if self._bar is not None:
                self._bar.set_postfix_str(note, refresh=False)

    def _layout(self, bar: str) -> str:
        """Return tqdm's `bar_format` for this stage. `bar` is the part that draws the bar itself."""
        if not self._unit:
            return "{desc} [{elapsed}{postfix}]"
        is_bytes = self._unit == "B"
        done = "{n_fmt}B" if is_bytes else "{n:,}"
        if not self._total:
            count = done if is_bytes else done + self._unit
            return "{desc}: " + count + " [{elapsed}{postfix}]"
        total = tqdm.format_sizeof(self._total) if is_bytes else f"{self._total:,}"
        count = f"{done} of {total}{self._unit}"
        return "{desc}: {percentage:3.0f}% " + bar + count + " [{elapsed}<{remaining}{postfix}]"

    def _write_line(self) -> None:
        self._last_line, self._last_logged = time.monotonic(), self._done
        line = tqdm.format_meter(
            self._done,
            self._total or 0,
            self._last_line - self._started,
            prefix=self._action,
            unit_scale=True,
            bar_format=self._layout(bar=""),
            postfix=self._note,
            initial=self._done_at_start,
        )
        announce(line)


def progress_bar(action: str, total: int | None, unit: str, *, done: int = 0) -> Progress:
    """Return a stage whose work can be counted: `with progress_bar(...) as bar: bar.update(n)`.

    It is drawn only when it is updated, so a generator may keep it open while it is suspended.

    Args:
        action: The stage's name, such as "Embedding".
        total: The amount of work, or None if that is not known.
        unit: "B" for bytes, or a plural with a leading space, such as " files".
        done: The amount that an earlier run has done already.
    """
    return Progress(action, total, unit, done)


@contextmanager
def stage(action: str, note: Callable[[], str] | None = None) -> Iterator[None]:
    """Show a stage whose work cannot be counted, with a running clock.

    A thread keeps the clock going, and calls `note` for a text to show beside it.
    """
    is_over = threading.Event()

    def keep_time(progress: Progress) -> None:
        while not is_over.wait(_REDRAW_SECONDS):
            if note:
                progress.set_note(note())
            progress.update(0)

    with Progress(action, total=None, unit="", done=0) as progress:
        thread = threading.Thread(target=keep_time, args=(progress,), daemon=True)
        thread.start()
        try:
            yield
        finally:
            is_over.set()
            thread.join()


def announce(message: str) -> None:
    """Write a message that stays on the screen, above any stage that is being shown."""
    _Bar.write(escape_controls(message) + "\n", file=sys.stderr, end="")


def erase_stages() -> None:
    """Erase the stages from the screen until their next update, so that other text gets a clean line."""
    with _lock:
        for bar in _open_bars:
            bar.clear()


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, like "1 file" or "1,200 files". The plural must end in "s"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def escape_controls(text: str) -> str:
    """Return a text with its control characters made visible, so that it cannot drive a terminal.

    File names and code come from strangers. Tabs and line feeds are kept.
    """
    return _CONTROL.sub(_visible_character, text)


def _visible_character(control: re.Match[str]) -> str:
    code = ord(control[0])
    # Unicode has a picture for each of the first 32, from U+2400 on.
    return chr(0x2400 + code) if code < 32 else "\ufffd"


def _can_redraw() -> bool:
    """Return whether this process may write over a line of standard error."""
    is_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return os.getpid() == _FIRST_PID and (sys.stderr.isatty() or is_notebook)


def _erase_before_warning(record: logging.LogRecord) -> bool:
    """Let every record through. A filter is used because it runs whichever handlers the caller has."""
    erase_stages()
    return True


logger.addFilter(_erase_before_warning)
