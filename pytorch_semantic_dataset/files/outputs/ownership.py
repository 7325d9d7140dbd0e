"""Decide which files in an output are ours to replace or remove, and spare the others."""

import hashlib
import json
import posixpath
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import count
from pathlib import PurePosixPath

from ...digests import EMPTY_DIGEST
from ...progress import logger
from ..location import Location
from .storage import Storage

# The SHA-256 of each file, by its name in the output.
Digests = Mapping[str, str]


class OwnFiles:
    """The files that earlier runs wrote, according to the output's record and to any journal.

    Attributes:
        digests: The digests that each file may have. A file has several if a run was killed while
            it replaced that file.
    """

    def __init__(self, storage: Storage, recorded: Digests, journal: bytes | None = None) -> None:
        self._storage = storage
        digests: dict[str, set[str]] = defaultdict(set)
        for name, digest in recorded.items():
            digests[name].add(digest)
        # A journal that is not valid JSON lays claim to nothing.
        with suppress(ValueError):
            for name, listed in json.loads(journal or "{}").items():
                digests[name].update(listed)
        self.digests = {name: digests[name] for name in digests if is_inside(name)}

    def is_unchanged(self, name: str) -> bool:
        """Return whether a file is ours and still as we wrote it, so that it may be replaced."""
        storage = self._storage
        if name not in self.digests:
            return False
        if storage.is_link(name) or storage.obstacle(posixpath.dirname(name)):
            return False
        # A full disk leaves empty files, and they hold nothing to lose.
        return storage.digest(name) in (*self.digests[name], EMPTY_DIGEST)


def is_inside(name: str) -> bool:
    """Return whether a recorded name stays inside its output."""
    path = PurePosixPath(name)
    return not path.is_absolute() and ".." not in path.parts


def with_record(location: Location, record: str, files: Digests) -> dict[str, str]:
    """Return the files that a record lists, and the record itself, which cannot hold its own digest."""
    return {**files, record: hashlib.sha256((location / record).read_bytes()).hexdigest()}


def free_name(name: str, is_taken: Callable[[str], bool]) -> str:
    """Return the name under which to keep a file that is in the way: the first free `NAME.kept-N`."""
    candidates = (f"{name}.kept-{number}" for number in count(1))
    return next(free for free in candidates if not is_taken(free))


def warn_of_kept_file(file: Location, new_name: str) -> None:
    logger.warning(
        "%s is damaged or not from an earlier run, and its name is needed. It is kept as %s.",
        file,
        posixpath.basename(new_name),
    )


def warn_of_left_file(file: Location) -> None:
    logger.warning(
        "%s is no longer needed, but was changed or lies behind a link, so it is left.", file
    )
