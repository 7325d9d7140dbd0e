"""Cut each class and function of a file into passages that an embedding model reads whole."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import islice, pairwise
from typing import NamedTuple

import xxhash

from ..cache.folder import Kind
from ..cache.tables import Table
from ..python.syntax.definitions import definition_at
from ..python.syntax.headers import Header, headers
from ..python.syntax.parsed_file import ParsedFile

# About one token of any tokenizer: a short word, two digits, or any other character.
_TOKEN = re.compile(r"[A-Z]?[a-z]{1,7}|[A-Z]{1,3}|[0-9]{1,2}|\S")
# Many models read only 256 tokens. The rest is room for a title, and for the estimate's error.
_TOKENS_PER_PASSAGE = 200


class CutDefinition(NamedTuple):
    """A class or function, with passages that together hold all of its text.

    The definitions inside it have passages of their own, and stand in its text only by name.
    """

    kind: str
    line: int
    name: str
    signature: str
    docstring: str | None
    passages: list[str]


_CUT_FILES = Table(
    Kind("passages", "definitions, cut up for search"),
    "files",
    list[CutDefinition],
    code=[__name__],
    libraries=("tree-sitter", "tree-sitter-python"),
)


def cut_files(texts: Sequence[str]) -> list[list[CutDefinition]]:
    """Return the definitions of each of these files. Each text is parsed once, and then cached."""
    keys = [xxhash.xxh3_128_digest(text.encode()) for text in texts]
    by_key = dict(zip(keys, texts, strict=True))
    definitions = _CUT_FILES.open().cached_many(by_key, partial(map, _cut_file))
    return [definitions[key] for key in keys]


def _cut_file(text: str) -> list[CutDefinition]:
    file = ParsedFile(text)
    # A header comes after those around it, so the latest one of its outer names is its parent.
    latest: dict[tuple[str, ...], int] = {}
    inner: dict[int | None, list[Header]] = defaultdict(list)
    all_headers = list(headers(file))
    for index, header in enumerate(all_headers):
        inner[latest.get(header.names[:-1])].append(header)
        latest[header.names] = index

    definitions = []
    for index, header in enumerate(all_headers):
        line, column = file.position(header.name_node)
        if found := definition_at(file, line, column):
            passages = _passages(header, _own_text(file, header, inner[index]))
            definitions.append(
                CutDefinition(header.kind, line, header.name, found.text, found.docstring, passages)
            )
    return definitions


def _own_text(file: ParsedFile, header: Header, inner: list[Header]) -> str:
    """Return a definition's code on one line, with only the names of the definitions inside it."""
    pieces, done = [], header.statement.start_byte
    for one in inner:
        pieces += [
            file.between(done, one.statement.start_byte),
            file.between(one.node.start_byte, one.name_node.end_byte),
        ]
        done = one.statement.end_byte
    pieces.append(file.between(done, header.statement.end_byte))
    return " ".join(" ".join(pieces).split())


def _passages(header: Header, text: str) -> list[str]:
    """Cut a text into passages, each after the names that it does not begin with itself."""
    starts = [
        token.start() for token in islice(_TOKEN.finditer(text), 0, None, _TOKENS_PER_PASSAGE)
    ]
    first, *later = (text[start:end] for start, end in pairwise([*starts, len(text)]))
    outer, title = header.names[-2:-1], ".".join(header.names[-2:])
    return [": ".join([*outer, first]), *(f"{title}: {passage}" for passage in later)]
