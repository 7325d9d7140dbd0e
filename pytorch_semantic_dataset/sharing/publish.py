"""Choose and check the files that `publish` uploads for a store, an export or the loading script."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TypedDict

from ..errors import ModelError, OptionError, StoreError
from ..files.location import Location, locate
from ..pipeline.verify import verify
from ..policy.matches import SECRET
from ..progress import announce, counted, logger
from ..store.card.edits import Card, read_card
from ..store.manifest import CARD, shareable_options
from ..store.reader import Store
from .audit import audit
from .exported import card_of_export, listed_files
from .findings import finding_line, summary
from .hub_card import card_files, card_for_the_hub
from .script import script_files
from .upload import SCRIPT, Files, card_in, files_below, upload

_SECRETS_LISTED = 10


class PublishResult(TypedDict):
    """What `publish` uploaded, or would upload.

    Attributes:
        repo: The repo's name.
        public: Whether the repo is to be public.
        uploaded: False after a dry run.
        files: The size of each file in bytes, by its path in the repo.
        audit: The audit's number of findings of each kind. None if there was no audit.
    """

    repo: str
    public: bool
    uploaded: bool
    files: dict[str, int]
    audit: dict[str, int] | None


def publish(
    source: Store | str | os.PathLike[str],
    repo: str,
    *,
    public: bool = False,
    dry_run: bool = False,
    allow_secrets: bool = False,
) -> PublishResult:
    """Upload a store, a dense export or the loading script to a dataset repo on the Hugging Face Hub.

    Log in first with `hf auth login`. Shards of an earlier upload that are no longer needed are
    removed, and other files in the repo stay. Local folders are cut down to their names in the
    uploaded manifest. Data is audited first, and the result is shown.

    Args:
        source: A store or its path or URL, the folder of an `export`, or the path of
            `pytorch_semantic_dataset.py` in a clone.
        repo: The repo, as `OWNER/NAME`. It is created if it does not exist.
        public: Whether the repo is public. An existing repo of the other visibility is refused.
        dry_run: Only check and list the files. Nothing is sent to the repo.
        allow_secrets: Upload even if the audit finds a secret, or cannot be made.

    Returns:
        A dict with `repo`, `public`, `uploaded`, in `files` the size of each file in bytes, and in
        `audit` the number of findings of each kind.

    Raises:
        OptionError: The repo's name, visibility or present content does not suit the upload.
        StoreError: A file is missing or damaged, the data holds a secret, or the Hub cannot
            be reached or refuses the upload.

    Example:
        >>> result = psd.publish("store", "my-lab/my-project", dry_run=True)
        >>> result["uploaded"]
        False
        >>> list(result["files"])
        ['README.md', 'data/...parquet', ..., 'manifest.json', ..., 'vectors/...npy']
    """
    location = source.path if isinstance(source, Store) else locate(source)
    owner, _, name = repo.partition("/")
    if not owner or not name or "/" in name:
        raise OptionError(f"Cannot read the repo name {repo!r}. Write OWNER/NAME.")
    files = _files_to_upload(location, repo)
    counts = None
    if SCRIPT not in files:
        counts = _audit_counts(location, refuses_secrets=not allow_secrets)
    if not dry_run:
        upload(files, repo, public=public)
    sizes = {path: _size(files[path]) for path in sorted(files)}
    return PublishResult(repo=repo, public=public, uploaded=not dry_run, files=sizes, audit=counts)


def _files_to_upload(location: Location, repo: str) -> Files:
    """Tell a script, an export and a store apart, and return the checked files of the one that it is."""
    if isinstance(location, Path):
        if location.name == SCRIPT:
            files = script_files(location, repo)
            return files | card_files(card_in(files))
        if card := card_of_export(location):
            return _export_files(location, card, repo)
    # The store is opened unchecked, so that `verify` can name every damaged file at once.
    return _store_files(Store.unchecked(location), repo)


def _store_files(store: Store, repo: str) -> Files:
    verify(store)
    manifest = store.manifest
    card = read_card(store.path)
    assert card, "verify has checked that there is one"
    if others := [path for path in card.data_files() if path not in manifest.files]:
        logger.warning("The card lists %s, which you need to upload yourself.", ", ".join(others))
    shareable = replace(manifest, options=shareable_options(manifest.options))
    files: Files = {name: store.checked_path(name) for name in manifest.files if name != CARD}
    return files | card_files(card_for_the_hub(card, repo), shareable)


def _export_files(folder: Path, card: Card, repo: str) -> Files:
    """Return the files that an export's card lists, its licence notices and the card itself."""
    files = files_below(folder, [*listed_files(folder, card), *folder.glob("licences/**/*")])
    return files | card_files(card_for_the_hub(card, repo))


def _audit_counts(location: Location, *, refuses_secrets: bool) -> dict[str, int] | None:
    """Audit a store or an export, show the result, and return its counts unless it cannot be made."""
    remedy = "If the data is safe to publish, add --allow-secrets."
    try:
        result = audit(location)
    except ModelError as error:
        if refuses_secrets:
            raise StoreError(f"{error} Audit the store that it was made from. {remedy}") from error
        logger.warning("It was not audited. %s", error)
        return None
    announce(summary(result))
    if secrets := [finding for finding in result["findings"] if finding["kind"] == SECRET]:
        lines = [f"{location} holds {counted(len(secrets), SECRET)}:"]
        lines += [f"- {finding_line(finding)}" for finding in secrets[:_SECRETS_LISTED]]
        lines.append(
            "`semantic-dataset audit` lists all. Revoke them. `semantic-dataset update STORE "
            "--no-keep-secrets` replaces them in a store, which can then be exported again."
        )
        if refuses_secrets:
            raise StoreError("\n".join([*lines, f"Nothing was uploaded. {remedy}"]))
        logger.warning("%s", "\n".join(lines))
    return result["counts"]


def _size(file: Path | bytes) -> int:
    return len(file) if isinstance(file, bytes) else file.stat().st_size
