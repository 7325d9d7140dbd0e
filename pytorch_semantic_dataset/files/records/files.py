"""Find the data files that a path, a glob or an fsspec URL names. Their suffixes tell their formats."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any, Literal, NamedTuple

from ...credentials import cause_to_show, split_query, without_credentials
from ...errors import SourceError, first_line
from ...progress import logger
from ..location import is_url, refuse_unescaped_password

Format = Literal["Parquet", "Arrow", "JSON", "JSON Lines"]

_FORMATS: dict[str, Format] = {
    "parquet": "Parquet", "pq": "Parquet",
    "arrow": "Arrow", "arrows": "Arrow", "feather": "Arrow", "ipc": "Arrow",
    "json": "JSON", "jsonl": "JSON Lines", "ndjson": "JSON Lines",
}  # fmt: skip
# Each with its name in xopen.
_COMPRESSIONS = {"gz": "gz", "gzip": "gz", "bz2": "bz2", "xz": "xz", "zst": "zst", "zstd": "zst"}
_SUFFIX = re.compile(rf"\.({'|'.join(_FORMATS)})(?:\.({'|'.join(_COMPRESSIONS)}))?$", re.IGNORECASE)
_KNOWN_SUFFIXES = (
    "The name of a data file must end in .parquet, .arrow, .json or .jsonl, which .gz, .bz2, .xz or "
    ".zst may follow. Rename or convert it, and unpack a zip or tar archive first."
)
# What `datasets`, Spark, macOS and the Hub keep beside the data. A cache file has the same rows again.
_BOOKKEEPING = re.compile(
    r"(?:dataset_(?:infos?|dict)|state)\.json|cache-[0-9a-f]{16}.*\.arrow|\._.*"
    r"|_(?:SUCCESS|(?:common_)?metadata|(?:started|committed)_\w+)"
    r"|(?i:readme|licen[cs]e)(?:\.md|\.txt)?"
)
# The logs and unfinished work of Spark and Delta Lake, which look like data.
_WORK_FILES = re.compile(r"_(?:temporary|delta_log|spark_metadata|[^.]*\.json)")
_MOST_NAMES_SHOWN = 10
_HTTP_SILENCE_SECONDS = 300


class Suffix(NamedTuple):
    """What the end of a data file's name says."""

    format: Format
    compression: str | None


class DataFile(NamedTuple):
    """A file of records.

    Attributes:
        system: Its fsspec file system.
        path: Its path there.
        name: Its path below the folder that was given, or else its own name.
        title: What messages call it.
    """

    system: Any
    path: str
    name: str
    title: str
    suffix: Suffix


def data_files(path: str) -> list[DataFile]:
    """Return the file at a path, or the data files of a folder or a glob, in the order of their paths.

    A warning names the other files that are found, apart from bookkeeping.

    Raises:
        SourceError: There is no data file.
    """
    system, root = _file_system(path)
    try:
        info = system.info(root)
    except FileNotFoundError as error:
        entries = system.glob(root, detail=True).values()
        if not entries:
            # Over HTTP, a refusal and a lost connection end here too.
            cause = f" ({first_line(error.__cause__)})" if error.__cause__ else ""
            raise SourceError(
                f"There is no file at {path}{cause}. Check the path."
            ) from cause_to_show(error, path)
    else:
        if info["type"] != "directory":
            name = _last_part(root)
            if not (suffix := suffix_of(name)):
                raise SourceError(f"The format of {path} is not known. {_KNOWN_SUFFIXES}")
            return [DataFile(system, root, name, path, suffix)]
        entries = system.ls(root, detail=True)

    files, left_out = [], []
    for found in sorted(set(_walk(system, entries, {os.path.realpath(root)}))):
        last = _last_part(found)
        name = found.removeprefix(f"{root}/") if found.startswith(f"{root}/") else last
        if suffix := suffix_in_folder(last):
            files.append(DataFile(system, found, name, f"{name} of {path}", suffix))
        else:
            left_out.append(name)
    if not files:
        only = f", only {_listed(left_out)}" if left_out else ""
        raise SourceError(f"There is no data file in {path}{only}. {_KNOWN_SUFFIXES}")
    name_left_out(path, left_out, "their names are not those of data files")
    return files


def suffix_of(name: str) -> Suffix | None:
    """Return what a file's name says of its format, or None if it names none that can be read."""
    match = _SUFFIX.search(name.lower())
    return Suffix(_FORMATS[match[1]], _COMPRESSIONS.get(match[2])) if match else None


def suffix_in_folder(name: str) -> Suffix | None:
    """Return `suffix_of` a file that was found and not named, or None if it is not the folder's data."""
    return None if _is_set_aside(name) or is_bookkeeping(name) else suffix_of(name)


def is_bookkeeping(name: str) -> bool:
    """Return whether a file or folder is of a kind that lies beside data, and holds none of its own."""
    return bool(_BOOKKEEPING.fullmatch(name)) or (name.startswith(".") and not suffix_of(name))


def name_left_out(folder: str, names: Collection[str], reason: str) -> None:
    """Say which files of a folder are not read, and why."""
    if names := [name for name in names if not is_bookkeeping(_last_part(name))]:
        shown = without_credentials(folder)
        logger.warning("Left out of %s, as %s: %s.", shown, reason, _listed(names))


def is_http(path: str) -> bool:
    return path.startswith(("http://", "https://"))


def _file_system(path: str) -> tuple[Any, str]:
    """Return fsspec's file system for a path or a URL, and the path there."""
    import fsspec

    refuse_unescaped_password(path, SourceError)
    options = {}
    if is_http(path):
        from aiohttp import ClientTimeout

        # A file comes in one request, which by default may take only five minutes.
        timeout = ClientTimeout(sock_connect=_HTTP_SILENCE_SECONDS, sock_read=_HTTP_SILENCE_SECONDS)
        options = {"client_kwargs": {"timeout": timeout}}
    system, root = fsspec.url_to_fs(path if is_url(path) else os.path.expanduser(path), **options)
    return system, root


def _walk(system: Any, entries: Iterable[dict[str, Any]], seen: set[str]) -> Iterator[str]:
    """Yield the paths of all files in or below a listing, and of the folders that are set aside.

    fsspec's `find` would pass over links to folders, and over folders that it may not list.
    """
    for entry in entries:
        path = entry["name"].rstrip("/")
        # An object store may list a folder as an empty file whose name ends in a slash.
        is_folder = entry["type"] == "directory" or path != entry["name"]
        is_folder = is_folder or (entry.get("islink") and system.isdir(path))
        if not is_folder or _is_set_aside(_last_part(path)):
            yield path
        elif (target := os.path.realpath(path)) not in seen:
            seen.add(target)
            yield from _walk(system, system.ls(path, detail=True), seen)


def _is_set_aside(name: str) -> bool:
    return name.startswith(".") or bool(_WORK_FILES.fullmatch(name))


def _last_part(path: str) -> str:
    """Return a file's own name, without the query that a signed URL has."""
    return (split_query(path)[0] if is_url(path) else path).rpartition("/")[2]


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES_SHOWN
    return ", ".join(names[:_MOST_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
