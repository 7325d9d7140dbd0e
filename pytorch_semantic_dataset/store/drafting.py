"""Replace a store's content all at once, or not at all.

New shards are named by their digest, so they disturb no old one. Replacing the manifest is the switch.
A crash leaves the old tables or the new.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from ..errors import StoreError
from .folder_draft import FolderDraft, drafting_in_folder
from .manifest import LOCK, MANIFEST, Manifest, NewerFormatError
from .place import Place, UnreachableError, Url
from .url_draft import UrlDraft, drafting_at_url, scratch_draft

StoreDraft = FolderDraft | UrlDraft


def replaceable(store: Place) -> Manifest | None:
    """The manifest of what a build would replace, if it has one. What is not a store is refused."""
    if _is_empty(store):
        return None
    try:
        return Manifest.read(store)
    except (NewerFormatError, UnreachableError):
        raise
    except StoreError as error:
        if (store / LOCK).is_file():
            return None
        raise StoreError(
            f"{store} exists and is not a store, so it is left alone. Name a new or empty folder."
        ) from error


@contextmanager
def drafting(store: Place) -> Iterator[StoreDraft]:
    """Claim a store while a draft is written. Call its `commit` inside to make it the store."""
    replaceable(store)
    try:
        with (
            drafting_at_url(store) if isinstance(store, Url) else drafting_in_folder(store) as draft
        ):
            yield draft
    except OSError as error:
        raise StoreError(
            f"Cannot write {store}: {error}. Finished work is cached, so mend this and run the same "
            "command again."
        ) from error


def joining(store: Place) -> AbstractContextManager[StoreDraft]:
    """Write shards for a draft that another process has claimed. It must be told of their `files`."""
    return scratch_draft(store) if isinstance(store, Url) else nullcontext(FolderDraft(store))


def _is_empty(store: Place) -> bool:
    if isinstance(store, Url):
        return not (store / MANIFEST).is_file() and not store.names()
    return not store.exists() or (store.is_dir() and not any(store.iterdir()))
