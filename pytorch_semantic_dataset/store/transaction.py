"""Replace a store's content all at once, or not at all.

New shards are named by their digest, so they disturb no old one. Replacing the manifest is the switch,
so a crash leaves the old tables or the new.
"""

import posixpath
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from ..digests import digests_of
from ..errors import StoreError
from ..files.location import Location, UnreachableError, Url
from ..files.outputs.output import Output, OutputKind
from ..files.outputs.ownership import Digests, with_record
from ..files.outputs.staging import StagingArea
from .card.document import Card, read_card
from .card.edits import merge_cards
from .card.text import data_card
from .manifest import CARD, LOCK, MANIFEST, Manifest, NewerFormatError

_STORE = OutputKind(
    "build",
    StoreError,
    is_foreign="exists and is not a store",
    after_failure="Finished work is cached, so mend this and run the same command again.",
)


class StoreOutput:
    """A store that is about to be written. Making one refuses whatever could not be written safely."""

    def __init__(self, store: Location) -> None:
        self._store = store
        self._output = Output(store, _STORE, self._recorded)
        self._output.reserve_editable(CARD)
        self._output.reserve_editable(MANIFEST)
        read_card(store)

    def old_manifest(self) -> Manifest | None:
        """Return the manifest that a commit would replace, unless it is missing or damaged."""
        try:
            return Manifest.read(self._store)
        except (NewerFormatError, UnreachableError):
            raise
        except StoreError:
            return None

    def reserve(self, folders: Iterable[str], texts: Mapping[str, str]) -> None:
        """Refuse now if writing shards into these folders, or these texts by name, would do harm."""
        foreign = self._output.foreign(texts)
        self._output.reserve(name for name in foreign if not self._holds(name, texts[name]))
        self._output.reserve(folders=[*folders, *map(posixpath.dirname, texts)])

    @contextmanager
    def transaction(self) -> Iterator[StagingArea]:
        """Keep other builds out, and yield a staging area. What is not committed inside is discarded."""
        with self._output.transaction() as staging:
            self._output.touch(LOCK)
            yield staging

    def commit(self, staging: StagingArea, manifest: Manifest) -> None:
        """Add the card and the manifest, and switch to them.

        `manifest.files` lists only the files that stay from the old store; the staged ones are added.
        """
        kept = manifest.files
        card = data_card(replace(manifest, files=kept | staging.files))
        staging.add_text(CARD, str(card))
        files = dict(sorted((kept | staging.files).items()))
        staging.add_text(MANIFEST, replace(manifest, files=files, card=str(card)).to_json())

        def merged() -> dict[str, bytes]:
            return {CARD: str(self._with_edits(card)).encode()}

        self._output.commit(staging, MANIFEST, kept=kept, merged=merged)

    def _holds(self, name: str, text: str) -> bool:
        path = self._store / name
        return path.is_file() and path.read_bytes() == text.encode()

    def _with_edits(self, new: Card) -> Card:
        """Return the new card, with whatever people have changed in the present one."""
        edited = read_card(self._store)
        if edited is None or not self._output.foreign([CARD]):
            return new
        if old := self.old_manifest():
            return merge_cards(Card.parse(old.card), edited, new)
        # With the manifest lost, the new card is the best guess at what we wrote before.
        return merge_cards(new if "default" in edited.configs else Card("", ""), edited, new)

    def _recorded(self) -> Digests | None:
        """Return the files that an earlier build recorded as its own, or None if this is no store."""
        store = self._store
        if manifest := self.old_manifest():
            return with_record(store, MANIFEST, digests_of(manifest.files))
        return {} if (store / LOCK).is_file() or _is_new_hub_repo(store) else None


def _is_new_hub_repo(store: Location) -> bool:
    """Whether this is a repo with no more than the Hub puts in a new one, which can include a card."""
    if not (isinstance(store, Url) and store.is_in_hub_repo):
        return False
    return store.names() <= {".gitattributes", CARD}
