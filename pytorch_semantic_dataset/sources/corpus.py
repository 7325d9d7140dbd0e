"""Have every source of a build opened, and choose the files that give rows.

What is kept of each source and file is spilled to the disk, so memory does not grow with their number.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path

from ..cache.spilled import Chained, SpilledDict
from ..errors import OptionError, SourceError
from ..options import Options, holds_rows
from ..progress import counted, logger
from ..python.project.project import SourceFile
from .fetch import name_of
from .opener import Opener, OpenSources, Pins, Request, open_here
from .repositories.reading import read_repositories
from .seen import Seen
from .select import SkippedFile, count_reasons, list_counts, select_files
from .source_records import SourceRecord, manifest_records
from .tree import SourceTree

# Thousands of repositories would give thousands of warnings.
_WARNINGS_OF_REPOSITORIES = 20


@dataclass(frozen=True)
class Corpus:
    """The sources of a build, and the files that were chosen from them.

    Attributes:
        trees: Each source that could be opened, by its name, in the order given.
        files: The files that give rows, by the name of their source.
        skips: The files and folders that were left out, by the name of their source.
        failures: The error of each source that could not be opened, by the source as it was given.
        import_roots: The option of that name, as paths within the sources.
        replaced: How many secrets and e-mail addresses were replaced, by kind.
        other_languages: How many of the files are in each other language, the commonest first.
    """

    trees: Mapping[str, SourceTree]
    files: Mapping[str, tuple[SourceFile, ...]]
    skips: Mapping[str, tuple[SkippedFile, ...]]
    failures: dict[str, SourceError]
    import_roots: tuple[str, ...]
    replaced: dict[str, int]
    other_languages: dict[str, int]

    @property
    def skipped_files(self) -> Collection[SkippedFile]:
        """The files and folders of all sources that were left out."""
        return Chained(self.skips)

    @property
    def skipped(self) -> dict[str, int]:
        """How many files were left out for each reason."""
        return count_reasons(self.skipped_files)

    @cached_property
    def specs(self) -> list[str]:
        """What fetches the same sources again. The repositories of one table share one."""
        return list(dict.fromkeys(tree.spec for tree in self.trees.values()))

    @cached_property
    def records(self) -> list[SourceRecord]:
        """What a manifest records of each of the `specs`, without the state in git."""
        return manifest_records(self.trees.values())

    def seen(self, options: Options) -> Seen:
        """Return what the analyzer sees, given the options that opened this corpus."""
        return Seen.of(vars(options), self.records)

    @cached_property
    def notices(self) -> dict[str, str]:
        """The text of each licence notice by path. With several sources, each has a folder.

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


def open_corpus(
    options: Options,
    pins: Pins | None = None,
    *,
    keep_copies: bool = False,
    open_sources: OpenSources = open_here,
) -> Corpus:
    """Open the sources that the options name, apply the data policy, and choose their files.

    A source that cannot be fetched gets a warning and is left out, as long as another is left.

    Args:
        options: The options of the build.
        pins: The dependencies to use again, in place of the newest that fit.
        keep_copies: Whether to choose a file even if one with the same text has been chosen.
        open_sources: Decides on which machine each source is opened.

    Raises:
        OptionError: The `environment` is no environment, an import root is no source's folder, or a
            licence or the benchmark cannot be used.
        SourceError: No source can be fetched, or no file is chosen.
    """
    trees, failures = _open_all(options, pins or Pins(), open_sources)
    if not trees:
        errors = list(failures.values())
        raise errors[0] if len(errors) == 1 else not_fetched(errors, "No source is left.")
    for error in failures.values():
        logger.warning("%s", error)

    roots = tuple(
        dict.fromkeys(_relative_root(one, trees.values()) for one in options.import_roots)
    )
    # Of files with one text, the first source's is the original.
    originals = None if keep_copies else SpilledDict[tuple[str, str]]()
    files, skips = SpilledDict[tuple[SourceFile, ...]](), SpilledDict[tuple[SkippedFile, ...]]()
    replaced, languages = Counter[str](), Counter[str]()
    for name, tree in trees.items():
        selection = select_files(tree, options, originals=originals)
        files[name], skips[name] = selection.files, selection.skipped_files
        trees[name] = replace(_with_extra_roots(tree, roots), private_paths=selection.private_paths)
        replaced.update(tree.replaced)
        languages.update(tree.other_languages)
    commonest = dict(sorted(languages.items(), key=lambda item: (-item[1], item[0])))
    corpus = Corpus(trees, files, skips, failures, roots, dict(sorted(replaced.items())), commonest)

    _warn_of_skips(trees.values())
    if not any(files.values()):
        names = (name_of(one.spec) if one.is_repository else one.name for one in trees.values())
        raise SourceError(
            f"No Python file in {', '.join(dict.fromkeys(names))} is selected (skipped: "
            f"{list_counts(corpus.skipped)}). Check source, gitignore, include, exclude, "
            "min_bytes, max_bytes and the data policy."
        )
    _warn_of_unused_sources(corpus)
    return corpus


