"""Record the files that a model was trained on, so that it is not measured on them."""

from ..digests import value_digest
from ..store.reader import Store

# Among a million marks, a new file is then taken for a trained one once in 100 million times.
_MARK_LENGTH = 12


def marks_of(source: str, path: str, text: str) -> set[str]:
    """Return what a file is known by: one mark for after an edit, and one for after a move."""
    return {value_digest(source, path)[:_MARK_LENGTH], value_digest(text)[:_MARK_LENGTH]}


def marks_of_split(store: Store, split: str) -> set[str]:
    """Return the marks of all the files of a split."""
    return {
        mark
        for group in store.row_groups("files")
        for file in group.to_pylist()
        if file["split"] == split
        for mark in marks_of(file["source"], file["file_path"], file["text"])
    }
