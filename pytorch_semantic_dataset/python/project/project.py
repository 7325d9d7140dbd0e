"""A body of Python code, as the analysis sees it: its files, and where they lie."""

from collections.abc import Callable
from dataclasses import dataclass

from .layout import Layout


@dataclass(frozen=True)
class SourceFile:
    """A Python file of a source.

    Attributes:
        path: Its path, relative to the source.
        size_bytes: Its size as it was saved, before decoding. For a notebook, that of its module.
        text_digest: The SHA-256 of its copy in the cache.
        is_ignored: Whether git ignores it. Its copy then has no values, and is only for the analyzer.
        link_target: If it is a link, the path of the file that it leads to.
    """

    path: str
    size_bytes: int
    text_digest: str
    is_ignored: bool = False
    link_target: str | None = None

    def is_named_by(self, matches: Callable[[str], bool]) -> bool:
        """Return whether its path passes a test, or that of the file which it links to."""
        return any(map(matches, filter(None, (self.path, self.link_target))))


@dataclass(frozen=True, kw_only=True)
class Project:
    """Code that has been copied into the cache.

    Attributes:
        layout: Where the copy lies.
        files: Its Python files, sorted by path.
        private_paths: The files that the user has not chosen, whose strings must not be quoted.
    """

    layout: Layout
    files: tuple[SourceFile, ...]
    private_paths: frozenset[str] = frozenset()
