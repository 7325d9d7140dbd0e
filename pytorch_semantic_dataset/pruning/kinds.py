"""The kinds of things in the cache, and how to tell each from a file of the user's.

An entry is a file or a folder directly inside a kind's folder. It is ours only if both its name and
all of its content are what this package writes there.
"""

import json
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from ..digests import file_digest, value_digest
from ..files.outputs.staging import is_shard
from ..sources.copies.copying import copy_digest, file_list_of
from ..sources.copies.saved import saved_copies_table

_DIGEST = "[0-9a-f]{32}"
# SQLite keeps the text of a table's definition on the first page of the file.
_TABLE_DEFINITION = b"entries (key BLOB PRIMARY KEY, value BLOB, checksum INT)"
_LARGEST_PAGE = 2**16


@dataclass(frozen=True)
class Form:
    """One sort of entry.

    Attributes:
        name: A regular expression for its name.
        has_our_content: Is given an entry, and the paths of its files relative to it.
        companions: The endings by which files beside it, such as its journal, belong to it.
        is_folder: Whether it is a folder, and not a file.
        has_links: Whether it may hold symbolic links. They are never followed.
    """

    name: str
    has_our_content: Callable[[Path, Collection[str]], bool]
    companions: tuple[str, ...] = ()
    is_folder: bool = True
    has_links: bool = False


@dataclass(frozen=True)
class Kind:
    """One folder of the cache.

    Attributes:
        holds: What is in it, in a few words.
        forms: The sorts of entries in it.
        current_tables: Returns the names of its only tables that this installation can read. None
            if an entry's name does not show that.
    """

    holds: str
    forms: tuple[Form, ...]
    current_tables: Callable[[], set[str]] | None = None


def _tables(name: str) -> Form:
    journals = ("-journal", "-wal", "-shm")
    return Form(rf"(?:{name})\.sqlite", _is_table, companions=journals, is_folder=False)


def _is_table(entry: Path, files: Collection[str]) -> bool:
    with entry.open("rb") as file:
        return _TABLE_DEFINITION in file.read(_LARGEST_PAGE)


def _files_like(pattern: str) -> Callable[[Path, Collection[str]], bool]:
    return lambda entry, files: all(re.fullmatch(pattern, file) for file in files)


def _is_copy_of_source(entry: Path, files: Collection[str]) -> bool:
    """Return whether a folder holds only the files that were copied into it."""
    file_list = file_list_of(entry)
    if file_list.is_file():
        return set(files) <= set(json.loads(file_list.read_bytes()))
    # Earlier releases kept no list, so the files must give the digest that the folder is named after.
    digests = {file: file_digest(entry / file) for file in files}
    # A source that is itself a package lies in a subfolder.
    package = min(files).partition("/")[0]
    in_package = {file.removeprefix(f"{package}/"): digest for file, digest in digests.items()}
    names = (copy_digest("", digests), copy_digest(package, in_package))
    return any(name.startswith(entry.name) for name in names)


def _is_copy_from_store(entry: Path, files: Collection[str]) -> bool:
    """Return whether a folder holds the download that it is named after. Shards are too large to hash."""
    return all(
        file in (".lock", ".download")
        or is_shard(file)
        or value_digest(file_digest(entry / file)).startswith(entry.name)
        for file in files
    )


# These import late, so that the other commands do not start more slowly.


def _current_analyses() -> set[str]:
    from ..analysis.runner import analysis_table_name
    from ..python.analyzers.registry import ANALYZERS

    return set(map(analysis_table_name, ANALYZERS))


def _current_imports() -> set[str]:
    from ..python.reach.saved_mentions import mentions_table_name

    return {mentions_table_name()}


def _current_passages() -> set[str]:
    from ..explore.passages import passages_table_name

    return {passages_table_name()}


def _current_scans() -> set[str]:
    from ..policy.scanning import scans_table_name

    return {scans_table_name()}


def _current_signatures() -> set[str]:
    from ..pipeline.dedup import SIGNATURES_TABLE

    return {SIGNATURES_TABLE}


def _current_tokenizers() -> set[str]:
    from ..rows.tokens import saved_tokenizers_table

    return {saved_tokenizers_table()}


_TREE = f"{_DIGEST}(?:-nested)?"
_WHEEL_FILES = r"[0-9a-f]{64}\.whl|download\.lock"
_UV_FILES = r"CACHEDIR\.TAG|\.gitignore|\.lock|(?:[a-z-]+-v\d+|\.tmp\w+)/.+"
_GIT_FILES = (
    "[A-Z_]*HEAD|config|description|index|packed-refs|shallow"
    "|(?:hooks|info|logs|objects|refs|reftable)/.+"
)

KINDS = {
    "analysis": Kind(
        "what the analyzers found",
        (_tables(f"(?:[a-z]+-)?{_DIGEST}"),),
        current_tables=_current_analyses,
    ),
    "imports": Kind(
        "what each file imports",
        (_tables(_DIGEST),),
        current_tables=_current_imports,
    ),
    "signatures": Kind(
        "hashes that find near copies",
        (_tables(r"\d+-\d[\w.+]*"),),
        current_tables=_current_signatures,
    ),
    "scans": Kind(
        "where secrets and addresses are", (_tables(_DIGEST),), current_tables=_current_scans
    ),
    "vectors": Kind("descriptions' and passages' vectors", (_tables(f"{_DIGEST}|widths"),)),
    "passages": Kind(
        "definitions, cut up for search", (_tables(_DIGEST),), current_tables=_current_passages
    ),
    "trees": Kind(
        "copies of sources and libraries",
        (Form(_TREE, _is_copy_of_source, companions=(".files",)), _tables("libraries")),
    ),
    "copies": Kind(
        "which copy belongs to a source",
        (_tables(_DIGEST),),
        current_tables=lambda: {saved_copies_table()},
    ),
    "tokenizers": Kind(
        "tokenizers, ready to use", (_tables(_DIGEST),), current_tables=_current_tokenizers
    ),
    "digests": Kind("the digests of large files", (_tables("files"),)),
    "shipped": Kind(
        "sources sent to this Ray node",
        (Form(_TREE, _is_copy_of_source, companions=(".files", ".lock")),),
    ),
    "wheels": Kind(
        "downloaded wheels and versions",
        (
            Form(r"[\w.-]+-v?\d[\w.!+-]*", _files_like(_WHEEL_FILES)),
            Form("uv-metadata", _files_like(_UV_FILES), has_links=True),
            _tables("pins|resolutions"),
        ),
    ),
    "commits": Kind("downloaded git commits", (Form("[0-9a-f]{40}", _files_like(_GIT_FILES)),)),
    "stores": Kind("files of stores at a URL", (Form(_DIGEST, _is_copy_from_store),)),
    "packing": Kind("indexes of packed shards", (_tables("index"),)),
    "tokens": Kind(
        "decoded tokens of packed shards",
        (Form(r"[0-9a-f]{64}\.tokens", lambda entry, files: True, is_folder=False),),
    ),
    "scratch": Kind("temporary folders", ()),
}
