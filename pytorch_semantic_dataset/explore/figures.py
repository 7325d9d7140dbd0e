"""A store's figures: its counts, its row lengths, and how many of its identifiers were resolved."""

import math
import os
from collections import Counter, defaultdict
from typing import Any, TypedDict, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..python.syntax.type_names import is_informative
from ..store.manifest import StoreCounts
from ..store.reader import Store, as_store

_LENGTH_BINS = 16
# A file's package is named by this many of its leading folders.
_PACKAGE_DEPTH = 2
_GROUP_COLUMNS = ["source", "file_path", "kind"]

NAMES_NOT_RECORDED = (
    "An earlier release made this store, and only counted the skipped files. "
    "Building it again records their names."
)


class Coverage(TypedDict):
    """How many identifiers a group has, and how many of them have a definition or a type."""

    identifiers: int
    with_definition: int
    with_type: int


class SkippedRow(TypedDict):
    """A file that gave no rows, or a folder that was not entered, and why.

    For a copy or a near copy, the last two keys name the file that it repeats. They are None for any
    other file, and where the store did not record them.
    """

    source: str
    file_path: str
    reason: str
    original_source: str | None
    original_path: str | None


# How many `rows` have a length in tokens between `from` and `to`, both included.
LengthBin = TypedDict("LengthBin", {"from": int, "to": int, "rows": int})


class Figures(StoreCounts):
    """The result of `stats`.

    Attributes:
        files: The number of files in the store.
        rows: The number of rows in each split.
        tokens: The number of tokens in all rows.
        tokens_with_symbol: How many of them carry a symbol in the span stream.
        identifiers: The number of identifiers.
        with_definition: How many of them have a known definition.
        with_type: How many of them have a type that says something, unlike `Any` or `Unknown`.
        analyzer_failures: How many times the analyzer raised an error.
        cut_short: The paths of the files whose analysis was cut short.
        skipped: How many files gave no rows, by reason.
        other_languages: How many files of the sources are in each other programming language.
        failed_sources: The names of the sources that could not be fetched.
        unseen_names: How many identifiers come from packages that the analyzer could not see.
        unseen_packages: The same by package, for those with the most names.
        replaced: How many secrets and e-mail addresses were replaced, by kind.
        licences: How many files are under each SPDX expression.
        descriptions: The number of distinct descriptions.
        skipped_files: Each skipped file, or None if the store has no `skipped` table.
        row_lengths: A histogram of the rows' lengths.
        by_package: The coverage of each package, the largest first.
        by_kind: The coverage of each kind of symbol, the commonest first.
    """

    skipped_files: list[SkippedRow] | None
    row_lengths: list[LengthBin]
    by_package: dict[str, Coverage]
    by_kind: dict[str, Coverage]


def stats(store: Store | str | os.PathLike[str]) -> Figures:
    """Return a store's counts, its row lengths, and how much is resolved by package and by kind.

    Args:
        store: A store, or its path or URL.

    Returns:
        A dict that can be written as JSON. It has the counts of `Store.stats`, and also
        `skipped_files`, `row_lengths`, `by_package` and `by_kind`. `Figures` describes each key.

    Raises:
        StoreError: The store is missing or damaged.

    Example:
        >>> figures = psd.stats("store")
        >>> figures["by_kind"]["class_def"]
        {'identifiers': 1, 'with_definition': 1, 'with_type': 1}
        >>> figures["skipped_files"]
        [{'source': 'my_project', 'file_path': 'garage/__init__.py', 'reason': 'too small',
          'original_source': None, 'original_path': None}]
    """
    store = as_store(store)
    by_package: dict[str, Counter[str]] = defaultdict(Counter)
    by_kind: dict[str, Counter[str]] = defaultdict(Counter)
    for symbols in store.row_groups("symbols", columns=[*_GROUP_COLUMNS, "definition", "type"]):
        for group in _count_by_file_and_kind(symbols):
            coverage = {
                "identifiers": group["count_all"],
                "with_definition": group["definition_count"],
                "with_type": group["has_type_sum"],
            }
            package = _package_of(store.label(group["source"], group["file_path"]))
            by_package[package].update(coverage)
            by_kind[group["kind"]].update(coverage)
    records_skipped_files = "skipped" in store.manifest.tables
    figures = {
        **store.stats,
        # Counted again, so that it agrees with the groups whichever rule the store was built by.
        "with_type": sum(coverage["with_type"] for coverage in by_kind.values()),
        "skipped_files": store.table("skipped").to_pylist() if records_skipped_files else None,
        "row_lengths": _row_lengths(store),
        "by_package": _largest_first(by_package),
        "by_kind": _largest_first(by_kind),
    }
    return cast(Figures, figures)


def skipped_by_reason(figures: Figures) -> dict[str, list[SkippedRow]]:
    """Return the skipped files in groups. There are none if the store only counted them."""
    groups = defaultdict(list)
    for file in figures["skipped_files"] or ():
        groups[file["reason"]].append(file)
    return dict(groups)


def _count_by_file_and_kind(symbols: pa.Table) -> list[dict[str, Any]]:
    """Return each group's number of symbols, of definitions, and of types that say something."""
    informative = [name for name in symbols["type"].unique().to_pylist() if is_informative(name)]
    has_type = pc.is_in(symbols["type"], pa.array(informative, pa.string()))
    symbols = symbols.append_column("has_type", has_type)
    counts = symbols.group_by(_GROUP_COLUMNS).aggregate(
        [([], "count_all"), ("definition", "count"), ("has_type", "sum")]
    )
    groups: list[dict[str, Any]] = counts.to_pylist()
    return groups


def _package_of(label: str) -> str:
    folders = label.split("/")[:-1]
    return "/".join(folders[:_PACKAGE_DEPTH]) or "."


def _largest_first(groups: dict[str, Counter[str]]) -> dict[str, dict[str, int]]:
    names = sorted(groups, key=lambda name: (-groups[name]["identifiers"], name))
    return {name: dict(groups[name]) for name in names}


def _row_lengths(store: Store) -> list[LengthBin]:
    """Return a histogram whose bins of equal width cover the lengths from 1 to `max_length`."""
    max_length = store.manifest.options["max_length"]
    width = math.ceil(max_length / _LENGTH_BINS)
    counts = np.zeros(math.ceil(max_length / width), dtype=int)
    for rows in store.row_groups("data", columns=["input_ids"]):
        lengths = pc.list_value_length(rows["input_ids"]).to_numpy()
        counts += np.bincount((lengths - 1) // width, minlength=len(counts))
    return [
        {"from": index * width + 1, "to": min((index + 1) * width, max_length), "rows": count}
        for index, count in enumerate(counts.tolist())
    ]
