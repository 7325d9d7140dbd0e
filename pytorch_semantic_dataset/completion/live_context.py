"""The `infill` task's context, for a project on the disk and a text that is being written."""

from collections import defaultdict
from collections.abc import Callable, Iterable

import pyarrow as pa

from ..processes.gc_threshold import collecting_seldom
from ..python.context import IMPORT_COLUMNS, ContextFile, ContextWriter
from ..python.context.edits import edit_of
from ..python.context.source import StoredFile, StoredSource
from ..python.offers.unfinished import finished
from ..python.syntax.parsed_file import ParsedFile
from ..rows.tokens import Tokenizer
from ..symbols.symbol import Record
from .live import LiveAnalysis


class LiveContext:
    """Writes contexts of at most `budget` tokens. Where imports lead is asked of the live analysis."""

    def __init__(
        self, live: LiveAnalysis, paths: Iterable[str], budget: int, tokenizer: Tokenizer
    ) -> None:
        self._live = live
        # For each file, the import statements that have been asked about, and the answers.
        self._asked: dict[str, set[str]] = defaultdict(set)
        self._leads: dict[str, list[Record]] = defaultdict(list)
        self._saved = {path: live.layout.read(path) for path in paths}
        self._source = StoredSource("", [self._file(*one) for one in self._saved.items()])
        self._writer = ContextWriter(self._source, budget, lambda text: len(tokenizer.encode(text)))
        self._edited: str | None = None

    @collecting_seldom()
    def at(self, path: str, before: str, after: str) -> list[ContextFile]:
        """Return the context of a cursor between two texts. In a string or comment it is empty."""
        if self._edited and self._edited != path:
            self._show(self._edited, self._saved.get(self._edited, ""))
        self._edited = path
        cursor = before.count("\n") + 1, len(before.rpartition("\n")[2])
        edit = path in self._source.files and edit_of(self._source.parsed(path), before, after)
        if edit:
            file = self._file(path, before + after, edit.parsed)
            return self._writer.at_edit(file, edit, cursor) if edit.name else []
        parsed, name = finished(before, after)
        self._writer.replace(file := self._file(path, parsed.text), parsed)
        return self._writer.at_hole(file, parsed, cursor, cursor) if name else []

    def reload(self, paths: Iterable[str]) -> None:
        """Take the files from the live analysis again. What is counted over all of them is kept."""
        self._saved = {path: self._live.layout.read(path) for path in paths}
        for path in self._saved.keys() | self._source.files.keys():
            self._show(path, self._saved.get(path, ""))
        self._asked.clear()
        self._leads.clear()
        self._writer.forget()

    def _show(self, path: str, text: str) -> None:
        if path not in self._source.files or self._source.files[path].text != text:
            self._writer.replace(self._file(path, text))

    def _file(self, path: str, text: str, parsed: ParsedFile | None = None) -> StoredFile:
        def imports() -> pa.Table:
            return self._imports(path, parsed or self._source.parsed(path))

        # As a test file, it may see all the others.
        return StoredFile(path, text, "test", False, _ReadOnUse(imports))

    def _imports(self, path: str, parsed: ParsedFile) -> pa.Table:
        """Return the rows of the `imports` table for some code, and for what the file has had before."""
        statements = set(map(parsed.source, parsed.import_statements()))
        if new := statements - self._asked[path]:
            analysis = self._live.analysis(path, "\n".join(sorted(new)))
            self._asked[path] |= new
            self._leads[path] += analysis.table_rows.get("imports", []) if analysis else []
        return pa.table({name: [row[name] for row in self._leads[path]] for name in IMPORT_COLUMNS})


class _ReadOnUse(dict[str, pa.Table]):
    """A file's tables, of which only `imports` is ever asked for, and for few files."""

    def __init__(self, read: Callable[[], pa.Table]) -> None:
        self._read = read

    def __missing__(self, name: str) -> pa.Table:
        if name != "imports":
            raise KeyError(name)
        return self._read()
