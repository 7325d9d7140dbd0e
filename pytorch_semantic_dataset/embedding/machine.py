"""What torch has said of this machine. It is cached, so that a build which embeds nothing needs no torch."""

import os
import platform
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from glob import glob
from pathlib import Path
from typing import Any, TypeVar

from ..cache.folder import Kind
from ..cache.tables import OpenTable, Table, ignore_fault
from ..digests import value_digest

Answer = TypeVar("Answer", str, int, bool)

_ANSWERS: Table[Any] = Table(
    Kind("machine", "what the embedding libraries found on this machine"),
    "answers",
    str | int | bool,
    code=["embedding"],
    libraries=("python", "sentence-transformers", "tokenizers", "torch", "transformers"),
)
_DEVICE_FILES = ("/dev/nvidia*", "/dev/kfd", "/dev/dri/*", "/dev/dxg")
_DRIVER_FILES = ("/proc/driver/nvidia/version", "/proc/driver/nvidia/gpus/*/information")
# These hide devices, or features of the CPU, from torch.
_VARIABLES = re.compile(r"\w+_VISIBLE_DEVICES|CUDA_DEVICE_ORDER|\w+_MAX_CPU_ISA")


def remembered(question: Callable[[], object], ask: Callable[[], Answer]) -> Answer:
    """Return the answer that this hardware and these libraries gave before, or else ask now.

    `question` returns all else that the answer depends on, as `value_digest` takes it. It is called
    again after `ask`, which may download the files that it describes.
    """
    known: Answer | None = _table().get(_key(question()))
    return _asked(question, ask) if known is None else known


def ask_torch(question: str, ask: Callable[[], Answer]) -> Answer:
    """Return the answer to a question whose only cost is that of importing torch."""
    return (_asked if "torch" in sys.modules else remembered)(lambda: question, ask)


def gpu_count() -> int:
    """Return how many CUDA devices torch can use."""

    def count() -> int:
        import torch

        return torch.cuda.device_count()

    return ask_torch("GPUs", count)


def cpu_multiplies_in_bfloat16() -> bool:
    """Return what `devices.cpu_has_bfloat16` does."""

    def ask() -> bool:
        from .devices import cpu_has_bfloat16

        return cpu_has_bfloat16()

    return ask_torch("bfloat16 on the CPU", ask)


def _asked(question: Callable[[], object], ask: Callable[[], Answer]) -> Answer:
    answer = ask()
    _table().put({_key(question()): answer})
    return answer


def _table() -> OpenTable[Any]:
    return _ANSWERS.open(on_fault=ignore_fault)


def _key(question: object) -> str:
    """Digest a question with the hardware, since a cache may move to another machine."""
    cpu = re.search(r"^(?:flags|Features)\s*:.*", _text_of("/proc/cpuinfo"), re.MULTILINE)
    return value_digest(
        question,
        [platform.system(), platform.machine(), cpu[0] if cpu else platform.node()],
        [sorted(glob(pattern)) for pattern in _DEVICE_FILES],
        [_text_of(file) for pattern in _DRIVER_FILES for file in sorted(glob(pattern))],
        {name: value for name, value in os.environ.items() if _VARIABLES.fullmatch(name)},
    )


def _text_of(file: str) -> str:
    with suppress(OSError):
        return Path(file).read_text(errors="replace")
    return ""
