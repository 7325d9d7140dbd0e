"""Open every source of a build, and choose the files that give rows."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypedDict

from ..cache import cache_threads
from ..errors import SourceError
from ..options import Options
from ..progress import logger, progress_bar
from .copying import SourceFile
from .dependencies import Libraries
from .environment import Environment
from .extra_roots import relative_roots, with_extra_roots
from .select import Selection, SkippedFile, count_reasons, list_counts, select_files
from .tree import Dependency, SourceTree, open_source

_FETCHES_AT_ONCE = 8
_HEADING_LENGTH = 80

# The dependencies that an earlier build chose for each source, by the source's spec.
Pins = Mapping[str, Sequence[Dependency]]


class DependencyRecord(TypedDict):
    """A dependency of a source, as a manifest records it. `Dependency` explains the keys."""

    name: str
    digest: str


class SourceRecord(TypedDict):
    """A source, as a manifest records it. `SourceTree` explains all keys but `licence`."""

    name: str
    version: str | None
    digest: str
    licence: str | None
    dependencies: list[DependencyRecord]
    missing_dependencies: list[str]


@dataclass(frozen=True)
class Corpus:
    """The sources of a build, and the files that were chosen from them.

    Attributes:
        trees: Each source that could be opened, by its name, in the order given.
        files: The files that give rows, by the name of their source.
        skipped_files: The files and folders that were left out.
        failures: The error of each source that could not be opened, by the source as it was given.
        import_roots: The option of that name, as paths within the sources.
    """

    trees: dict[str, SourceTree]
    files: dict[str, tuple[SourceFile, ...]]
    skipped_files: tuple[SkippedFile, ...]
    failures: dict[str, SourceError]
    import_roots: tuple[str, ...] = ()

    @property
    def skipped(self) -> dict[str, int]:
        """How many files were left out for each reason."""
        return count_reasons(self.skipped_files)

    def describe_sources(self) -> list[SourceRecord]:
        """Return what a store's manifest records of each source."""
        return [_describe(tree) for tree in self.trees.values()]

    def notices(self) -> dict[str, str]:
        """Return the text of each licence notice by path. With several sources, each has a folder."""
        notices = {}
        for name, tree in self.trees.items():
            folder = f"{_folder_name(name)}/" if len(self.trees) > 1 else ""
            for path, text in tree.licences.items():
                notices[folder + path] = text
        return notices

    def require_all(self, remedy: str) -> None:
        """Raise a SourceError that gives this remedy if any source could not be opened."""
        if self.failures:
            raise not_fetched(self.failures.values(), remedy)


def open_corpus(options: Options, pins: Pins | None = None, *, keep_copies: bool = False) -> Corpus:
    """Open the sources that the options name, and choose their files.

    A source that cannot be fetched gets a warning and is left out, as long as another is left.

    Args:
        options: The options of the build.
        pins: The dependencies to use again, in place of the newest that fit.
        keep_copies: Whether to choose a file even if one with the same text has been chosen.

    Raises:
        OptionError: The `environment` is no environment, or an import root is no source's folder.
        SourceError: No source can be fetched, or no file is chosen.
    """
    trees, failures = _open_all(options, pins or {})
    if not trees:
        errors = list(failures.values())
        raise errors[0] if len(errors) == 1 else not_fetched(errors, "No source is left.")
    for error in failures.values():
        logger.warning("%s", error)

    import_roots = relative_roots(options.import_roots, trees.values())
    trees = {name: with_extra_roots(tree, import_roots) for name, tree in trees.items()}

    selections = _select_from_all(trees, options, keep_copies)
    files = {name: selection.files for name, selection in selections.items()}
    skipped = tuple(file for selection in selections.values() for file in selection.skipped_files)
    if not any(files.values()):
        counts = list_counts(count_reasons(skipped))
        raise SourceError(
            f"No Python file in {', '.join(trees)} is selected (skipped: {counts}). "
            "Check source, gitignore, include, exclude, min_bytes and max_bytes."
        )
    for name, selection in selections.items():
        if not selection.files:
            logger.warning("%s gives no rows (skipped: %s).", name, list_counts(selection.skipped))
    return Corpus(trees, files, skipped, failures, import_roots)


