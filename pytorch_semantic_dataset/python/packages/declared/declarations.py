"""What a source declares, and the object through which the reader of one file adds to it."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from packaging.markers import Marker
from packaging.utils import canonicalize_name

from ..requirements import (
    WHEEL_PYTHONS,
    Need,
    applies,
    extras_named_in,
    last_release,
    leading_name,
    parse_need,
)

# What stands for an index's URL where a project comes from a path, a repository or a file's URL.
NO_INDEX = ""


class _Line(NamedTuple):
    """A valid PEP 508 line, the extras that it is read with, and the file that led to it."""

    text: str
    extras: tuple[str, ...]
    is_constraint: bool
    first_file: str

    def need(self, python: str) -> Need | None:
        return parse_need(self.text, python, self.extras)


@dataclass
class Declarations:
    """What the projects of a source declare. Ask for its properties only once all files are read.

    Attributes:
        projects: The normalised names of the source's own projects.
        problems: What could not be read, each beginning with the path of its file.
        lines: The requirements and constraints for all Pythons and platforms, in the order read.
        pythons: A marker for each statement of the Pythons that a project runs under.
        named_origins: The URL of each index that a project is said to come from, or `NO_INDEX`.
        default_origins: The same for all the requirements of a file, by its path.
    """

    projects: set[str] = field(default_factory=set)
    problems: list[str] = field(default_factory=list)
    lines: list[_Line] = field(default_factory=list)
    pythons: list[str] = field(default_factory=list)
    named_origins: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    default_origins: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))

    @cached_property
    def python(self) -> str:
        """The Python that markers are read for: the first that suits most of what is declared.

        An exported lock says which Pythons it is for only by the marker on each of its lines.
        """
        by_file = defaultdict(list)
        for line in self.lines:
            by_file[line.first_file].append(line)

        def suited(python: str) -> tuple[int, int]:
            stated = sum(applies(Marker(marker), python) for marker in self.pythons)
            return stated, sum(any(one.need(python) for one in own) for own in by_file.values())

        markers = " ".join([*self.pythons, *(line.text.partition(";")[2] for line in self.lines)])
        named = sorted(set(re.findall(r"""["'](3\.\d+\.\d+)["']""", markers)))
        candidates = [
            python
            for minor in WHEEL_PYTHONS
            for python in (last_release(minor), *named)
            if python.startswith(f"{minor}.")
        ]
        return max(candidates, key=suited)

    @cached_property
    def needs(self) -> list[Need]:
        """The requirements, with the nearest to the top of the source first."""
        return self._applying(line for line in self.lines if not line.is_constraint)

    @cached_property
    def constraints(self) -> list[Need]:
        """The versions that lock and constraint files allow, if a project is needed."""
        return self._applying(line for line in self.lines if line.is_constraint)

    @cached_property
    def origins(self) -> dict[str, set[str]]:
        """Where any file says that a project comes from, on any platform, by the project."""
        origins = {project: set(urls) for project, urls in self.named_origins.items()}
        for line in self.lines:
            project = canonicalize_name(leading_name(line.text))
            if project not in self.named_origins and line.first_file in self.default_origins:
                origins.setdefault(project, set()).update(self.default_origins[line.first_file])
        return origins

    def _applying(self, lines: Iterable[_Line]) -> list[Need]:
        return list(dict.fromkeys(filter(None, (line.need(self.python) for line in lines))))


@dataclass(frozen=True)
class ProjectFile:
    """A file that is being read.

    Attributes:
        path: Its path in the source.
        text: Its text.
        text_at: Returns the text of another file of the source, or None if there is none.
        found: What it adds to.
        included_by: The paths of the files that led to it, the first one first.
    """

    path: str
    text: str
    text_at: Callable[[str], str | None]
    found: Declarations
    included_by: tuple[str, ...] = ()

    def beside(self, path: str) -> "ProjectFile | None":
        """Return the file at a path that is relative to this one, if the source has it."""
        joined = posixpath.join(posixpath.dirname(self.path), path.replace("\\", "/"))
        other = posixpath.normpath(joined)
        text = self.text_at(other)
        if text is None:
            return None
        return replace(self, path=other, text=text, included_by=(*self.included_by, self.path))

    def name_project(self, name: str | None) -> None:
        """Note that a project is the source's own, and so must not be fetched."""
        if name:
            self.found.projects.add(canonicalize_name(name))

    def take_from(self, name: str, origin: str = NO_INDEX) -> None:
        """Note the URL of the index that a project comes from, or that it comes from none."""
        self.found.named_origins[canonicalize_name(name)].add(str(origin))

    def take_all_from(self, origin: str) -> None:
        """Note what replaces the default index for this file, and those that it is read with."""
        self.found.default_origins[self._first_file].add(str(origin))

    def run_under(self, marker: str) -> None:
        """Note the Pythons that a project is for."""
        if marker:
            self.found.pythons.append(marker)

    def require(
        self, line: str, *, extras: Iterable[str] | None = None, is_constraint: bool = False
    ) -> None:
        """Add a PEP 508 line. By default it applies whichever extra its marker names."""
        name = leading_name(line)
        if "@" in line.partition(";")[0]:
            self.take_from(name)
        chosen = tuple(extras_named_in(line) if extras is None else extras)
        added = _Line(line.strip(), chosen, is_constraint, self._first_file)
        try:
            added.need(last_release(WHEEL_PYTHONS[0]))
        except ValueError:
            self.report(
                f"the requirement for {name} is malformed" if name else "a line is malformed"
            )
        else:
            self.found.lines.append(added)

    @contextmanager
    def part(self, name: str) -> Iterator[None]:
        """Report a value that the block cannot use under this name, so that it costs only itself."""
        try:
            yield
        except (AttributeError, LookupError, TypeError):
            self.report(f"a value of {name} is missing or has the wrong type")
        except ValueError:
            self.report(f"{name} is malformed")

    def report(self, problem: str) -> None:
        message = f"{self.path}: {problem}"
        if message not in self.found.problems:
            self.found.problems.append(message)

    @property
    def _first_file(self) -> str:
        return (*self.included_by, self.path)[0]


def as_list(value: Any) -> list[Any]:
    """Return a value that should be a list. A string stands for its lines, and never its letters."""
    if isinstance(value, str):
        return [line for line in value.splitlines() if line.strip()]
    if value is not None and not isinstance(value, list | tuple | set):
        raise TypeError("a list is expected")
    return sorted(value) if isinstance(value, set) else list(value or ())


def any_of(markers: Iterable[str]) -> str:
    return " or ".join(f"({marker})" for marker in markers)


def requirement_line(
    name: str,
    versions: str = "",
    *,
    extras: Any = (),
    markers: Iterable[str | None] = (),
    is_url: bool = False,
) -> str:
    """Return the PEP 508 line for a requirement that a file gives as a table. No URL is kept."""
    line = f"{name}[{','.join(as_list(extras))}] " + ("@ file:///unused" if is_url else versions)
    marker = " and ".join(f"({marker})" for marker in markers if marker)
    return f"{line} ; {marker}" if marker else line
