"""Replace an output in a repo of the Hugging Face Hub, in one commit.

There, every write, move and removal would be a commit of its own, and the Hub allows only a few
hundred an hour. So the files are staged on this machine. A commit is whole or absent, and names the
one that it follows, so it needs neither a journal nor a lock.
"""

import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

# The package loads its client on first use, which other outputs thus do not wait for.
import huggingface_hub as hf

from ...cache.scratch import SCRATCH, scratch_folder
from ...errors import SemanticDatasetError
from ..location import Url
from .ownership import Digests, OwnFiles, free_name, warn_of_kept_file, warn_of_left_file
from .staging import StagingArea
from .storage import UrlStorage

# What the Hub answers if the branch has moved on from the commit that a new one names as its parent.
BRANCH_HAS_MOVED = 412


def status_of(error: Exception) -> int | None:
    """Return the HTTP status with which the Hub refused a request, if it answered."""
    return getattr(getattr(error, "response", None), "status_code", None)


class _Listing(UrlStorage):
    """An output's files as one listing gives them, since the Hub also limits the number of requests.

    Attributes:
        digests: The SHA-256 of each file, by name. The listing has it only for large files.
    """

    def __init__(self, root: Url) -> None:
        super().__init__(root)
        with root.opened() as (system, path):
            found = system.find(path, detail=True)
        self.digests: dict[str, str | None] = {
            name.removeprefix(f"{path}/"): file["lfs"].sha256 if file.get("lfs") else None
            for name, file in found.items()
        }

    def exists(self, name: str) -> bool:
        return name in self.digests

    def digest(self, name: str) -> str | None:
        if self.exists(name) and self.digests[name] is None:
            self.digests[name] = super().digest(name)
        return self.digests.get(name)


class HubCommit:
    """One run's write to an output in a repo. Stage inside `staging`, and then call `send`.

    Args:
        location: The output, which may be a folder of the repo or lie on a branch.
        recorded: Returns the files that the output's record lists, if it has one.
        changed_error: Returns the error to raise if someone else has written in between.

    Attributes:
        empty_files: Files to add with the commit, unless they exist.
    """

    def __init__(
        self,
        location: Url,
        recorded: Callable[[], Digests | None],
        changed_error: Callable[[], SemanticDatasetError],
    ) -> None:
        self._location = location
        self._recorded = recorded
        self._changed_error = changed_error
        self._recorded_at_start: Digests | None = None
        self.empty_files: set[str] = set()

    @contextmanager
    def staging(self) -> Iterator[StagingArea]:
        """Yield a staging area in the cache, once the repo is known to take uploads from this user."""
        with self._repo() as (hub, repo, _):
            # This asks how a file would be uploaded, which only a writer may, and sends nothing.
            hub.preupload_lfs_files(additions=[hf.CommitOperationAdd(".empty", b"")], **repo)
        self._recorded_at_start = self._recorded()
        with scratch_folder(SCRATCH.folder()) as folder:
            yield StagingArea(folder, folder)

    def send(
        self, staging: StagingArea, kept: Iterable[str], merged: Callable[[], Mapping[str, bytes]]
    ) -> None:
        """Add the staged files and remove the outdated ones. `Output.commit` describes the arguments."""
        # All that decides the commit is read after this, so that nobody's change is written over.
        with self._repo() as (hub, repo, _):
            parent = hub.repo_info(**repo).sha
        if self._recorded() != self._recorded_at_start:
            raise self._changed_error()
        present = _Listing(self._location)
        old = OwnFiles(present, self._recorded_at_start or {})

        added: dict[str, Any] = {name: b"" for name in self.empty_files if not present.exists(name)}
        edited, set_aside = merged(), {}
        for name, entry in staging.files.items():
            if name in edited:
                added[name] = edited[name]
            elif present.digest(name) != entry["sha256"]:
                added[name] = staging.folder / name
                if present.exists(name) and not old.is_unchanged(name):
                    set_aside[name] = free_name(name, present.exists)
        outdated = sorted(old.digests.keys() - staging.files.keys() - set(kept))
        removed = [name for name in outdated if old.is_unchanged(name)]

        if not self._commit(parent, added, set_aside, removed):
            raise self._changed_error()
        for name, new_name in set_aside.items():
            warn_of_kept_file(self._location / name, new_name)
        for name in filter(present.exists, sorted(set(outdated) - set(removed))):
            warn_of_left_file(self._location / name)

    def _commit(
        self, parent: str, added: Mapping[str, Any], copied: Mapping[str, str], removed: list[str]
    ) -> bool:
        """Make the commit. Return False if `parent` is no longer the branch's last."""
        with self._repo() as (hub, repo, path_of):
            operations = [
                *(
                    hf.CommitOperationCopy(path_of(name), path_of(copied[name]), parent)
                    for name in copied
                ),
                *(hf.CommitOperationAdd(path_of(name), content) for name, content in added.items()),
                *(hf.CommitOperationDelete(path_of(name)) for name in removed),
            ]
            try:
                hub.create_commit(
                    operations=operations,
                    commit_message="Write with semantic-dataset",
                    parent_commit=parent,
                    **repo,
                )
            except Exception as error:
                if status_of(error) != BRANCH_HAS_MOVED:
                    raise
                return False
        return True

    @contextmanager
    def _repo(self) -> Iterator[tuple[Any, dict[str, str], Callable[[str], str]]]:
        """Yield a client, the keywords that name the repo to it, and what gives a name's path there."""
        with self._location.opened() as (system, path):
            found = system.resolve_path(path)
            yield (
                hf.HfApi(endpoint=system.endpoint, token=system.token),
                {
                    "repo_id": found.repo_id,
                    "repo_type": found.repo_type,
                    "revision": found.revision,
                },
                lambda name: posixpath.join(found.path_in_repo, name),
            )
