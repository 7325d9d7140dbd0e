"""Ray's actor pool, as a lazy map. Ray places the actors, restarts them and repeats their calls."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import ray
from ray.util import ActorPool

Item = TypeVar("Item")
Result = TypeVar("Result")

# How often a call may lose its process or node before the build gives up.
RETRIES = 5


def map_on_actors(
    make_worker: Callable[[], Callable[[Item], Result]],
    items: Iterable[Item],
    count: int,
    **resources: float,
) -> Iterator[Result]:
    """Each actor makes one worker. Results come in order: a slow item holds them up, but not the work."""
    actor: Any = ray.remote(_Actor).options(max_restarts=-1, max_task_retries=RETRIES, **resources)
    pool = ActorPool([actor.remote() for _ in range(count)])
    maker = [ray.put(make_worker)]  # in a list, so that Ray does not unpickle it for every call
    waiting = enumerate(items)
    finished: dict[int, Result] = {}
    due = 0
    while True:
        while pool.has_free():
            if numbered := next(waiting, None):
                pool.submit(lambda actor, item: actor.work.remote(maker, *item), numbered)
            else:  # its resources may be what an actor from a lost node is waiting for
                pool.pop_idle()
        while due in finished:
            yield finished.pop(due)
            due += 1
        if not pool.has_next():
            return
        number, result = pool.get_next_unordered()
        finished[number] = result


class _Actor:
    """Its worker is made in the first call, since an error in a constructor only says that it died."""

    _worker: Any = None

    def work(self, maker: list[Any], number: int, item: object) -> tuple[int, object]:
        self._worker = self._worker or ray.get(maker[0])()
        return number, self._worker(item)

    def __ray_shutdown__(self) -> None:
        if hasattr(self._worker, "close"):
            self._worker.close()
