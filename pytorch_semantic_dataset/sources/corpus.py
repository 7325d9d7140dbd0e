"""Open every source of a build, and choose the files that give rows."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..cache.folder import cache_threads
from ..errors import OptionError, SourceError
from ..options import OWN_ENVIRONMENT, Options, holds_rows
from ..progress import counted, logger, progress_bar
from ..python.project.project import SourceFile
from .fetch import name_of
from .libraries.dependencies import Libraries
from .libraries.environment import Environment
from .own_environment import OwnEnvironments
from .repositories.opening import open_repositories
from .screening import Screen
from .seen import Seen
from .select import Selection, SkippedFile, count_reasons, list_counts, select_files
from .source_records import manifest_records
from .tree import Dependency, SourceTree, open_source

_FETCHES_AT_ONCE = 8
# Thousands of repositories would give thousands of warnings.
_WARNINGS_OF_REPOSITORIES = 20

# The dependencies that an earlier build chose for each source, by the source's `pin_key`.
Pins = Mapping[str, Sequence[Dependency]]


@dataclass(frozen=True)
class Corpus:
    """The sources of a build, and the files that were chosen from them.

    Attributes:
        trees: Each source that could be opened, by its name, in the order given.
        files: The files that give rows, by the name of their source.
        skipped_files: The files and folders that were left out.
        failures: The error of each source that could not be opened, by the source as it was given.
        import_roots: The option of that name, as paths within the sources.
        replaced: How many secrets and e-mail addresses were replaced, by kind.
    """

    trees: dict[str, SourceTree]
    files: dict[str, tuple[SourceFile, ...]]
    skipped_files: tuple[SkippedFile, ...]
    failures: dict[str, SourceError]
    import_roots: tuple[str, ...] = ()
    replaced: dict[str, int] = field(default_factory=dict)

    @property
    def skipped(self) -> dict[str, int]:
        """How many files were left out for each reason."""
        return count_reasons(self.skipped_files)

    @property
    def other_languages(self) -> dict[str, int]:
        """How many of the sources' files are in each other language, the commonest first."""
        counts: Counter[str] = Counter()
        for tree in self.trees.values():
            counts.update(tree.other_languages)
        return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))

    @property
    def specs(self) -> list[str]:
        """What fetches the same sources again. The repositories of one table share one."""
        return list(dict.fromkeys(tree.spec for tree in self.trees.values()))

    def seen(self, options: Options) -> Seen:
        """Return what the analyzer sees, given the options that opened this corpus."""
        return Seen.of(vars(options), manifest_records(self.trees.values()))

    def notices(self) -> dict[str, str]:
        """Return the text of each licence notice by path. With several sources, each has a folder.

        Those of a table's repositories are left out, since they would be too many files.
        """
        notices: dict[str, str] = {}
        has_folders = len(self.specs) > 1
        for name, tree in self.trees.items():
            if not tree.is_repository:
                folder = f"{folder_name(name)}/" if has_folders else ""
                notices |= {folder + path: text for path, text in tree.licences.items()}
        return notices

    def require_all(self, remedy: str) -> None:
        """Raise a SourceError that gives this remedy if any source could not be opened."""
        if self.failures:
            raise not_fetched(self.failures.values(), remedy)


def open_corpus(options: Options, pins: Pins | None = None, *, keep_copies: bool = False) -> Corpus:
    """Open the sources that the options name, apply the data policy, and choose their files.

    A source that cannot be fetched gets a warning and is left out, as long as another is left.

    Args:
        options: The options of the build.
        pins: The dependencies to use again, in place of the newest that fit.
        keep_copies: Whether to choose a file even if one with the same text has been chosen.

    Raises:
        OptionError: The `environment` is no environment, an import root is no source's folder, or a
            licence or the benchmark cannot be used.
        SourceError: No source can be fetched, or no file is chosen.
    """
    screen = Screen(options)
    opened, failures = _open_all(options, pins or {})
    if not opened:
        errors = list(failures.values())
        raise errors[0] if len(errors) == 1 else not_fetched(errors, "No source is left.")
    for error in failures.values():
        logger.warning("%s", error)

    import_roots = tuple(dict.fromkeys(_relative_root(one, opened) for one in options.import_roots))
    trees = {tree.name: _with_extra_roots(tree, import_roots) for tree in screen.apply(opened)}

    # Of files with one text, the first source's is the original.
    originals: dict[str, tuple[str, str]] | None = None if keep_copies else {}
    selections = {
        name: select_files(tree, options, originals=originals) for name, tree in trees.items()
    }
    trees = {
        name: replace(tree, private_paths=selections[name].private_paths)
        for name, tree in trees.items()
    }
    _warn_of_skips(trees.values())
    files = {name: selection.files for name, selection in selections.items()}
    skipped = tuple(file for selection in selections.values() for file in selection.skipped_files)
    if not any(files.values()):
        names = (name_of(tree.spec) if tree.is_repository else tree.name for tree in opened)
        raise SourceError(
            f"No Python file in {', '.join(dict.fromkeys(names))} is selected (skipped: "
            f"{list_counts(count_reasons(skipped))}). Check source, gitignore, include, exclude, "
            "min_bytes, max_bytes and the data policy."
        )
    _warn_of_unused_sources(trees, selections)
    replaced = dict(sorted(screen.replaced.items()))
    return Corpus(trees, files, skipped, failures, import_roots, replaced)


def folder_name(name: str) -> str:
    """Return a source's name in a form that is safe for the folder of its notices."""
    return re.sub(r"[^\w.=-]|^\.|^$", "_", name.removeprefix("pip:"))


