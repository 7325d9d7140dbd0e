"""Upload a store, a dense export or the loading script to the Hub."""

import json
import os
from pathlib import Path
from typing import Any

from ..errors import OptionError, StoreError, first_line
from .card import EXPORT_NOTE, script_card
from .draft import CARD, is_shard
from .manifest import MANIFEST, shareable_options
from .place import Url, locate
from .reader import Store

_PACKAGE = "pytorch_semantic_dataset"

Files = dict[str, Path | bytes]


def publish(
    source: Store | str | os.PathLike[str],
    repo: str,
    *,
    public: bool = False,
    dry_run: bool = False,
) -> dict[str, Any]:
    """Upload in one commit, and return the size of each file. `source` may be the script's path."""
    path = source.path if isinstance(source, Store) else locate(source)
    if repo.count("/") != 1 or not all(repo.split("/")):
        raise OptionError(f"Cannot read the repo name {repo!r}. Write OWNER/NAME.")
    if isinstance(path, Url):
        files = _store_files(Store(path))
    elif path.name == f"{_PACKAGE}.py":
        files = _script_files(path, repo)
    elif (path / CARD).is_file() and EXPORT_NOTE in (path / CARD).read_text(errors="replace"):
        files = _named(
            path, [path / CARD, *path.glob("data/*.parquet"), *path.glob("licences/**/*")]
        )
    else:
        files = _store_files(Store(path))
    if not dry_run:
        _upload(files, repo, public=public)
    sizes = {
        name: len(f) if isinstance(f, bytes) else f.stat().st_size
        for name, f in sorted(files.items())
    }
    return {"repo": repo, "public": public, "uploaded": not dry_run, "files": sizes}


def _store_files(store: Store) -> Files:
    manifest = json.loads((store.path / MANIFEST).read_bytes())
    manifest["options"] = shareable_options(manifest["options"])
    files: Files = {name: store.checked_path(name) for name in store.manifest.files}
    return files | {MANIFEST: json.dumps(manifest, indent=1).encode()}


def _script_files(script: Path, repo: str) -> Files:
    if repo.partition("/")[2] != _PACKAGE:
        raise OptionError(
            f"`datasets` finds a script only in a repo of its own name. Use OWNER/{_PACKAGE}."
        )
    home = script.parent
    if not (script.is_file() and (home / _PACKAGE / "__init__.py").is_file()):
        raise OptionError(
            f"{script} needs the folder {_PACKAGE}/ beside it. Give the script in a clone."
        )
    package = [
        p for p in (home / _PACKAGE).rglob("*") if p.suffix in (".py", ".html", ".css", ".js")
    ]
    beside = [home / name for name in ("dataset_infos.json", "LICENSE", "setup.cfg")]
    return _named(home, [script, *package, *beside]) | {CARD: script_card(repo).encode()}


def _named(home: Path, paths: list[Path]) -> Files:
    return {path.relative_to(home).as_posix(): path for path in paths if path.is_file()}


def _upload(files: Files, repo: str, *, public: bool) -> None:
    from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi

    hub = HfApi()
    try:
        hub.create_repo(repo, repo_type="dataset", private=not public, exist_ok=True)
        existing = hub.dataset_info(repo)
        if bool(existing.private) == public:
            now, flag = ("private", "Leave out") if public else ("public", "Add")
            raise OptionError(
                f"{repo} exists and is {now}. {flag} --public, or change that on the Hub."
            )
        names = {file.rfilename for file in existing.siblings or ()}
        if names - {".gitattributes", CARD} and (f"{_PACKAGE}.py" in names) != (
            f"{_PACKAGE}.py" in files
        ):
            raise OptionError(
                f"A script and data cannot share {repo}: `datasets` 4 would refuse both."
            )
        outdated = [
            n
            for n in names - files.keys()
            if is_shard(n) or n == MANIFEST or n.startswith(f"{_PACKAGE}/")
        ]
        operations: list[Any] = [CommitOperationDelete(name) for name in outdated]
        operations += [CommitOperationAdd(name, content) for name, content in files.items()]
        hub.create_commit(
            repo, operations, commit_message="Publish with semantic-dataset", repo_type="dataset"
        )
    except OptionError:
        raise
    except Exception as error:  # the client raises many unrelated kinds
        raise StoreError(
            f"Cannot upload to {repo} ({first_line(error)}). Check the name, and log in with `hf auth login`."
        ) from error
