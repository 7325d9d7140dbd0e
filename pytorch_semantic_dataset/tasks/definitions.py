"""The `definitions` task: from the code around a use of a name, predict where it is defined."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

import pyarrow as pa
import pyarrow.compute as pc

from ..python.context import ContextWriter
from ..python.context.source import StoredFile, StoredSource
from ..python.syntax.parsed_file import ParsedFile
from .config import TaskConfig
from .places import HOLDS_MARKER, LONGEST_PROMPT, TOO_LONG, Place, PlaceFinder
from .prompts import Gap

USE_START, USE_END = "<USE>", "</USE>"

_KINDS = ("class", "function", "method", "property")
_LINES_ABOVE, _LINES_BELOW = 24, 6
# Some names, such as `__init__`, have thousands of definitions, and each row would list them all.
_MOST_CANDIDATES = 200


class Definitions(PlaceFinder):
    """A place is a use of a class or function that one of the source's stored files defines."""

    columns: ClassVar[Mapping[str, pa.DataType]] = {
        "name": pa.string(),
        "candidates": pa.list_(pa.string()),
        "is_cross_file": pa.bool_(),
    }
    reads: ClassVar[Mapping[str, Sequence[str]]] = {
        "definitions": ("name", "line"),
        "symbols": ("line", "column", "name", "kind", "defined_in", "defined_line"),
    }
    is_limited: ClassVar[bool] = True

    def __init__(self, source: StoredSource, contexts: ContextWriter, config: TaskConfig) -> None:
        super().__init__(source, contexts, config)
        # In the order of paths and lines, which says nothing about any use.
        self._candidates: dict[str, list[str]] = defaultdict(list)
        for path in sorted(source.files):
            for definition in source.files[path].tables["definitions"].to_pylist():
                self._candidates[definition["name"]].append(f"{path}:{definition['line']}")

    def places(self, file: StoredFile) -> Iterator[Place | str]:
        excerpts = _Excerpts(self._source.parsed(file.path))
        uses = file.tables["symbols"].filter(pc.field("kind").isin(_KINDS))
        for use in uses.select(self.reads["symbols"]).to_pylist():
            line, candidates = use["line"], self._candidates.get(use["name"], [])
            if use["defined_in"] not in self._source.files:
                yield "defined outside the store"
            elif excerpts.is_import(line):
                yield "in an import"
            elif len(candidates) > _MOST_CANDIDATES:
                yield "too many definitions of the name"
            elif _target(use) not in candidates:
                yield "defined under another name"
            elif len(around := "\n".join(excerpts.around(line).values())) > LONGEST_PROMPT:
                yield TOO_LONG
            elif USE_START in around or USE_END in around:
                yield HOLDS_MARKER
            else:
                yield Place(line, use["column"], partial(self._row, file, excerpts, use))

    @staticmethod
    def gap(row: Mapping[str, Any]) -> Gap:
        marked = f"{USE_START}{row['name']}{USE_END}"
        before, _, after = row["prompt"].partition(marked)
        choices = "".join(f"# {' '.join(place.splitlines())}\n" for place in row["candidates"])
        question = f"\n# Of these places:\n{choices}# {row['name']} is defined at:\n"
        return Gap(before, after, marked, question, is_in_place=False)

    def _row(self, file: StoredFile, excerpts: "_Excerpts", use: dict[str, Any]) -> dict[str, Any]:
        name, start = use["name"], use["column"]
        lines = excerpts.around(use["line"])
        text = lines[use["line"]]
        lines[use["line"]] = f"{text[:start]}{USE_START}{name}{USE_END}{text[start + len(name) :]}"
        return {
            "prompt": "\n".join(lines.values()).strip("\n"),
            "target": _target(use),
            "name": name,
            "candidates": self._candidates[name],
            "is_cross_file": use["defined_in"] != file.path,
        }


def _target(use: dict[str, Any]) -> str:
    return f"{use['defined_in']}:{use['defined_line']}"


class _Excerpts:
    """The lines of a file without those of its imports, which would spell out the answer's path."""

    def __init__(self, parsed: ParsedFile) -> None:
        in_imports = {
            row + 1
            for statement in parsed.import_statements()
            for row in range(statement.start_point.row, statement.end_point.row + 1)
        }
        self._lines = [item for item in enumerate(parsed.lines, 1) if item[0] not in in_imports]
        self._index_of = {number: index for index, (number, _) in enumerate(self._lines)}

    def is_import(self, line: int) -> bool:
        return line not in self._index_of

    def around(self, line: int) -> dict[int, str]:
        """Return the lines near one, by their numbers."""
        index = self._index_of[line]
        return dict(self._lines[max(index - _LINES_ABOVE, 0) : index + _LINES_BELOW + 1])
