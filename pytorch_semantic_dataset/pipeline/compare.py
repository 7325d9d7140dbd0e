"""Say where a store first differs from a fresh build of it, and what may be the cause."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ..progress import escape_controls
from ..store.package_commit import Origin
from ..store.reader import Store

_LEAST_COSINE = 0.999
_VECTORS_AT_ONCE = 2**12
# How much of a long value is shown before its first difference, and in all.
_CHARACTERS_BEFORE, _CHARACTERS_SHOWN = 60, 200
_ITEMS_SHOWN = 8

Row = dict[str, Any]


def differences(stored: Store, fresh: Store) -> list[str]:
    """Return the first difference of each table and of the vectors, and then the likely causes."""
    by_table = {table: _table_difference(table, stored, fresh) for table in stored.manifest.tables}
    found = [difference for difference in by_table.values() if difference]
    # An id's two vectors can only be compared if it stands for the same text in both.
    if stored.manifest.vectors and not by_table["descriptions"]:
        found += filter(None, [_vector_difference(stored, fresh)])
    if _source_digests(stored) != _source_digests(fresh):
        found.append("the source has changed since the store was built")
    if found:
        found += _likely_causes(stored, fresh)
    return [escape_controls(text) for text in found]


def _table_difference(table: str, stored: Store, fresh: Store) -> str | None:
    difference = _first_differing_row(stored.row_groups(table), fresh.row_groups(table))
    if difference is None:
        return None
    index, old, new = difference
    lead = f"the table {table} differs from a fresh build's, first in row {index}"
    if old is None or new is None:
        row, owner = (old, "the store") if old else (new, "the fresh build")
        assert row
        return f"{lead}{_place(stored, table, row)}, which only {owner} has"

    columns = [name for name in old | new if old.get(name) != new.get(name)]
    if not columns:
        return f"{lead}: its columns have other types, or another order"
    # If the rows are of different files, that explains all their other differences.
    column = "file_path" if "file_path" in columns else columns[0]
    old_value, new_value = old.get(column), new.get(column)
    start, within = 0, ""
    if isinstance(old_value, str | list) and isinstance(new_value, str | list):
        start = _first_mismatch(old_value, new_value)
        within = _position_in_value(column, old, start)
    return (
        f"{lead}{_place(stored, table, old)}, in the column {column}{within}:\n"
        f"    stored: {_excerpt(old_value, start)}\n"
        f"    fresh:  {_excerpt(new_value, start)}"
    )


def _first_differing_row(
    stored_groups: Iterator[pa.Table], fresh_groups: Iterator[pa.Table]
) -> tuple[int, Row | None, Row | None] | None:
    """Return the first index at which two tables differ, and the row of each, or None after its end.

    They are compared piece by piece, and their row groups may end at different rows.
    """
    # A table with no rows is false.
    stored_groups, fresh_groups = filter(None, stored_groups), filter(None, fresh_groups)
    old = new = None
    done = 0
    while True:
        old, new = old or next(stored_groups, None), new or next(fresh_groups, None)
        if old is None and new is None:
            return None
        if old is None or new is None:
            return done, _row(old, 0), _row(new, 0)
        count = min(len(old), len(new))
        if old[:count] != new[:count]:
            index = next(n for n in range(count) if old[n : n + 1] != new[n : n + 1])
            return done + index, _row(old, index), _row(new, index)
        old, new, done = old[count:], new[count:], done + count


def _row(table: pa.Table | None, index: int) -> Row | None:
    return None if table is None else table.slice(index, 1).to_pylist()[0]


def _place(store: Store, table: str, row: Row) -> str:
    """Return, in brackets, the file and the position that a row is about, or else its id."""
    if table == "sources":
        return f" ({row['source']!r})"
    if "file_path" not in row:
        return f" (id {row['id']})"
    parts = [repr(store.label(row["source"], row["file_path"]))]
    if "column" in row:
        parts.append(f"line {row['line']}, column {row['column']}")
    elif table == "data":
        parts.append(row["chunk_info"])
    elif table == "outlooks" and row["tokens"]:
        parts.append(f"after token {row['tokens'][0]}")
    return f" ({', '.join(parts)})"


def _first_mismatch(one: Sequence[Any], other: Sequence[Any]) -> int:
    """Return the first index at which two texts or lists differ, or at which one of them ends."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))


