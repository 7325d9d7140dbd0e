"""Get TACO's training shards from the Hub or, when that cannot be reached, from its local cache."""

import fnmatch
import re
from collections.abc import Iterable
from pathlib import Path

from huggingface_hub import CachedRevisionInfo, HfApi, scan_cache_dir
from huggingface_hub.errors import CacheNotFound

from ..errors import DataError, first_line
from ..progress import loading_stage, logger

HUB_DATASET = "BAAI/TACO"

# The repo holds the same problems twice, and the Parquet files are the smaller download. The last
# pattern is where the Hub puts a dataset that is pushed anew.
_LAYOUTS = ("ALL/train*.parquet", "train/*.arrow", "data/train*.parquet")
_NUMBERED = re.compile(r"(?P<prefix>.*-)(?P<number>\d{5})-of-(?P<count>\d{5})(?P<suffix>\..*)")


def taco_shards() -> list[Path]:
    """Return the local paths of all training shards of one revision, in order."""
    try:
        with loading_stage("problems", HUB_DATASET, "dataset"):
            shards = _download()
    # The client raises many unrelated kinds of error.
    except Exception as error:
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


def missing_shards(paths: Iterable[Path]) -> list[str]:
    """Return the names that are absent from a series of files such as `data-00000-of-00009.arrow`."""
    series: dict[tuple[str, str, str], set[int]] = {}
    for path in paths:
        if match := _NUMBERED.fullmatch(path.name):
            key = match["prefix"], match["count"], match["suffix"]
            series.setdefault(key, set()).add(int(match["number"]))
    missing = []
    for (prefix, count, suffix), numbers in series.items():
        # A complete series may count from 1, so only one that is too short has gaps.
        if len(numbers) < int(count):
            absent = sorted(set(range(int(count))) - numbers)
            missing += [f"{prefix}{number:05}-of-{count}{suffix}" for number in absent]
    return missing


def _download() -> list[Path]:
    hub = HfApi()
    repo = hub.dataset_info(HUB_DATASET, timeout=30)
    names = _training_shards([file.rfilename for file in repo.siblings or ()])
    return [
        Path(str(hub.hf_hub_download(HUB_DATASET, name, repo_type="dataset", revision=repo.sha)))
        for name in names
    ]


def _from_cache() -> list[Path]:
    """Return the training shards of the newest cached revision that has them all, or an empty list.

    A download by commit leaves no record of `main`, so the client cannot find this copy by itself.
    """
    try:
        repos = scan_cache_dir().repos
    except CacheNotFound:
        return []
    revisions: list[CachedRevisionInfo] = []
    for repo in repos:
        if repo.repo_id == HUB_DATASET and repo.repo_type == "dataset":
            revisions += repo.revisions
    for revision in sorted(revisions, key=lambda revision: revision.last_modified, reverse=True):
        folder = revision.snapshot_path
        names = [file.file_path.relative_to(folder).as_posix() for file in revision.files]
        if shards := _training_shards(names):
            return [folder / name for name in shards]
    return []


def _training_shards(names: list[str]) -> list[str]:
    """Return the files of the first layout that has all its shards, or an empty list."""
    for pattern in _LAYOUTS:
        shards = sorted(fnmatch.filter(names, pattern))
        if shards and not missing_shards(map(Path, shards)):
            return shards
    return []
