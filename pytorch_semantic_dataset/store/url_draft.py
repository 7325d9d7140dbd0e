"""A draft of a store behind a URL. Its shards go straight to their place, where nothing names them yet."""

import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..cache import cache_folder
from ..errors import StoreError
from .draft import DRAFT, Draft, is_shard
from .manifest import LOCK, MANIFEST, Manifest
from .place import Url


class UrlDraft(Draft):
    """Object stores have no locks. Each build leaves its mark, and only the latest may commit."""

    def __init__(self, folder: Path, store: Url) -> None:
        super().__init__(folder)
        self.store = store
        self.mark = uuid.uuid4().hex.encode()

    def add(self, path: Path, *, name_by_digest: bool = True) -> str:
        name = super().add(path, name_by_digest=name_by_digest)
        if is_shard(name):
            (self.store / name).upload(self.folder / name)
            if not name.startswith("descriptions/"):  # which are read again, to be embedded
                (self.folder / name).unlink()
        return name

    def commit(self, manifest: Manifest) -> None:
        if not self.is_latest():
            raise StoreError(
                f"Another build has begun to write to {self.store}. Wait for it to end."
            )
        manifest.write(self.folder)
        present = self.store.names()
        own = {name for name in present if name.count("/") == 1 and is_shard(name)}
        with suppress(StoreError):
            own |= present & Manifest.read(self.store).files.keys()
        for name in (*(name for name in self.files if not is_shard(name)), MANIFEST):
            (self.store / name).upload(self.folder / name)
        self.store.remove(own - manifest.files.keys())

    def is_latest(self) -> bool:
        return (self.store / LOCK).read_bytes() == self.mark

    def discard(self, subfolder: str = "") -> None:
        if self.is_latest():
            scratch = self.store / DRAFT
            scratch.remove(name for name in scratch.names() if name.startswith(subfolder))


@contextmanager
def scratch_draft(store: Url) -> Iterator[UrlDraft]:
    with tempfile.TemporaryDirectory(dir=cache_folder("scratch")) as folder:
        yield UrlDraft(Path(folder), store)


@contextmanager
def drafting_at_url(store: Url) -> Iterator[UrlDraft]:
    with scratch_draft(store) as draft:
        (store / LOCK).write_bytes(draft.mark)
        draft.discard()
        try:
            yield draft
        finally:
            with suppress(StoreError):  # the next build clears what is left
                draft.discard()
