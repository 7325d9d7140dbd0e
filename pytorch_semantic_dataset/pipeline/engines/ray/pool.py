"""Hand work to Ray, which places it, restarts what dies and repeats its calls."""

from collections.abc import Callable, Generator, Iterable
from typing import Any, TypeVar

import ray
from ray.util import ActorPool

from ....progress import logger

Item = TypeVar("Item")
Result = TypeVar("Result")

# How often an actor or task may lose its process or node before the build gives up.
_RESTARTS = 10
_PATIENCE_SECONDS = 300


def map_on_actors(
    make_worker: Callable[[], Callable[[Item], Result]],
    items: Iterable[Item],
    count: int,
    on_finish: Callable[[Result], object] = lambda result: None,
    **resources: float,
) -> Generator[Result, None, None]:
    """Yield the result of each item, in order. A slow item holds up the results, but not the work.

    Args:
        make_worker: Called once in each actor. What it returns is called with each item.
        items: Taken one at a time, as actors become free.
        count: How many actors to start, if there are as many items.
        on_finish: Called with each result as soon as it arrives, in any order.
        **resources: What each actor takes, such as `num_cpus`.
    """
    # Counted retries would run out in the seconds before Ray declares a node dead.
    actor_class: Any = ray.remote(_Actor).options(
        max_restarts=_RESTARTS, max_task_retries=-1, **resources
    )
    actors: list[Any] = []
    pool = ActorPool([])
    # In a list, so that Ray does not unpickle it for every call.
    maker = [ray.put(make_worker)]
    waiting = enumerate(items)
    finished: dict[int, Result] = {}
    due = 0
    try:
        while True:
            while (count or pool.has_free()) and (numbered := next(waiting, None)):
                if not pool.has_free():
                    actors.append(actor_class.remote())
                    pool.push(actors[-1])
                    count -= 1
                pool.submit(lambda actor, item: actor.work.remote(maker, *item), numbered)
            while pool.has_free():
                # An actor from a lost node may be waiting for this idle one's resources.
                actors.remove(pool.pop_idle())
            while due in finished:
                yield finished.pop(due)
                due += 1
            if not pool.has_next():
                return
            number, result = _patiently(pool.get_next_unordered, resources)
            finished[number] = result
            on_finish(result)
    finally:
        # After an error, its traceback would keep the actors and their resources.
        for actor in actors:
            ray.kill(actor)


class TaskGroup:
    """Calls that run on the cluster, and take a CPU each."""

    def __init__(self) -> None:
        self._running: list[Any] = []

    def start(self, function: Callable[..., object], *arguments: object) -> None:
        """Start a call, without waiting for it."""
        self._running.append(ray.remote(function).options(max_retries=_RESTARTS).remote(*arguments))

    def results(self) -> list[Any]:
        """Wait for all calls, and return their results in the order in which they were started."""
        results = _patiently(
            lambda timeout: ray.get(self._running, timeout=timeout), {"num_cpus": 1}
        )
        self._running = []
        return list(results)

    def close(self) -> None:
        """Cancel what still runs after an error, lest it write into the next build's staging area."""
        for task in self._running:
            ray.cancel(task, force=True)


def _patiently(wait: Callable[[float], Result], resources: dict[str, float]) -> Result:
    """Wait for a result, with a warning now and then. There is no limit, as a cluster may yet grow."""
    while True:
        try:
            return wait(_PATIENCE_SECONDS)
        except TimeoutError as error:
            if isinstance(error, ray.exceptions.RayTaskError):
                raise
            logger.warning(
                "Ray has finished nothing for %d seconds. `ray status` shows whether work is waiting "
                "for a node with room for %s.",
                _PATIENCE_SECONDS,
                resources,
            )


class _Actor:
    """Holds one worker, which is made in the first call: Ray hides the errors of a constructor."""

    _worker: Any = None

    def work(self, maker: list[Any], number: int, item: object) -> tuple[int, object]:
        if self._worker is None:
            make_worker = ray.get(maker[0])
            self._worker = make_worker()
        return number, self._worker(item)

    def __ray_shutdown__(self) -> None:
        if hasattr(self._worker, "close"):
            self._worker.close()
