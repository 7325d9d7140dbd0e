"""How many actors a cluster has room for, and what each takes."""

import re
from dataclasses import dataclass

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ....embedding.machine import cpu_multiplies_in_bfloat16
from ....errors import EngineError, OptionError
from ....options import Options
from ....store.vectors import TEXTS_AT_ONCE

# More threads embed little faster; fewer would hold more copies of the model in memory.
_MOST_THREADS = 4
_TEXTS_PER_THREAD = 256
# Ray's names for NVIDIA's GPUs before Ampere, which only emulate bfloat16.
_OLD_GPU = re.compile(r"accelerator_type:([KMPTV]\d+[A-Z]?|GeForce-(GTX-.*|RTX-20.*))")


@dataclass(frozen=True)
class EmbeddingResources:
    """How many embedding actors to start. The other fields are those of each actor."""

    actors: int
    cpus: int
    gpus: int
    threads: int
    texts_at_once: int
    device: str
    precision: str


def analysis_actor_count(options: Options) -> int:
    """Return `workers` if it is given, and else the cluster's number of CPUs."""
    count = options.workers or sum(_by_node("CPU"))
    if not count:
        raise EngineError(
            "The Ray cluster has no CPUs. Add a node, or say with `workers` how many to wait for."
        )
    return count


def most_cpus_of_an_actor() -> int:
    """Return how many CPUs an actor may take, and still find room after the loss of any one node."""
    return sorted(_by_node("CPU") or [1])[-2:][0]


def embedding_gpu_count(options: Options) -> int:
    """Return how many GPUs are to embed, and refuse a `device` that the cluster cannot give."""
    if options.device not in (None, "cpu", "cuda"):
        raise OptionError(
            f"Ray hands out the GPUs itself, so device must be cpu or cuda, not {options.device!r}."
        )
    gpus = 0 if options.device == "cpu" else sum(_by_node("GPU"))
    if options.device == "cuda" and not gpus:
        raise EngineError("The Ray cluster has no GPU. Add one, or leave device out.")
    return gpus


def embedding_resources(options: Options) -> EmbeddingResources:
    """Plan an actor for each GPU or, if none is to be used, one for every few CPUs.

    All get one precision, so `auto` is bfloat16 only if every one of those GPUs or CPUs has it.
    """
    gpus = embedding_gpu_count(options)
    precision: str = options.embedding_precision
    if precision == "auto":
        has_bfloat16 = not _has_old_gpus() if gpus else _all_cpus_have_bfloat16()
        precision = "bfloat16" if has_bfloat16 else "float32"
    if gpus:
        # No CPU is asked for, as a GPU node may offer none.
        return EmbeddingResources(
            actors=gpus,
            cpus=0,
            gpus=1,
            threads=1,
            texts_at_once=TEXTS_AT_ONCE,
            device="cuda",
            precision=precision,
        )
    cores_by_node = _by_node("CPU") or [1]
    threads = min(_MOST_THREADS, max(cores_by_node))
    room = sum(cores // threads for cores in cores_by_node)
    return EmbeddingResources(
        actors=max(room, (options.workers or 0) // threads),
        cpus=threads,
        gpus=0,
        threads=threads,
        texts_at_once=threads * _TEXTS_PER_THREAD,
        device="cpu",
        precision=precision,
    )


def _has_old_gpus() -> bool:
    """Whether any node announces a GPU without bfloat16. The driver may have no GPU to ask."""
    names = (name for node in ray.nodes() if node["Alive"] for name in node["Resources"])
    return any(map(_OLD_GPU.fullmatch, names))


def _all_cpus_have_bfloat16() -> bool:
    """Ask each node that has CPUs, since Ray does not announce their features."""
    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    # Its process ends after the call, so that it does not keep torch in memory.
    ask = ray.remote(num_cpus=0, max_calls=1)(cpu_multiplies_in_bfloat16)
    # Being soft, the question to a node that has died meanwhile goes to another.
    places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=True) for node in nodes]
    answers = ray.get([ask.options(scheduling_strategy=place).remote() for place in places])
    return bool(answers) and all(answers)


def _by_node(resource: str) -> list[int]:
    """Return each live node's amount of a resource, for the nodes that have any."""
    amounts = [int(node["Resources"].get(resource, 0)) for node in ray.nodes() if node["Alive"]]
    return [amount for amount in amounts if amount]
