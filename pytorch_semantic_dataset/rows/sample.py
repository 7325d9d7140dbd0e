"""Choose rows under a row cap."""

import hashlib
import random
from collections.abc import Callable, Iterable

_RUN_LENGTH = 8


def sample_rows(
    paths: Iterable[str], count_rows: Callable[[str], int], wanted: int, seed: int
) -> dict[str, list[int]]:
    """Row indexes by path. `count_rows` is called only for files that are reached."""
    order = sorted(paths, key=lambda path: hashlib.sha256(f"order:{seed}:{path}".encode()).digest())
    free: dict[str, list[range]] = {}
    chosen: dict[str, list[int]] = {}
    while wanted and order:
        for path in order:
            if not wanted:
                break
            if path not in free:
                free[path] = [range(count_rows(path))]
            stretch = max(free[path], key=len)
            length = min(_RUN_LENGTH, len(stretch), wanted)
            draw = random.Random(f"{seed}:{path}:{len(free[path])}").random()
            offset = int(draw * (len(stretch) - length + 1))
            free[path].remove(stretch)
            free[path] += [stretch[:offset], stretch[offset + length :]]
            chosen.setdefault(path, []).extend(stretch[offset : offset + length])
            wanted -= length
        order = [path for path in order if any(free.get(path, ()))]
    return {path: sorted(indexes) for path, indexes in chosen.items() if indexes}
