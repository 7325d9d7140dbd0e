"""A store's figures."""

import os
from collections import Counter, defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..store.reader import Store, as_store

_LENGTH_BINS = 16
_PACKAGE_DEPTH = 2
_KEYS = ["source", "file_path", "kind"]

NAMES_NOT_RECORDED = (
    "An earlier release made this store, and only counted the skipped files. "
    "Building it again records their names."
)


def stats(store: Store | str | os.PathLike[str]) -> dict[str, Any]:
    """The manifest's counts, row lengths, and how much is resolved in each package and of each kind.

    `skipped` counts what gave no rows, by reason. `skipped_files` has the `source`, `file_path` and
    `reason` of each, or is None for a store from a release that did not record them.
    """
    store = as_store(store)
    by_package: dict[str, Counter[str]] = defaultdict(Counter)
    by_kind: dict[str, Counter[str]] = defaultdict(Counter)
    for group in store.row_groups("symbols", columns=[*_KEYS, "definition", "type"]):
        for row in _coverage(group):
            label = store.label(row.pop("source"), row.pop("file_path"))
            package = "/".join(label.split("/")[:-1][:_PACKAGE_DEPTH]) or "."
            by_kind[row.pop("kind")].update(row)
            by_package[package].update(row)
    has_names = "skipped" in store.manifest.tables
    return store.stats | {
        "skipped_files": store.table("skipped").to_pylist() if has_names else None,
        "row_lengths": _row_lengths(store),
        "by_package": _largest_first(by_package),
        "by_kind": _largest_first(by_kind),
    }


def skipped_by_reason(figures: dict[str, Any]) -> dict[str, list[dict[str, str]]]:
    """Group the `skipped_files` of a result of `stats`."""
    groups = defaultdict(list)
    for file in figures["skipped_files"] or ():
        groups[file["reason"]].append(file)
    return dict(groups)


def _coverage(symbols: pa.Table) -> list[dict[str, Any]]:
    counts = symbols.group_by(_KEYS).aggregate(
        [([], "count_all"), ("definition", "count"), ("type", "count")]
    )
    names = {
        "count_all": "identifiers",
        "definition_count": "with_definition",
        "type_count": "with_type",
    }
    rows: list[dict[str, Any]] = counts.rename_columns(names).to_pylist()
    return rows


def _largest_first(groups: dict[str, Counter[str]]) -> dict[str, dict[str, int]]:
    return {
        name: dict(groups[name])
        for name in sorted(groups, key=lambda n: (-groups[n]["identifiers"], n))
    }


def _row_lengths(store: Store) -> list[dict[str, int]]:
    longest = store.manifest.options["max_length"]
    step = -(-longest // _LENGTH_BINS)
    counts = np.zeros(-(-longest // step), dtype=int)
    for group in store.row_groups("data", columns=["input_ids"]):
        counts += np.bincount(
            (pc.list_value_length(group[0]).to_numpy() - 1) // step, minlength=len(counts)
        )
    return [
        {"from": index * step + 1, "to": min(index * step + step, longest), "rows": rows}
        for index, rows in enumerate(counts.tolist())
    ]
