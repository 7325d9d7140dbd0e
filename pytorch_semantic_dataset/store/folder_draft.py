"""A draft of a store in a folder. Its files wait in a hidden folder inside the store."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import StoreError
from .draft import DRAFT, Draft, is_shard
from .manifest import LOCK, MANIFEST, Manifest


class FolderDraft(Draft):
    def __init__(self, store: Path) -> None:
        super().__init__(store / DRAFT)
        self.store = store

    def commit(self, manifest: Manifest) -> None:
        """Files of the manifest that are not this draft's are in the store already."""
        store = self.store
        manifest.write(self.folder)
        names = sorted(self.files, key=lambda name: not is_shard(name))
        for name in (*names, MANIFEST):
            _sync(self.folder / name)
            (store / name).parent.mkdir(parents=True, exist_ok=True)
        outdated = _own_files(store) - manifest.files.keys()
        # The card has a fixed name, so it is put back if the switch fails.
        fixed = [name for name in names if not is_shard(name) and (store / name).exists()]
        for name in fixed:
            shutil.copyfile(store / name, self.folder / f"{name}.old")
        try:
            for name in (*names, MANIFEST):
                os.replace(self.folder / name, store / name)
        finally:
            for name in fixed if (self.folder / MANIFEST).exists() else ():
                os.replace(self.folder / f"{name}.old", store / name)
        _sync(store)
        for name in outdated:
            (store / name).unlink(missing_ok=True)
            for folder in Path(name).parents[:-1]:
                with suppress(OSError):
                    (store / folder).rmdir()

    def discard(self, subfolder: str = "") -> None:
        shutil.rmtree(self.folder / subfolder, ignore_errors=True)


@contextmanager
def drafting_in_folder(store: Path) -> Iterator[FolderDraft]:
    draft = FolderDraft(store)
    try:
        store.mkdir(parents=True, exist_ok=True)
        with FileLock(store / LOCK, blocking=False, preserve_lock_file=True):
            draft.discard()
            try:
                yield draft
            finally:
                draft.discard()
    except Timeout as error:
        raise StoreError(f"Another build is writing to {store}. Wait for it to end.") from error


def _own_files(store: Path) -> set[str]:
    """The old store's files, and shards that a crash left behind. A user's own files stay."""
    names = {p.relative_to(store).as_posix() for p in store.glob("[!.]*/*") if is_shard(p.name)}
    with suppress(StoreError):
        names |= Manifest.read(store).files.keys()
    return names


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
