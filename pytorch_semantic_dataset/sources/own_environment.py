"""Find the environment at the top of a source's folder, which is read unless the user says otherwise.

What is read from an environment is quoted in descriptions, and one that came with somebody else's code
could lead to any of the user's files. So it must stay within itself and the source, unless git shows
that it was made on this machine.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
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
            return replace(attached, environment=environment.name)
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
        reader = partial(Environment, replace(self._options, environment=str(environment)))
        if was_made_here(environment):
            return reader().attach(tree, pins)
        sites = site_folders(environment)
        _refuse_any(_links_out(sites, environment), environment)
        attached = reader().attach(tree, pins)
        _refuse_any(_foreign_files(attached, sites, environment), environment)
        return attached


def _refuse_any(places: Iterator[Path], environment: Path) -> None:
    if place := next(places, None):
        raise SourceError(
            f"It may have come with the code, and leads to {place}. If you trust it, give "
            f"--environment {environment}."
        )


def _links_out(sites: list[Path], environment: Path) -> Iterator[Path]:
    """Yield the places outside an environment to which its sites, or the links in those, lead."""
    links = (
        Path(parent, name)
        for site in sites
        for parent, folders, files in os.walk(site)
        for name in (*folders, *files)
        if os.path.islink(os.path.join(parent, name))
    )
    for path in chain(sites, links):
        if not (target := Path(os.path.realpath(path))).is_relative_to(environment):
            yield target


def _foreign_files(tree: SourceTree, sites: list[Path], environment: Path) -> Iterator[Path]:
    """Yield the files of a tree's packages that are neither the environment's nor the source's."""
    used = {package.name for package in tree.dependencies}
    own = {environment.parent / file.path for file in tree.files}
    for distribution in read_installed(sites).values():
        # Any other file lies in a site.
        if distribution.name in used and distribution.unrecorded:
            for file in (Path(file).resolve() for file in distribution.files().values()):
                if not (file.is_relative_to(environment) or file in own):
                    yield file
