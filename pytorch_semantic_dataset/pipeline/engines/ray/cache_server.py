"""The driver's cache folder, served to the cluster.

So nodes need no state and fetch no source, and work is not done twice when it lands on another node.
"""

import io
import zipfile
from collections.abc import Callable, Iterable, Mapping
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

    def call(self, function: Callable[[Any], object], argument: object) -> object:
        return function(argument)


@dataclass(frozen=True)
class _DriversTable:
    """The `Storage` of a table on the driver's disk, for any node."""

    server: "CacheServer"
    file: Path

    def get(self, keys: Iterable[bytes]) -> dict[bytes, bytes]:
        return dict(self.server.call(DiskCache(self.file).get, list(keys)))

    def put(self, entries: Mapping[bytes, bytes]) -> None:
        self.server.call(DiskCache(self.file).put, entries)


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
        return _DriversTable(self, self._root / path)

    def call(self, function: Callable[[Any], object], argument: object) -> Any:
        """Return the result of a call on the driver's node."""
        if self._is_on_drivers_node():
            return function(argument)
        return ray.get(self._actor.call.remote(function, argument))

    def local_copy(self, tree: Path) -> Path:
        """Return this node's copy of a source's folder. Its name is its digest, so it is never stale."""
        if self._is_on_drivers_node():
            return tree
        copy = SHIPPED.folder() / tree.name
        require_locks(copy.parent)
        with FileLock(copy.with_suffix(".lock")):
            if not copy.exists():
                packed = io.BytesIO(self.call(_pack, tree))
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


def _pack(tree: Path) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for path in tree.rglob("*"):
            archive.write(path, path.relative_to(tree))
    return packed.getvalue()
