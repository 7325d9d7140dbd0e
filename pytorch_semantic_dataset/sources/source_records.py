"""What a store records of its sources: a summary in the manifest, and a row each in a table."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from typing import Any, NotRequired, TypedDict

from ..digests import list_digest, value_digest
from ..policy.licences import UNLICENSED
from .fetch import name_of
from .tree import SourceTree
from .work_tree import WorkTree, work_tree_of

_HEADING_LENGTH = 80


class DependencyRecord(TypedDict):
    """A dependency of a source, as a manifest records it. `Dependency` explains the keys."""

    name: str
    digest: str


class SourceRecord(TypedDict):
    """A source as it was given. `SourceTree` explains most keys.

    A folder in a git repository has `git`. One record sums up a table of repositories, with their
    number, that of the `packages` that they were analysed with, and a digest of them all.
    """

    name: str
    version: str | None
    digest: str
    licence: str | None
    dependencies: list[DependencyRecord]
    missing_dependencies: list[str]
    environment: NotRequired[str]
    git: NotRequired[WorkTree]
    repositories: NotRequired[int]
    packages: NotRequired[int]


def manifest_records(trees: Iterable[SourceTree], *, with_git: bool = False) -> list[SourceRecord]:
    """Return a record for each distinct `spec` of the trees.

    The state in git is added only on request, since it decides no row and must enter no key.
    """
    records = []
    for spec, group in groupby(trees, lambda tree: tree.spec):
        first = next(group)
        own = chain([first], group)  # noqa: B031
        records.append(_summed_up(spec, own) if first.is_repository else _record(first))
        if with_git and (folder := first.folder):
            paths = [file.path for file in first.files if not file.is_ignored]
            if state := work_tree_of(folder, paths):
                records[-1]["git"] = state
    return records


def table_row(tree: SourceTree) -> dict[str, Any]:
    """Return a source's row of the `sources` table."""
    record: dict[str, Any] = dict(_record(tree))
    notices = [{"path": path, "text": text} for path, text in tree.licences.items()]
    stated = [{"path": path, "licence": licence} for path, licence in tree.stated_licences.items()]
    return record | {
        "source": tree.name,
        "licence": tree.metadata.licence or _licence_of_every_row(tree),
        "notices": notices,
        "stated_licences": stated,
    }


def _licence_of_every_row(tree: SourceTree) -> str | None:
    """Return the licence that a repository's rows give, if they give each of its files the same."""
    licences = {tree.stated_licences.get(file.path) for file in tree.files}
    licence = licences.pop() if len(licences) == 1 else None
    return None if licence and UNLICENSED in licence else licence


def _record(tree: SourceTree) -> SourceRecord:
    record = SourceRecord(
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
    if tree.environment:
        record["environment"] = tree.environment
    return record


def _summed_up(spec: str, repositories: Iterable[SourceTree]) -> SourceRecord:
    with_files, packages = 0, set[str]()

    def digests() -> Iterator[str]:
        nonlocal with_files
        for tree in repositories:
            with_files += bool(tree.files)
            packages.update(package.name for package in tree.dependencies)
            yield value_digest([_record(tree), tree.stated_licences])

    digest = list_digest(digests())
    return SourceRecord(
        name=name_of(spec),
        version=None,
        digest=digest,
        licence=None,
        dependencies=[],
        missing_dependencies=[],
        repositories=with_files,
        packages=len(packages),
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