def libraries_for(options: Options) -> Environment | OwnEnvironments | Libraries | None:
    """Return what gives each source the packages that it imports, if anything does.

    What the user has asked for comes before what is merely found.
    """
    if options.environment not in (None, OWN_ENVIRONMENT):
        if options.dependencies:
            logger.warning("dependencies has no effect: the environment is read instead.")
        return Environment(options)
    if options.dependencies:
        return Libraries()
    return OwnEnvironments(options) if options.environment else None


def not_fetched(errors: Iterable[SourceError], remedy: str) -> SourceError:
    """Return one error that lists those of several sources, under a heading with the remedy."""
    lines = [f"- {error}" for error in errors]
    heading = f"{len(lines)} of the sources cannot be fetched. {remedy}"
    return SourceError("\n".join([heading, *lines]))


def _open_all(options: Options, pins: Pins) -> tuple[list[SourceTree], dict[str, SourceError]]:
    """Open the sources in order. Return the trees, and the errors by source."""
    sources = options.source_list
    libraries = libraries_for(options)

    def finished(tree: SourceTree) -> SourceTree:
        if libraries and tree.files:
            tree = libraries.attach(tree, pins.get(tree.pin_key, ()))
        # Nothing else reads these, and lock files are large.
        return replace(tree, project_files={})

    def trees_or_error(source: str) -> list[SourceTree] | SourceError:
        try:
            if holds_rows(source):
                return list(map(finished, open_repositories(source, options.columns)))
            return [finished(open_source(source, gitignore=options.gitignore))]
        except SourceError as error:
            return error

    by_spec: dict[str, list[SourceTree]] = {}
    failures = {}
    with (
        cache_threads(_FETCHES_AT_ONCE) as threads,
        progress_bar("Fetching", len(sources), " sources") as bar,
    ):
        fetches = threads.map(trees_or_error, (one for one in sources if not holds_rows(one)))
        for source in sources:
            # A table can take hours, and only this thread can be interrupted.
            result = trees_or_error(source) if holds_rows(source) else next(fetches)
            if isinstance(result, SourceError):
                failures[source] = result
            elif result[0].spec in by_spec:
                logger.warning("%s is listed twice, and used once.", name_of(source))
            else:
                by_spec[result[0].spec] = result
            bar.update()
    trees = (tree for own in by_spec.values() for tree in own)
    return list(_with_distinct_names(trees)), failures


def _with_distinct_names(trees: Iterable[SourceTree]) -> Iterator[SourceTree]:
    """Yield the trees, renamed where they clash: two folders named `src` become `src` and `src-2`.

    The names of those whose notices get a folder also differ as folder names, in any case.
    """
    names: set[str] = set()
    folders: set[str] = set()
    for tree in trees:
        name, number = tree.name, 1
        while name in names or (not tree.is_repository and folder_name(name).lower() in folders):
            number += 1
            name = f"{tree.name}-{number}"
        names.add(name)
        if not tree.is_repository:
            folders.add(folder_name(name).lower())
        yield replace(tree, name=name)


def _with_extra_roots(tree: SourceTree, roots: Iterable[str]) -> SourceTree:
    """Return a tree whose layout has those of the relative roots that hold some of its files."""
    folders = [tree.layout.root / root for root in roots if _has_folder(tree, root)]
    return replace(tree, layout=tree.layout.with_extra_roots(folders))


def _relative_root(root: str, trees: Collection[SourceTree]) -> str:
    """Return an import root as a path within a source, in which form it can be stored and published.

    It is given relative to a source, or as the path of a folder on this machine that lies in one.

    Raises:
        OptionError: It is no source's folder, or holds no Python file.
    """
    local = Path(root).expanduser().resolve()
    candidates = [posixpath.normpath(root)]
    for tree in trees:
        if local.is_relative_to(tree.spec):
            candidates.append(local.relative_to(tree.spec).as_posix())
    for candidate in candidates:
        if any(_has_folder(tree, candidate) for tree in trees):
            return candidate
    names = " or ".join(tree.name for tree in trees) if len(trees) <= 3 else "any source"
    if len(candidates) == 1 and candidates[0].split("/")[0] in ("", ".."):
        raise OptionError(
            f"The import root {root} lies outside {names}. Give a folder that holds both as the "
            "source, and choose the files that give rows with include."
        )
    raise OptionError(
        f"The import root {root} is not a folder with Python files in {names}. "
        "Give its path from the top of the source, such as libs/common."
    )


def _has_folder(tree: SourceTree, folder: str) -> bool:
    return folder == "." or any(file.path.startswith(f"{folder}/") for file in tree.files)


def _warn_of_skips(trees: Iterable[SourceTree]) -> None:
    """Name the files that could not be read."""
    in_repositories = 0
    for tree in trees:
        for skip in (skip for skip in tree.skipped if skip.detail):
            in_repositories += tree.is_repository
            if not tree.is_repository or in_repositories <= _WARNINGS_OF_REPOSITORIES:
                logger.warning("In %s, skipped %r: %s.", tree.name, skip.path, skip.detail)
    if (unnamed := in_repositories - _WARNINGS_OF_REPOSITORIES) > 0:
        logger.warning(
            "%s cannot be used either. A store's `skipped` table names them all.",
            counted(unnamed, "more row"),
        )


def _warn_of_unused_sources(trees: dict[str, SourceTree], selections: dict[str, Selection]) -> None:
    repositories = 0
    for name, selection in selections.items():
        if selection.files:
            continue
        if trees[name].is_repository:
            repositories += bool(trees[name].files)
        else:
            counts = list_counts(count_reasons(selection.skipped_files))
            logger.warning("%s gives no rows (skipped: %s).", name, counts)
    if repositories:
        logger.warning("No file is selected from %s of the repositories.", f"{repositories:,}")
