"""Read a store's files, each of which is first checked against the manifest."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

import pyarrow as pa
import pyarrow.parquet as pq

from ..digests import file_digest
from ..errors import StoreError
from ..files.location import Url, locate
from ..options import check_choice
from .manifest import LICENCES, Manifest
from .schemas import CODE_TABLES, missing_columns

_WRONG_DIGEST = "is damaged: its SHA-256 is not the manifest's"


class StoreFiles:
    """The files of a store, by their names in the manifest. `Store` builds on this.

    Each file's digest is checked the first time that it is read. A file behind a URL is then kept in
    the cache.
    """

    def __init__(self, path: str | os.PathLike[str] | Url) -> None:
        self.path = locate(path)
        self.manifest = Manifest.read(self.path)
        self._checked: dict[str, Path] = {}

    def shard_names(self, table: str, split: str | None = None) -> list[str]:
        """Return the names of a table's shards in order. Only those of `data` have a split."""
        self.require_table(table)
        shards = self.manifest.tables[table]
        return [shard["path"] for shard in shards if split in (None, shard.get("split"))]

    def require_table(self, table: str) -> None:
        """Raise an error unless the store has a table. For one that it is too old for, give the remedy."""
        if table in (*CODE_TABLES, "sources") and table not in self.manifest.tables:
            raise StoreError(
                f"{self.path} has no `{table}` table, because an earlier release built it. To get the "
                "table, build the store again with this release. Its README.md has the command."
            )
        check_choice("table", table, self.manifest.tables)

    def row_groups(
        self, table: str, split: str | None = None, columns: list[str] | None = None
    ) -> Iterator[pa.Table]:
        """Yield a table piece by piece, so that it need not fit in memory."""
        for name in self.shard_names(table, split):
            with self._noticing_changes(), pq.ParquetFile(self.checked_path(name)) as file:
                missing = missing_columns(table, file.schema_arrow)
                for group in range(file.num_row_groups):
                    rows = file.read_row_group(group, columns)
                    for field in missing:
                        rows = rows.append_column(field, pa.nulls(len(rows), field.type))
                    yield rows if columns is None else rows.select(columns)

    def licences(self) -> dict[str, str]:
        """Return the text of each licence notice, by its name in the store."""
        names = [name for name in self.manifest.files if name.startswith(LICENCES)]
        return {name: self.checked_path(name).read_bytes().decode() for name in names}

    def checked_path(self, name: str) -> Path:
        """Return a local path to a file whose digest has been checked, or raise a StoreError."""
        if name in self._checked and self._checked[name].exists():
            return self._checked[name]
        path = self.path / name
        if isinstance(path, Url):
            copy = path.cached_copy(self.manifest.files[name]["sha256"])
            if copy is None:
                self._fail({name: _WRONG_DIGEST if path.is_file() else "is missing"})
            self._checked[name] = copy
        else:
            self.require_whole([name])
        return self._checked[name]

    def require_whole(self, names: Iterable[str], *, by_digest: bool = True) -> None:
        """Raise a StoreError that names each of these files that is missing or damaged."""
        with self._noticing_changes():
            found = {name: self.problem_with(name, by_digest=by_digest) for name in names}
        if problems := {name: problem for name, problem in found.items() if problem}:
            self._fail(problems)

    def problem_with(self, name: str, *, by_digest: bool = True) -> str | None:
        """Say what is wrong with a file, or return None. Without `by_digest`, its size is enough.

        A file behind a URL is read from there, since a copy in the cache says nothing about it.
        """
        path, expected = self.path / name, self.manifest.files[name]
        if not path.is_file():
            return "is missing"
        size = path.size() if isinstance(path, Url) else path.stat().st_size
        if size != expected["bytes"]:
            return "is damaged: its size is not the manifest's"
        if not by_digest:
            return None
        digest = path.digest() if isinstance(path, Url) else file_digest(path)
        if digest != expected["sha256"]:
            return _WRONG_DIGEST
        if isinstance(path, Path):
            self._checked[name] = path
        return None

    def _fail(self, problems: dict[str, str]) -> NoReturn:
        self._require_unchanged()
        found = "; ".join(f"{self.path / name} {problem}" for name, problem in problems.items())
        raise StoreError(f"{found}. Copy or build the store again.")

    def _require_unchanged(self) -> None:
        if Manifest.read(self.path) != self.manifest:
            raise StoreError(
                f"{self.path} has changed since it was opened: it was built or embedded again. "
                "Open it again."
            )

    @contextmanager
    def _noticing_changes(self) -> Iterator[None]:
        """Explain a file that a rebuild has removed between its check and its use."""
        try:
            yield
        except FileNotFoundError:
            self._require_unchanged()
            raise
