"""Check a store against its manifest, or against a fresh build."""

import os
import tempfile
from itertools import zip_longest
from pathlib import Path

import numpy as np

from ..errors import StoreError
from .build import build
from .reader import Store, as_store

_LEAST_COSINE = 0.999


def verify(store: Store | str | os.PathLike[str], *, regenerate: bool = False) -> None:
    """Raise an error that names every damaged file. With `regenerate`, also build again and compare."""
    store = as_store(store)
    problems = [
        f"{name} {problem}"
        for name in store.manifest.files
        if (problem := store.problem_with(name))
    ]
    if regenerate and not problems:
        with tempfile.TemporaryDirectory() as folder:
            problems = _differences(store, build(Path(folder), **store.manifest.options))
    if problems:
        raise StoreError(f"{store.path} does not pass:\n" + "\n".join(f"- {p}" for p in problems))


def _differences(old: Store, new: Store) -> list[str]:
    found = [
        f"the table {table} differs from a fresh build's"
        for table in old.manifest.tables
        if any(a != b for a, b in zip_longest(old.row_groups(table), new.row_groups(table)))
    ]
    if old.manifest.vectors and not found and not _same_vectors(old, new):
        found.append(f"a vector's cosine with a fresh build's is below {_LEAST_COSINE}")
    if old.manifest.sources != new.manifest.sources:
        found.append("the source has changed since the store was built")
    if found:  # the likely causes
        was, now = (s.manifest.tools | s.manifest.options for s in (old, new))
        found += [
            f"{key} was {was[key]} and is now {now.get(key)}"
            for key in was
            if was[key] != now.get(key)
        ]
    return found


def _same_vectors(old: Store, new: Store) -> bool:
    if old.vectors.width != new.vectors.width:
        return False
    for a, b in zip(old.vectors.blocks(), new.vectors.blocks(), strict=True):
        if np.einsum("ij,ij->i", a, b, dtype=np.float32).min() < _LEAST_COSINE:
            return False
    return True
