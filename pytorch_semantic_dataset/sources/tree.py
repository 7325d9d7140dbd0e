"""A source as the rest of the package sees it: its copy in the cache, its layout and its metadata."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from packaging.utils import canonicalize_name

from ..cache.folder import unusable_cache
from ..policy.licences import SourceLicences, as_field, folder_covered_by, read_notice
from ..policy.spdx import UNKNOWN_LICENCE
from ..python.project.import_roots import source_layout
from ..python.project.project import Project
from ..python.project.python_files import is_project_file
from .copies.copying import TREES, Copy, make_copy
from .copies.saved import copy_of_entries, find_or_make_copy
from .fetch import Fetched, fetch
from .read.entries import Entry, Skip
from .read.metadata import SETUP_SCRIPT, Metadata, read_metadata, subproject_licences
from .read.notices import is_notice, may_be_notice


@dataclass(frozen=True)
class Dependency:
    """A package that a source was analysed with, and the digest of its code.

    Its name is `pip:NAME==VERSION` for a wheel, and `NAME==VERSION` for a package of an environment.
    """

    name: str
    digest: str


@dataclass(frozen=True)
class SourceTree(Project):
    """A source that has been copied into the cache, with all that it says about itself.

    Attributes:
        name: A short name that is safe to publish.
        project: A name that is the same for all its releases, as far as that can be told.
        spec: What fetches the same code again, from any working directory.
        version: Its version or commit, if it has one.
        digest: A digest of all its Python files, whether they give rows or not.
        skipped: The files and folders that were not copied.
        licences: The text of each licence notice, by path.
        metadata: What it says about itself.
        project_files: The text of each settings, requirements or lock file, by path.
        stated_licences: The names of the licences that are stated for single folders and files, by
            path: by a subproject, by a notice that is not kept, or by a file's row.
        other_languages: How many of its files are in each other programming language.
        dependencies: The packages that are in `layout.libraries`.
        missing_dependencies: The requirements for which no wheel could be fetched.
        environment: The name of the environment at its top, if that gave the `dependencies`.
        is_repository: Whether it is one of the repositories in some rows, which `spec` names.
        withheld: Why the data policy keeps a file from giving rows, by its path.
        replaced: How many secrets and e-mail addresses were replaced in it, by kind.
    """

    name: str
    project: str
    spec: str
    version: str | None
    digest: str
    skipped: tuple[Skip, ...]
    licences: dict[str, str]
    metadata: Metadata
    project_files: dict[str, str]
    stated_licences: dict[str, str] = field(default_factory=dict)
    other_languages: dict[str, int] = field(default_factory=dict)
    dependencies: tuple[Dependency, ...] = ()
    missing_dependencies: tuple[str, ...] = ()
    environment: str | None = None
    is_repository: bool = False
    withheld: dict[str, str] = field(default_factory=dict)
    replaced: dict[str, int] = field(default_factory=dict)

    @property
    def folder(self) -> Path | None:
        """Where the source lies, if it was given as a folder of this machine."""
        path = Path(self.spec)
        return path if path.is_absolute() and path.is_dir() else None

    def source_licences(self) -> SourceLicences:
        """Return what tells the licence of each of its files."""
        return SourceLicences(self.metadata.licence, self.licences, self.stated_licences)

    def count_licences(self, paths: Iterable[str]) -> Counter[str]:
        """Return how many of these files are under each SPDX expression, in order of appearance."""
        licences = self.source_licences()
        return Counter(licences.of_file(path, self.layout.read(path)).expression for path in paths)


def open_source(source: str, *, gitignore: bool = True) -> SourceTree:
    """Fetch a source, and copy its Python files into the cache.

    With `gitignore`, the files of a folder that git ignores are left out, except for generated ones.

    Raises:
        SourceError: The source cannot be fetched or read.
        SemanticDatasetError: The cache cannot be written to.
    """
    with fetch(source) as fetched:
        try:
            return _tree_of(fetched, find_or_make_copy(fetched, gitignore=gitignore))
        except OSError as error:
            raise unusable_cache(TREES.path, error) from error


def open_entries(fetched: Fetched, entries: Iterable[Entry | Skip]) -> SourceTree:
    """Do what `open_source` does, for a source whose entries come from elsewhere."""
    try:
        return _tree_of(fetched, copy_of_entries(fetched, entries))
    except OSError as error:
        raise unusable_cache(TREES.path, error) from error


def empty_tree(name: str, path: str) -> SourceTree:
    """Return a source with no code, for texts that are analysed against the standard library alone.

    Each text is given to a task as the content of `path`. That file exists and is empty, because
    Jedi looks for modules on the disk, and a text may import its own module.
    """
    return copy_tree(Fetched(Path(), name, spec=""), [Entry(path, b"")])


def copy_tree(fetched: Fetched, entries: Iterable[Entry | Skip]) -> SourceTree:
    """Copy these entries into the cache, as `make_copy` does, and return their tree."""
    return _tree_of(fetched, make_copy(fetched, entries))


def _tree_of(fetched: Fetched, copy: Copy) -> SourceTree:
    parents = map(PurePosixPath, {file.path.rpartition("/")[0] for file in copy.files})
    folders = {folder for parent in parents for folder in (parent, *parent.parents)}
    layout = source_layout(copy.base, copy.root, copy.importing_files, copy.other_texts)
    texts = copy.other_texts | {
        file.path: layout.read(file.path)
        for file in copy.files
        if file.path.rpartition("/")[2] == SETUP_SCRIPT and not file.is_ignored
    }
    metadata = read_metadata(fetched.name, texts)
    licences = {path: text for path, text in texts.items() if is_notice(path, text, folders)}
    stated = _stated_by_folder(fetched.name, texts, licences, copy.skipped)
    return SourceTree(
        name=fetched.name,
        project=canonicalize_name(metadata.name or fetched.short_name),
        spec=fetched.spec,
        version=fetched.version or metadata.version,
        digest=copy.digest,
        layout=layout,
        files=copy.files,
        skipped=copy.skipped,
        licences=licences,
        metadata=metadata,
        project_files={
            path: text for path, text in copy.other_texts.items() if is_project_file(path)
        },
        stated_licences={
            folder: as_field(names)
            for folder, names in sorted(stated.items())
            if names and PurePosixPath(folder) in folders
        },
        other_languages=copy.other_languages,
        is_repository=fetched.is_repository,
    )


def _stated_by_folder(
    source: str, texts: dict[str, str], notices: dict[str, str], skipped: Iterable[Skip]
) -> dict[str, set[str]]:
    """Return the licences that subprojects name, and those of the notices that are not published."""
    stated = defaultdict(set, subproject_licences(source, texts))
    for path, text in texts.items():
        if may_be_notice(path) and path not in notices:
            stated[folder_covered_by(path)] |= read_notice(path, text).names
    for skip in skipped:
        if skip.reason in ("too large", "unreadable", "no content") and may_be_notice(skip.path):
            stated[folder_covered_by(skip.path)].add(UNKNOWN_LICENCE)
    return stated
