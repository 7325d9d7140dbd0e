"""Tokenize code piece by piece, and each distinct piece only once.

Code repeats itself, and most of a tokenizer's time goes into splitting a text into words. The usual
byte-level tokenizers always split at certain places, whatever lies further away. So the pieces
between those places give the same tokens on their own as they do within the text.
"""

import json
import re
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer as Backend

# A piece ends at these places:
# - after an ASCII letter, or digit, that is followed by an ASCII character of another kind;
# - before a space that is followed by an ASCII letter or punctuation mark.
_GAP = r"(?:[^A-Za-z0-9 ]++| +(?![!-/:-~]))*+"
_RUN = rf"{_GAP}(?:[A-Za-z]++|[0-9]++)?+"
_PIECE = re.compile(rf"(?!\Z) ?+{_RUN}(?:(?=[^\0-\x7f]){_RUN})*+")

# These patterns of Qwen and Llama 3 split at all those places, and so does GPT-2's, which is built
# into the ByteLevel step.
_KNOWN_PATTERNS = [
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|"
    + digits
    + r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    for digits in (r"\p{N}", r"\p{N}{1,3}")
]
# All the distinct pieces of PyTorch have 430,000 tokens, and take about 25 MB.
_MAX_TOKENS = 1_000_000
# A token's id, start and end.
_TOKEN = struct.Struct("3i")


def splits_into_pieces(backend: Backend) -> bool:
    """Return whether a tokenizer is known to give a text the tokens of its pieces."""
    # An ordinary added token can span several pieces. A special one is taken for plain text.
    if not all(token.special for token in backend.get_added_tokens_decoder().values()):
        return False
    if any(step["type"] != "NFC" for step in _steps(backend.normalizer, "normalizers")):
        return False
    match _steps(backend.pre_tokenizer, "pretokenizers"):
        case [{"type": "ByteLevel"} as last] | [{"type": "Digits"}, {"type": "ByteLevel"} as last]:
            return bool(last["use_regex"] and not last["add_prefix_space"])
        case [
            {"type": "Split", "pattern": {"Regex": regex}, "behavior": "Isolated", "invert": False},
            {"type": "ByteLevel", "use_regex": False, "add_prefix_space": False},
        ]:
            return regex in _KNOWN_PATTERNS
    return False


class PieceEncoder:
    """Gives the tokens that a backend would, if it `splits_into_pieces`. Threads may share one."""

    def __init__(self, backend: Backend) -> None:
        self._known = _KnownPieces(backend)

    def encode(self, text: str) -> NDArray[np.int32]:
        """Return a row for each token, with its id, its start and its end."""
        pieces = _PIECE.findall(text)
        encoded = list(map(self._known.__getitem__, pieces))
        tokens = np.frombuffer(bytearray().join(encoded), np.int32).reshape(-1, 3)
        lengths = np.fromiter(map(len, pieces), np.int32, len(pieces))
        token_counts = np.fromiter(map(len, encoded), np.int32, len(pieces)) // _TOKEN.size
        piece_starts = np.cumsum(lengths, dtype=np.int32) - lengths
        tokens[:, 1:] += np.repeat(piece_starts, token_counts)[:, None]
        return tokens


class _KnownPieces(dict[str, bytes]):
    """The packed tokens of each piece that was asked for lately, with offsets within the piece."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._token_count = 0

    def __missing__(self, piece: str) -> bytes:
        if self._token_count > _MAX_TOKENS:
            self.clear()
            self._token_count = 0
        encoding = self._backend.encode(piece, add_special_tokens=False)
        tokens = zip(encoding.ids, encoding.offsets, strict=True)
        self[piece] = packed = b"".join([_TOKEN.pack(id_, *offsets) for id_, offsets in tokens])
        self._token_count += len(encoding)
        return packed


def _steps(stage: Any, sequence_key: str) -> list[dict[str, Any]]:
    """Return the settings of each step of a normalizer or pre-tokenizer, as in tokenizer.json."""
    if stage is None:
        return []
    settings = json.loads(stage.__getstate__())
    return list(settings[sequence_key]) if settings["type"] == "Sequence" else [settings]
