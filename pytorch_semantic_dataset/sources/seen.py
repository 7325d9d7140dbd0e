"""Say what analysed a build's sources, which packages it saw, and how to show it the others."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from ..options import OWN_ENVIRONMENT
from ..progress import counted, escape_controls
from .source_records import SourceRecord


@dataclass(frozen=True)
class Seen:
    """What the analyzer of a build saw besides the sources. It holds no path of this machine.

    Attributes:
        analyzer: The option of that name.
        environments: The names of the environments that were read.
        fetched: Whether the declared dependencies were fetched instead.
        packages: How many packages these gave. A table's are counted apart from the other sources'.
            It is None for a table of a store that did not count them.
        sources_without: How many sources had no environment, where others had their own.
    """

    analyzer: str
    environments: tuple[str, ...] = ()
    fetched: bool = False
    packages: int | None = 0
    sources_without: int = 0

    @classmethod
    def of(cls, options: Mapping[str, Any], sources: Iterable[SourceRecord]) -> "Seen":
        """Read the options and the sources of a build, as a manifest records them."""
        sources = list(sources)
        names = {package["name"] for source in sources for package in source["dependencies"]}
        tables = [source for source in sources if "repositories" in source]
        packages = None
        if all("packages" in table for table in tables):
            packages = len(names) + sum(table["packages"] for table in tables)
        if options["environment"] not in (None, OWN_ENVIRONMENT):
            name = PurePath(options["environment"]).name
            return cls(options["analyzer"], (name,), packages=packages)
        own = tuple(source["environment"] for source in sources if "environment" in source)
        without = len(sources) - len(own) if own else 0
        return cls(options["analyzer"], own, options["dependencies"], packages, without)

    @property
    def sentence(self) -> str:
        """The summary's line on the analyzer and the packages."""
        packages = "packages" if self.packages is None else counted(self.packages, "package")
        if self.fetched:
            seen = f"{packages} of the declared dependencies"
        elif not self.environments:
            seen = "no packages but the standard library"
        elif len(self.environments) == 1:
            seen = f"{packages} of the environment {escape_controls(self.environments[0])}"
        else:
            seen = f"{packages} of {len(self.environments):,} environments"
        if self.sources_without:
            seen += f". No environment was read for {counted(self.sources_without, 'source')}"
        return f"Analysed with {self.analyzer}, which saw {seen}."

    @property
    def remedy(self) -> str:
        """What would let the analyzer see the packages that it missed."""
        if self.fetched:
            return (
                "With --dependencies these are still missing. Declare them in the project's "
                "requirements, or give an --environment that has them."
            )
        if self.environments and not self.sources_without:
            return "The environment lacks these, or has them only in compiled form. Install them there."
        return (
            "Add --dependencies to fetch the packages that the project declares, or --environment "
            "FOLDER to read those that you have installed."
        )
