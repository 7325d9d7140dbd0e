"""Text to token ids with character offsets."""

import copy
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer as Backend

from ..errors import ModelError
from ..hub import loading, location_arguments, pin_revision

Ints = NDArray[np.int32]

# Makers often leave `special` off control tokens, such as Qwen3's <think> or Mistral's [INST].
# Other added tokens, such as runs of spaces or a user's own words, are ordinary vocabulary.
_WORD_IN_BRACKETS = re.compile(r"<.*\w.*>|\|+\w+\|+|\[/?[a-z]?[A-Z][A-Z_]+\]")


@dataclass(frozen=True)
class Tokens:
    """Offsets count characters. They can overlap, leave gaps or be empty."""

    ids: Ints
    starts: Ints
    ends: Ints

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, part: slice) -> "Tokens":
        return Tokens(self.ids[part], self.starts[part], self.ends[part])


class Tokenizer:
    def __init__(
        self,
        name: str,
        revision: str | None = None,
        remedy: str = "choose another tokenizer (the `small` preset has a small one)",
    ) -> None:
        from transformers import AutoTokenizer

        with loading("tokenizer", name, remedy):
            self.revision = pin_revision(name, revision, with_weights=False)
            self.name, hub_revision = location_arguments(name, self.revision)
            self.pretrained: Any = AutoTokenizer.from_pretrained(
                self.name, revision=hub_revision, trust_remote_code=False
            )
        if not getattr(self.pretrained, "is_fast", False):
            raise ModelError(
                f"The tokenizer {name} gives no character offsets, so symbols cannot be aligned "
                "with its tokens. Choose one that has a tokenizer.json."
            )
        self.backend = Backend.from_str(self.pretrained.backend_tokenizer.to_str())
        self.backend.no_truncation()
        self.backend.no_padding()
        # Post-processors add special tokens and trim offsets. Neither is wanted.
        self.backend.post_processor = None
        controls = {
            id_: token.content
            for id_, token in self.backend.get_added_tokens_decoder().items()
            if token.special or _WORD_IN_BRACKETS.fullmatch(token.content)
        }
        self.backend.add_special_tokens(list(controls.values()))
        self.backend.encode_special_tokens = True  # so that "<|endoftext|>" in source stays text
        self._control_ids = sorted(
            {*controls, *self.pretrained.all_special_ids} - {self.pretrained.unk_token_id}
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.backend.encode_special_tokens = True  # pickling forgets it

    def bare(self) -> "Tokenizer":
        """A copy that only encodes, which another process can unpickle without importing transformers."""
        bare = copy.copy(self)
        del bare.pretrained
        return bare

    def encode(self, text: str) -> Tokens:
        # Only the batch call lets other threads run meanwhile.
        (encoding,) = self.backend.encode_batch([text], add_special_tokens=False)
        offsets = np.fromiter(chain.from_iterable(encoding.offsets), np.int32).reshape(-1, 2)
        tokens = Tokens(np.array(encoding.ids, dtype=np.int32), offsets[:, 0], offsets[:, 1])
        for index in np.flatnonzero(np.isin(tokens.ids, self._control_ids))[::-1]:
            tokens = self._spell_out(text, tokens, index)
        return tokens

    def encode_ids(self, texts: Sequence[str]) -> list[Ints]:
        """The ids that `encode` gives, much sooner."""
        encodings = self.backend.encode_batch_fast(list(texts), add_special_tokens=False)
        controls = set(self._control_ids)
        return [
            np.array(ids, dtype=np.int32) if controls.isdisjoint(ids) else self.encode(text).ids
            for text, ids in zip(texts, (encoding.ids for encoding in encodings), strict=True)
        ]

    def _spell_out(self, text: str, tokens: Tokens, index: int) -> Tokens:
        """SentencePiece vocabularies hold their control tokens as ordinary pieces, too."""
        pieces = [
            (id_, at, at + 1)
            for at in range(tokens.starts[index], tokens.ends[index])
            for id_ in self.backend.encode(text[at], add_special_tokens=False).ids[-1:]
        ]
        columns = zip(
            (tokens.ids, tokens.starts, tokens.ends), np.array(pieces, np.int32).T, strict=True
        )
        return Tokens(
            *(np.concatenate([old[:index], new, old[index + 1 :]]) for old, new in columns)
        )
