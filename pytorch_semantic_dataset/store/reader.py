"""`Store`: a finished store, opened for reading."""

import os
from functools import cached_property
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..errors import StoreError
from ..files.location import Url
from ..files.outputs.staging import is_shard
from ..options import SPLITS, check_choice
from ..options.provenance import Provenance, provenance_from_options
from ..rows.streams import STREAMS, streams_for
from .dense_rows import StoreRows
from .files import StoreFiles
from .manifest import StoreCounts
from .migrate import upgraded_schema
from .schemas import SCHEMAS
from .vectors import VectorTable


class Store(StoreFiles):
    """A finished store: token rows, the tables that describe them, and each distinct vector once.

    A file's digest is checked the first time that it is read. A file behind a URL is then kept in the
    cache.

    Args:
        path: The store's folder, or an fsspec URL such as `s3://bucket/store`.

    Attributes:
        path: The absolute path, or the URL.
        manifest: What the store holds, and how it was made.

    Raises:
        StoreError: There is no finished store there, a shard is missing or has the wrong size, or a
            later release wrote it.

    Example:
        >>> store = psd.Store("store")
        >>> store.splits, store.alignments
        (('train', 'test'), ('span', 'causal'))
        >>> store.table("symbols", ["name", "type"], kind="class_def").to_pylist()
        [{'name': 'Engine', 'type': 'Type[Engine]'}]
        >>> row = store.dataset("train")[0]
        >>> row["semantic_embeddings"].shape == (len(row["input_ids"]), 384)
        True
    """

    def __init__(self, path: str | os.PathLike[str] | Url) -> None:
        super().__init__(path)
        if isinstance(self.path, Path):
            self._require_sizes(filter(is_shard, self.manifest.files))

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r})"

    @property
    def stats(self) -> StoreCounts:
        """The counts of the build: files, rows by split, tokens, identifiers and what was skipped."""
        return self.manifest.stats

    @property
    def splits(self) -> tuple[str, ...]:
        """The splits that have rows."""
        return tuple(split for split in SPLITS if self.stats["rows"].get(split))

    @property
    def alignments(self) -> tuple[str, ...]:
        """The streams that the store has: `span`, and then any other that it was built with."""
        return tuple(stream.name for stream in streams_for(self.manifest.options["alignment"]))

    @property
    def provenance(self) -> Provenance:
        """How the store was made, with the alignment that it was built with."""
        return self.provenance_of(self.alignments[-1])

    @cached_property
    def vectors(self) -> VectorTable:
        """The vectors, by description id. Raises a StoreError if there are none yet."""
        if self.manifest.vectors is None:
            raise StoreError(
                f"{self.path} has no vectors yet. Add them with "
                f"`semantic-dataset embed {self.path} --embedding-model MODEL`."
            )
        return VectorTable(self.manifest.vectors, self.checked_path)

    def dataset(self, split: str = "train", alignment: str | None = None) -> StoreRows:
        """Open a split as dense rows, whose vectors are looked up when a row is read.

        Args:
            split: `train` or `test`.
            alignment: `span` or `causal`. By default it is `causal` if the store has that.

        Returns:
            A sequence of rows with the seven fields, which is also a map-style PyTorch dataset.

        Raises:
            StoreError: The store lacks that split, that stream or its vectors, or a file is damaged.
            OptionError: There is no such alignment.
        """
        alignment = self.alignments[-1] if alignment is None else alignment
        shards = self.shard_names("data", self.require_split(split))
        id_column = self.id_column(alignment)
        return StoreRows(self, shards, id_column, self.vectors, self.provenance_of(alignment))

    def table(self, name: str, /, columns: list[str] | None = None, **equal_to: object) -> pa.Table:
        """Read one of the store's tables, or a part of it. docs/formats.md lists their columns.

        Args:
            name: `data`, `descriptions`, `symbols`, `outlooks`, `files`, `definitions`, `imports`,
                `skipped` or `sources`.
            columns: The columns to read. By default, all.
            **equal_to: Keep only the rows in which these columns have these values.

        Returns:
            A `pyarrow.Table`.

        Raises:
            OptionError: The store has no such table.
            StoreError: One of the table's files is damaged, or the store is from a release that did
                not write `definitions`, `imports` or `sources`.
        """
        paths = [self.checked_path(shard) for shard in self.shard_names(name)]
        if not paths:
            return SCHEMAS[name].empty_table().select(columns or SCHEMAS[name].names)
        wanted = pc.scalar(True)
        for column, value in equal_to.items():
            wanted &= pc.field(column).is_null() if value is None else pc.field(column) == value
        with self._noticing_changes():
            schema = upgraded_schema(name, pq.read_schema(paths[0]))
            return pq.read_table(
                paths, columns=columns, schema=schema, filters=wanted, partitioning=None
            )

    # The rest serves other parts of this package.

    @classmethod
    def unchecked(cls, path: str | os.PathLike[str] | Url) -> Self:
        """Return a store, even if some of its shards are missing or have the wrong size.

        Args:
            path: The store's folder or URL.
        """
        store = cls.__new__(cls)
        StoreFiles.__init__(store, path)
        return store

    def provenance_of(self, alignment: str) -> Provenance:
        """Return the provenance of the rows of one stream.

        Args:
            alignment: "span" or "causal".
        """
        vectors, precision = self.manifest.vectors, self.manifest.precision
        width = vectors["width"] if vectors else None
        options = self.manifest.options | {"alignment": alignment}
        return provenance_from_options(options, width, precision, self.manifest.description_version)

    def label(self, source: str, file_path: str) -> str:
        """Return a name for a file that tells it from those of the store's other sources.

        Args:
            source: The name of the file's source. It is left out if there is only one.
            file_path: The file's path in that source.
        """
        return f"{source}/{file_path}" if self.manifest.source_count > 1 else file_path

    def require_split(self, split: str) -> str:
        """Return the name of a split, or raise a StoreError if it has no rows.

        Args:
            split: "train" or "test".
        """
        if split not in self.splits:
            raise StoreError(
                f"{self.path} has no {split!r} rows. It has: {', '.join(self.splits)}."
            )
        return split

    def id_column(self, alignment: str) -> str:
        """Return the column of `data` with a stream's ids, or raise a StoreError if there is none.

        Args:
            alignment: "span" or "causal".
        """
        check_choice("alignment", alignment, STREAMS)
        if alignment not in self.alignments:
            raise StoreError(
                f"{self.path} has no {alignment} stream. Build it again with --alignment {alignment}; "
                "what is done already comes from the cache."
            )
        return STREAMS[alignment].id_column


def as_store(store: Store | str | os.PathLike[str]) -> Store:
    """Return a store that is open already, or open the one at a path or URL."""
    return store if isinstance(store, Store) else Store(store)
