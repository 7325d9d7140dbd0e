"""Keep what people have changed in a card on the Hub, whichever machine publishes next.

Their edits are told from our own text by the card as it was sent, which goes up with it: in the
manifest of a store, and otherwise as a hidden file.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ..errors import StoreError
from ..files.outputs.ownership import free_name
from ..files.outputs.staging import is_shard
from ..options.provenance import DESCRIPTION
from ..progress import logger
from ..store.card.document import Card, decode_card
from ..store.card.edits import merge_cards
from ..store.card.text import loading_from_hub
from ..store.manifest import CARD, MANIFEST, Manifest

SENT_CARD = ".semantic-dataset-card"
_KEY_IN_MANIFEST = "sent_card"


def card_for_the_hub(card: Card, repo: str) -> bytes:
    """Return the card's text for a repo."""
    return loading_from_hub(str(card.with_licence_name()), repo).encode()


def card_files(card: bytes, manifest: Manifest | None = None) -> dict[str, bytes]:
    """Return a card to upload, and the file that records it: the manifest, if there is one."""
    if manifest is None:
        return {CARD: card, SENT_CARD: card}
    return {CARD: card, MANIFEST: manifest.to_json(**{_KEY_IN_MANIFEST: card.decode()}).encode()}


def with_edits(
    card: bytes, repo: str, folder: Path, is_taken: Callable[[str], bool]
) -> dict[str, bytes]:
    """Return the files to commit for a card: itself with the Hub's edits, or the Hub's set aside.

    Args:
        card: The card that is being published.
        repo: The repo's name.
        folder: Holds the repo's card, and its manifest and `SENT_CARD` if it has them.
        is_taken: Says whether the repo has a file of some name.

    Raises:
        StoreError: The repo's card cannot be understood.
    """
    content = (folder / CARD).read_bytes()
    if content == card:
        return {CARD: card}
    on_hub = decode_card(content, f"the {CARD} of {repo}")
    sent = _last_sent(folder, repo)
    if sent is None and _has_generated_text(on_hub):
        kept = free_name(CARD, is_taken)
        logger.warning(
            "%s does not record which lines of its card were generated, so that card is kept as %s. "
            "Copy any edits from there into the new card, where they will stay.",
            repo, kept,
        )  # fmt: skip
        return {CARD: card, kept: content}
    # A card that was built straight into the repo does not name it yet, and that is no edit.
    edited = Card.parse(loading_from_hub(str(on_hub), repo))
    merged = merge_cards(sent or Card("", ""), edited, Card.parse(card.decode()))
    return {CARD: str(merged).encode()}


def _last_sent(folder: Path, repo: str) -> Card | None:
    """Return the card as it was last sent to the repo, before any edit there, if that is known."""
    if (folder / SENT_CARD).is_file():
        return decode_card((folder / SENT_CARD).read_bytes(), f"the {SENT_CARD} of {repo}")
    # The repo may have no manifest, or one that is not ours.
    with suppress(StoreError):
        generated = card_for_the_hub(Card.parse(Manifest.read(folder).card), repo).decode()
        # Only `publish` records the card that it sent.
        recorded = json.loads((folder / MANIFEST).read_bytes()).get(_KEY_IN_MANIFEST)
        return Card.parse(recorded or generated)
    return None


def _has_generated_text(card: Card) -> bool:
    """Return whether a card began as one of ours, unlike one that was written for a new repo."""
    return DESCRIPTION in card.body or any(map(is_shard, card.data_files()))
