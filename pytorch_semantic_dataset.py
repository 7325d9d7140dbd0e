"""The loading script for datasets 3.6. It finds the package that lies beside it and hands over.

    load_dataset("./pytorch_semantic_dataset.py", "small", trust_remote_code=True)

`datasets` runs a copy of this file alone, and reads its imports by pattern: keep one on a line.
Version 4 and later refuse scripts; there, call `pytorch_semantic_dataset.load`. Python 3.14 needs
such a version.
"""

import importlib
import sys
from pathlib import Path
from typing import Any

import datasets
import huggingface_hub

PACKAGE = "pytorch_semantic_dataset"
VERSION = "0.7.0"


class PytorchSemanticDataset(datasets.GeneratorBasedBuilder):  # type: ignore[misc]
    """Making one of these gives the package's builder instead."""

    BUILDER_CONFIGS = [datasets.BuilderConfig(name) for name in ("default", "small", "full")]  # noqa: RUF012
    DEFAULT_CONFIG_NAME = "default"

    def __new__(cls, **arguments: Any) -> Any:
        if sys.version_info >= (3, 14):
            raise ImportError(
                "Loading scripts need datasets 3, which fails on Python 3.14 and later. Either use "
                "Python 3.11 to 3.13, or run `pip install .` in a clone, which upgrades datasets, and "
                f"call {PACKAGE}.load() for the same rows."
            )
        if PACKAGE not in sys.modules and (home := _package_home(arguments)):
            _import_from(home)
        try:
            package = importlib.import_module(PACKAGE)
        except ModuleNotFoundError as error:
            raise ImportError(
                f"The folder {PACKAGE}/ is neither beside this script nor installed. "
                "Load the script from a whole clone, or install the package."
            ) from error
        if package.__version__ != VERSION:
            raise ImportError(
                f"This script is version {VERSION}, but the package at {package.__file__} is "
                f"{package.__version__}. Use the script that came with that package."
            )
        return package.PyTorchSemanticDataset(**arguments)

    # The loader passes over a class that lacks these. No instance exists to call them on.
    _info = _split_generators = _generate_examples = None


def _package_home(arguments: dict[str, Any]) -> Path | None:
    base_path, repo_id = arguments.get("base_path"), arguments.get("repo_id")
    if repo_id:
        # The address ends with the script's commit. Offline there is none, and the cache answers.
        commit = base_path.rpartition("/")[2] if base_path else None
        base_path = huggingface_hub.snapshot_download(
            repo_id,
            repo_type="dataset",
            revision=commit or _latest_cached_commit(repo_id),
            allow_patterns=f"{PACKAGE}/*",
            token=arguments.get("token"),
        )
    if base_path and Path(base_path, PACKAGE, "__init__.py").exists():
        return Path(base_path).absolute()
    return None


def _latest_cached_commit(repo_id: str) -> str | None:
    revisions = [
        revision
        for repo in huggingface_hub.scan_cache_dir().repos
        if (repo.repo_id, repo.repo_type) == (repo_id, "dataset")
        for revision in repo.revisions
    ]
    return max(revisions, key=lambda r: r.last_modified).commit_hash if revisions else None


def _import_from(home: Path) -> None:
    sys.path.insert(0, str(home))
    try:
        importlib.import_module(PACKAGE)
    finally:
        # Spawned processes must find the package too, but nothing else there should shadow a module.
        sys.path.remove(str(home))
        sys.path.append(str(home))
