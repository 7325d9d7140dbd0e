"""Move staged files into an output, with a journal against crashes and an undo against errors.

A run keeps other runs out and stages its files in the output's hidden work folder, which holds:

    lock               locked for the whole transaction, where the file system has locks
    latest             the id of the run that began last, which decides where there are no locks
    staging-<id>/      that run's staging area
    KIND-journal.json  present only while files are moved into place, or after a crash then
"""

import json
import posixpath
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field

from ...errors import SemanticDatasetError
from ..location import Location
from .ownership import Digests, OwnFiles, free_name, warn_of_kept_file, warn_of_left_file
from .storage import Storage

WORK_FOLDER = ".semantic-dataset"
_STAGING_NAME = re.compile(r"staging-[0-9a-f]{32}")


class WorkFolder:
    """One run's use of the work folder. Making one changes nothing.

    Args:
        storage: The output's storage.
        name: The work folder's name in the output.
        busy_error: Returns the error to raise when another run is writing to the output.
    """

    def __init__(
        self, storage: Storage, name: str, busy_error: Callable[[], SemanticDatasetError]
    ) -> None:
        self.name = name
        self._storage = storage
        self._busy_error = busy_error
        self._run_id = uuid.uuid4().hex
        self._latest = f"{name}/latest"
        self.staging = f"{name}/staging-{self._run_id}"

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the folder for this run, and clear this run's staged files from it afterwards."""
        with ExitStack() as cleanup:
            try:
                cleanup.enter_context(self._storage.locked(f"{self.name}/lock"))
            except BlockingIOError as error:
                raise self._busy_error() from error
            cleanup.callback(self._clear_up)
            self._remove_earlier_staging_areas()
            self.write_atomically(self._latest, self._run_id.encode())
            yield

    def is_latest(self) -> bool:
        """Return whether no other run has taken the output over since this one began."""
        return self._storage.read(self._latest) == self._run_id.encode()

    def require_latest(self) -> None:
        if not self.is_latest():
            raise self._busy_error()

    def write_atomically(self, name: str, content: bytes) -> None:
        """Replace a small file of the output in one step, by way of the staging area."""
        temporary = f"{self.staging}/.{uuid.uuid4().hex}"
        self._storage.write(temporary, content)
        self._storage.sync(temporary)
        self._storage.move(temporary, name)

    def _remove_earlier_staging_areas(self) -> None:
        for entry in self._storage.entries(self.name):
            if _STAGING_NAME.fullmatch(entry):
                self._storage.remove_tree(f"{self.name}/{entry}")

    def _clear_up(self) -> None:
        # If this fails, the next run clears what is left.
        with suppress(OSError, SemanticDatasetError):
            self._storage.remove_tree(self.staging)
            if self.is_latest():
                self._storage.remove(self._latest)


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
