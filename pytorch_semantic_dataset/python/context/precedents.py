"""Find the places where code like that before a cursor was gone on with before."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import accumulate, chain, islice
from typing import NamedTuple

from rapidfuzz.distance import Indel

from .analysed import CallSite
from .source import StoredFile, StoredSource

_WORD = re.compile(r"\w+")
# The last whole word with what follows it on its line, and the part of a name that has been typed.
_ANCHOR = re.compile(r"(?<!\w)(\w++)([^\w\n]++\w*+(?=\Z)|[^\w\n]*+(?=\n\s*+\w*+\Z))")
_SHOWN_LINE = re.compile(r"\s*+[^\n]*")
# So many characters before a cursor are compared.
_COMPARED = 160
# A model sees the lines just above the cursor anyway.
_NEAREST_CHARACTERS = 1000
_MOST_FILES, _MOST_IN_A_FILE, _MOST_FOUND = 48, 8, 96
_LONGEST_LINE = 200
_LEAST_SIMILARITY = 0.5


class Precedent(NamedTuple):
    """A line of code, and the name with which it goes on from the place that is like the cursor."""

    path: str
    line: str
    name: str


class _Place(NamedTuple):
    file: StoredFile
    offset: int


class Precedents:
    """Searches the files that share a row's top folder, and the calls of its receiver's members."""

    def __init__(self, source: StoredSource) -> None:
        self._source = source

    def at(
        self,
        file: StoredFile,
        cursor: int,
        members: Collection[str],
        calls: Iterable[CallSite],
        guarded_files: Container[str],
    ) -> list[Precedent]:
        """Return the lines that go on from code like that before a character, the most similar first.

        Args:
            file: The row's file. Nothing of it is read from the cursor on.
            cursor: The character's offset.
            members: If the cursor follows a dot, the names that may stand there, as far as known.
            calls: Where those members are called.
            guarded_files: The files that must not be quoted.
        """
        before = file.text[max(0, cursor - _COMPARED) : cursor]
        own_end = max(0, cursor - _NEAREST_CHARACTERS)
        typed = len(before) - len(before.rstrip(_NAME_CHARACTERS))
        found = chain(
            islice(self._with_anchor(file, before, own_end, guarded_files), _MOST_FOUND),
            islice(self._of_calls(file, calls, typed, own_end, guarded_files), _MOST_FOUND // 2),
        )
        compared, own_line = _squeezed(before), _squeezed(before.rpartition("\n")[2])
        best: dict[str, tuple[float, Precedent]] = {}
        counts: Counter[str] = Counter()
        for other, offset in found:
            text = other.text
            shown = _SHOWN_LINE.match(text, offset, offset + 2 * _LONGEST_LINE)
            rest, word = shown[0].strip() if shown else "", _WORD.match(text, offset - typed)
            name = word[0] if word else ""
            if not (shown and rest) or (members and name not in members):
                continue
            above = text[max(0, offset - _COMPARED) : offset]
            start = above.rpartition("\n")[2]
            line = _squeezed(start + shown[0])
            similarity = (
                Indel.normalized_similarity(compared, _squeezed(above))
                + Indel.normalized_similarity(own_line, _squeezed(start))
            ) / 2
            counts[rest] += 1
            if len(line) <= _LONGEST_LINE and similarity > best.get(rest, (_LEAST_SIMILARITY,))[0]:
                best[rest] = similarity, Precedent(other.path, line, name)
        ranked = sorted(best, key=lambda rest: -best[rest][0] - 0.02 * min(counts[rest], 5))
        return [best[rest][1] for rest in ranked]

    def add(self, file: StoredFile) -> None:
        """Search a file's new text too. That a file has lost a word costs only a search in vain."""
        for word in set(_WORD.findall(file.text)):
            paths = self._paths_with[_top_folder(file.path), word]
            index = bisect_left(paths, file.path)
            if file.path not in paths[index : index + 1]:
                paths.insert(index, file.path)

    def _with_anchor(
        self, file: StoredFile, before: str, own_end: int, guarded_files: Container[str]
    ) -> Iterator[_Place]:
        """Yield the places that follow the same word and punctuation, in the nearest files first."""
        if (anchor := _ANCHOR.search(before)) is None:
            return
        paths = self._paths_with.get((_top_folder(file.path), anchor[1]), [])
        middle = bisect_left(paths, file.path)
        near = range(max(0, middle - _MOST_FILES), min(len(paths), middle + _MOST_FILES))
        others = [paths[index] for index in near if paths[index] != file.path]
        after = bisect_left(others, file.path)
        in_order = sorted(range(len(others)), key=lambda index: abs(index - after + 0.5))
        yield from islice(_occurrences(file, anchor[0], own_end), 3 * _MOST_IN_A_FILE)
        for index in in_order[:_MOST_FILES]:
            if others[index] not in guarded_files:
                other = self._source.files[others[index]]
                yield from islice(_occurrences(other, anchor[0], len(other.text)), _MOST_IN_A_FILE)

    def _of_calls(
        self,
        file: StoredFile,
        calls: Iterable[CallSite],
        typed: int,
        own_end: int,
        guarded_files: Container[str],
    ) -> Iterator[_Place]:
        for path, (line, column) in calls:
            if path not in guarded_files:
                other = self._source.files[path]
                offset = _line_starts(other.text)[line - 1] + column
                if path != file.path or offset < own_end:
                    yield _Place(other, offset + typed)

    @cached_property
    def _paths_with(self) -> dict[tuple[str, str], list[str]]:
        """The paths that have a word, in order, by their top folder and that word."""
        paths = defaultdict(list)
        for path in sorted(self._source.files):
            top = _top_folder(path)
            for word in set(_WORD.findall(self._source.files[path].text)):
                paths[top, word].append(path)
        return paths


_NAME_CHARACTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"


def _occurrences(file: StoredFile, anchor: str, end: int) -> Iterator[_Place]:
    """Yield the end of each occurrence that begins a word and lies before `end`, the last first."""
    text = file.text
    while (start := text.rfind(anchor, 0, end)) >= 0:
        if not start or text[start - 1] not in _NAME_CHARACTERS:
            yield _Place(file, start + len(anchor))
        end = start


def _top_folder(path: str) -> str:
    return path.partition("/")[0] if "/" in path else ""


def _squeezed(code: str) -> str:
    return " ".join(code.split())


@lru_cache(maxsize=2**12)
def _line_starts(text: str) -> list[int]:
    return [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
