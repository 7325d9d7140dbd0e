"""The driver's cache folder, served to the cluster.

So nodes need no state and fetch no source, and work is not done twice when it lands on another node.
"""

import io
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from filelock import FileLock
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ....cache.disk_cache import DiskCache, require_locks
from ....cache.folder import cache_root, mark_used
from ....cache.scratch import SCRATCH, scratch_folder
from ....cache.tables import Storage
from ....sources.copies.copying import SHIPPED, write_file_list


class _CacheServerActor:
    """Runs on the driver's node, and reads and writes its cache for the other nodes."""

    def get(self, file: Path, keys: list[bytes]) -> dict[bytes, bytes]:
        return DiskCache(file).get(keys)

    def put(self, file: Path, entries: Mapping[bytes, bytes]) -> None:
        DiskCache(file).put(entries)

    def pack(self, tree: Path) -> bytes:
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for path in tree.rglob("*"):
                archive.write(path, path.relative_to(tree))
        return packed.getvalue()


@dataclass(frozen=True)
class _RemoteCache:
    """One table of the driver's cache, as another node sees it."""

    actor: Any
    file: Path

    def get(self, keys: Iterable[bytes]) -> dict[bytes, bytes]:
        return dict(ray.get(self.actor.get.remote(self.file, list(keys))))

    def put(self, entries: Mapping[bytes, bytes]) -> None:
        ray.get(self.actor.put.remote(self.file, entries))


class CacheServer:
    """The driver makes this and hands it to the actors. On the driver's node it uses the disk itself."""

    def __init__(self) -> None:
        self._root = cache_root()
        self._node = ray.get_runtime_context().get_node_id()
        self._actor: Any = (
            ray.remote(_CacheServerActor)
            .options(
                num_cpus=0,
                max_concurrency=8,
                max_restarts=3,
                max_task_retries=-1,
                scheduling_strategy=NodeAffinitySchedulingStrategy(self._node, soft=False),
            )
            .remote()
        )

    def open_storage(self, path: str) -> Storage:
        """Return the table at a path of the driver's, which may be relative to its cache."""
        file = self._root / path
        return DiskCache(file) if self._is_on_drivers_node() else _RemoteCache(self._actor, file)

    def local_copy(self, tree: Path) -> Path:
        """Return this node's copy of a source's folder. Its name is its digest, so it is never stale."""
        if self._is_on_drivers_node():
            return tree
        copy = SHIPPED.folder() / tree.name
        require_locks(copy.parent)
        with FileLock(copy.with_suffix(".lock")):
            if not copy.exists():
                packed = io.BytesIO(ray.get(self._actor.pack.remote(tree)))
                with scratch_folder(SCRATCH.folder()) as scratch:
                    unpacked = scratch / "tree"
                    unpacked.mkdir()
                    archive = zipfile.ZipFile(packed)
                    archive.extractall(unpacked)
                    write_file_list(copy, archive.namelist(), scratch)
                    unpacked.rename(copy)
        mark_used(copy)
        return copy

    def _is_on_drivers_node(self) -> bool:
        return ray.get_runtime_context().get_node_id() == self._node
