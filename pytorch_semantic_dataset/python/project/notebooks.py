"""Turn a Jupyter notebook into one module: its code cells in order, without outputs or magics.

Each cell follows a line like `# %% cell 3`, which counts all the notebook's cells from 1. A cell keeps
its lines, so any position in the module can be traced to a line of a cell.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from ...files.json_parts import InvalidJsonError, Shape, read_parts
from .cells import UNKNOWN_VALUE, CellReader, ForeignCellError, InvalidCellError
from .decode import decode_source

BROKEN, NOT_PYTHON = "broken notebook", "notebook in another language"
INVALID_CELL, FOREIGN_CELL = "cell with a syntax error", "cell in another language"

_MARKER = re.compile(r"^# %% cell (\d+)$", re.MULTILINE)

# A letter that no real name has, so that no analyzer knows the value of a name made of it.
UNBOUND = "ǂ"

_UNKNOWN = re.compile(
    # What a magic gives.
    rf"(=[ \t]*)({re.escape(UNKNOWN_VALUE)})(?=;|$)"
    # A cell that fails or is interrupted does not keep the next one from running.
    r"|^(assert[ (]+)(False|0)\b"
    r"|^(while[ (]+)(True|1)\b(?!(?:.|\n(?![^\s#]))*?\bbreak\b)",
    re.MULTILINE,
)
_RAISE = re.compile(r"^raise\b", re.MULTILINE)
_EXIT = re.compile(r"^(?:sys\.exit|exit|quit)\([^#\n]*\)(?=[ \t]*(?:#|$))", re.MULTILINE)

_DATABRICKS = "application/vnd.databricks.v1+notebook"
# Where a cell names its language: the metadata of VS Code, Synapse and .NET, and format 3.
_CELL_LANGUAGES = (
    ("metadata", "vscode", "languageId"), ("metadata", "microsoft", "language"),
    ("metadata", "dotnet_interactive", "language"), ("metadata", "language"), ("language",),
)  # fmt: skip
# Where a notebook's metadata names the language that it is run in, the most trusted first.
_KERNEL_LANGUAGES = (
    (_DATABRICKS, "language"),
    ("microsoft", "language"),
    ("kernelspec", "language"),
)
# What the kernel that ran last said of itself.
_LANGUAGE_INFO = ("name", "mimetype", "file_extension")
_PYTHON = re.compile(r"python|pyspark|pypy|^\.?py\d?$")
# A kernel may have any name. These are the usual ones of other languages.
_FOREIGN_KERNEL = re.compile(
    r"(?:ir|r|xr|julia|scala|spark(?:r?kernel)?|apache_toree|almond|bash|sql|octave|matlab|java"
    r"|javascript|typescript|deno|kotlin|rust|ruby|haskell|gophernotes|swift|xcpp|sagemath|\.net)"
    r"(?:[-_.\d]|$)"
)


def _is_code(cell: dict[str, Any]) -> bool:
    return bool(cell.get("cell_type", "code") == "code")


_LANGUAGE: Shape = {"language": True, "languageId": True}
# Formats 2 and 3 keep their cells in worksheets, and call the source `input`.
_CELLS: Shape = [
    {
        "cell_type": True,
        "source": _is_code,
        "input": True,
        "language": True,
        "metadata": {
            "vscode": _LANGUAGE,
            "microsoft": _LANGUAGE,
            "dotnet_interactive": _LANGUAGE,
            "language": True,
        },
    }
]
_WITHOUT_OUTPUTS: Shape = {
    "cells": _CELLS,
    "worksheets": [{"cells": _CELLS}],
    "metadata": {
        _DATABRICKS: _LANGUAGE,
        "microsoft": _LANGUAGE,
        "kernelspec": {"language": True, "name": True},
        "language_info": dict.fromkeys(_LANGUAGE_INFO, True),
        "language": True,
    },
}


class UnusableNotebookError(ValueError):
    """A notebook gives no module. `reason` is what it is counted under, and the message says more."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(detail)
        self.reason = reason


class NotebookModule(NamedTuple):
    """The module of a notebook, and why some of its cells are empty there, by their numbers."""

    text: str
    skipped_cells: dict[int, str]


class CellPosition(NamedTuple):
    """A cell's number among all the cells of its notebook, and a line in it. Both count from 1."""

    cell: int
    cell_line: int


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


