"""Hold a model against a store: whether they agree on the token ids, and which files it has read."""

from typing import Any

import numpy as np
import pyarrow.compute as pc

from ..digests import value_digest
from ..errors import DataError
from ..rows.tokens import Tokenizer
from ..store.reader import Store

# Among a million marks, a new file is then taken for a trained one once in 100 million times.
_MARK_LENGTH = 12


def shared_tokenizer(store: Store, base_model: str) -> Any:
    """Return the store's tokenizer, or raise an error if the base's gives its ids other meanings.

    Models of one family often differ in a few added tokens, which matter only if a row holds one.
    """
    options = store.manifest.options
    tokenizer = Tokenizer(options["tokenizer"], options["tokenizer_revision"]).pretrained
    remedy = "choose a model that comes with its tokenizer"
    base_vocabulary = Tokenizer(base_model, remedy=remedy).pretrained.get_vocab()
    differing_ids = {
        id_ for token, id_ in tokenizer.get_vocab().items() if base_vocabulary.get(token) != id_
    }

    def mismatch(difference: str) -> DataError:
        return DataError(
            f"The store's tokenizer is {options['tokenizer']}, but {base_model} {difference}. "
            f"Build the store with --tokenizer {base_model}, or choose another model."
        )

    if not differing_ids.issubset(tokenizer.added_tokens_decoder):
        raise mismatch("has another")
    used_id = _first_in_rows(store, differing_ids)
    if used_id is not None:
        token = tokenizer.convert_ids_to_tokens(used_id)
        raise mismatch(f"has no id {used_id} for {token!r}, which is in a row")
    return tokenizer


def check_embedding_count(store: Store, tokenizer: Any, base_model: str, count: int) -> None:
    """Raise an error if a row holds an id that is past the base's `count` input embeddings."""
    ids_beyond = {id_ for id_ in tokenizer.get_vocab().values() if id_ >= count}
    used_id = _first_in_rows(store, ids_beyond)
    if used_id is not None:
        raise DataError(
            f"The tokenizer has more ids than the base: {base_model} has {count} embeddings, and a "
            f"row holds {tokenizer.convert_ids_to_tokens(used_id)!r}, which is id {used_id}. "
            f"Call resize_token_embeddings({max(ids_beyond) + 1}) on the base, and save it again."
        )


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


def _first_in_rows(store: Store, ids: set[int]) -> int | None:
    """Return the first of these token ids to occur in the store's rows, or None if none does."""
    if not ids:
        return None
    for group in store.row_groups("data", columns=["input_ids"]):
        tokens = pc.list_flatten(group["input_ids"]).to_numpy()
        found = tokens[np.isin(tokens, list(ids))]
        if len(found):
            return int(found[0])
    return None
