"""An output that a command writes to: its checks, its transaction and its commit.

The package's docstring states the safety rule, and follows a write from start to end.
"""

import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from ...digests import digests_of
from ...errors import SemanticDatasetError
from ..location import Location, Url
from .commit import WORK_FOLDER, Commit, WorkFolder
from .hub_commit import HubCommit
from .ownership import Digests, OwnFiles
from .staging import StagingArea, attach_staging_area
from .storage import storage_at


@dataclass(frozen=True)
class OutputKind:
    """How one command names its output and words its errors.

    Attributes:
        name: What writes the output, as in "Another build is writing". It also names the journal.
        error: The class of the errors to raise.
        is_foreign: What to say of a folder that holds something else, as in "is not empty".
        after_failure: The remedy to give when a write fails.
    """

    name: str
    error: type[SemanticDatasetError]
    is_foreign: str
    after_failure: str = "Mend this and run the same command again."


class Output:
    """A folder or URL that a command is about to write to. Making one changes nothing.

    A folder without a record is refused, unless it holds only hidden entries such as `.git`.

    Args:
        location: The folder or URL. All names are relative to it.
        kind: The kind of output.
        recorded: Returns the files that the output's record lists, or None if there is no record of
            this kind.
        home: For an output that shares `location` with other things, the subfolder that is its own.
            Only that subfolder must be free, and it holds the work folder.
    """

    def __init__(
        self,
        location: Location,
        kind: OutputKind,
        recorded: Callable[[], Digests | None],
        home: str = "",
    ) -> None:
        self.location = location
        self._kind = kind
        self._recorded = recorded
        self._storage = storage_at(location)
        self._work = WorkFolder(self._storage, posixpath.join(home, WORK_FOLDER), self._busy_error)
        self._journal = posixpath.join(home, journal_name(kind))
        self._hub = None
        if isinstance(location, Url) and location.is_in_hub_repo:
            self._hub = HubCommit(location, recorded, self._changed_error)
        with self._explaining_failures():
            is_not_a_folder = self._storage.obstacle("") is not None
            if is_not_a_folder or (recorded() is None and self._is_in_use(home)):
                raise kind.error(
                    f"{location / home} {kind.is_foreign}, so it is left alone. "
                    "Name a new or empty folder."
                )
        self.reserve(folders=[self._work.name])

    def reserve(self, files: Iterable[str] = (), folders: Iterable[str] = ()) -> None:
        """Raise an error if writing these files, or into these folders, would harm anything.

        Call this before the long work, so that the user does not wait for a refusal.
        """
        files = list(files)
        with self._explaining_failures():
            for folder in sorted({*folders, *map(posixpath.dirname, files)}):
                if obstacle := self._storage.obstacle(folder):
                    raise self._in_the_way_error(obstacle, "is not a folder")
            if foreign := self.foreign(files):
                raise self._in_the_way_error(
                    foreign[0], "was not written by an earlier run, or was changed since"
                )

    def reserve_editable(self, name: str) -> None:
        """Raise an error if a link or a folder has the name of a file that people may edit.

        Unlike `reserve`, this accepts a file with any content.
        """
        with self._explaining_failures():
            storage = self._storage
            if storage.is_link(name) or (storage.exists(name) and storage.digest(name) is None):
                raise self._in_the_way_error(name, "is not a file")

    def foreign(self, names: Iterable[str]) -> list[str]:
        """Return those of the names that exist and may not be replaced."""
        present = [name for name in names if self._storage.exists(name)]
        # Return early, since the record may be costly to read.
        if not present:
            return []
        own = self._own_files()
        return [name for name in present if not own.is_unchanged(name)]

    def touch(self, name: str) -> None:
        """Make an empty file, unless something has that name. On the Hub it comes with the commit."""
        if self._hub:
            self._hub.empty_files.add(name)
        elif not self._storage.exists(name):
            self._storage.write(name, b"")

    @contextmanager
    def transaction(self) -> Iterator[StagingArea]:
        """Keep other runs out, and yield a staging area. What is not committed inside is discarded.

        Where there are no locks, a later run takes over, and this one fails before it changes anything.
        On the Hub, the run that commits first wins.
        """
        if self._hub:
            with self._explaining_failures(), self._hub.staging() as staging:
                yield staging
            return
        with (
            self._explaining_failures(),
            self._work.claimed(),
            attach_staging_area(self._storage.root / self._work.staging) as staging,
        ):
            try:
                yield staging
            except (OSError, SemanticDatasetError):
                # A run that takes over removes this staging area, which is then the likely cause.
                self._work.require_latest()
                raise

    def commit(
        self,
        staging: StagingArea,
        record: str,
        *,
        kept: Iterable[str] = (),
        merged: Callable[[], Mapping[str, bytes]] = dict,
    ) -> None:
        """Move the staged files into place, and then remove the outdated ones.

        If anything fails before the record has moved, the output is put back as it was.

        Args:
            staging: The area that `transaction` gave. Afterwards it is empty, and can be used again.
            record: The staged file that lists the others. It moves last.
            kept: The files of earlier runs that the new record still lists.
            merged: Returns, for staged files that people may edit, the content with those edits
                carried over. It is written in place of the staged file, whatever the output holds
                under that name.
        """
        if self._hub:
            self._hub.send(staging, kept, merged)
            staging.files = {}
            return
        commit = Commit(
            location=self.location,
            storage=self._storage,
            work=self._work,
            journal=self._journal,
            record=record,
            old=self._own_files(),
            new=digests_of(staging.files),
            require_editable=self.reserve_editable,
        )
        self._work.require_latest()
        self.reserve(folders=map(posixpath.dirname, staging.files))
        commit.switch(merged())
        staging.files = {}
        commit.clean_up(kept)

    def _own_files(self) -> OwnFiles:
        return OwnFiles(self._storage, self._recorded() or {}, self._storage.read(self._journal))

    def _is_in_use(self, home: str) -> bool:
        """Return whether `home` has a visible entry that no interrupted run has put there."""
        own = [posixpath.relpath(name, home or ".") for name in self._own_files().digests]
        others = self._storage.entries(home) - {name.partition("/")[0] for name in own}
        return any(not name.startswith(".") for name in others)

    def _busy_error(self) -> SemanticDatasetError:
        return self._kind.error(
            f"Another {self._kind.name} is writing to {self.location}. Wait for it to end."
        )

    def _changed_error(self) -> SemanticDatasetError:
        return self._kind.error(
            f"Someone else has changed the repo of {self.location} during this {self._kind.name}, so "
            "nothing was written. Run the same command again."
        )

    def _in_the_way_error(self, name: str, problem: str) -> SemanticDatasetError:
        cause = "is a link" if self._storage.is_link(name) else problem
        return self._kind.error(
            f"{self.location / name} {cause}, so it is left alone. "
            "Move it away, or name another output."
        )

    @contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        """Turn an OSError into this kind's error, with a remedy."""
        try:
            yield
        except OSError as error:
            raise self._kind.error(
                f"Cannot write {self.location}: {error}. {self._kind.after_failure}"
            ) from error


def journal_name(kind: OutputKind) -> str:
    """Return the name of the journal, which exists during a commit and after a run is killed in one."""
    return f"{WORK_FOLDER}/{kind.name}-journal.json"
