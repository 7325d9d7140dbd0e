"""The driver's cache folder, served to the cluster.

So nodes need no state, and work is not done twice when it lands on another node.
"""

import hashlib
import io
import pickle
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import ray
from filelock import FileLock
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ....cache.disk_cache import DiskCache, require_locks
from ....cache.folder import cache_root, mark_used, unusable_cache
from ....cache.scratch import SCRATCH, scratch_folder
from ....digests import file_digest
from ....errors import EngineError
from ....processes.batching import batched_by_size
from ....sources.copies.copying import (
    SHIPPED,
    TREES,
    file_list_of,
    fill_copy,
    has_copy,
    paths_in,
    write_file_list,
)

_BYTES_AT_ONCE = 2**24

# The digest of each file of some copies, by the folder of the copy and the file's path.
_Digests = dict[Path, dict[str, str]]


class _CacheServerActor:
    """Runs on the driver's node, and reads and writes its cache for the other nodes."""

    def call(self, function: Callable[[Any], object], argument: object) -> object:
        return function(argument)


@dataclass(frozen=True)
class Handover:
    """Values on their way between the driver and the actors, in a temporary table on the driver's disk.

    A large result would otherwise stay in Ray's object store, and be lost with its node.
    """

    _server: "CacheServer"
    _table: DiskCache

    def put(self, value: object) -> str:
        """Keep a value, and return its key."""
        data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        key = hashlib.sha256(data).hexdigest()
        self._server.call(self._table.put, {key.encode(): data})
        return key

    def get(self, key: str) -> Any:
        data = self._server.call(self._table.get, [key.encode()]).get(key.encode(), b"")
        # The key came through Ray, so only what this build wrote is ever unpickled.
        if hashlib.sha256(data).hexdigest() != key:
            raise EngineError("The cache changed during the build. Run the same command again.")
        return pickle.loads(data)


class CacheServer:
    """The driver makes this and hands it to the actors. On the driver's node it uses the disk itself.

    Attributes:
        root: The folder of the driver's cache.
    """

    def __init__(self) -> None:
        self.root, self._trees, self._scratch = cache_root(), TREES.folder(), SCRATCH.folder()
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

    @contextmanager
    def handover(self) -> Iterator[Handover]:
        """Yield an empty `Handover`, and remove it afterwards. Only the driver calls this."""
        with scratch_folder(self._scratch) as scratch:
            yield Handover(self, DiskCache(scratch / "handover.sqlite"))

    def call(self, function: Callable[[Any], object], argument: object) -> Any:
        """Return the result of a call on the driver's node."""
        if self._is_on_drivers_node():
            return function(argument)
        return ray.get(self._actor.call.remote(function, argument))

    def drivers_copy(self, tree: Path) -> Path:
        """Return where the driver's cache has, or will have, a copy of this node's."""
        return self._trees / tree.name

    def send_copies(self, trees: Iterable[Path]) -> None:
        """Put these copies of this node into the driver's cache, unless it has them whole."""
        is_drivers_cache = self._is_on_drivers_node() and TREES.path == self._trees
        if is_drivers_cache:
            return
        own = {self.drivers_copy(tree): tree for tree in trees}
        digests = {
            copy: {path: file_digest(tree / path) for path in paths_in(tree)}
            for copy, tree in own.items()
        }
        contents = (
            (copy, {path: (own[copy] / path).read_bytes() for path in digests[copy]})
            for copy in self.call(_lacking, digests)
        )
        for batch in batched_by_size(
            contents, lambda one: sum(map(len, one[1].values())), _BYTES_AT_ONCE
        ):
            self.call(partial(_receive, self._scratch), dict(batch))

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


def _lacking(copies: _Digests) -> list[Path]:
    for copy in copies:
        mark_used(file_list_of(copy))
    return [copy for copy, digests in copies.items() if not has_copy(copy, digests)]


def _receive(scratches: Path, copies: dict[Path, dict[str, bytes]]) -> None:
    try:
        with scratch_folder(scratches) as scratch:
            for copy, files in copies.items():
                digests = {path: hashlib.sha256(data).hexdigest() for path, data in files.items()}
                fill_copy(copy, digests, files.__getitem__, scratch)
    except OSError as error:
        raise unusable_cache(scratches.parent, error) from error


def _pack(tree: Path) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for path in tree.rglob("*"):
            archive.write(path, path.relative_to(tree))
    return packed.getvalue()
