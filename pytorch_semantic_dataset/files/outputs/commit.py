"""Move staged files into an output, with a journal against crashes and an undo against errors."""

import json
import posixpath
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from itertools import count

from ...errors import SemanticDatasetError
from ...progress import logger
from ..location import Location
from .ownership import Digests, OwnFiles
from .storage import Storage
from .work_folder import WorkFolder


@dataclass
class Commit:
    """One replacement of an output's files by the staged ones. Call `switch`, and then `clean_up`.

    Attributes:
        location: The output as the user named it, for messages.
        storage: The output's storage.
        work: The work folder that holds the staged files.
        journal: The journal's name in the output.
        record: The staged file that lists the others. Moving it into place is the point of no return.
        old: The files of earlier runs.
        new: The staged files.
        require_editable: Raises an error if a name is taken by a link or a folder.
    """

    location: Location
    storage: Storage
    work: WorkFolder
    journal: str
    record: str
    old: OwnFiles
    new: Digests
    require_editable: Callable[[str], None]
    # Each move adds its reverse to this. Closing it runs them, the last first.
    _undo: ExitStack = field(default_factory=ExitStack, init=False)

    def switch(self, merged: Mapping[str, bytes]) -> None:
        """Move the new files into place, the record last. If that fails, put the old ones back.

        `merged` gives the content to write in place of some staged files, as in `Output.commit`.
        """
        had_journal = self.storage.exists(self.journal)
        for name in self.new:
            self.storage.sync(self._staged(name))
        self._write_journal()
        try:
            for name in self.new:
                if name != self.record and name not in merged:
                    self._install(name)
            for name, content in merged.items():
                self._overwrite(name, content)
            self._install_record()
        except BaseException:
            # If this fails too, the journal stays, and the next run puts things right.
            with suppress(OSError, SemanticDatasetError):
                self._roll_back(keep_journal=had_journal)
            raise

    def clean_up(self, kept: Iterable[str]) -> None:
        """Remove the staging area, the old files that are not in `kept`, and then the journal."""
        self.storage.sync(posixpath.dirname(self.record))
        self.storage.remove_tree(self.work.staging)
        # If a later run has taken over, the files that look outdated may be that run's.
        if self.work.is_latest():
            for name in sorted(self.old.digests.keys() - self.new.keys() - set(kept)):
                self._remove_outdated(name)
            self.storage.remove(self.journal)

    def _staged(self, name: str) -> str:
        return f"{self.work.staging}/{name}"

    def _write_journal(self) -> None:
        """List every digest that each file, old or new, may have if this run is killed."""
        digests = {name: sorted(old) for name, old in self.old.digests.items()}
        for name, digest in self.new.items():
            digests.setdefault(name, []).append(digest)
        self.work.write_atomically(self.journal, json.dumps(digests).encode())

    def _install(self, name: str) -> None:
        """Move one staged file into place, unless the same content is there already."""
        storage = self.storage
        if storage.digest(name) == self.new[name]:
            return
        if self.old.is_unchanged(name):
            backup = self._staged(f".replaced/{name}")
            storage.move(name, backup)
            self._undo.callback(storage.move, backup, name)
        elif storage.exists(name):
            self._set_aside(name)
        storage.move(self._staged(name), name)
        self._undo.callback(storage.remove, name)

    def _overwrite(self, name: str, content: bytes) -> None:
        """Replace a file that people may have edited.

        Unlike `_install` this takes one step, so that no crash leaves the only copy of someone's
        text in the staging area.
        """
        self.require_editable(name)
        previous = self.storage.read(name)
        if previous is None:
            self._undo.callback(self.storage.remove, name)
        else:
            self._undo.callback(self.work.write_atomically, name, previous)
        if previous != content:
            self.work.write_atomically(name, content)

    def _install_record(self) -> None:
        self.work.require_latest()
        if self.storage.exists(self.record) and not self.old.is_unchanged(self.record):
            self._set_aside(self.record)
        self.storage.move(self._staged(self.record), self.record)

    def _set_aside(self, name: str) -> None:
        """Rename a file that is not ours to replace to `NAME.kept-N`, with a warning.

        This is for what `Output.reserve` cannot foresee: a damaged shard, or a file that appeared
        during the run.
        """
        new_name = free_name(name, self.storage.exists)
        self.storage.move(name, new_name)
        self._undo.callback(self.storage.move, new_name, name)
        warn_of_kept_file(self.location / name, new_name)

    def _roll_back(self, *, keep_journal: bool) -> None:
        """Reverse the moves, unless another run has taken over or the new record is in place.

        A journal that a killed run left must stay, since it still describes that run's files.
        """
        if not self.work.is_latest() or self.storage.digest(self.record) == self.new[self.record]:
            return
        self._undo.close()
        if not keep_journal:
            self.storage.remove(self.journal)

    def _remove_outdated(self, name: str) -> None:
        if self.old.is_unchanged(name):
            self.storage.remove(name)
        elif self.storage.exists(name):
            warn_of_left_file(self.location / name)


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
