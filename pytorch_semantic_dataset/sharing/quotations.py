"""The code that a store quotes from files that gave no rows, and from dependencies.

A definition is copied to every use of its name, so a store can hold a secret that is in none of its
files. Stores from before description version 3 even have the strings of excluded files.
"""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ..processes.batching import batched
from ..store.reader import Store

_QUOTED = ["type", "definition", "docstring"]
_PLACE = ["source", "file_path", "line"]
# Keys and addresses have one of these, and most definitions have none.
_MAY_BE_SENSITIVE = r"""["'@]|[\w/+-]{16}"""
_LINES_AT_ONCE = 2**12


class Use(NamedTuple):
    """The first place that quotes some code, and the file or module that it is from."""

    source: str
    file_path: str
    line: int
    origin: str


def quotations(store: Store) -> Iterator[tuple[list[Use], str]]:
    """Yield texts that have one distinct quotation on each line, with the use of each."""
    for batch in batched(_distinct_quotations(store), _LINES_AT_ONCE):
        # As comments, their unclosed quotes cannot hide the next line.
        yield (
            [use for use, _ in batch],
            "".join(f"# {' '.join(text.split())}\n" for _, text in batch),
        )


def _distinct_quotations(store: Store) -> Iterator[tuple[Use, str]]:
    files = store.table("files", ["source", "file_path"])
    stored = _joined(files["source"], files["file_path"])
    seen = set()
    for symbols in store.row_groups("symbols", columns=[*_PLACE, *_QUOTED, "defined_in", "module"]):
        is_stored = pc.is_in(_joined(symbols["source"], symbols["defined_in"]), stored)
        foreign = symbols.filter(pc.invert(is_stored))
        # A function's type repeats its definition.
        code = pc.coalesce(foreign["definition"], foreign["type"])
        foreign = foreign.append_column("text", _joined(code, foreign["docstring"], " "))
        foreign = foreign.filter(pc.match_substring_regex(foreign["text"], _MAY_BE_SENSITIVE))
        firsts = pc.index_in(foreign["text"].unique(), foreign["text"])
        for row in foreign.take(firsts).to_pylist():
            if row["text"] not in seen:
                seen.add(row["text"])
                origin = row["defined_in"] or row["module"] or "a type"
                yield Use(row["source"], row["file_path"], row["line"], origin), row["text"]


def _joined(first: pa.ChunkedArray, second: pa.ChunkedArray, separator: str = "\0") -> pa.Array:
    return pc.binary_join_element_wise(first, second, separator, null_handling="replace")
