"""Tell from a table's columns whether a row is a file or a repository, and take the files out of it."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from ...errors import SourceError
from ...options import column_names
from ...records import Record

# The usual columns for each role. The Stack's releases and CodeParrot's sets are among them.
_USUAL_COLUMNS = {
    "repo": ("repo_name", "repo", "max_stars_repo_name", "repo_path"),
    "path": ("path", "file_path", "max_stars_repo_path"),
    "content": ("content",),
    "files": ("files",),
    "licence": ("license", "licenses", "max_stars_repo_licenses", "detected_licenses"),
}


class FileRow(NamedTuple):
    """One file, with its values as the table has them. Any of them may be null or of a wrong type.

    Attributes:
        where: The row's file and number.
        licences: The names of the licences that the row gives.
    """

    where: str
    repo: Any
    path: Any
    content: Any
    licences: tuple[str, ...] = ()


class RowShape:
    """The meaning of a table's columns. It is found anew for each of the table's files."""

    def __init__(self, columns: str | None) -> None:
        """Take the value of the `columns` option."""
        given = {role: (name,) for role, name in column_names(columns).items()}
        self._candidates = _USUAL_COLUMNS | given
        self._required = given.keys() & {"files", "licence"}
        self._columns: dict[str, str] = {}

    def choose_columns(self, name: str, columns: Collection[str]) -> list[str]:
        """Take note of a file's columns, and return those that matter.

        Raises:
            SourceError: They fit neither shape.
        """
        found = self._roles_among(columns)
        has_files = {"path", "content"} <= found.keys() or "files" in found
        if not (has_files and {"repo", *self._required} <= found.keys()):
            raise self._unknown_columns(f"{name} has the columns", columns)
        if {"path", "content"} <= found.keys() and "files" not in self._required:
            found.pop("files", None)
        self._columns = found
        return list(dict.fromkeys(found.values()))

    def files_in(self, record: Record) -> Iterator[FileRow]:
        """Yield a row's files. For a row that is not whole, yield one without a path."""
        values = {role: (record.fields or {}).get(name) for role, name in self._columns.items()}
        if "files" not in values:
            yield self._file_row(record.where, values)
            return
        for file in _as_records(values["files"]):
            columns = self._roles_among(file)
            if file and not {"path", "content"} & columns.keys():
                raise self._unknown_columns(f"A file in {record.where} has the fields", file)
            own = {role: file[name] for role, name in columns.items() if role != "repo"}
            yield self._file_row(record.where, values | {"path": None, "content": None} | own)

    def _file_row(self, where: str, values: Mapping[str, Any]) -> FileRow:
        licence = values.get("licence")
        names = licence if isinstance(licence, list) else [licence]
        licences = tuple(name for name in names if name and isinstance(name, str))
        return FileRow(where, values["repo"], values["path"], values["content"], licences)

    def _roles_among(self, columns: Collection[str]) -> dict[str, str]:
        """Return the column of each role that has one."""
        return {
            role: name
            for role, names in self._candidates.items()
            for name in reversed(names)
            if name in columns
        }

    def _unknown_columns(self, lead: str, columns: Collection[str]) -> SourceError:
        names = {role: " or ".join(candidates) for role, candidates in self._candidates.items()}
        licence = f" The licence is expected in {names['licence']}." * ("licence" in self._required)
        return SourceError(
            f"{lead} {', '.join(columns)}. Expected are a repository ({names['repo']}), and either a "
            f"path ({names['path']}) and its text ({names['content']}), or a list of those two "
            f"({names['files']}).{licence} Name others with columns, like "
            "repo=NAME,path=NAME,content=NAME."
        )


def _as_records(files: object) -> list[dict[str, Any]]:
    """Return a row's files as a list of dicts, with an empty one for whatever is not a file."""
    # A `Sequence` of `datasets` keeps a list of records as a record of lists.
    if isinstance(files, dict) and all(isinstance(column, list) for column in files.values()):
        rows = zip(*files.values(), strict=False)
        return [dict(zip(files, values, strict=True)) for values in rows]
    if not isinstance(files, list):
        return [{}]
    return [file if isinstance(file, dict) else {} for file in files]
