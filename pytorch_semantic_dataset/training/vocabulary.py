"""Check that a base model reads a store's token ids as the store's tokenizer meant them."""

from typing import Any

import numpy as np
import pyarrow.compute as pc

from ..errors import DataError
from ..rows.tokens import Tokenizer
from ..store.reader import Store


def shared_tokenizer(store: Store, base_model: str) -> Any:
    """Return the store's tokenizer, if the base's has the same token for each id in the rows.

    Models of one family often differ in a few added tokens, which matter only if a row holds one.
    """
    options = store.manifest.options
    own = Tokenizer(options["tokenizer"], options["tokenizer_revision"]).pretrained
    remedy = "choose a base model that comes with its tokenizer"
    other = Tokenizer(base_model, remedy=remedy).pretrained.get_vocab()
    differing = {id_ for token, id_ in own.get_vocab().items() if other.get(token) != id_}
    if not differing <= own.added_tokens_decoder.keys():
        difference = "has another"
    elif (used := _first_in_rows(store, differing)) is not None:
        difference = f"has no id {used} for {own.convert_ids_to_tokens(used)!r}, which is in a row"
    else:
        return own
    raise DataError(
        f"The store's tokenizer is {options['tokenizer']}, but {base_model} {difference}. "
        f"Build the store with --tokenizer {base_model}."
    )


def check_embedding_count(store: Store, tokenizer: Any, base_model: str, count: int) -> None:
    """Raise an error if a row holds an id that is past the base's `count` input embeddings."""
    beyond = {id_ for id_ in tokenizer.get_vocab().values() if id_ >= count}
    if (used := _first_in_rows(store, beyond)) is not None:
        raise DataError(
            f"The tokenizer has more ids than the base: {base_model} has {count} embeddings, and a "
            f"row holds {tokenizer.convert_ids_to_tokens(used)!r}, which is id {used}. "
            f"Call resize_token_embeddings({max(beyond) + 1}) on the base, and save it again."
        )


def _first_in_rows(store: Store, ids: set[int]) -> int | None:
    if not ids:
        return None
    for group in store.row_groups("data", columns=["input_ids"]):
        tokens = pc.list_flatten(group["input_ids"]).to_numpy()
        found = tokens[np.isin(tokens, list(ids))]
        if len(found):
            return int(found[0])
    return None
