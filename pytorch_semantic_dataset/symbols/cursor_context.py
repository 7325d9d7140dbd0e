"""What is known at a cursor, and the description that is embedded for it."""

import zlib
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

# The index of a cursor at which there is nothing to describe.
NO_CONTEXT = -1


class CursorContext(NamedTuple):
    """What an editor could show at a cursor.

    Attributes:
        name: The name that ends at the cursor or just before its dot, if it is known.
        kind: The kind of that name's definition, as in `SymbolInfo`.
        type: The type of the expression that ends there.
        members: A few names that may follow that expression's dot, like ".power .start".
        completions: A few longer members that begin like the one being typed, in the same form.
        parameters: The next parameters of the open call that are still to be given, like "x, y".
    """

    name: str | None = None
    kind: str | None = None
    type: str | None = None
    members: str = ""
    completions: str = ""
    parameters: str = ""

    def describe(self, fields: Collection[str]) -> str:
        """Return the text to embed, with only the parts that `description_fields` allows."""
        parts: dict[str, str | None] = {}
        if "name" in fields:
            parts["name"] = self.name
        if "kind" in fields:
            parts["kind"] = self.kind
        # The lists would give the type away, so they go with it.
        if "type" in fields:
            # At the start of an argument there is no expression whose type could be unknown.
            if self.type or not self.parameters:
                parts["type"] = self.type or "unknown"
            parts["members"] = self.members
            parts["completions"] = self.completions
            parts["parameters"] = self.parameters
        sentences = [f"{label}: {value}." for label, value in parts.items() if value]
        return " ".join(sentences) or "unknown."

    def listed_names(self, fields: Collection[str]) -> tuple[list[str], list[str], list[str]]:
        """Return the members, completions and unstarred parameters that `describe` would list."""
        if "type" not in fields:
            return [], [], []
        return (
            self.members.replace(".", "").split(),
            self.completions.replace(".", "").split(),
            [name for name in self.parameters.split(", ") if name.isidentifier()],
        )


@dataclass(frozen=True)
class CursorContexts:
    """The cursor contexts of one file, which are the result of a `CausalTask`.

    Attributes:
        indexes: For each cursor, an index into `distinct`, or NO_CONTEXT.
        distinct: Each context once, in the order of first use.
        failures: The number of questions on which the analyzer raised an error.
        cut_short: Whether the analyzer was lost, so that all of this is from the scanner alone.
    """

    indexes: list[int]
    distinct: list[CursorContext]
    failures: int = 0
    cut_short: bool = False

    def to_bytes(self) -> bytes:
        return zlib.compress(msgspec.json.encode(self), level=1)

    @classmethod
    def from_bytes(cls, data: bytes) -> "CursorContexts":
        return msgspec.json.decode(zlib.decompress(data), type=cls)