def libraries_for(options: Options) -> Environment | Libraries | None:
    """Return what gives each source the packages that it imports, if the options ask for them."""
    if options.environment is None:
        return Libraries() if options.dependencies else None
    if options.dependencies:
        logger.warning("dependencies has no effect: the environment is read instead.")
    return Environment(options.environment)


def not_fetched(errors: Iterable[SourceError], remedy: str) -> SourceError:
    """Return one error that lists those of several sources, under a heading with the remedy."""
    lines = [f"- {error}" for error in errors]
    heading = f"{len(lines)} of the sources cannot be fetched. {remedy}"
    return SourceError("\n".join([heading, *lines]))


def _open_all(options: Options, pins: Pins) -> tuple[dict[str, SourceTree], dict[str, SourceError]]:
    """Open the sources in threads. Return the trees by name, and the errors by source."""
    sources = options.source_list
    libraries = libraries_for(options)

    def tree_or_error(source: str) -> SourceTree | SourceError:
        try:
            tree = open_source(source, gitignore=options.gitignore)
            if libraries:
                return libraries.attach(tree, pins.get(tree.spec, ()))
            return tree
        except SourceError as error:
            return error

    by_spec: dict[str, SourceTree] = {}
    failures = {}
    with (
        cache_threads(_FETCHES_AT_ONCE) as threads,
        progress_bar("Fetching", len(sources), " sources") as bar,
    ):
        for source, result in zip(sources, threads.map(tree_or_error, sources), strict=True):
            if isinstance(result, SourceError):
                failures[source] = result
            elif result.spec in by_spec:
                logger.warning("%s is listed twice, and used once.", result.name)
            else:
                by_spec[result.spec] = result
            bar.update()
    return {tree.name: tree for tree in _with_distinct_names(by_spec.values())}, failures


def _select_from_all(
    trees: dict[str, SourceTree], options: Options, keep_copies: bool
) -> dict[str, Selection]:
    """Choose the files of each source. Of files with one text, the first source's is the original."""
    selections = {}
    chosen_texts: set[str] = set()
    for name, tree in trees.items():
        selection = select_files(tree, options, keep_copies=keep_copies, chosen_before=chosen_texts)
        chosen_texts.update(file.text_digest for file in selection.files)
        selections[name] = selection
    return selections


def _with_distinct_names(trees: Iterable[SourceTree]) -> Iterator[SourceTree]:
    """Yield the trees, renamed where they clash: two folders named `src` become `src` and `src-2`.

    The names also differ as folder names on a file system that ignores case.
    """
    taken: set[str] = set()
    for tree in trees:
        name, number = tree.name, 1
        while _folder_name(name).lower() in taken:
            number += 1
            name = f"{tree.name}-{number}"
        taken.add(_folder_name(name).lower())
        yield replace(tree, name=name)


def _folder_name(name: str) -> str:
    """Return a source's name in a form that is safe for the folder of its notices."""
    return re.sub(r"[^\w.=-]|^\.|^$", "_", name.removeprefix("pip:"))


def _describe(tree: SourceTree) -> SourceRecord:
    return SourceRecord(
        name=tree.name,
        version=tree.version,
        digest=tree.digest,
        licence=tree.metadata.licence or _notice_heading(tree),
        dependencies=[
            DependencyRecord(name=dependency.name, digest=dependency.digest)
            for dependency in tree.dependencies
        ],
        missing_dependencies=list(tree.missing_dependencies),
    )


def _notice_heading(tree: SourceTree) -> str | None:
    """Return the path and first line of the main notice, for a source that declares no licence."""

    def rank(path: str) -> tuple[int, bool, str]:
        is_licence = path.rpartition("/")[2].upper().startswith(("COPYING", "LICEN"))
        return path.count("/"), not is_licence, path

    for path in sorted(tree.licences, key=rank):
        first_line = tree.licences[path].strip().partition("\n")[0].strip()
        if first_line:
            return f"{path}: {first_line[:_HEADING_LENGTH]}"
    return None
