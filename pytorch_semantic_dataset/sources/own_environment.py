"""Find the environment at the top of a source's folder, which is read unless the user says otherwise.

What is read from an environment is quoted in descriptions, and one that came with somebody else's code
could lead to any of the user's files. So it must stay within itself and the source, unless git shows
that it was made on this machine.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

from ..errors import SourceError
from ..options import Options
from ..progress import announce, counted, logger
from ..python.packages.installed import read_installed, site_folders
from .libraries.environment import Environment
from .read.folder import names_in
from .read.foreign_folders import is_environment
from .tree import Dependency, SourceTree
from .work_tree import was_made_here

_USUAL_NAMES = (".venv", "venv", ".env", "env", ".conda")


def environments_in(folder: Path) -> list[Path]:
    """Return the environments at a folder's top: those with the usual names, then the others by name."""
    list_folder = partial(names_in, folder)
    names = list_folder(PurePosixPath())
    ordered = [name for name in _USUAL_NAMES if name in names] + sorted(names - {*_USUAL_NAMES})
    return [folder / name for name in ordered if is_environment(PurePosixPath(name), list_folder)]


class OwnEnvironments:
    """Gives each folder the packages of its own environment. Threads may share an instance."""

    def __init__(self, options: Options) -> None:
        self._options = options

    def attach(self, tree: SourceTree, pins: Sequence[Dependency] = ()) -> SourceTree:
        """Return a tree that sees the first of its environments that can be used, if any can.

        `pins` are what an earlier build was analysed with. A warning tells if they are out of sight.
        """
        found = environments_in(tree.folder) if tree.folder else []
        for environment in found:
            try:
                attached = self._with_environment(tree, environment, pins)
            except Exception as error:
                # Nobody has asked for this folder, so nothing in it may fail the build.
                logger.warning("%s is analysed without %s. %s", tree.name, environment.name, error)
                continue
            if len(found) > 1:
                announce(
                    f"{tree.name} has {counted(len(found), 'environment')}, and {environment.name} "
                    "is read. --environment chooses another."
                )
            return attached
        if pins:
            logger.warning(
                "%s was analysed with %s, and now has no environment to read. To see them again, "
                "give --environment or --dependencies.",
                tree.name, counted(len(pins), "package"),
            )  # fmt: skip
        return tree

    def _with_environment(
        self, tree: SourceTree, environment: Path, pins: Sequence[Dependency]
    ) -> SourceTree:
        if not was_made_here(environment) and (place := next(_ways_out(environment), None)):
            raise SourceError(
                f"It may have come with the code, and leads to {place}. If you trust it, give "
                f"--environment {environment}."
            )
        reader = Environment(replace(self._options, environment=str(environment)))
        return replace(reader.attach(tree, pins), environment=environment.name)


def _ways_out(environment: Path) -> Iterator[Path]:
    """Yield the places outside an environment and its source from which packages would be read."""
    sites = site_folders(environment)
    yield from (site for site in sites if not site.resolve().is_relative_to(environment))
    for site in sites:
        yield from _links_out(site, environment)
    for distribution in read_installed(sites).values():
        for location in map(Path.resolve, distribution.unrecorded.values()):
            if not location.is_relative_to(environment.parent):
                yield location
            elif not location.is_relative_to(environment):
                yield from _links_out(location, environment.parent)


def _links_out(folder: Path, bounds: Path) -> Iterator[Path]:
    """Yield the targets outside `bounds` of the links below a folder."""
    for parent, folders, files in os.walk(folder):
        paths = (os.path.join(parent, name) for name in (*folders, *files))
        targets = (Path(os.path.realpath(path)) for path in paths if os.path.islink(path))
        yield from (target for target in targets if not target.is_relative_to(bounds))
