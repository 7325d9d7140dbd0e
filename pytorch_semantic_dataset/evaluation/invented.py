"""Tell whether a member that a model writes exists, by putting it into the whole file and asking ty."""

from collections.abc import Iterable
from pathlib import Path

from ..completion.live import LiveAnalysis
from ..python.project.layout import Layout
from ..sources.fetch import Fetched
from ..sources.read.entries import Entry
from ..sources.tree import copy_tree
from ..store.reader import Store

JUDGING_ANALYZER = "ty"

Span = tuple[int, int]


def stored_project(store: Store, source: str) -> Layout:
    """Return a project that is made of the files which a store holds of one source."""
    files = store.table("files", ["file_path", "text"], source=source).to_pylist()
    entries = [
        Entry(file["file_path"], file["text"].encode(), is_text=True)
        for file in files
        if file["file_path"].endswith((".py", ".pyi"))
    ]
    # The analyzer needs a folder even if the source has only notebooks or scripts.
    return copy_tree(
        Fetched(Path(), source, spec=""), entries or [Entry("__main__.py", b"")]
    ).layout


def with_known_receivers(
    live: LiveAnalysis, path: str, text: str, names: Iterable[Span]
) -> set[Span]:
    """Return those of a file's names after a dot whose definition the analyzer finds."""
    names = tuple(names)
    analysis = live.analysis(path, text, names) if names else None
    if analysis is None:
        return set()
    found = zip(analysis.starts, analysis.ends, analysis.info_indexes, strict=True)
    return {(start, end) for start, end, index in found if analysis.symbol_infos[index].module}


def is_invented(live: LiveAnalysis, path: str, text: str, place: Span, name: str) -> bool:
    """Return whether the analyzer knows nothing of a name that is put in the place of a member.

    What is no name at all, such as an empty text, counts as invented too.
    """
    start, end = place
    if name == text[start:end]:
        return False
    if not name.isidentifier():
        return True
    changed = f"{text[:start]}{name}{text[end:]}"
    analysis = live.analysis(path, changed, ((start, start + len(name)),))
    if analysis is None:
        return False
    # A class with `__getattr__` gives a type to a name that it does not define.
    return not any(info.module or info.type for info in analysis.symbol_infos)
