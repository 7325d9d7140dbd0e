"""The cache of the tasks' results."""

from typing import NamedTuple

import msgspec

from ..cache.folder import Kind
from ..cache.tables import Table
from ..python.analyzers.registry import ANALYZERS, COMMON_PACKAGES
from ..python.project.project import Project
from ..python.reach.interfaces import SavedInterfaces
from ..python.resolve.annotate import AnnotateTask
from ..python.resolve.citations import cited_files, with_moved_lines
from ..python.resolve.task import Task
from ..symbols.symbol import FileAnalysis

ANALYSIS = Kind("analysis", "what the analyzers found")
# The tasks come from the callers, so no import leads from here to their code.
ANALYSIS_CODE = ("analysis", "python.resolve", "python.causal", "python.inference")
# All sources share an analyzer's table, so each version of a source finds what the others have left.
_TABLES = {
    name: Table(
        ANALYSIS, name, bytes, code=ANALYSIS_CODE, libraries=COMMON_PACKAGES + analyzer.packages
    )
    for name, analyzer in ANALYZERS.items()
}


class _Entry(NamedTuple):
    """A result, with the digest that the text of each file had whose lines it cites."""

    result: bytes
    cited: dict[str, str]


class CachedResults:
    """The results for one source. Any thread may use them.

    A key covers only the interfaces of other files, so their lines may have moved since a result was
    made. It is given with the lines of today.
    """

    def __init__(self, tree: Project, analyzer: str) -> None:
        self._table = _TABLES[analyzer].open()
        self._digests = {file.path: file.text_digest for file in tree.files}
        self._interfaces = SavedInterfaces(tree)

    def get(self, key: bytes) -> bytes | None:
        """Return a result, or None if there is none or it cites a line that cannot be found again."""
        if (data := self._table.get(key)) is None:
            return None
        result, cited = msgspec.msgpack.decode(data, type=_Entry)
        edited = {
            path: self._interfaces.earlier(path, digest) if path in self._digests else None
            for path, digest in cited.items()
            if digest != self._digests.get(path)
        }
        if not edited:
            return result

        def line_now(path: str, line: int) -> int | None:
            earlier = edited[path]
            return earlier.line_in(self._interfaces.of(path), line) if earlier else None

        moved = with_moved_lines(FileAnalysis.from_bytes(result), edited, line_now)
        return moved.to_bytes() if moved else None

    def put(self, key: bytes, task: Task, result: bytes) -> None:
        is_citing = isinstance(task, AnnotateTask)
        paths = cited_files(FileAnalysis.from_bytes(result)) if is_citing else set()
        cited = {path: self._digests[path] for path in sorted(paths) if path in self._digests}
        self._table.put({key: msgspec.msgpack.encode(_Entry(result, cited))})
