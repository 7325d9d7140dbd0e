"""The warning that a packed dataset goes on without the cache."""

import torch

from ..progress import logger


class FallbackWarning:
    """Warns at most once for a dataset, in whichever of its processes first meets a problem."""

    def __init__(self) -> None:
        # In shared memory, because each epoch's DataLoader workers would meet the problem again.
        self._is_given = torch.zeros((), dtype=torch.bool).share_memory_()

    def give(self, problem: object) -> None:
        """Warn of a problem, which is one or more whole sentences, unless that has been done."""
        if not self._is_given:
            self._is_given.fill_(True)
            logger.warning("%s Packing goes on from the Parquet shards, which is slower.", problem)