def _position_in_value(column: str, row: Row, index: int) -> str:
    """Say where an index lies in a list or in a file's text. Other texts are short."""
    value = row[column]
    if column == "text":
        line = value.count("\n", 0, index) + 1
        return f", on line {line}"
    if not isinstance(value, list):
        return ""
    # Each list of a row of `data` has an item for each token.
    token_starts = row.get("token_starts", [])
    in_file = f" (character {token_starts[index]} of the file)" if index < len(token_starts) else ""
    return f", from item {index}{in_file}"


def _excerpt(value: Any, start: int) -> str:
    """Return a value's `repr`, which escapes control characters. A long one is cut around `start`."""
    if isinstance(value, list):
        end = start + _ITEMS_SHOWN
    elif isinstance(value, str) and len(value) > _CHARACTERS_SHOWN:
        start = max(0, start - _CHARACTERS_BEFORE)
        end = start + _CHARACTERS_SHOWN
    else:
        return repr(value)
    return f"{'...' if start else ''}{value[start:end]!r}{'...' if end < len(value) else ''}"


def _vector_difference(stored: Store, fresh: Store) -> str | None:
    old, new = stored.vectors, fresh.vectors
    if (len(old), old.width) != (len(new), new.width):
        return (
            f"the store has {len(old) - 1} vectors of width {old.width}, and a fresh build "
            f"{len(new) - 1} of width {new.width}"
        )
    for first_id in range(1, len(old), _VECTORS_AT_ONCE):
        ids = np.arange(first_id, min(first_id + _VECTORS_AT_ONCE, len(old)))
        # The vectors have unit length, so their dot products are their cosines.
        cosines = np.einsum("ij,ij->i", old.lookup(ids), new.lookup(ids))
        is_wrong = (cosines < _LEAST_COSINE) | ~np.isfinite(cosines)
        if is_wrong.any():
            index = int(is_wrong.argmax())
            text = stored.table("descriptions", id=int(ids[index]))["description"][0].as_py()
            return (
                f"the vectors differ from a fresh build's, first at id {ids[index]}, whose cosine is "
                f"{cosines[index]:.6f} and should be at least {_LEAST_COSINE}:\n"
                f"    description: {text!r}"
            )
    return None


def _source_digests(store: Store) -> list[object]:
    return [(source["digest"], source["dependencies"]) for source in store.manifest.sources]


def _likely_causes(stored: Store, fresh: Store) -> list[str]:
    was = stored.manifest.tools | stored.manifest.options
    now = fresh.manifest.tools | fresh.manifest.options
    causes = [
        f"{name} was {value} and is now {now.get(name)}"
        for name, value in was.items()
        if value != now.get(name)
    ]
    old_precision, new_precision = stored.manifest.precision, fresh.manifest.precision
    if old_precision and old_precision != new_precision:
        causes.append(f"the vectors were computed in {old_precision} and now in {new_precision}")
    old_commit, new_commit = _commit(stored.manifest.origin), _commit(fresh.manifest.origin)
    if old_commit != new_commit:
        causes.append(f"this package was at {old_commit} and is now at {new_commit}")
    for store, name in ((stored, "the store"), (fresh, "the fresh build")):
        if paths := store.stats["cut_short"]:
            causes.append(f"in {name}, the analysis of {', '.join(map(repr, paths))} was cut short")
    return causes


def _commit(origin: Origin | None) -> str:
    if origin is None:
        return "an unknown commit"
    return f"commit {origin['commit']}{' with changes' if origin['modified'] else ''}"
