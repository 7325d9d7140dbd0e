"""The packed dataset, and its view by index."""

import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self, cast

import torch
from torch.utils.data import Dataset, IterableDataset, get_worker_info

from ..errors import DataError, OptionError
from ..options import check_integer
from ..options.provenance import Provenance
from ..store.reader import Store, as_store
from ..store.stream_inputs import StreamInputs
from .config import DatasetConfig
from .position import STATE_VERSION, DatasetState, PackedLoader, Pass, PositionTracker, check_state
from .shards import ShardFormat
from .shuffle import Shuffle
from .token_stream import TokenStream
from .windows import Window, shifted_window, transformers_window

# How many tokens stay decoded when windows are read from Parquet by index.
_RANDOM_ACCESS_HELD_TOKENS = 2**26
# The settings that decide which tokens stand at a position.
_ORDER_SETTINGS = ("context_length", "split", "seed", "shuffle", "separator_id")


class PackedDataset(IterableDataset[Window]):
    """An iterable dataset of fixed-length windows, cut from documents that are joined end to end.

    Each epoch has one global order of windows, of which each rank takes every `world_size`-th. After
    any step of the training loop, the ranks together have therefore consumed a prefix of that order.
    Its length is the position, which resumes under any world size, worker count and batch size.

    The first use of a shard counts its tokens and, if there is room, writes them to the cache, from
    where they are memory-mapped. Each window has memory of its own, so it may be changed in place. To
    pack a store with its vectors, use `from_store`.

    Args:
        config: The shards to read, and how to pack them.

    Attributes:
        config: The settings that the dataset was made with.
        total_windows: The number of windows in an epoch, over all ranks. `len()` gives one rank's.
        provenance: How the semantic stream was made, or None if the windows have none.

    Raises:
        DataError: A shard is missing, damaged or lacks a column, or the split has no document.
            Iterating raises it too if a shard's tokens have changed in the meantime.

    Example:
        >>> dataset = psd.PackedDataset(psd.DatasetConfig("store/data", context_length=8))
        >>> window = next(iter(dataset))
        >>> list(window)
        ['input_ids', 'labels', 'loss_mask', 'document_boundaries']
        >>> window["labels"][:-1].equal(window["input_ids"][1:])
        True
    """

    def __init__(self, config: DatasetConfig) -> None:
        self._set_up(config, ShardFormat(config.split))

    @classmethod
    def from_store(
        cls,
        store: Store | str | os.PathLike[str],
        context_length: int = 2048,
        split: str = "train",
        alignment: str | None = "causal",
        *,
        vectors: bool = True,
        candidates: bool = False,
        **settings: Any,
    ) -> Self:
        """Pack a store's files, each as one document, together with a semantic stream.

        Args:
            store: A store, or its folder or URL.
            context_length: The number of input tokens in a window.
            split: "train" or "test".
            alignment: The stream to add: "causal", "span" (which a next-token model must not
                read), or None for tokens alone.
            vectors: If false, windows have `description_ids` in place of `semantic_embeddings`, for a
                model to look up after `model.use_vectors(store.vectors)`.
            candidates: Whether windows of the causal stream also have `candidate_ids`. A model that is
                given their provenance gets a pointer, which learns to choose among the listed names.
            **settings: Any other field of `DatasetConfig`, such as `shuffle` or `rank`.

        Returns:
            A dataset whose windows also have `semantic_embeddings` and `semantic_positions`.

        Raises:
            StoreError: The store is missing or damaged, or lacks the split, the stream or vectors.
                Iterating raises it too if the store has been rebuilt in the meantime.
            OptionError: A setting cannot be used.

        Example:
            >>> dataset = psd.PackedDataset.from_store("store", context_length=16)
            >>> next(iter(dataset))["semantic_embeddings"].shape
            torch.Size([16, 384])
        """
        if candidates and alignment != "causal":
            raise OptionError(f"Only the causal alignment has candidates, not {alignment!r}.")
        store = as_store(store)
        id_column = store.id_column(alignment) if alignment else None
        shard_names = store.shard_names("data", store.require_split(split))
        config = DatasetConfig(
            _checked_paths(store, shard_names), context_length, split, **settings
        )

        # `__init__` would read the shards as plain ones, with a document in each row.
        dataset = cls.__new__(cls)
        check_store = partial(_checked_paths, store, shard_names)
        dataset._set_up(config, ShardFormat(split, is_store=True, id_column=id_column), check_store)
        if alignment:
            dataset.provenance = store.provenance_of(alignment)
            dataset._inputs = StreamInputs(store, vectors=vectors, candidates=candidates)
            if candidates:
                dataset.provenance["candidates"] = True
        return dataset

    def _set_up(
        self,
        config: DatasetConfig,
        shard_format: ShardFormat,
        check_store: Callable[[], object] | None = None,
    ) -> None:
        self.config = config
        self.provenance: Provenance | None = None
        self._inputs: StreamInputs | None = None
        self._token_stream = TokenStream(config, shard_format, check_store)
        # A window needs one token beyond its inputs, as its last label.
        self.total_windows = (len(self._token_stream) - 1) // config.context_length
        self._tracker = PositionTracker(self.total_windows, config.world_size)
        self._shuffle: Shuffle | None = None
        # Whether a worker's state has been loaded, whose pass the next iteration must continue.
        self._is_resuming_worker = False

    def __len__(self) -> int:
        """Return the number of windows that this rank gets in a whole epoch."""
        return self._tracker.windows_per_rank(start=0)

    @property
    def dropped_windows(self) -> int:
        """The number of windows left over at the end of this epoch, so that all ranks get as many."""
        return (self.total_windows - self._tracker.latest_pass.start) % self.config.world_size

    def set_epoch(self, epoch: int) -> None:
        """Go to the start of another epoch, which under `shuffle` has an order of its own.

        Naming the current epoch keeps the position, so a loop may call this after resuming.

        Args:
            epoch: The epoch's number, from 0.

        Raises:
            OptionError: `epoch` is not a whole number of at least 0.
        """
        check_integer("epoch", epoch, 0)
        if epoch != self._tracker.shared.epoch:
            self._tracker.move(epoch)

    def skip(self, n: int) -> Self:
        """Start every pass at window `n` of the global order, until the epoch changes.

        Args:
            n: The number of windows to skip, over all ranks. It counts from the epoch's start.

        Returns:
            This dataset, which is changed in place.

        Raises:
            OptionError: `n` is not a whole number of at least 0.
        """
        check_integer("n", n, 0)
        start = min(n, self.total_windows)
        self._tracker.move(self._tracker.shared.epoch, first_start=start, later_start=start)
        return self

    def state_dict(self) -> DatasetState:
        """Return the position that the training loop has reached, to save with a checkpoint.

        Returns:
            A dict of plain JSON, the same on every rank. Beside the `epoch` and `position`, it has
            the settings and the shards' checksums, by which other data is refused.

        Raises:
            DataError: A plain `DataLoader` with workers is reading the dataset. Use `loader`.

        Example:
            >>> dataset = psd.PackedDataset.from_store("store", context_length=8)
            >>> batch = next(iter(dataset.loader(batch_size=3)))
            >>> state = dataset.state_dict()
            >>> state["epoch"], state["position"]
            (0, 3)
            >>> resumed = psd.PackedDataset.from_store("store", context_length=8)
            >>> resumed.load_state_dict(state)
            >>> len(resumed) - len(list(resumed))
            3
        """
        epoch, start, given = self._tracker.latest_pass
        # A StatefulDataLoader asks each of its workers for a state.
        if get_worker_info():
            state = self._state_at(epoch, start)
            state["worker"] = {"layout": self._worker_layout(), "given": given}
            return state
        if self._tracker.shared.is_uncounted:
            raise DataError(
                "DataLoader workers are reading this dataset, so it cannot know what the training loop "
                "has consumed. Use dataset.loader(...), or torchdata's StatefulDataLoader and its state."
            )
        return self._state_at(epoch, start + given * self.config.world_size)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass start where a saved state left off. Later passes are whole again.

        Args:
            state: What `state_dict` returned. The shards may have been moved since.

        Raises:
            DataError: The state is from other shards, other settings or a newer release.
        """
        paths = [shard.path for shard in self._token_stream.shards]
        check_state(state, self._state_at(0, 0), self.total_windows, paths)
        if "worker" in state:
            self._load_worker_state(state)
            return
        epoch, position = state["epoch"], state["position"]
        # A StatefulDataLoader loads its state late, when the loop may have set the next epoch already.
        if self._tracker.windows_per_rank(position) == 0:
            epoch = max(epoch, self._tracker.shared.epoch)
        self._tracker.move(epoch, first_start=position)

    def loader(self, batch_size: int | None = 1, **arguments: Any) -> PackedLoader:
        """Return a DataLoader that keeps the global order, and keeps `state_dict` up to date.

        Args:
            batch_size: The number of windows in a batch, or None for single windows.
            **arguments: Any other argument of `torch.utils.data.DataLoader`, such as `num_workers`.

        Returns:
            A DataLoader that counts the batches which the loop has taken, not those fetched ahead.

        Raises:
            OptionError: `in_order=False` is given, under which there is no position.
        """
        return PackedLoader(self, self._tracker, batch_size, **arguments)

    def map_style(self) -> "PackedWindows":
        """Return all windows by index, for a `Trainer`, which divides and resumes them itself.

        Without the token cache, a random window costs a whole row group. On large data, then pack
        with `shuffle=True` and let the `Trainer` read in order.

        Returns:
            A map-style dataset of `total_windows` windows, in the order of the current epoch.
        """
        return PackedWindows(self)

    def __iter__(self) -> Iterator[Window]:
        """Start a pass, and return this process's windows from the position to the epoch's end."""
        tracker = self._tracker
        if not self._is_resuming_worker:
            tracker.begin_pass()
        self._is_resuming_worker = False
        self._token_stream.check_again()
        is_worker = get_worker_info() is not None
        tracker.shared.is_uncounted = is_worker and tracker.loader_batch_size is None
        # An empty pass may be dropped without being read, so it is finished here.
        if tracker.windows_per_rank(tracker.latest_pass.start) == 0:
            tracker.finish_pass()
        return self._rest_of_pass(tracker.latest_pass)

    def _rest_of_pass(self, this_pass: Pass) -> Iterator[Window]:
        """Yield the windows that this process has yet to give out in a pass, and count them."""
        config, tracker, worker = self.config, self._tracker, get_worker_info()
        worker_id, worker_count = (worker.id, worker.num_workers) if worker else (0, 1)
        batch_size = tracker.loader_batch_size or 1
        epoch, start, given = this_pass
        windows_per_rank = tracker.windows_per_rank(start)
        while True:
            # A DataLoader takes one batch from each worker in turn.
            turn, index_in_batch = divmod(given, batch_size)
            index_in_rank = (turn * worker_count + worker_id) * batch_size + index_in_batch
            if index_in_rank >= windows_per_rank:
                break
            window = self._window(epoch, start + index_in_rank * config.world_size + config.rank)
            given += 1
            tracker.latest_pass = Pass(epoch, start, given)
            yield window
        tracker.finish_pass()

    def _window(self, epoch: int, position: int, held_tokens: int = 0) -> Window:
        """Return the window at a position of an epoch's global order."""
        config = self.config
        window_number = position
        if config.shuffle:
            if self._shuffle is None or self._shuffle.epoch != epoch:
                group_starts = self._token_stream.group_starts
                self._shuffle = Shuffle(group_starts, config.context_length, config.seed, epoch)
            window_number = self._shuffle[position]
            held_tokens = max(held_tokens, self._shuffle.held_tokens)

        length = config.context_length
        tokens, ends_document, description_ids = self._token_stream.read(
            window_number * length, length, held_tokens
        )
        if config.layout == "transformers":
            window = transformers_window(tokens, ends_document)
        else:
            window = shifted_window(tokens, ends_document, mask_boundaries=config.mask_boundaries)

        if self._inputs and description_ids is not None:
            inputs = self._inputs.of(tokens[:-1], description_ids)
            window.update(cast(Window, {name: torch.from_numpy(inputs[name]) for name in inputs}))
        return window

    def _state_at(self, epoch: int, position: int) -> DatasetState:
        shards = self._token_stream.shards
        return {
            "version": STATE_VERSION,
            "epoch": epoch,
            "position": position,
            "settings": {name: getattr(self.config, name) for name in _ORDER_SETTINGS},
            "shards": [[shard.path.name, shard.index.checksum] for shard in shards],
        }

    def _load_worker_state(self, state: Mapping[str, Any]) -> None:
        """Go on with a pass of one `StatefulDataLoader` worker, which no other worker can do."""
        saved = state["worker"]
        if saved["layout"] != self._worker_layout():
            raise DataError(
                f"This worker's state is for {saved['layout']}, not {self._worker_layout()}. "
                "A state from dataset.loader(...) resumes under any layout."
            )
        self._tracker.latest_pass = Pass(state["epoch"], state["position"], saved["given"])
        self._is_resuming_worker = True

    def _worker_layout(self) -> str:
        """Say which process this is. Saved states hold these words, so they must not change."""
        worker = get_worker_info()
        process = f"worker {worker.id} of {worker.num_workers}" if worker else "the main process"
        return f"{process} on rank {self.config.rank} of {self.config.world_size}"


class PackedWindows(Dataset[Window]):
    """A packed dataset's windows by index, in the global order of its current epoch.

    The dataset's rank, world size and position play no part.

    Attributes:
        provenance: That of the packed dataset.
    """

    def __init__(self, dataset: PackedDataset) -> None:
        self._dataset = dataset
        self.provenance = dataset.provenance

    def __len__(self) -> int:
        return self._dataset.total_windows

    def __getitem__(self, index: int) -> Window:
        if not -len(self) <= index < len(self):
            raise IndexError(f"There is no window {index} among {len(self)}.")
        epoch = self._dataset._tracker.shared.epoch
        return self._dataset._window(epoch, int(index) % len(self), _RANDOM_ACCESS_HELD_TOKENS)

    def set_epoch(self, epoch: int) -> None:
        """Set the epoch of the packed dataset, and so the order of these windows.

        Args:
            epoch: The epoch's number, from 0.

        Raises:
            OptionError: `epoch` is not a whole number of at least 0.
        """
        self._dataset.set_epoch(epoch)


def _checked_paths(store: Store, names: list[str]) -> list[Path]:
    """Return the local paths of a store's shards. If a rebuild has removed one, the store says so."""
    return [store.checked_path(name) for name in names]
