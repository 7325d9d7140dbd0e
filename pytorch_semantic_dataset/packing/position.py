"""How far the training loop has come through a packed dataset, in memory and as a saved state.

A position is the number of an epoch's windows that all ranks together have consumed. A pass is one
iteration over the dataset, from some position to the end of the epoch.

Where the next pass starts follows from the latest of these events:

    event                 the next pass starts at     and the ones after it at
    another epoch is set  0                           0
    `skip(n)`             n                           n
    a state is loaded     the state's position        0
    a pass is finished    as in the last column       the same

So `skip` lasts for an epoch, and a loaded state until a pass from it has reached the end.
"""

import ctypes
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, TypedDict

import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from ..errors import DataError, OptionError
from .windows import Window, stack_windows

STATE_VERSION = 1
_SHARD_DIFFERENCES_SHOWN = 3


class Pass(NamedTuple):
    """The epoch and position at which a pass started, and how many windows it has given out here."""

    epoch: int
    start: int
    given: int = 0


class Shared(ctypes.Structure):
    """What the main process and its DataLoader workers must agree on. It lies in shared memory.

    Attributes:
        epoch: The epoch under way.
        first_start: Where passes start until one has finished.
        later_start: Where they start after that.
        has_finished: Whether a pass has finished since these were set.
        finished_pass: If so, the id of the first that did.
        is_uncounted: Whether a plain DataLoader's workers are reading, so that nobody counts what
            is consumed.
    """

    _fields_ = (
        ("epoch", ctypes.c_int64),
        ("first_start", ctypes.c_int64),
        ("later_start", ctypes.c_int64),
        ("has_finished", ctypes.c_bool),
        ("finished_pass", ctypes.c_int64),
        ("is_uncounted", ctypes.c_bool),
    )


class PositionTracker:
    """The changing part of a packed dataset, which the dataset and its `PackedLoader` both update.

    Attributes:
        latest_pass: This process's pass that is under way, or else its last.
        loader_batch_size: Set only while a `PackedLoader` starts its workers, whose copies keep it.
    """

    def __init__(self, total_windows: int, world_size: int) -> None:
        self._total_windows = total_windows
        self._world_size = world_size
        # A tensor, because torch can hand one to a worker however that is started.
        self._memory = torch.zeros(ctypes.sizeof(Shared), dtype=torch.uint8).share_memory_()
        self._passes_begun = 0
        self.latest_pass = Pass(epoch=0, start=0)
        self.loader_batch_size: int | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A plain copy has memory of its own, which it shares with its own workers.
        self.__dict__.update(state)
        self._memory.share_memory_()

    @property
    def shared(self) -> Shared:
        """A view of the shared memory, through which it is read and written."""
        return Shared.from_buffer(self._memory.numpy().data)

    def windows_per_rank(self, start: int) -> int:
        """Return how many windows each rank gets in a pass that starts at this position."""
        return (self._total_windows - start) // self._world_size

    def move(self, epoch: int, first_start: int = 0, later_start: int = 0) -> None:
        """Set where the coming passes start, and count from there."""
        shared = self.shared
        shared.epoch, shared.first_start, shared.later_start = epoch, first_start, later_start
        shared.has_finished = shared.is_uncounted = False
        self.begin_pass()

    def begin_pass(self) -> Pass:
        """Start counting a new pass, and return it."""
        self._passes_begun += 1
        shared = self.shared
        # One worker may finish before another worker of the same pass has begun.
        is_later = shared.has_finished and shared.finished_pass != self._pass_id()
        self.latest_pass = Pass(
            shared.epoch, shared.later_start if is_later else shared.first_start
        )
        return self.latest_pass

    def finish_pass(self) -> None:
        """Record that this process has reached the end of its pass."""
        shared = self.shared
        if not shared.has_finished:
            # The id comes first, since other workers may be looking.
            shared.finished_pass = self._pass_id()
            shared.has_finished = True

    def _pass_id(self) -> int:
        """Return a number that the workers of the latest pass share, and no other pass has.

        A DataLoader draws one seed for the workers that it starts. Persistent ones keep it, but they
        all begin each pass.
        """
        worker = get_worker_info()
        return hash((worker.seed - worker.id if worker else -1, self._passes_begun))


