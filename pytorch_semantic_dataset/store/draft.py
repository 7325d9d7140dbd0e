"""Replace a store's content all at once, or not at all.

New files are made in a hidden folder and named by their digest, so moving them in disturbs no old
one. Replacing the manifest is the switch. A crash leaves the old tables or the new.
"""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..digests import file_digest
from ..errors import StoreError
from .manifest import LOCK, MANIFEST, Manifest, NewerFormatError

CARD = "README.md"
_DRAFT = ".draft"
_SHARD = re.compile(r"[a-z]+-\d{5}-[0-9a-f]{16}\.(?:parquet|npy)")


class Draft:
    """Files that are being written, and their digests."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files: dict[str, dict[str, Any]] = {}

    def new_file(self, name: str) -> Path:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return self.folder / name

    def add(self, path: Path, *, name_by_digest: bool = True) -> str:
        """Record a finished file. `datasets` caches by file name, so new content needs a new name."""
        digest = file_digest(path)
        if name_by_digest:
            path = path.rename(path.with_stem(f"{path.stem}-{digest[:16]}"))
        name = path.relative_to(self.folder).as_posix()
        self.files[name] = {"sha256": digest, "bytes": path.stat().st_size}
        return name

    def add_text(self, name: str, text: str) -> None:
        path = self.new_file(name)
        path.write_text(text, encoding="utf-8")
        self.add(path, name_by_digest=False)


def is_shard(name: str) -> bool:
    return bool(_SHARD.fullmatch(Path(name).name))


def check_replaceable(folder: Path) -> None:
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    try:
        Manifest.read(folder)
    except NewerFormatError:
        raise
    except StoreError as error:
        if not (folder / LOCK).exists():
            raise StoreError(
                f"{folder} exists and is not a store, so it is left alone. Name a new or empty folder."
            ) from error


@contextmanager
def drafting(store: Path) -> Iterator[Draft]:
    """Hold a store's lock while a draft is written. Call `commit` inside to make it the store."""
    check_replaceable(store)
    try:
        store.mkdir(parents=True, exist_ok=True)
        with FileLock(store / LOCK, blocking=False, preserve_lock_file=True):
            shutil.rmtree(store / _DRAFT, ignore_errors=True)
            try:
                yield Draft(store / _DRAFT)
            finally:
                shutil.rmtree(store / _DRAFT, ignore_errors=True)
    except Timeout as error:
        raise StoreError(f"Another build is writing to {store}. Wait for it to end.") from error
    except OSError as error:
        raise StoreError(
            f"Cannot write {store}: {error}. Finished work is cached, so mend this and run the same "
            "command again."
        ) from error


def commit(draft: Draft, manifest: Manifest) -> None:
    store = draft.folder.parent
    manifest.write(draft.folder)
    names = sorted(manifest.files, key=lambda name: not is_shard(name))
    for name in (*names, MANIFEST):
        _sync(draft.folder / name)
        (store / name).parent.mkdir(parents=True, exist_ok=True)
    outdated = _own_files(store) - manifest.files.keys()
    # The card has a fixed name, so it is put back if the switch fails.
    fixed = [name for name in names if not is_shard(name) and (store / name).exists()]
    for name in fixed:
        shutil.copyfile(store / name, draft.folder / f"{name}.old")
    try:
        for name in (*names, MANIFEST):
            os.replace(draft.folder / name, store / name)
    finally:
        for name in fixed if (draft.folder / MANIFEST).exists() else ():
            os.replace(draft.folder / f"{name}.old", store / name)
    _sync(store)
    for name in outdated:
        (store / name).unlink(missing_ok=True)
        with suppress(OSError):
            (store / name).parent.rmdir()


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
