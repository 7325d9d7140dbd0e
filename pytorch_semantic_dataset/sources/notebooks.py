"""Turn a Jupyter notebook into one module: its code cells in order, without outputs or magics.

Each cell follows a line like `# %% cell 3`, which counts all the notebook's cells from 1. A cell keeps
its lines, so any position in the module can be traced to a line of a cell.
"""

import re
import textwrap
from typing import Any, NamedTuple

from ..errors import first_line
from ..literals import STRING, STRING_OR_COMMENT
from .decode import normalise_line_ends

BROKEN, NOT_PYTHON = "broken notebook", "notebook in another language"

_MARKER = re.compile(r"^# %% cell (\d+)$", re.MULTILINE)
_CELL_MAGIC = re.compile(r"\s*%%(\w+).*")
# The body of any other cell magic, such as `%%bash` or `%%writefile`, is not run as Python.
_PYTHON_CELL_MAGICS = ("time", "timeit", "capture", "prun", "debug")
_REST_OF_LINE = r"(?:\\\n|[^\n])*"
# What IPython takes for itself at the start of a statement.
_MAGIC = re.compile(
    rf"""(?P<indent>[ \t]*) (?:
        (?P<timer> %time [ ]+ ) (?=[^-\s])
      | (?P<targets> (?:[\w.,\ ] | \[[^\]\n]*\])+ = [ ]* ) [!%] {_REST_OF_LINE}
      | [!%?] {_REST_OF_LINE}
      | [\w.*]+ \?{{1,2}} [ ]* (?:\#.*)? $
      | (?:cd|ls|pip|conda|pwd|cat|mkdir) [ ]+ (?!(?:if|in|is|and|or|not)\b)
        (?:[\w"'~] | [-./][\w.]) {_REST_OF_LINE}
    )""",
    re.VERBOSE | re.MULTILINE,
)
_TOKEN = re.compile(rf"{STRING}|#[^\n]*|\\\n|[()\[\]{{}}\n]", re.DOTALL)


class UnusableNotebookError(ValueError):
    """A notebook gives no module. `reason` is what it is counted under, and the message says more."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(detail)
        self.reason = reason


class CellPosition(NamedTuple):
    """A cell's number among all the cells of its notebook, and a line in it. Both count from 1."""

    cell: int
    cell_line: int


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


def notebook_module(data: bytes) -> str:
    """Return the module of a notebook's file, or raise an UnusableNotebookError."""
    try:
        notebook = _read(data)
        language = _language(notebook.metadata)
        cells = [
            f"# %% cell {number}\n{_without_magics(normalise_line_ends(cell.source)).rstrip()}\n"
            for number, cell in enumerate(notebook.cells, 1)
            if cell.cell_type == "code" and cell.source.strip()
        ]
    # nbformat lets all kinds escape from a file of the wrong shape.
    except Exception as error:
        detail = f"it cannot be read as a notebook ({first_line(error).partition(':')[0]})"
        raise UnusableNotebookError(BROKEN, detail) from error
    if "python" not in language.lower():
        raise UnusableNotebookError(NOT_PYTHON)
    return "\n".join(cells)


def cell_positions(module: str) -> dict[int, CellPosition]:
    """Return the place in the notebook of each line of its module, other than the markers."""
    positions, cell, marker_line = {}, 0, 0
    for number, line in enumerate(module.split("\n"), 1):
        if marker := _MARKER.match(line):
            cell, marker_line = int(marker[1]), number
        else:
            positions[number] = CellPosition(cell, number - marker_line)
    return positions


def _read(data: bytes) -> Any:
    """Return a notebook in format 4. It is not validated, since Jupyter opens invalid ones too."""
    import nbformat  # slow to import

    return nbformat.convert(nbformat.reader.reads(data.decode("utf-8-sig")), 4)


def _language(metadata: Any) -> str:
    kernel, info = metadata.get("kernelspec") or {}, metadata.get("language_info") or {}
    return str(info.get("name") or kernel.get("language") or "python")


def _without_magics(cell: str) -> str:
    """Return a cell's Python. A magic leaves an empty line, or what the code around it needs."""
    # An exported script that was pasted into a cell must not pass for further cells.
    cell = _MARKER.sub(r"#  %% cell \1", cell)
    if magic := _CELL_MAGIC.match(cell):
        if magic[1] not in _PYTHON_CELL_MAGICS:
            return ""
        cell = "\n" * magic[0].count("\n") + cell[magic.end() :]
    pieces, position, opens_block = [], 0, False
    while position < len(cell):
        stand_in = ""
        if magic := _MAGIC.match(cell, position):
            stand_in = _stand_in(magic, opens_block) + "\n" * magic[0].count("\n")
            position = magic.end()
        end = _end_of_statement(cell, position)
        pieces.append(stand_in + cell[position:end])
        position = end
        if code := STRING_OR_COMMENT.sub("", pieces[-1]).strip():
            opens_block = code.endswith(":")
    # IPython also runs a cell that is indented as a whole.
    code = "".join(pieces)
    return textwrap.dedent(code) if code.lstrip("\n").startswith((" ", "\t")) else code


def _stand_in(magic: re.Match[str], starts_block: bool) -> str:
    indent = magic["indent"]
    if magic["timer"]:
        return indent
    if magic["targets"]:
        return f"{indent}{magic['targets']}..."
    return f"{indent}pass" if starts_block else ""


def _end_of_statement(cell: str, start: int) -> int:
    """Return the offset after the next line end that is outside all brackets and strings."""
    depth = 0
    for token in _TOKEN.finditer(cell, start):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if token[0] == "\n" and depth <= 0:
            return token.end()
    return len(cell)
