"""The analyzers that the `analyzer` option can name. This is the one list of them."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from ..project.layout import Layout
from .resolver import Resolver

# These serve every analyzer: the parser, and the list of the standard library's modules.
COMMON_PACKAGES = ("tree-sitter", "tree-sitter-python", "stdlibs")


@dataclass(frozen=True)
class Analyzer:
    """What the rest of the package needs to know about an analyzer.

    Attributes:
        start: Returns a resolver for a source. The path is a scratch folder that no other resolver
            uses at the same time. It imports the analyzer, so that nothing else has to.
        packages: The distributions whose versions can change an answer.
        identifiers_per_second: A rough rate on one core, for the warning before a long build.
        takes_hints: Whether its resolver is an `InferringResolver`.
        reads_bodies: Whether it may look into an annotated function for the sake of another file.
    """

    start: Callable[[Layout, Path], Resolver]
    packages: tuple[str, ...]
    identifiers_per_second: int
    takes_hints: bool = False
    reads_bodies: bool = False

    def versions(self) -> dict[str, str]:
        """Return the version of each tool that shapes the answers, for cache keys and manifests."""
        return {package: version(package) for package in (*COMMON_PACKAGES, *self.packages)}


def _start_jedi(layout: Layout, scratch: Path) -> Resolver:
    from .jedi.resolver import JediResolver

    return JediResolver(layout, scratch)


def _start_ty(layout: Layout, scratch: Path) -> Resolver:
    from .ty.resolver import TyResolver

    return TyResolver(layout, scratch)


def _start_auto(layout: Layout, scratch: Path) -> Resolver:
    from .auto import AutoResolver

    return AutoResolver(layout, scratch)


ANALYZERS = {
    # ty's stubs give the definitions and docstrings of the standard library.
    "jedi": Analyzer(
        _start_jedi, packages=("jedi", "parso", "ty"), identifiers_per_second=80, reads_bodies=True
    ),
    "ty": Analyzer(_start_ty, packages=("ty",), identifiers_per_second=3000),
    "auto": Analyzer(
        _start_auto,
        packages=("ty", "pyrefly", "docstring-parser", "django-stubs"),
        identifiers_per_second=1500,
        takes_hints=True,
    ),
}
