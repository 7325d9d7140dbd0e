"""Choose entries of the cache and remove them, except those that a running process uses."""

import re
import shutil
import time
import uuid
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import OptionError
from .locks import InUseError, exclusively
from .survey import PRUNED_PREFIX, Entry

_SECONDS = {"h": 3600, "d": 24 * 3600, "w": 7 * 24 * 3600}


@dataclass
class Removal:
    """What became of the chosen entries.

    Attributes:
        removed: Those that are gone, or in a dry run would be.
        in_use: Those that stay for a running process.
        failed: The others, each with the system's reason.
    """

    removed: list[Entry] = field(default_factory=list)
    in_use: list[Entry] = field(default_factory=list)
    failed: dict[Entry, str] = field(default_factory=dict)


def time_before(age: str) -> float:
    """Return the time that lies an age such as `30d` in the past, in seconds since the epoch."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([hdw])", age.strip().lower())
    if not match:
        raise OptionError(
            f"Cannot read the age {age!r}. Give hours, days or weeks, as in 12h, 30d or 8w."
        )
    return time.time() - float(match[1]) * _SECONDS[match[2]]


def remove_entries(root: Path, entries: Iterable[Entry], *, dry_run: bool) -> Removal:
    """Remove all of these entries that can be. A dry run only finds out which are in use."""
    removal = Removal()
    for entry in entries:
        if entry.is_temporary and not entry.is_outdated:
            removal.in_use.append(entry)
            continue
        names = [entry.kind, f"{entry.kind}/{entry.path.name}"]
        try:
            # Nobody comes back to an abandoned scratch folder.
            with nullcontext() if entry.is_temporary else exclusively(root, names):
                if not dry_run:
                    _remove(entry)
        except InUseError:
            removal.in_use.append(entry)
        except OSError as error:
            removal.failed[entry] = error.strerror or str(error)
        else:
            removal.removed.append(entry)
    return removal


def _remove(entry: Entry) -> None:
    for file in entry.companions:
        file.unlink(missing_ok=True)
    # Another process may have been quicker.
    with suppress(FileNotFoundError):
        if entry.path.is_dir():
            # What an interrupted removal leaves under this name, the next one finishes.
            aside = entry.path.with_name(PRUNED_PREFIX + uuid.uuid4().hex)
            shutil.rmtree(entry.path.rename(aside))
        else:
            entry.path.unlink()
