"""Recognise the folder of an export, find its shards, and get its code back from the token ids."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import pyarrow.parquet as pq
from tokenizers import Tokenizer

from ..digests import file_digest
from ..errors import ModelError, StoreError, first_line
from ..files.outputs.output import is_inside
from ..files.outputs.staging import is_shard
from ..rows.tokens import decoder_of
from ..store.card.commands import tokenizer_in
from ..store.card.edits import Card, read_card
from ..store.manifest import LICENCES, LOCK, MANIFEST, SOURCES_OF_EXPORT
from ..store.source_table import StoredNotices, notices_in

_SOURCES_AT_ONCE = 2**9


class ExportedCode(NamedTuple):
    """The text of some consecutive rows of one file, and the line on which it starts."""

    file_path: str
    first_line: int
    text: str


def card_of_export(folder: Path) -> Card | None:
    """Return the folder's card if the folder is an export, and otherwise None.

    An export has shards in `data/`, but no manifest and no `files` table. The card's prose is no
    guide, since the user may change it.
    """
    if (folder / MANIFEST).exists() or (folder / LOCK).exists():
        return None
    card = read_card(folder)
    has_shards = any(is_shard(path.name) for path in folder.glob("data/*"))
    return card if card and has_shards and "files" not in card.configs else None


def listed_files(folder: Path, card: Card) -> list[Path]:
    """Return the files that an export's card lists, or raise a StoreError if one is not whole."""
    patterns = card.data_files() or ["data/*.parquet"]
    matches = {one: sorted(folder.glob(one)) for one in patterns if is_inside(one)}
    paths = [path for found in matches.values() for path in found]
    problems = [f"{pattern} is missing" for pattern, found in matches.items() if not found]
    problems += [f"{path.name} is damaged" for path in paths if _is_damaged_shard(path)]
    if problems:
        raise StoreError(f"In {folder}, {'; '.join(problems)}. Export the store again.")
    return paths


def exported_code(folder: Path, card: Card) -> Iterator[ExportedCode]:
    """Yield all the code of an export. Rows that follow on in a file are joined, as a key may span two.

    Raises:
        ModelError: The tokenizer is not known, or cannot be loaded.
    """
    tokenizer = _tokenizer_of(folder, card)
    columns = ["file_path", "chunk_info", "input_ids"]
    rows = (
        row
        for path in listed_files(folder, card)
        if is_shard(path.name)
        for batch in pq.ParquetFile(path).iter_batches(columns=columns)
        for row in batch.to_pylist()
    )
    for file_path, own_rows in groupby(rows, lambda row: row["file_path"]):
        # Each run's first line, and its ids.
        runs: list[tuple[int, list[int]]] = []
        last_line = -1
        for row in own_rows:
            _, first, last = row["chunk_info"].split("_")[:3]
            if int(first) not in (last_line, last_line + 1):
                runs.append((int(first), []))
            runs[-1][1].extend(row["input_ids"])
            last_line = int(last)
        for line, ids in runs:
            text = tokenizer.decode(ids, skip_special_tokens=False)
            yield ExportedCode(file_path, line, text)


def exported_notices(folder: Path) -> Iterator[StoredNotices]:
    """Yield the notices that an export has as files, and then those of its repositories."""
    tables = sorted(folder.glob(f"{SOURCES_OF_EXPORT}*.parquet"))
    files = sorted(path for path in folder.glob(f"{LICENCES}**/*") if path.is_file())
    texts = {
        path.relative_to(folder).as_posix(): path.read_text("utf-8", errors="replace")
        for path in files
        if path not in tables
    }
    yield StoredNotices("", None, texts, {})
    for table in tables:
        for batch in pq.ParquetFile(table).iter_batches(_SOURCES_AT_ONCE):
            yield from notices_in(batch)


def _tokenizer_of(folder: Path, card: Card) -> Tokenizer:
    lead = f"{folder} holds only token ids, so its audit needs their tokenizer"
    named = tokenizer_in(card.body)
    if named is None:
        raise ModelError(f"{lead}, but its card has lost the `build` command that names it.")
    try:
        return decoder_of(*named)
    except ModelError as error:
        raise ModelError(f"{lead}. {first_line(error)}.") from error


def _is_damaged_shard(path: Path) -> bool:
    """Return whether a shard's content differs from the digest in its name."""
    return is_shard(path.name) and not path.stem.endswith(file_digest(path)[:16])
