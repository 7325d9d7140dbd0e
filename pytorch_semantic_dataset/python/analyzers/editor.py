"""What the resolvers for language servers share: one open document, and reading the replies."""

import re
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

import orjson

from ...errors import Failure
from ...processes.language_server import LanguageServer
from ..project.layout import Layout, read_copy
from ..project.python_files import dotted_name
from ..syntax.signatures import names_in_any
from ..syntax.tree import Position
from .resolver import DefinitionLocation

# The name of a folder whose entries are links to modules of the source.
LINKS = "__links__"
# How the name of a module ends that is opened `as_script`.
SCRIPT_MARK = "__script__"

_MOST_LEFT_OPEN = 32


class Editor:
    """Plays the part of an editor that has one document open in a language server."""

    def __init__(self, server: LanguageServer, *, seconds_to_close: float = 0) -> None:
        """`seconds_to_close` is how long the server is left alone after documents are closed."""
        self._server, self._seconds_to_close = server, seconds_to_close
        self._is_saved = False
        self._left_open: list[str] = []
        self._uri: str | None = None
        self._version = 0

    def open(self, file: Path, text: str, *, is_saved: bool = False) -> None:
        """Make this the document that questions are about.

        If the text `is_saved` in the file, no other document can tell whether this one is open. So it
        is closed only later, with many others.
        """
        self._version += 1
        uri = file.as_uri()
        document = {"uri": uri, "version": self._version}
        was_saved, self._is_saved = self._is_saved, is_saved
        if uri == self._uri:
            change = {"textDocument": document, "contentChanges": [{"text": text}]}
            self._server.notify("textDocument/didChange", change)
            return
        if self._uri:
            self._left_open.append(self._uri)
        must_close = not was_saved or uri in self._left_open
        if self._left_open and (must_close or len(self._left_open) > _MOST_LEFT_OPEN):
            for other in self._left_open:
                self._server.notify("textDocument/didClose", {"textDocument": {"uri": other}})
            self._left_open.clear()
            time.sleep(self._seconds_to_close)
        self._uri = uri
        opened = document | {"languageId": "python", "text": text}
        self._server.notify("textDocument/didOpen", {"textDocument": opened})

    def ask_at(self, request: str, positions: Iterable[Position]) -> list[Any]:
        """Return the reply to a request at each position: JSON, None or `Failure.FAILED`."""
        questions = [
            {"textDocument": {"uri": self._uri}, "position": protocol_position(position)}
            for position in positions
        ]
        return self._server.ask(f"textDocument/{request}", questions)

    def members_at(self, positions: Iterable[Position]) -> list[list[str] | Failure]:
        """Return the names that could stand at each position."""
        return list(map(_member_names, self.ask_at("completion", positions)))

    def parameters_at(self, positions: Iterable[Position]) -> list[list[str] | Failure]:
        """Return the parameters that the call around each position may have, with their stars."""
        return list(map(_parameter_names, self.ask_at("signatureHelp", positions)))

    def ask(self, method: str, **parameters: Any) -> Any:
        """Return the reply to one request about the whole document."""
        (reply,) = self._server.ask(method, [{"textDocument": {"uri": self._uri}, **parameters}])
        return reply


def protocol_position(position: Position) -> dict[str, int]:
    return {"line": position[0] - 1, "character": position[1]}


def file_of(uri: str) -> Path:
    file = Path(url2pathname(urlparse(uri).path))
    return file.resolve() if LINKS in file.parts else file


def module_of(file: Path, layout: Layout) -> str:
    """Return the dotted name of a file that the layout holds, or of a server's own stub."""
    if layout.holds(file):
        return layout.module_name(file)
    return dotted_name(Path(file.as_posix().rpartition("/stdlib/")[2]))


def as_script(file: Path) -> Path:
    """Return the name to open a file under, if a server would not read it as Python under its own."""
    return file.with_name(f"{file.stem}{SCRIPT_MARK}.py")


def toml_lines(settings: Mapping[str, object]) -> str:
    """Return settings as TOML. Their values may be strings, booleans and lists of those."""
    return "\n".join(f"{key} = {orjson.dumps(value).decode()}" for key, value in settings.items())


def saved_text(file: Path) -> str | None:
    """Return the text of a file in the cache's copy, or None if it has no such file."""
    return read_copy(file) if file.is_file() else None


def location_of(item: dict[str, Any], file: Path, module: str) -> DefinitionLocation:
    """Return a location of the protocol as ours. An empty range stands for the module as a whole."""
    start, end = item["range"]["start"], item["range"]["end"]
    if start == end:
        return DefinitionLocation.of_module(file, module)
    return DefinitionLocation(file, start["line"] + 1, start["character"], module)


def _member_names(reply: Any) -> list[str] | Failure:
    if reply is Failure.FAILED:
        return Failure.FAILED
    return [item["label"] for item in reply["items"]] if reply else []


def _parameter_names(reply: Any) -> list[str] | Failure:
    if reply is Failure.FAILED:
        return Failure.FAILED
    overloads = [
        [
            match[1]
            for parameter in signature.get("parameters") or ()
            if (match := re.match(r"(\**\w+)(?:[:=]|$)", parameter["label"]))
        ]
        for signature in (reply["signatures"] if reply else ())
    ]
    return names_in_any(overloads)
