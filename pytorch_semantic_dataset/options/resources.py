"""The cores and the memory that this process may use, from which the defaults follow."""

import os
from collections.abc import Iterator
from pathlib import Path

_OWN_GROUPS = Path("/proc/self/cgroup")
_ALL_GROUPS = Path("/sys/fs/cgroup")
# The file that holds a group's limit, by the controller that is named for the group. Version 2 names none.
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}


def usable_cores() -> int:
    """Return the number of cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def usable_memory() -> int:
    """Return the bytes of the machine's memory, or fewer if a container or a batch job has a limit."""
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *_memory_limits()])


def _memory_limits() -> Iterator[int]:
    """Yield the limits of this process's control group, and of all the groups that hold it."""
    if not os.access(_OWN_GROUPS, os.R_OK):
        return
    for line in os.fsdecode(_OWN_GROUPS.read_bytes()).splitlines():
        _, controller, name = line.split(":", 2)
        if controller not in _LIMIT_FILES:
            continue
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            file = _ALL_GROUPS / controller / folder / _LIMIT_FILES[controller]
            if os.access(file, os.R_OK) and (limit := file.read_text().strip()).isdigit():
                yield int(limit)
