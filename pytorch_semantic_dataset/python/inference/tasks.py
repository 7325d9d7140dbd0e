"""The tasks that a worker runs for the inference. Their results are MessagePack."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import msgspec

from ..analyzers.resolver import InferringResolver, Resolver
from ..project.layout import Layout
from ..resolve.definition_index import DefinitionIndex
from ..resolve.task import Reach
from ..syntax.parsed_file import ParsedFile
from ..syntax.tree import Position
from .outline import Outline
from .outline_reader import read_outline


@dataclass(frozen=True)
class OutlineTask:
    """The task of reading a file's `Outline`, with the details of the calls of some names."""

    path: str
    detailed_calls: tuple[str, ...]
    text: ClassVar[None] = None
    reach: ClassVar[Reach] = Reach.OWN_TEXT

    def __call__(
        self, layout: Layout, resolver: Resolver | None, definition_index: DefinitionIndex
    ) -> bytes:
        outline = Outline()
        if resolver:
            outline = read_outline(ParsedFile(layout.read(self.path)), set(self.detailed_calls))
        return msgspec.msgpack.encode(outline, order="deterministic")


class Observed(NamedTuple):
    """The types at some positions: each text once, and for each position the index of its own."""

    texts: list[str | None]
    indexes: list[int]


@dataclass(frozen=True)
class ObserveTask:
    """The task of finding the qualified types at some positions of a file. Its result is `Observed`.

    The `positions` are in MessagePack, which is far quicker to digest and to send than a list.
    """

    path: str
    positions: bytes
    text: ClassVar[None] = None
    reach: ClassVar[Reach] = Reach.CODE

    def __call__(
        self, layout: Layout, resolver: Resolver | None, definition_index: DefinitionIndex
    ) -> bytes:
        positions = msgspec.msgpack.decode(self.positions, type=list[Position])
        types: list[str | None] = [None] * len(positions)
        if isinstance(resolver, InferringResolver):
            resolver.open(layout.root / self.path, layout.read(self.path))
            types = resolver.qualified_types(positions)
        distinct: dict[str | None, int] = {}
        indexes = [distinct.setdefault(text, len(distinct)) for text in types]
        return msgspec.msgpack.encode(Observed(list(distinct), indexes))
