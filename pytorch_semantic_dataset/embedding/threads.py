"""Run batches side by side on a CPU's cores."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

Batch = TypeVar("Batch")
Result = TypeVar("Result")


def map_on_threads(
    run: Callable[[Batch], Result], batches: Sequence[Batch], threads: int
) -> Iterator[Result]:
    """Yield the result of each batch, in order. Each thread takes whole batches.

    torch would divide every operation among the threads, which then all wait for the slowest. That
    costs little on an idle machine, but a great deal while the analysis shares the cores.
    """
    workers = min(threads, len(batches))
    if workers <= 1:
        yield from map(run, batches)
        return
    callers_threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(workers, initializer=_use_threads, initargs=(threads // workers,))
    try:
        yield from pool.map(run, batches)
    finally:
        pool.shutdown(cancel_futures=True)
        # The latest count that any thread has set is also the default for new threads.
        torch.set_num_threads(callers_threads)


def _use_threads(count: int) -> None:
    # A thread's first call into torch gives it the default, so that must come first.
    torch.get_num_threads()
    torch.set_num_threads(count)