class PackedLoader(DataLoader[Window]):
    """A DataLoader that tells its dataset's tracker how far the training loop has come.

    Workers fetch ahead, so only the main process knows which batches have been consumed.
    """

    def __init__(
        self,
        dataset: IterableDataset[Window],
        tracker: PositionTracker,
        batch_size: int | None,
        **arguments: Any,
    ) -> None:
        if not arguments.get("in_order", True):
            raise OptionError("A position means nothing with in_order=False. Leave it out.")
        if batch_size:
            arguments.setdefault("collate_fn", stack_windows)
        super().__init__(dataset, batch_size, **arguments)
        self._tracker = tracker

    def __iter__(self) -> Iterator[Window]:  # type: ignore[override]
        tracker, batch_size = self._tracker, self.batch_size or 1
        # The workers that start here need the batch size to keep the global order.
        tracker.loader_batch_size = batch_size
        try:
            this_pass = tracker.begin_pass()
            batches = super().__iter__()
        finally:
            tracker.loader_batch_size = None

        windows_in_pass = tracker.windows_per_rank(this_pass.start)
        for batch_count, batch in enumerate(batches, start=1):
            # The last batch may be short.
            consumed = min(batch_count * batch_size, windows_in_pass)
            tracker.latest_pass = this_pass._replace(given=consumed)
            yield batch


class WorkerState(TypedDict):
    """Which worker of which rank saved a state, and how many windows it had given out."""

    layout: str
    given: int


class DatasetState(TypedDict):
    """A packed dataset's position, with enough about its data to refuse any other. It is plain JSON.

    Attributes:
        version: The version of this format.
        epoch: The epoch under way.
        position: How many of its windows all ranks have consumed. In a worker's state, how many they
            had consumed when the pass started.
        settings: The settings that decide which tokens stand at a position.
        shards: The file name and checksum of each shard, in the order in which they are read.
        worker: Only in the state that a `StatefulDataLoader` takes from each of its workers.
    """

    version: int
    epoch: int
    position: int
    settings: dict[str, Any]
    shards: list[list[Any]]
    worker: NotRequired[WorkerState]


def check_state(
    saved: Mapping[str, Any], own: DatasetState, total_windows: int, paths: list[Path]
) -> None:
    """Raise a `DataError` unless `saved` fits the dataset that the other arguments describe."""
    if not isinstance(saved, Mapping) or not own.keys() <= saved.keys():
        raise DataError("This is not a PackedDataset state. Give what state_dict() returned.")
    if saved["version"] != STATE_VERSION:
        raise DataError(
            f"The state has version {saved['version']}, and this release reads {STATE_VERSION}. "
            "Upgrade pytorch-semantic-dataset."
        )
    differences = [
        f"{name} was {saved['settings'].get(name)!r} and is now {value!r}"
        for name, value in own["settings"].items()
        if saved["settings"].get(name) != value
    ]
    if not differences:
        differences = _shard_differences(saved["shards"], own["shards"], paths)
    if differences:
        raise DataError(f"The state is from another dataset: {'; '.join(differences)}.")
    position = saved["position"]
    if not (isinstance(position, int) and 0 <= position <= total_windows):
        raise DataError(f"The state's position {position!r} is not within {total_windows} windows.")


def _shard_differences(saved: list[Any], own: list[Any], paths: list[Path]) -> list[str]:
    """Describe the first few ways in which two lists of names and checksums differ."""
    if len(saved) != len(own):
        return [f"it had {len(saved)} shards and now has {len(own)}"]
    # Partitions repeat their file names, so a shard is known by its checksum and shown by its path.
    saved_checksums = {checksum for _, checksum in saved}
    differences = []
    for (saved_name, saved_checksum), (_, checksum), path in zip(saved, own, paths, strict=True):
        if checksum == saved_checksum:
            continue
        if checksum in saved_checksums:
            differences.append(f"the shard {path} has another place in the order")
        else:
            differences.append(f"the shard {path} has other tokens than {saved_name} had")
    return differences[:_SHARD_DIFFERENCES_SHOWN]
