"""TACO's training shards: from the Hub or, when that cannot be reached, from its cache."""

import fnmatch
from pathlib import Path

from huggingface_hub import HfApi, scan_cache_dir
from huggingface_hub.errors import CacheNotFound

from ..errors import DataError, first_line
from ..progress import logger
from .shard_names import missing_shards

HUB_DATASET = "BAAI/TACO"

# The repo holds the same problems twice, and the Parquet files are the smaller download. The last
# pattern is where the Hub puts a dataset that is pushed anew.
_LAYOUTS = ("ALL/train*.parquet", "train/*.arrow", "data/train*.parquet")


def taco_shards() -> list[Path]:
    """Return the local paths of all training shards of one revision, in order."""
    try:
        shards = _download()
    except Exception as error:  # the client raises many unrelated kinds
        shards = _from_cache()
        if not shards:
            raise DataError(
                f"Cannot download {HUB_DATASET} ({first_line(error)}), and the cache holds no whole "
                "copy. Check the network, or give a local data_path."
            ) from error
        logger.warning(
            "Cannot download %s (%s), so the copy in %s is used.",
            HUB_DATASET, first_line(error), shards[0].parent,
        )  # fmt: skip
    if not shards:
        raise DataError(f"{HUB_DATASET} has no shards to train on. Give a local data_path.")
    return shards


def _download() -> list[Path]:
    hub = HfApi()
    repo = hub.dataset_info(HUB_DATASET, timeout=30)
    return [
        Path(str(hub.hf_hub_download(HUB_DATASET, name, repo_type="dataset", revision=repo.sha)))
        for name in _training_shards([file.rfilename for file in repo.siblings or ()])
    ]


def _from_cache() -> list[Path]:
    # A download by commit leaves no record of `main`, so the client cannot find it by itself.
    try:
        repos = scan_cache_dir().repos
    except CacheNotFound:
        return []
    revisions = [
        revision
        for repo in repos
        if (repo.repo_id, repo.repo_type) == (HUB_DATASET, "dataset")
        for revision in repo.revisions
    ]
    for revision in sorted(revisions, key=lambda revision: revision.last_modified, reverse=True):
        folder = revision.snapshot_path
        names = [file.file_path.relative_to(folder).as_posix() for file in revision.files]
        if shards := _training_shards(names):
            return [folder / name for name in shards]
    return []


def _training_shards(names: list[str]) -> list[str]:
    """Return the files of the first layout that is whole, or none."""
    for pattern in _LAYOUTS:
        shards = sorted(fnmatch.filter(names, pattern))
        if shards and not missing_shards(map(Path, shards)):
            return shards
    return []
