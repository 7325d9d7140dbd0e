"""Temporary collections that move to the disk as they grow, for what a build keeps of each source or file."""

import pickle
import sqlite3
import weakref
from collections.abc import Collection, ItemsView, Iterator, Mapping, ValuesView
from functools import lru_cache, partial
from itertools import chain
from typing import Any, TypeVar

from .scratch import unusable_temporary_folder

Value = TypeVar("Value")

_ROWS_AT_ONCE = 32
_RECENT_VALUES = 16


class TemporaryDatabase:
    """An SQLite database that keeps 2 MB in memory, and the rest in a file that has no name.

    Once nothing more is written, forked processes may read it too: it takes no locks.
    """

    def __init__(self, schema: str) -> None:
        self._connection = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        weakref.finalize(self, self._connection.close)
        self._connection.executescript(f"PRAGMA journal_mode = OFF; {schema}")

    def run(self, statement: str, *values: object) -> list[Any]:
        """Return a statement's rows, or raise a SemanticDatasetError if the disk is full."""
        try:
            return self._connection.execute(statement, values).fetchall()
        except sqlite3.OperationalError as error:
            raise unusable_temporary_folder(OSError(error)) from error


class SpilledDict(Mapping[str, Value]):
    """A dict whose values are pickled into a `TemporaryDatabase`. They must not be changed in place.

    Looking up one key again gives the same object, unless many others were looked up or one was set
    in between. A pickle of it holds all its items.
    """

    def __init__(self) -> None:
        self._database = TemporaryDatabase("CREATE TABLE items (key BLOB UNIQUE, value BLOB)")
        self._look_up = lru_cache(_RECENT_VALUES)(partial(_value_in, self._database))

    def __setitem__(self, key: str, value: Value) -> None:
        self._database.run(
            "INSERT INTO items VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value",
            _as_bytes(key),
            pickle.dumps(value, pickle.HIGHEST_PROTOCOL),
        )
        self._look_up.cache_clear()

    def __getitem__(self, key: str) -> Value:
        value: Value = self._look_up(key)
        return value

    def __iter__(self) -> Iterator[str]:
        return (key.decode(errors="surrogatepass") for key in self._column("key", "rowid"))

    def __len__(self) -> int:
        # No row is ever deleted.
        return int(self._database.run("SELECT max(rowid) FROM items")[0][0] or 0)

    def __reduce__(self) -> tuple[Any, ...]:
        return SpilledDict, (), None, None, iter(self.items())

    def values(self) -> ValuesView[Value]:
        return _Values(self)

    def items(self) -> ItemsView[str, Value]:
        return _Items(self)

    def values_by_key(self) -> Iterator[Value]:
        """Yield the values in the order of their keys."""
        return map(pickle.loads, self._column("value", "key"))

    def _column(self, name: str, order: str) -> Iterator[bytes]:
        # No cursor stays open, so that values can be set meanwhile. A number sorts before any key.
        query = f"SELECT {order}, {name} FROM items WHERE {order} > ? ORDER BY {order} LIMIT ?"
        last = 0
        while rows := self._database.run(query, last, _ROWS_AT_ONCE):
            yield from (row[1] for row in rows)
            last = rows[-1][0]


class Chained(Collection[Value]):
    """The items of all of a mapping's values, one value after another."""

    def __init__(self, groups: Mapping[str, Collection[Value]]) -> None:
        self._groups = groups

    def __iter__(self) -> Iterator[Value]:
        return chain.from_iterable(self._groups.values())

    def __len__(self) -> int:
        return sum(map(len, self._groups.values()))

    def __contains__(self, item: object) -> bool:
        return any(item in group for group in self._groups.values())


class _Values(ValuesView[Any]):
    _mapping: SpilledDict[Any]

    def __iter__(self) -> Iterator[Any]:
        return map(pickle.loads, self._mapping._column("value", "rowid"))


class _Items(ItemsView[str, Any]):
    _mapping: SpilledDict[Any]

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        return zip(self._mapping, self._mapping.values(), strict=True)


def _value_in(database: TemporaryDatabase, key: str) -> Any:
    for (value,) in database.run("SELECT value FROM items WHERE key = ?", _as_bytes(key)):
        return pickle.loads(value)
    raise KeyError(key)


def _as_bytes(key: str) -> bytes:
    return key.encode(errors="surrogatepass")
