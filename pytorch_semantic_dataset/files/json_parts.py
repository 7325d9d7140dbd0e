"""Read some parts of a JSON file, and pass over the rest without holding it.

Streaming parsers hold each string whole, however long, and refuse the `NaN` that Python writes.
"""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from typing import IO, Any

# What is wanted of a value. True is all of it, a dict is these members of an object, and a list is
# its one shape for each item of an array. A member's shape may be a function of the earlier members.
Shape = bool | dict[str, "Shape | Callable[[dict[str, Any]], bool]"] | list["Shape"]

_CHUNK_BYTES = 2**20
_SPACE = re.compile(r"\s*+")
_SCALAR = re.compile(r"[\w.+-]*+")
_IN_STRING = re.compile(r'(?:[^"\\]++|\\.)*+', re.DOTALL)
_BEFORE_BRACKET = re.compile(rf'(?:[^"\[\]{{}}]++|"{_IN_STRING.pattern}")*+', re.DOTALL)


class InvalidJsonError(Exception):
    """A file is not JSON. The message says why."""


class PartsTooLargeError(Exception):
    """The wanted parts of a file are past the limit."""


def read_parts(file: IO[bytes], shape: Shape, limit: int) -> Any:
    """Return the wanted parts of a JSON file. A byte that is not text becomes a lone surrogate.

    A value that is not of the kind that its shape expects is returned whole.

    Raises:
        InvalidJsonError: The file is not JSON. Of the other parts, only the nesting is checked.
        PartsTooLargeError: The parts have over `limit` characters. The rest has not been read.
    """
    reader = _Reader(file, limit)
    parts = reader.read(shape)
    if reader.next_character():
        raise InvalidJsonError("there is more text after its end")
    return parts


class _Reader:
    def __init__(self, file: IO[bytes], limit: int) -> None:
        self._file, self._room = file, limit
        start = file.read(_CHUNK_BYTES)
        self._decoder = codecs.getincrementaldecoder(json.detect_encoding(start))("surrogateescape")
        self._text, self._position = self._decoded(start), 0

    def read(self, shape: Shape) -> Any:
        first = self.next_character()
        if isinstance(shape, list) and first == "[":
            return [self.read(shape[0]) for _ in self._items("]")]
        if isinstance(shape, dict) and first == "{":
            members: dict[str, Any] = {}
            for _ in self._items("}"):
                key = str(self._whole_value())
                self._expect(":")
                wanted = shape.get(key, False)
                if wanted := wanted(members) if callable(wanted) else wanted:
                    members[key] = self.read(wanted)
                else:
                    for _ in self._pieces_of_value():
                        pass
            return members
        return self._whole_value()

    def next_character(self) -> str:
        """Move past white space, and return the character after it, or nothing at the end."""
        for _ in self._pieces(_SPACE):
            pass
        return self._text[self._position : self._position + 1]

    def _items(self, closer: str) -> Iterator[None]:
        """Stop before each item of the array or object that begins here."""
        self._take()
        if self.next_character() == closer:
            self._take()
            return
        while True:
            # Even an item of which nothing is wanted takes memory.
            self._use_room(len("{},"))
            yield
            if self._expect(f",{closer}") == closer:
                return

    def _whole_value(self) -> Any:
        pieces = []
        for piece in self._pieces_of_value():
            self._use_room(len(piece))
            pieces.append(piece)
        try:
            return json.loads("".join(pieces), strict=False)
        except (ValueError, RecursionError) as error:
            raise InvalidJsonError("it is not JSON") from error

    def _pieces_of_value(self) -> Iterator[str]:
        if self.next_character() not in '"[{':
            yield from self._pieces(_SCALAR)
            return
        depth = 0
        while True:
            yield (mark := self._take())
            if mark == '"':
                yield from self._pieces(_IN_STRING)
                yield self._take()
            else:
                depth += 1 if mark in "[{" else -1
            if not depth:
                return
            yield from self._pieces(_BEFORE_BRACKET)

    def _pieces(self, pattern: re.Pattern[str]) -> Iterator[str]:
        """Move past a run of text that may go on in later chunks, and yield it."""
        while run := pattern.match(self._text, self._position):
            self._position = run.end()
            yield run[0]
            # A backslash at the end of a chunk is only understood with the next one.
            if len(self._text) - self._position > 1 or not (chunk := self._file.read(_CHUNK_BYTES)):
                return
            self._text, self._position = self._text[self._position :] + self._decoded(chunk), 0

    def _decoded(self, chunk: bytes) -> str:
        try:
            return self._decoder.decode(chunk)
        except UnicodeError as error:
            raise InvalidJsonError("it is not text") from error

    def _expect(self, marks: str) -> str:
        self.next_character()
        if (mark := self._take()) not in marks:
            raise InvalidJsonError("it is not JSON")
        return mark

    def _take(self) -> str:
        if self._position == len(self._text):
            raise InvalidJsonError("it ends too early")
        self._position += 1
        return self._text[self._position - 1]

    def _use_room(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise PartsTooLargeError
