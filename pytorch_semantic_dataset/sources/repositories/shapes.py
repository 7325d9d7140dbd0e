"""Tell from a row's columns whether it is a file or a repository, and take the files out of it."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from ...errors import SourceError
from ...files.records import Record
from ...options import column_names
from ...policy.licences import licence_of_row

# The usual columns for each role. The Stack's releases and CodeParrot's sets are among them.
_USUAL_COLUMNS = {
    "repo": ("repo_name", "repo", "repository_name", "max_stars_repo_name", "repo_path"),
    "path": ("path", "file_path", "max_stars_repo_path"),
    "content": ("content", "code"),
    "files": ("files",),
    "licence": (
        "license", "licenses", "licence", "max_stars_repo_licenses", "detected_licenses",
        "gha_license_id",
    ),
}  # fmt: skip
# The Stack's verdict on a file: `permissive`, `non_permissive` or `no_license`.
_LICENCE_TYPE = "license_type"
# What The Stack has in place of a text that must be downloaded.
_CONTENT_IDS = ("blob_id", "content_id")
# starcoderdata puts a line of these tags before the code, for its model to read.
_STARCODER_TAGS = re.compile(r"<(?:reponame|filename|gh_stars)>.*\n?")


class FileRow(NamedTuple):
    """One file. Its repository, path and content may be null or of a wrong type.

    Attributes:
        where: The row's file and number.
        licence: The names of the licences that the row gives, or "" if it says nothing of that.
    """

    where: str
    repo: Any
    path: Any
    content: Any
    licence: str


class RowShape:
    """The meaning of a table's columns. It is found for each row, since JSON may leave out any key."""

    def __init__(self, columns: str | None) -> None:
        """Take the value of the `columns` option."""
        self._given = column_names(columns)
        self._candidates = _USUAL_COLUMNS | {role: (name,) for role, name in self._given.items()}
        self._unseen_licence = self._given.get("licence")

    def choose_columns(self, name: str, columns: Collection[str]) -> list[str]:
        """Return those of a file's columns that matter.

        Raises:
            SourceError: They fit neither shape.
        """
        roles = self._roles_among(columns)
        if "repo" not in roles or not ("files" in roles or self._is_file(roles)):
            raise self._unknown_columns(f"{name} has the columns", columns)
        unused = {"files"} if self._is_file(roles) else set()
        known = (self._candidates[role] for role in roles - unused)
        wanted = {_LICENCE_TYPE, *(column for names in known for column in names)}
        return [column for column in columns if column in wanted]

    def files_in(self, record: Record) -> Iterator[FileRow]:
        """Yield a row's files. For a row that is not whole, yield one without a path.

        Raises:
            SourceError: The files of a repository's row have unknown fields.
        """
        row = record.fields or {}
        files = self._value("files", row)
        if files is None or self._is_file(self._roles_among(row)):
            yield self._file_row(record.where, row, row)
            return
        for file in _as_records(files):
            roles = self._roles_among(file)
            lacks_text = "content" not in roles and any(name in file for name in _CONTENT_IDS)
            if file and (lacks_text or not {"path", "content"} & roles):
                raise self._unknown_columns(f"A file in {record.where} has the fields", file)
            yield self._file_row(record.where, row, file)

    def require_named_licence(self, source: str) -> None:
        """Raise a SourceError if no row has had the licence's column that the option names."""
        if self._unseen_licence:
            raise SourceError(
                f"No row of {source} has the column {self._unseen_licence}, which columns names for "
                "the licence. Check its spelling."
            )

    def _file_row(self, where: str, row: Mapping[str, Any], file: Mapping[str, Any]) -> FileRow:
        path, content = self._value("path", file), self._value("content", file)
        if isinstance(content, str) and (tags := _STARCODER_TAGS.match(content)):
            content = content[tags.end() :]
        # The Stack v2 writes each path from the repository's top.
        path = path.lstrip("/") if isinstance(path, str) else path
        if self._unseen_licence in row or self._unseen_licence in file:
            self._unseen_licence = None
        values = [one.get(name) for one in (row, file) for name in self._candidates["licence"]]
        licence = licence_of_row(values, file.get(_LICENCE_TYPE) or row.get(_LICENCE_TYPE))
        return FileRow(where, self._value("repo", row), path, content, licence)

    def _value(self, role: str, fields: Mapping[str, Any]) -> Any:
        values = map(fields.get, self._candidates[role])
        return next((value for value in values if value is not None), None)

    def _is_file(self, roles: set[str]) -> bool:
        return {"path", "content"} <= roles and "files" not in self._given

    def _roles_among(self, columns: Collection[str]) -> set[str]:
        return {
            role
            for role, names in self._candidates.items()
            if any(name in columns for name in names)
        }

    def _unknown_columns(self, lead: str, columns: Collection[str]) -> SourceError:
        names = {role: " or ".join(candidates) for role, candidates in self._candidates.items()}
        lead, roles = f"{lead} {', '.join(columns)}", self._roles_among(columns)
        if ids := [name for name in _CONTENT_IDS if name in columns and "content" not in roles]:
            return SourceError(
                f"{lead}. None of them holds the code: {ids[0]} only tells where to download it, as in "
                "The Stack v2. Add each file's text as `content`, in the way that the dataset's card shows."
            )
        if "path" in roles and not {"content", "files"} & roles:
            return SourceError(
                f"{lead}. None of them is known to hold the code ({names['content']}). If one does, "
                "name it with columns, like content=NAME."
            )
        return SourceError(
            f"{lead}. Expected are a repository ({names['repo']}), and either a path ({names['path']}) "
            f"and its text ({names['content']}), or a list of those two ({names['files']}). Name others "
            "with columns, like repo=NAME,path=NAME,content=NAME."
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