def folder_name(name: str) -> str:
    """Return a source's name in a form that is safe for the folder of its notices."""
    return re.sub(r"[^\w.=-]|^\.|^$", "_", name.removeprefix("pip:"))


def not_fetched(errors: Iterable[SourceError], remedy: str) -> SourceError:
    """Return one error that lists those of several sources, under a heading with the remedy."""
    lines = [f"- {error}" for error in errors]
    heading = f"{len(lines)} of the sources cannot be fetched. {remedy}"
    return SourceError("\n".join([heading, *lines]))


def _open_all(
    options: Options, pins: Pins, open_sources: OpenSources
) -> tuple[SpilledDict[SourceTree], dict[str, SourceError]]:
    """Return the trees by name, and the errors by source, both in the order of the list."""
    sources, opener = options.source_list, Opener(options, pins.of_sources)
    errors: dict[int, SourceError] = {}
    by_place = SpilledDict[tuple[int, SourceTree]]()
    with (
        closing(_requests(options, pins, errors)) as requests,
        closing(open_sources(opener, requests)) as opened,
    ):
        for (position, number), result in opened:
            if isinstance(result, SourceError):
                errors.setdefault(position, result)
            else:
                by_place[f"{position:010}{number:010}"] = position, result

    def in_order() -> Iterator[SourceTree]:
        first_positions: dict[str, int] = {}
        groups = groupby(by_place.values_by_key(), lambda one: (one[0], one[1].spec))
        for (position, spec), group in groups:
            # A table fails as a whole, also if only one of its repositories does.
            if position in errors:
                continue
            if first_positions.setdefault(spec, position) == position:
                yield from (tree for _, tree in group)
            else:
                logger.warning("%s is listed twice, and used once.", name_of(sources[position]))

    failures = {sources[position]: errors[position] for position in sorted(errors)}
    return _by_distinct_names(in_order()), failures


def _requests(
    options: Options, pins: Pins, errors: dict[int, SourceError]
) -> Generator[Request, None, None]:
    """Yield a request for each source and repository. A table that cannot be read goes to `errors`."""
    sources = list(enumerate(options.source_list))
    yield from (Request((position, 0), one) for position, one in sources if not holds_rows(one))
    for position, source in sources:
        if not holds_rows(source):
            continue
        try:
            with closing(read_repositories(source, options.columns)) as repositories:
                for number, one in enumerate(repositories):
                    if position in errors:
                        break
                    yield Request((position, number), one, pins.of_repositories.get(one.name, ()))
        except SourceError as error:
            errors[position] = error


def _by_distinct_names(trees: Iterable[SourceTree]) -> SpilledDict[SourceTree]:
    """Return the trees, renamed where they clash: two folders named `src` become `src` and `src-2`.

    The names of those whose notices get a folder also differ as folder names, in any case.
    """
    named = SpilledDict[SourceTree]()
    folders: set[str] = set()
    for tree in trees:
        name, number = tree.name, 1
        while name in named or (not tree.is_repository and folder_name(name).lower() in folders):
            number += 1
            name = f"{tree.name}-{number}"
        if not tree.is_repository:
            folders.add(folder_name(name).lower())
        named[name] = replace(tree, name=name)
    return named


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


def _warn_of_unused_sources(corpus: Corpus) -> None:
    repositories = 0
    for name, files in corpus.files.items():
        if files:
            continue
        if corpus.trees[name].is_repository:
            repositories += bool(corpus.trees[name].files)
        else:
            counts = list_counts(count_reasons(corpus.skips[name]))
            logger.warning("%s gives no rows (skipped: %s).", name, counts)
    if repositories:
        logger.warning("No file is selected from %s of the repositories.", f"{repositories:,}")
