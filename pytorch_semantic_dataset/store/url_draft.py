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
        store = self.store
        manifest.write(self.folder)
        present = store.names()
        own = {name for name in present if name.count("/") == 1 and is_shard(name)}
        with suppress(StoreError):
            own |= present & Manifest.read(store).files.keys()
        # The card has a fixed name, so it is put back if the switch fails.
        fixed = [name for name in self.files if not is_shard(name)]
        replaced: dict[str, bytes] = {}
        self._require_latest()
        try:
            for name in fixed:
                old = (store / name).read_bytes() if name in present else None
                if old != (self.folder / name).read_bytes():
                    replaced |= {} if old is None else {name: old}
                    (store / name).upload(self.folder / name)
            self._require_latest()
            (store / MANIFEST).upload(self.folder / MANIFEST)
        except BaseException:
            with suppress(StoreError):
                for name, old in replaced.items():
                    (store / name).write_bytes(old)
            raise
        if self.is_latest():  # else these may be the next build's
            store.remove(own - manifest.files.keys())

    def _require_latest(self) -> None:
        if not self.is_latest():
            raise StoreError(
                f"Another build has begun to write to {self.store}. Wait for it to end."
            )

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
        try:
            yield draft
        finally:
            with suppress(StoreError):  # the next build clears what is left
                draft.discard()
