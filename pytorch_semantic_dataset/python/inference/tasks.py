"""The tasks that a worker runs for the inference. Their results are MessagePack."""

from dataclasses import dataclass
from typing import ClassVar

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


@dataclass(frozen=True)
class ObserveTask:
    """The task of finding the qualified type at some positions of a file, or None where it has none."""

    path: str
    positions: tuple[Position, ...]
    text: ClassVar[None] = None
    reach: ClassVar[Reach] = Reach.CODE

    def __call__(
        self, layout: Layout, resolver: Resolver | None, definition_index: DefinitionIndex
    ) -> bytes:
        if not isinstance(resolver, InferringResolver):
            return msgspec.msgpack.encode([None] * len(self.positions))
        resolver.open(layout.root / self.path, layout.read(self.path))
        return msgspec.msgpack.encode(resolver.qualified_types(self.positions))
