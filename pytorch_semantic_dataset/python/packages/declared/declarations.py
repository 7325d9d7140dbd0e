"""What a source declares, and the object through which the reader of one file adds to it."""

import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from packaging.utils import canonicalize_name

from ..requirements import Need, extras_named_in, leading_name, parse_need


@dataclass
class Declarations:
    """What the projects of a source declare.

    Attributes:
        projects: The normalised names of the source's own projects.
        needs: Their requirements, with the nearest to the top of the source first.
        constraints: The versions that lock and constraint files allow, if a project is needed.
        problems: What could not be read, each beginning with the path of its file.
    """

    projects: set[str] = field(default_factory=set)
    needs: list[Need] = field(default_factory=list)
    constraints: list[Need] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ProjectFile:
    """A file that is being read. `texts` holds all the project files of its source, by path."""

    path: str
    texts: Mapping[str, str]
    found: Declarations

    @property
    def text(self) -> str:
        return self.texts[self.path]

    def beside(self, path: str) -> "ProjectFile | None":
        """Return the project file at a path that is relative to this one, if there is one."""
        joined = posixpath.join(posixpath.dirname(self.path), path.replace("\\", "/"))
        other = posixpath.normpath(joined)
        return ProjectFile(other, self.texts, self.found) if other in self.texts else None

    def name_project(self, name: str | None) -> None:
        """Note that a project is the source's own, and so must not be fetched."""
        if name:
            self.found.projects.add(canonicalize_name(name))

    def require(
        self, line: str, *, extras: Iterable[str] | None = None, is_constraint: bool = False
    ) -> None:
        """Add a PEP 508 line. By default it applies whichever extra its marker names."""
        try:
            need = parse_need(line, extras_named_in(line) if extras is None else extras)
        except ValueError:
            name = leading_name(line)
            self.report(
                f"the requirement for {name} is malformed" if name else "a line is malformed"
            )
            return
        needs = self.found.constraints if is_constraint else self.found.needs
        if need and need not in needs:
            needs.append(need)

    def require_each(self, lines: Iterable[str]) -> None:
        if isinstance(lines, str):
            raise TypeError("a list is expected")
        for line in lines:
            self.require(line)

    def report(self, problem: str) -> None:
        message = f"{self.path}: {problem}"
        if message not in self.found.problems:
            self.found.problems.append(message)


def requirement_line(
    name: str,
    versions: str = "",
    *,
    extras: Iterable[str] = (),
    markers: Iterable[str | None] = (),
    is_url: bool = False,
) -> str:
    """Return the PEP 508 line for a requirement that a file gives as a table. No URL is kept."""
    line = f"{name}[{','.join(extras)}] " + ("@ file:///unused" if is_url else versions)
    marker = " and ".join(f"({marker})" for marker in markers if marker)
    return f"{line} ; {marker}" if marker else line
