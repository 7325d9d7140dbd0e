"""The settings of a packed dataset."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import OptionError
from ..options import check_choice, check_integer
from ..options.checks import check_bool

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class DatasetConfig:
    """The settings of a `PackedDataset`. Making one reads no file.

    Args:
        shard_paths: A Parquet file, a folder of them, or a list of either. Each row is a document,
            with a `tokens` (or `input_ids`) column. Its split comes from a `split` column, or else
            from a folder named like `split=train`.
        context_length: The number of input tokens in a window.
        split: The split whose rows are used.
        seed: Decides the order of the shards and, with `shuffle`, of the windows.
        shuffle: Whether each epoch gives the windows in a new random order.
        separator_id: A token to add at the end of each document.
        mask_boundaries: Whether `loss_mask` is 0 where the label belongs to the next document.
        layout: "shifted" gives labels that are one token ahead of the inputs. "transformers" gives
            unshifted labels, and `position_ids` that restart with each document.
        rank: This process's number in distributed training. It is never read from the environment.
        world_size: The number of processes that share the windows.
        token_cache: Whether the decoded tokens are kept in the cache, if it has room, and read from
            there. The windows are the same either way.

    Raises:
        OptionError: `shard_paths` is empty, a number is out of range, or `layout` is unknown.

    Example:
        >>> config = psd.DatasetConfig("store/data", context_length=16, shuffle=True)
        >>> config.shard_paths
        ('store/data',)
        >>> next(iter(psd.PackedDataset(config)))["input_ids"].shape
        torch.Size([16])
    """

    shard_paths: Sequence[StrPath]
    context_length: int = 2048
    split: str = "train"
    seed: int = 42
    shuffle: bool = False
    separator_id: int | None = None
    mask_boundaries: bool = False
    layout: str = "shifted"
    rank: int = 0
    world_size: int = 1
    token_cache: bool = True

    def __post_init__(self) -> None:
        is_one_path = isinstance(self.shard_paths, str | os.PathLike)
        paths = (self.shard_paths,) if is_one_path else tuple(self.shard_paths)
        # The dataclass is frozen, so a plain assignment would fail.
        object.__setattr__(self, "shard_paths", paths)
        if not self.shard_paths:
            raise OptionError("shard_paths is empty. Give a Parquet file, or a folder of them.")
        check_integer("context_length", self.context_length, 1)
        check_integer("seed", self.seed, 0)
        check_integer("world_size", self.world_size, 1)
        check_integer("rank", self.rank, 0)
        if self.rank >= self.world_size:
            raise OptionError(f"rank ({self.rank}) must be below world_size ({self.world_size}).")
        if self.separator_id is not None:
            check_integer("separator_id", self.separator_id, 0)
        check_choice("layout", self.layout, ("shifted", "transformers"))
        check_bool("token_cache", self.token_cache)
