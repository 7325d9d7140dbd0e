"""The hidden folder of an output, in which a run keeps other runs out and stages its files.

It holds:

    lock               locked for the whole transaction, where the file system has locks
    latest             the id of the run that began last, which decides where there are no locks
    staging-<id>/      that run's staging area
    KIND-journal.json  present only while files are moved into place, or after a crash then
"""

import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from ...errors import SemanticDatasetError
from .storage import Storage

WORK_FOLDER = ".semantic-dataset"
# Release 0.1.0 called a staging area a draft.
_STAGING_NAME = re.compile(r"(staging|draft)-[0-9a-f]{32}")
_LATEST = "latest"


def is_left_by_a_run(entry: str) -> bool:
    """Return whether an entry of the work folder is a run's staging area or its claim."""
    return entry == _LATEST or bool(_STAGING_NAME.fullmatch(entry))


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
        self._latest = f"{name}/{_LATEST}"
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
