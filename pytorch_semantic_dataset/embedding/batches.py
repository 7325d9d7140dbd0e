"""Group texts into batches of similar length, and run those side by side on a CPU's cores."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

Batch = TypeVar("Batch")
Result = TypeVar("Result")

# Small batches stay in a CPU's caches; a GPU needs large ones to be busy.
_BATCH_TOKENS_ON_CPU = 1024
_BATCH_TOKENS_ON_GPU = 32768
# A CPU pays for padding in full, and is near its full rate with this many tokens.
_ENOUGH_TOKENS_ON_CPU = 256


def batches_by_length(lengths: Mapping[str, int], *, is_cpu: bool) -> list[list[str]]:
    """Group texts by their number of tokens, longest first.

    On a CPU, a batch that is large enough ends where the length changes, so hardly any is padded.
    """
    most_tokens = _BATCH_TOKENS_ON_CPU if is_cpu else _BATCH_TOKENS_ON_GPU
    batches: list[list[str]] = []
    longest = tokens = 0
    for text in sorted(lengths, key=lambda text: (-lengths[text], text)):
        length = max(1, lengths[text])
        is_full = tokens + longest > most_tokens
        would_waste = is_cpu and tokens >= _ENOUGH_TOKENS_ON_CPU and length < longest
        if not batches or is_full or would_waste:
            batches.append([])
            longest, tokens = length, 0
        batches[-1].append(text)
        tokens += longest
    return batches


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
