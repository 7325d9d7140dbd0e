"""Read a store's files, each of which is first checked against the manifest."""

import os
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

import pyarrow as pa
import pyarrow.parquet as pq

from ..digests import file_digest
from ..errors import StoreError
from ..files.location import Url, locate
from ..options import check_choice
from .manifest import Manifest
from .migrate import LATER_TABLES, upgraded_row_groups
from .schemas import LICENCES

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
        if table in LATER_TABLES and table not in self.manifest.tables:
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
                yield from upgraded_row_groups(table, file, columns)

    def licences(self) -> dict[str, str]:
        """Return the text of each licence notice, by its name in the store."""
        names = [name for name in self.manifest.files if name.startswith(LICENCES)]
        return {name: self.checked_path(name).read_bytes().decode() for name in names}

    def checked_path(self, name: str) -> Path:
        """Return a local path to a file whose digest has been checked, or raise a StoreError."""
        if not self._fetch(name):
            self._fail({name: self._problem_with_size(name) or _WRONG_DIGEST})
        return self._checked[name]

    def problems(self, names: Iterable[str], to_read: Container[str] = ()) -> dict[str, str]:
        """Say what is wrong with each of these files that is missing or damaged.

        Each is read again from where it lies, since a copy in the cache says nothing about it.
        Those of a URL that are in `to_read` are then kept, so that they are transferred only once.
        """
        found = {}
        with self._noticing_changes():
            for name in names:
                if problem := self._problem_with_size(name):
                    found[name] = problem
                elif not self._has_its_digest(name, keep_copy=name in to_read):
                    found[name] = _WRONG_DIGEST
        return found

    def require_whole(self, names: Iterable[str], to_read: Container[str] = ()) -> None:
        """Raise a StoreError that names all the `problems` of these files."""
        if problems := self.problems(names, to_read):
            self._fail(problems)

    def _require_sizes(self, names: Iterable[str]) -> None:
        with self._noticing_changes():
            problems = {name: found for name in names if (found := self._problem_with_size(name))}
        if problems:
            self._fail(problems)

    def _problem_with_size(self, name: str) -> str | None:
        path = self.path / name
        if not path.is_file():
            return "is missing"
        size = path.size() if isinstance(path, Url) else path.stat().st_size
        is_right = size == self.manifest.files[name]["bytes"]
        return None if is_right else "is damaged: its size is not the manifest's"

    def _has_its_digest(self, name: str, *, keep_copy: bool) -> bool:
        path = self.path / name
        if isinstance(path, Url) and not keep_copy:
            return path.digest() == self.manifest.files[name]["sha256"]
        return self._fetch(name, anew=True)

    def _fetch(self, name: str, *, anew: bool = False) -> bool:
        """Note the local path of a file or its copy, if that has the right digest. Say whether it has."""
        if not anew and name in self._checked and self._checked[name].exists():
            return True
        path, digest = self.path / name, self.manifest.files[name]["sha256"]
        if isinstance(path, Url):
            local = path.cached_copy(digest, anew=anew)
        else:
            with self._noticing_changes():
                local = path if path.is_file() and file_digest(path) == digest else None
        if local:
            self._checked[name] = local
        return local is not None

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