def without_outputs(file: IO[bytes], limit: int) -> bytes:
    """Return a notebook's file with only its code and its languages. The rest is never held.

    Raises:
        UnusableNotebookError: The file is not JSON.
        PartsTooLargeError: Its code takes over `limit` characters of it.
    """
    try:
        notebook = read_parts(file, _WITHOUT_OUTPUTS, limit)
    except InvalidJsonError as error:
        raise _broken(str(error)) from error
    text = json.dumps(notebook, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace")


def notebook_module(data: bytes) -> NotebookModule:
    """Return the module of a notebook's JSON. It is not validated, as Jupyter opens invalid ones too.

    Raises:
        UnusableNotebookError: It is no notebook, or is in another language.
        UndecodableError: Its code is not text.
    """
    notebook = json.loads(data)
    cells, metadata = list(_code_cells(notebook)), notebook.get("metadata")
    if not _is_python_notebook(metadata):
        raise UnusableNotebookError(NOT_PYTHON)
    reader = CellReader(is_databricks=bool(_text_at(metadata, _DATABRICKS, "language")))
    pieces, skipped = [], {}
    for number, cell, source in cells:
        code = ""
        try:
            if not _is_python_cell(cell):
                raise ForeignCellError
            code = reader.python(source)
        except ForeignCellError:
            skipped[number] = FOREIGN_CELL
        except InvalidCellError:
            skipped[number] = INVALID_CELL
        # An exported script that was pasted into a cell must not pass for further cells.
        code = _MARKER.sub(r"#  %% cell \1", code)
        pieces.append(f"# %% cell {number}\n{code}\n")
    return NotebookModule("\n".join(pieces), skipped)


def cell_positions(module: str) -> dict[int, CellPosition]:
    """Return the place in the notebook of each line of its module, other than the markers."""
    positions, cell, marker_line = {}, 0, 0
    for number, line in enumerate(module.split("\n"), 1):
        if marker := _MARKER.match(line):
            cell, marker_line = int(marker[1]), number
        else:
            positions[number] = CellPosition(cell, number - marker_line)
    return positions


def _code_cells(notebook: Any) -> Iterator[tuple[int, Any, str]]:
    """Yield each cell that has code, with its number and that code."""
    try:
        sheets = [notebook] if "cells" in notebook else notebook["worksheets"]
        for number, cell in enumerate((cell for sheet in sheets for cell in sheet["cells"]), 1):
            if cell["cell_type"] == "code":
                source = "".join(cell["input" if "input" in cell else "source"] or "")
                # JSON can hold null bytes and lone surrogates, which are no text here either.
                if (text := decode_source(source.encode(errors="surrogatepass"), "utf-8")).strip():
                    yield number, cell, text
    except (KeyError, TypeError) as error:
        raise _broken("its cells are missing or malformed") from error


def _is_python_notebook(metadata: Any) -> bool:
    # The chosen kernel outranks `language_info`, which is only renewed when a kernel runs.
    for keys in _KERNEL_LANGUAGES:
        if language := _text_at(metadata, *keys):
            return bool(_PYTHON.search(language))
    kernel = _text_at(metadata, "kernelspec", "name")
    if _FOREIGN_KERNEL.match(kernel) and not _PYTHON.search(kernel):
        return False
    names = [_text_at(metadata, "language_info", key) for key in _LANGUAGE_INFO]
    names.append(_text_at(metadata, "language"))
    return not any(names) or any(map(_PYTHON.search, names))


def _is_python_cell(cell: Any) -> bool:
    language = next(filter(None, (_text_at(cell, *keys) for keys in _CELL_LANGUAGES)), "")
    # VS Code writes "plaintext" when it has no extension for the kernel's language.
    return language in ("", "plaintext") or bool(_PYTHON.search(language))


def _text_at(value: Any, *keys: str) -> str:
    """Return the string below some keys in lower case, or an empty one if there is none."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value.lower() if isinstance(value, str) else ""


def _broken(cause: str) -> UnusableNotebookError:
    return UnusableNotebookError(BROKEN, f"it cannot be read as a notebook, since {cause}")


# An analyzer is shown the module as its cells are run, with every name in its place.


def as_run(file: Path, text: str) -> str:
    """Return the text in which a magic's value is unknown, and no cell ends the module.

    The text of any other file than a notebook is returned as it is.
    """
    if not is_notebook(file.name):
        return text
    text = _UNKNOWN.sub(_unbound, text)
    # Each becomes a tuple, after which a type checker goes on.
    return _EXIT.sub(r"\g<0>,", _RAISE.sub(f"{UNBOUND * 4},", text))


def _unbound(found: re.Match[str]) -> str:
    before, value = filter(None, found.groups())
    return before + UNBOUND * len(value)
