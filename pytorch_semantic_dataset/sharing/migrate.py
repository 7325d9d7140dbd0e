"""Open the exports of earlier releases, which have no manifest. Their card is all that describes them."""

import re
import shlex
from pathlib import Path
from typing import Any

from ..files.outputs.staging import is_shard
from ..store.card.document import read_card

_BUILD_LINE = re.compile(r"^semantic-dataset build STORE (.*)", re.MULTILINE)
# The command names no tokenizer if it was this one.
_DEFAULT_TOKENIZER = "Qwen/Qwen3-0.6B"


def manifest_from_card(folder: Path) -> dict[str, Any] | None:
    """Return the manifest that a folder would have, without digests, or None if it is no export.

    An export has shards in `data/`, but no `files` table. The card's prose is no guide to that, since
    the user may change it.
    """
    card = read_card(folder)
    has_shards = any(is_shard(path.name) for path in folder.glob("data/*"))
    if not (card and has_shards) or "files" in card.configs:
        return None
    flags = _build_flags(card.body)
    return {
        "tokenizer": flags.get("--tokenizer", _DEFAULT_TOKENIZER) if flags else None,
        "tokenizer_revision": flags.get("--tokenizer-revision"),
        "provenance": None,
        "files": dict.fromkeys(card.listed_files(folder)),
    }


def _build_flags(card_text: str) -> dict[str, str]:
    command = _BUILD_LINE.search(card_text)
    try:
        words = shlex.split(command[1]) if command else []
    except ValueError:
        return {}
    return {flag: value for flag, _, value in (word.partition("=") for word in words)}
