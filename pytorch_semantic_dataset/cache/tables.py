"""Tables of typed values in the cache, each declared by the module that computes its values."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import UnionType
from typing import Any, Generic, Protocol, TypeVar

import msgspec

from ..digests import value_digest
from ..errors import SemanticDatasetError
from ..version import code_digest, installed_version
from .disk_cache import DiskCache
from .folder import DIGEST, Kind

Key = TypeVar("Key", str, bytes)
Input = TypeVar("Input")
Value = TypeVar("Value")

# Those of the modules that have been imported. After `survey.declared_kinds`, these are all.
TABLES: list["Table[Any]"] = []


class Storage(Protocol):
    """The bytes of one table, on this machine or another."""

    def get(self, keys: Iterable[bytes]) -> dict[bytes, bytes]:
        """Return the values of those keys that the table has."""

    def put(self, entries: Mapping[bytes, bytes]) -> None:
        """Store these values, in place of any that their keys had."""


# Opens a table's storage by its path below the root of a cache.
OpenStorage = Callable[[str], Storage]
OnFault = Callable[[SemanticDatasetError], object]

_elsewhere: ContextVar[Mapping[Kind, OpenStorage]] = ContextVar("elsewhere")


class Table(Generic[Value]):
    """The declaration of a cached value. Make it a constant of the module that computes the value.

    The table's file is named after its code and its libraries. So a change to either starts an empty
    table, and `semantic-dataset cache prune` removes the old one. A key need cover only the input.

    Example:
        _OUTLINES = Table(Kind("outlines", "each file's outline"), "outlines", Outline, code=[__name__])
        outline = _OUTLINES.open().cached(file.text_digest, lambda: read_outline(file))
    """

    def __init__(
        self,
        kind: Kind,
        name: str | None,
        value_type: type[Value] | UnionType,
        *,
        code: Sequence[str],
        libraries: Sequence[str] = (),
    ) -> None:
        """Declare a table. This reads and writes nothing.

        Args:
            kind: The folder that it lies in. Several tables may share one.
            name: Lowercase words with hyphens. None if there is a table for each digest that `open`
                is given.
            value_type: `bytes` or `str`, which are kept as they are, or else what msgspec can read
                back from JSON, such as a dataclass or a list of named tuples.
            code: The modules or subpackages that shape the values, as `code_digest` takes them.
                All that they import counts too, so `[__name__]` is usually right. It is empty for
                facts that no code of ours shapes, such as an index's answer.
            libraries: The distributions whose versions shape the values, or "python".
        """
        self.kind, self.name, self.code = kind, name, code
        self._value_type, self._libraries = value_type, libraries
        TABLES.append(self)

    def open(self, digest: str = "", *, on_fault: OnFault | None = None) -> "OpenTable[Value]":
        """Return the table in the calling thread's cache. The result may go to any other thread.

        Args:
            digest: Which one, if the table has no name.
            on_fault: For a table that only saves time. If the cache cannot be used, this is given
                the error, and the table acts as an empty one. Without it the error is raised.
        """
        file = f"{self._stem or digest[:32]}.sqlite"
        if open_storage := _elsewhere.get({}).get(self.kind):
            storage = open_storage(f"{self.kind.name}/{file}")
        else:
            storage = DiskCache(self.kind.path / file)
        return OpenTable(storage, self._value_type, on_fault)

    def reads(self, file: Path) -> bool:
        """Return whether this installation may open a file of the kind's folder as this table."""
        return file.stem == self._stem if self.name else bool(re.fullmatch(DIGEST, file.stem))

    @cached_property
    def _stem(self) -> str | None:
        if not (self.name and self.code):
            return self.name
        versions = list(map(installed_version, self._libraries))
        return f"{self.name}-{value_digest(code_digest(*self.code), versions)[:32]}"


@dataclass(frozen=True)
class OpenTable(Generic[Value]):
    """Values by key. Each call is one transaction, so ask for many values at once.

    Unless it was opened with `on_fault`, every method raises a SemanticDatasetError if the cache
    cannot be used.
    """

    _storage: Storage
    _value_type: Any
    _on_fault: OnFault | None = None

    def cached(self, key: Key, compute: Callable[[], Value]) -> Value:
        """Return a key's value, which is computed and kept if the table lacks it."""
        return self.cached_many({key: None}, lambda _: [compute()])[key]

    def cached_many(
        self, inputs: Mapping[Key, Input], compute: Callable[[list[Input]], Iterable[Value]]
    ) -> dict[Key, Value]:
        """Return the value of each key.

        If the table lacks some, `compute` is given their inputs, and returns a value for each.
        """
        known = self.get_many(inputs)
        if missing := [key for key in inputs if key not in known]:
            new = dict(zip(missing, compute([inputs[key] for key in missing]), strict=True))
            self.put(new)
            known |= new
        return known

    def get(self, key: Key) -> Value | None:
        """Return a key's value, or None if the table lacks it."""
        return self.get_many([key]).get(key)

    def get_many(self, keys: Iterable[Key]) -> dict[Key, Value]:
        """Return the values of those keys that the table has."""
        wanted, found = {_as_bytes(key): key for key in keys}, {}
        with self._reporting_faults():
            found = self._storage.get(wanted)
        return {wanted[key]: self._decode(data) for key, data in found.items()}

    def put(self, values: Mapping[Key, Value]) -> None:
        """Keep these values, in place of any that their keys had."""
        entries = {}
        for key, value in values.items():
            # A value that holds a file's name which is not UTF-8 is computed every time.
            with suppress(UnicodeEncodeError):
                entries[_as_bytes(key)] = self._encode(value)
        if entries:
            with self._reporting_faults():
                self._storage.put(entries)

    def _encode(self, value: Any) -> bytes:
        return _as_bytes(value) if self._value_type in (bytes, str) else msgspec.json.encode(value)

    def _decode(self, data: bytes) -> Any:
        if self._value_type in (bytes, str):
            return data if self._value_type is bytes else data.decode()
        return msgspec.json.decode(data, type=self._value_type)

    @contextmanager
    def _reporting_faults(self) -> Iterator[None]:
        try:
            yield
        except SemanticDatasetError as error:
            if not self._on_fault:
                raise
            self._on_fault(error)


def ignore_fault(error: SemanticDatasetError) -> None:
    """The `on_fault` that says nothing, and leaves that to the work which needs the cache."""


@contextmanager
def kept_elsewhere(kind: Kind, open_storage: OpenStorage) -> Iterator[None]:
    """Keep a kind's tables in another machine's cache, for the calling thread and its `cache_threads`."""
    token = _elsewhere.set({**_elsewhere.get({}), kind: open_storage})
    try:
        yield
    finally:
        _elsewhere.reset(token)


def _as_bytes(text: str | bytes) -> bytes:
    return text.encode() if isinstance(text, str) else text
