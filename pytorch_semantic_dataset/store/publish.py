"""Upload a store, a dense export or the loading script to the Hub."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..digests import file_digest
from ..errors import OptionError, StoreError
from ..outputs.draft import is_shard
from ..outputs.output import is_inside
from .card import script_card
from .card_edits import Card, read_card, with_licence_name, without_tokens
from .manifest import CARD, LOCK, MANIFEST, shareable_options
from .place import Place, locate
from .reader import Store
from .upload import PACKAGE, Files, upload
from .verify import verify


def publish(
    source: Store | str | os.PathLike[str],
    repo: str,
    *,
    public: bool = False,
    dry_run: bool = False,
) -> dict[str, Any]:
    """Upload a store, an export or the loading script, and return the size of each file."""
    path = source.path if isinstance(source, Store) else locate(source)
    if repo.count("/") != 1 or not all(repo.split("/")):
        raise OptionError(f"Cannot read the repo name {repo!r}. Write OWNER/NAME.")
    if isinstance(path, Path) and path.name == f"{PACKAGE}.py":
        files = _script_files(path, repo)
    elif card := _card_of_export(path):
        files = _export_files(path, card)
    else:
        files = _store_files(Store.unchecked(path))
    if not dry_run:
        upload(files, repo, public=public)
    sizes = {
        name: len(f) if isinstance(f, bytes) else f.stat().st_size
        for name, f in sorted(files.items())
    }
    return {"repo": repo, "public": public, "uploaded": not dry_run, "files": sizes}


def _store_files(store: Store) -> Files:
    verify(store)
    manifest, card = store.manifest, read_card(store.path)
    assert card
    shared = replace(manifest, options=shareable_options(manifest.options))
    files: Files = {name: store.checked_path(name) for name in manifest.files if name != CARD}
    return files | {CARD: _for_the_hub(card), MANIFEST: shared.to_json().encode()}


def _card_of_export(folder: Place) -> Card | None:
    """An export has no manifest, and a card that lists one table of shards. Its prose is the user's."""
    if (folder / MANIFEST).is_file() or (folder / LOCK).is_file():
        return None
    card = read_card(folder)
    if card is None or "files" in card.configs:
        return None
    shards = _listed_shards(card)
    return card if shards and all(is_shard(name) and is_inside(name) for name in shards) else None


def _listed_shards(card: Card) -> list[str]:
    try:
        return [name for split in card.configs["default"]["data_files"] for name in split["path"]]
    except (KeyError, TypeError):
        return []


def _export_files(folder: Place, card: Card) -> Files:
    if not isinstance(folder, Path):
        raise StoreError(f"{folder} is an export at a URL. Copy it to a folder, and publish that.")
    shards = [folder / name for name in _listed_shards(card)]
    damaged = [
        str(s) for s in shards if not s.is_file() or not s.stem.endswith(file_digest(s)[:16])
    ]
    if damaged:
        raise StoreError(f"Missing or damaged: {', '.join(damaged)}. Export the store again.")
    return _named(folder, [*shards, *folder.glob("licences/**/*")]) | {CARD: _for_the_hub(card)}


def _for_the_hub(card: Card) -> bytes:
    return str(with_licence_name(without_tokens(card))).encode()


def _script_files(script: Path, repo: str) -> Files:
    if repo.partition("/")[2] != PACKAGE:
        raise OptionError(
            f"`datasets` finds a script only in a repo of its own name. Use OWNER/{PACKAGE}."
        )
    home = script.parent
    if not (script.is_file() and (home / PACKAGE / "__init__.py").is_file()):
        raise OptionError(
            f"{script} needs the folder {PACKAGE}/ beside it. Give the script in a clone."
        )
    package = [
        p for p in (home / PACKAGE).rglob("*") if p.suffix in (".py", ".html", ".css", ".js")
    ]
    beside = [home / name for name in ("dataset_infos.json", "LICENSE", "setup.cfg")]
    return _named(home, [script, *package, *beside]) | {CARD: script_card(repo).encode()}


def _named(home: Path, paths: list[Path]) -> Files:
    return {path.relative_to(home).as_posix(): path for path in paths if path.is_file()}
