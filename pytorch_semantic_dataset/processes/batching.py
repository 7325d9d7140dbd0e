"""Hand out work in portions: in batches by count or by size, or a bounded way ahead."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")


def batched(items: Iterable[Item], count: int) -> Iterator[list[Item]]:
    """Yield lists of `count` items, of which the last may be shorter. Python 3.12 has its own."""
    remaining = iter(items)
    while batch := list(islice(remaining, count)):
        yield batch


def batched_by_size(
    items: Iterable[Item], size_of: Callable[[Item], int], size: int
) -> Iterator[list[Item]]:
    """Yield lists of items, each of which ends as soon as its items' sizes add up to `size`."""
    batch, total = [], 0
    for item in items:
        batch.append(item)
        total += size_of(item)
        if total >= size:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


def look_ahead(items: Iterable[Item], count: int) -> Iterator[Item]:
    """Yield the items in order, with up to `count` of them taken before the first is yielded.

    If taking an item submits work, as from `(threads.submit(...) for ...)`, that bounds what is pending.
    """
    pending: deque[Item] = deque()
    for item in items:
        pending.append(item)
        if len(pending) >= count:
            yield pending.popleft()
    while pending:
        yield pending.popleft()
