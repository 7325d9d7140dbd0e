"""Read JSON Lines, or the items of a JSON array, one record at a time.

The text is cut into records here, and each is parsed by `json`. A streaming parser such as yajl
would refuse or change what Python's own writer gives: NaN, huge integers and lone surrogates.
"""

import codecs
import io
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

from ...errors import SourceError

MAX_RECORD_BYTES = 256 * 2**20
_CHUNK_CHARACTERS = 2**20

# An array, or an indented object. The first line of JSON Lines holds more than a bracket.
_DOCUMENT_START = re.compile(rb"\s*(?:(?P<array>\[)|\{[ \t]*\n)")
_RECORDS_IN_DOCUMENT = re.compile(rb"\s*(?:\[\s*\{|[\[{][ \t]*\n)")
_REST_OF_STRING = re.compile(rb'(?:[^"\\]++|\\.)*+', re.DOTALL)
_MARK = re.compile(rb'["\[\]{},]')
_MARK_WITHIN_ITEM = re.compile(rb'["\[\]{}]')


class Broken(NamedTuple):
    """Stands for a record that is no JSON object. `fault` is like "line 3 is not UTF-8"."""

    fault: str


class _TooLargeError(Exception):
    """A record has passed the limit. The argument is its number."""


def parse_json(text: str) -> Any:
    """Parse JSON that may have raw control characters in its strings, and integers of any length."""
    return _DECODER.decode(text)


def _integer(digits: str) -> int | float:
    # The tests of programming problems hold integers that are longer than Python will convert.
    return int(digits) if len(digits) < sys.int_info.str_digits_check_threshold else float(digits)


_DECODER = json.JSONDecoder(parse_int=_integer, strict=False)


def numbered_records(
    file: io.BufferedReader, title: str, *, lines_only: bool
) -> Iterator[tuple[int, dict[str, Any] | Broken]]:
    """Yield the number and the fields of each line or item. The file is UTF-8, UTF-16 or UTF-32.

    Raises:
        SourceError: A record is past the limit, or there is a document in place of lines.
        ValueError: A document is cut off.
    """
    chunks = _utf8_chunks(file)
    first = next(chunks, b"")
    if lines_only and _RECORDS_IN_DOCUMENT.match(first):
        raise SourceError(
            f"{title} holds a JSON document, and not one object on each line. Rename it to .json."
        )
    start = None if lines_only else _DOCUMENT_START.match(first)
    document = _DocumentSplitter(is_array=bool(start["array"])) if start else None
    unit, split = ("record", document.split) if document else ("line", _split_lines)
    number = 0
    try:
        for line, text in enumerate(_joined(chain([first], chunks), split), 1):
            if text := text.removeprefix(codecs.BOM_UTF8).strip():
                number = number + 1 if document else line
                yield number, _fields(text, f"{unit} {number}")
    except _TooLargeError as error:
        raise SourceError(
            f"{title}, {unit} {number + 1 if document else error.args[0]} is larger than the limit "
            f"of {MAX_RECORD_BYTES // 2**20} MiB. Remove it, or split it into several records."
        ) from None
    if document and document.is_open:
        raise ValueError("it ends before its brackets are closed")


def _utf8_chunks(file: io.BufferedReader) -> Iterator[bytes]:
    """Yield a file's text as UTF-8 with plain line feeds. No chunk ends inside an escape."""
    # Bad bytes are passed on, so that the record that holds them can be named.
    with io.TextIOWrapper(file, json.detect_encoding(file.peek(4)), "surrogateescape") as text:
        while chunk := text.read(_CHUNK_CHARACTERS):
            if (len(chunk) - len(chunk.rstrip("\\"))) % 2:
                chunk += text.read(1)
            yield chunk.encode(errors="surrogateescape")


def _split_lines(chunk: bytes) -> list[bytes]:
    return chunk.split(b"\n")


class _DocumentSplitter:
    """Cuts an array into its items, or a series of indented objects into those, chunk by chunk."""

    def __init__(self, *, is_array: bool) -> None:
        self._outer_depth = int(is_array)
        self._depth = 0
        self._in_string = False

    @property
    def is_open(self) -> bool:
        return self._depth != 0

    def split(self, chunk: bytes) -> list[bytes]:
        """Return the pieces between the cuts, as `bytes.split` does. Some of them may be blank."""
        pieces, start = [], 0
        for mark, end in self._marks(chunk):
            depth_before = self._depth
            self._depth += (mark in b"[{") - (mark in b"]}")
            is_between_items = mark == b"," or min(depth_before, self._depth) < self._outer_depth
            if is_between_items or self._depth == self._outer_depth < depth_before:
                pieces.append(chunk[start : end - is_between_items])
                start = end
        return [*pieces, chunk[start:]]

    def _marks(self, chunk: bytes) -> Iterator[tuple[bytes, int]]:
        """Yield each bracket outside strings and each comma between items, with where it ends."""
        position = 0
        while True:
            if self._in_string and (rest := _REST_OF_STRING.match(chunk, position)):
                position = rest.end()
            marks = _MARK_WITHIN_ITEM if self._depth > self._outer_depth else _MARK
            if not (mark := marks.search(chunk, position)):
                return
            position = mark.end()
            if mark[0] == b'"':
                self._in_string = not self._in_string
            else:
                yield mark[0], position


def _joined(chunks: Iterable[bytes], split: Callable[[bytes], list[bytes]]) -> Iterator[bytes]:
    """Yield the texts between the cuts that `split` makes. One past the limit is never held whole."""
    text, number = bytearray(), 1
    for chunk in chunks:
        for index, piece in enumerate(split(chunk)):
            if index:
                whole, text, number = bytes(text), bytearray(), number + 1
                yield whole
            if len(text) + len(piece) > MAX_RECORD_BYTES:
                raise _TooLargeError(number)
            text += piece
    yield bytes(text)


def _fields(text: bytes, place: str) -> dict[str, Any] | Broken:
    try:
        value = parse_json(text.decode())
    except UnicodeError:
        return Broken(f"{place} is not UTF-8")
    except json.JSONDecodeError as error:
        return Broken(f"{place} is not JSON ({error.msg})")
    except RecursionError:
        return Broken(f"{place} is nested too deeply")
    return value if isinstance(value, dict) else Broken(f"{place} is not a JSON object")
