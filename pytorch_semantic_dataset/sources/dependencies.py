"""A wheel's dependencies, for the analyzer alone.

pip's resolver is no use here: it reads markers for the host, and so asks for CUDA libraries beside a
macOS wheel. Nothing gets installed, so the first version that is asked for will do.
"""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from ..errors import SourceError
from ..progress import logger
from .tree import Dependency, SourceTree, is_wheel_library, open_source
from .wheels import PipSource, pin_requirement

# The first of the targets that wheels are fetched for.
_MARKERS = {
    "os_name": "posix", "sys_platform": "darwin", "platform_system": "Darwin",
    "platform_machine": "arm64", "platform_release": "23.0.0", "platform_version": "",
    "python_version": "3.11", "python_full_version": "3.11.0", "implementation_version": "3.11.0",
    "implementation_name": "cpython", "platform_python_implementation": "CPython",
}  # fmt: skip


class _Library(NamedTuple):
    dependency: Dependency
    import_roots: tuple[Path, ...]
    requirements: tuple[str, ...]


class Libraries:
    """Opens each wheel once, however many sources depend on it."""

    def __init__(self) -> None:
        self._open: Callable[[str], _Library] = cache(_open_library)

    def attach(self, tree: SourceTree, pins: Iterable[Dependency]) -> SourceTree:
        """The tree with its dependencies in sight. `pins` are what an earlier build chose."""
        pinned = {
            canonicalize_name(PipSource.parse(pin.name).name): self._open_pinned(pin, tree)
            for pin in pins
        }
        found: dict[str, _Library] = {}
        missing: list[str] = []
        seen = {tree.project}
        followed: set[tuple[str, str]] = set()
        waiting: deque[Requirement] = deque()
        for extra in ("", *PipSource.parse(tree.spec).extras):
            waiting += _applicable(tree.metadata.requirements, extra, missing)
        while waiting:
            wanted = waiting.popleft()
            project = canonicalize_name(wanted.name)
            if project not in seen:
                seen.add(project)
                try:
                    requirement = f"{project}{wanted.specifier}"
                    found[project] = pinned.get(project) or self._open(pin_requirement(requirement))
                except SourceError as error:
                    logger.warning("%s", error)
                    missing.append(requirement)
            for extra in ("", *sorted(wanted.extras)) if project in found else ():
                if (project, extra) not in followed:
                    followed.add((project, extra))
                    waiting += _applicable(found[project].requirements, extra, missing)
        if missing:
            logger.warning("Calls from %s into %s stay unresolved.", tree.name, ", ".join(missing))
        libraries = [found[project] for project in sorted(found)]
        roots = tuple(root for library in libraries for root in library.import_roots)
        return replace(
            tree,
            layout=replace(tree.layout, libraries=roots),
            dependencies=tuple(library.dependency for library in libraries),
            missing_dependencies=tuple(sorted(set(missing))),
        )

    def _open_pinned(self, pin: Dependency, tree: SourceTree) -> _Library:
        try:
            library = self._open(pin.name)
            if library.dependency != pin:
                raise SourceError("Its wheel now holds other code.")
        except SourceError as error:
            raise SourceError(
                f"{tree.name} was analysed with {pin.name}. {error} A new store would choose anew."
            ) from error
        return library


def _open_library(source: str) -> _Library:
    tree = open_source(source)
    roots = (*filter(is_wheel_library, tree.layout.import_roots), tree.layout.base)
    return _Library(Dependency(source, tree.digest), roots, tree.metadata.requirements)


def _applicable(lines: Iterable[str], extra: str, unusable: list[str]) -> Iterator[Requirement]:
    for line in lines:
        try:
            wanted = Requirement(line)
            if wanted.marker and not wanted.marker.evaluate(_MARKERS | {"extra": extra}):
                continue
            if wanted.url:  # only the user's index is trusted
                raise InvalidRequirement(line)
        except ValueError:
            unusable.append(re.split(r"[^\w.-]", line)[0])  # a URL may hold a password
        else:
            yield wanted
