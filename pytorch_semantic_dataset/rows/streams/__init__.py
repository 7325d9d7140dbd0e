"""The per-token streams that the `alignment` option can name.

A stream gives each token one description, or none. Each is one object, which knows how to ask for its
analysis, how to align the answer with the tokens, and how a store keeps it. `Stream` is the contract.
"""

from collections.abc import Collection
from typing import Any, Protocol, TypeVar

import pyarrow as pa

from ...python.resolve.task import Task
from ..chunk import Row, TokenizedFile
from ..tokens import Ints
from .causal import CausalStream
from .span import SpanStream


class StreamResult(Protocol):
    """The analysis of one file for one stream."""

    @property
    def failures(self) -> int:
        """On how many questions the analyzer raised an error."""

    @property
    def cut_short(self) -> bool:
        """Whether the analyzer was lost, so that all of this is from syntax alone."""


Result = TypeVar("Result", bound=StreamResult)


class Stream(Protocol[Result]):
    """One way to give each token a description.

    Attributes:
        name: Its value of the `alignment` option.
        id_column: The column of a store's `data` table that holds each token's description id.
        table: The store's table that keeps its results, so that they can be described again.
        schema: That table's columns, after `source` and `file_path`.
        relative_cost: Roughly how long its analysis takes, if that of `span` takes 1.
    """

    name: str
    id_column: str
    table: str
    schema: pa.Schema
    relative_cost: int

    def task(self, file: TokenizedFile) -> Task:
        """Return the work that an analysis worker must do for a file."""

    def decode(self, data: bytes) -> Result:
        """Read what that task returned."""

    def describe(self, result: Result, fields: Collection[str]) -> list[str]:
        """Return the texts to embed for a file, made of the chosen `description_fields`."""

    def align(self, result: Result, rows: list[Row]) -> list[Ints]:
        """For each token of each row, return n if it carries the nth of those texts, and else 0."""

    def to_columns(self, result: Result, descriptions: list[str], ids: Ints) -> dict[str, Any]:
        """Return a file's part of the table. `ids` are those of the descriptions in the store."""

    def from_table(self, table: pa.Table, rows: list[Row]) -> Result:
        """Rebuild a result from a file's part of the table."""


SPAN = SpanStream()
CAUSAL = CausalStream()
STREAMS: dict[str, Stream[Any]] = {stream.name: stream for stream in (SPAN, CAUSAL)}


def streams_for(alignment: str) -> list[Stream[Any]]:
    """Return the streams that a build makes: `span`, which gives the symbols, and the one asked for."""
    return [stream for stream in STREAMS.values() if stream.name in (SPAN.name, alignment)]
