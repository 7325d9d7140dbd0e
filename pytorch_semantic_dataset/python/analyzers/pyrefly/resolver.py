"""The resolver for pyrefly, which runs as a language server in a process of its own.

Unlike ty, pyrefly infers what a function without annotations returns, and it gives the types at
many positions in one request. It writes every class with its module, like `builtins.int`.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from ....errors import AnalyzerDiedError, Failure
from ...project.layout import Layout, read_copy
from ...project.notebooks import as_run
from ...project.python_files import MODULE_SUFFIXES
from ...syntax.parsed_file import Identifier, ParsedFile
from ...syntax.tree import Position
from ...syntax.type_names import as_words, split_top_level
from ..editor import (
    SCRIPT_MARK,
    Editor,
    as_script,
    file_of,
    location_of,
    module_of,
    protocol_position,
    saved_text,
)
from ..hints import Patch, PositionMap, apply_patches
from ..resolver import NO_VALUE, DefinitionLocation
from ..search_path import SearchPath
from .setup import start_pyrefly, unedited

# pyrefly counts columns in UTF-16, where each of these characters counts twice.
_WIDE_CHARACTER = re.compile("[\U00010000-\U0010ffff]")
_DEF = re.compile(r"\s*(?:async\s+)?def\s+")
# Where a class or an instance is called, pyrefly gives the signature that the call is checked against.
_CONSTRUCTOR = re.compile(
    r"(?:\[.*?\])?\((?:self: (?=.*\) -> None$)|_?cls: builtins\.type\[)"
    r"(?:typing\.Self@)?(?P<cls>\w+\.[\w.]+)"
)
# pyrefly closes documents in the background, and tells nobody when it is done. Whatever it checks
# meanwhile it throws away and checks again, with all that this imports, which doubles its time.
_SECONDS_TO_CLOSE = 0.008
_FAILED_ON_FILE = "pyrefly failed on a whole file"
# These two lack their module: a dict that is written out with strings for keys, and a module. Their
# patterns begin with letters, which are searched for quickly.
_UNQUALIFIED_DICT, _DICT = (
    re.compile(r"dict\[str\b(?<![\w.]dict\[str)"),
    "builtins.dict[builtins.str",
)
_UNQUALIFIED_MODULE = re.compile(r"Module\[(?<!\wModule\[)[^\]]*\]")
# A type that it has not solved is a number, which depends on all that it has checked before.
_UNSOLVED = re.compile(r"@(?<![\w'\"]@)\d+\b")
_RUN_BY_INSTANCE = re.compile(r"\A(?:\[.*?\])?\(self: |def (?:\w+\.)*(?:__call__|forward)\b")
_CALL_METHOD = re.compile(
    r"def (?P<owner>[\w.]+)\.(?P<name>__call__|forward)\b(?:(?:\[.*?\])?\(self: (?P<rest>.*))?"
)


class PyreflyResolver:
    """Answers the questions of a `Resolver` from `pyrefly lsp`.

    For a class or instance that is being called, `locate` gives the method that runs. So this
    resolver is only used behind another.
    """

    def __init__(self, layout: Layout, home: Path) -> None:
        """Start the server. `home` is a scratch folder for its settings and stubs."""
        self._layout = layout
        self._home = home
        self._search_path = SearchPath(layout, home)
        self._server = start_pyrefly(self._search_path, home)
        self._editor = Editor(self._server, seconds_to_close=_SECONDS_TO_CLOSE)
        # The open file, its name for the server, its text and that text's lines.
        self._file = self._document = Path()
        self._text = ""
        self._lines: list[str] = []
        # What the server has. It checks each text that it gets, so it gets one only with a question.
        self._shown: tuple[Path, str] | None = None
        self._renamed: tuple[tuple[str, str], ...] = ()
        self._saved_text = lru_cache(1)(saved_text)
        self._saved_lines = lru_cache(256)(_lines_if_wide)
        self._file_and_module = lru_cache(2**12)(self._read_uri)

    def open(self, file: Path, text: str) -> None:
        self._file = file
        # pyrefly ignores a script without the usual ending.
        self._document = file if file.suffix in MODULE_SUFFIXES else as_script(file)
        self._use(self._search_path.with_aliases(as_run(file, text)))
        self._renamed = _odd_names(self._layout.module_name(file))

    def qualified_types(self, positions: Sequence[Position]) -> list[str | None]:
        """Return the type of the innermost expression that touches each position.

        A class that is being called is given as `builtins.type[...] & signature`.
        """
        if not positions:
            return []
        asked = list(map(protocol_position, self._in_utf16(positions)))
        reply = self._showing().ask("types/provide-type", positions=asked)
        # It has an item even for a position without a type, so null is no answer either.
        if reply is Failure.FAILED or reply is None:
            raise AnalyzerDiedError(_FAILED_ON_FILE)
        texts = [item["value"] for item in reply["contents"]]
        real = self._search_path.without_aliases
        plain = {text: _plain_form(real(text), self._renamed) or None for text in set(texts)}
        return [plain[text] for text in texts]

    def infer(self, identifiers: Sequence[Identifier]) -> list[str | Failure | None]:
        if any(one.role == "called" for one in identifiers):
            with self._calls_spelled_out(identifiers) as (moved, _):
                return self.infer(moved)
        positions = [identifier.position for identifier in identifiers]
        types = dict(zip(positions, self.qualified_types(positions), strict=True))
        for name, result in self._results_of_decorated(identifiers).items():
            if result:
                types[name.position] = f"(...) -> {result}"
            elif f".{name.name}(" not in str(types[name.position]):
                types[name.position] = None
        return [_without_call(types[one.position], one) for one in identifiers]

    def locate(self, identifiers: Sequence[Identifier]) -> list[list[DefinitionLocation] | Failure]:
        if any(one.role == "called" for one in identifiers):
            with self._calls_spelled_out(identifiers) as (moved, positions):
                return [self._moved_back(found, positions) for found in self.locate(moved)]
        replies = self._showing().ask_at("definition", self._places(identifiers))
        return list(map(self._locations, replies))

    def locate_types(
        self, identifiers: Sequence[Identifier]
    ) -> list[list[DefinitionLocation] | Failure]:
        """Return where the class or function is defined that each identifier is, or is an instance of."""
        replies = self._showing().ask_at("typeDefinition", self._places(identifiers))
        return list(map(self._locations, replies))

    def members(self, identifiers: Sequence[Identifier]) -> list[list[str] | Failure]:
        return self._showing().members_at(self._places(identifiers))

    def parameters(self, positions: Sequence[Identifier]) -> list[list[str] | Failure]:
        return self._showing().parameters_at(self._places(positions))

    def close(self) -> None:
        self._server.close()

    @contextmanager
    def _calls_spelled_out(
        self, names: Sequence[Identifier]
    ) -> Iterator[tuple[list[Identifier], PositionMap]]:
        """Show `layer.__call__(x)` for each `layer(x)`, so that pyrefly tells of `layer` itself."""
        ends = sorted({(one.line, one.column + len(one.name)) for one in names})
        patches = [Patch(end, ".__call__") for end in ends]
        positions, text = PositionMap(patches), self._text
        self._use(apply_patches(text, patches))
        yield (
            [
                one._replace(column=positions.patched(one.position)[1], role="member")
                for one in names
            ],
            positions,
        )
        self._use(text)

    def _moved_back(
        self, found: list[DefinitionLocation] | Failure, positions: PositionMap
    ) -> list[DefinitionLocation] | Failure:
        if found is Failure.FAILED:
            return found
        return [
            one.at(positions.original(one.position) or one.position)
            if one.file == self._file
            else one
            for one in found
        ]

    def _use(self, text: str) -> None:
        self._text, self._lines = text, text.split("\n")

    def _showing(self) -> Editor:
        """Return the editor, once it has the text that the questions are about."""
        document, text = self._document, self._text
        if self._shown != (document, text):
            self._editor.open(document, text, is_saved=text == self._saved_text(document))
            self._shown = document, text
        return self._editor

    def _places(self, identifiers: Sequence[Identifier]) -> Sequence[Position]:
        return self._in_utf16([identifier.position for identifier in identifiers])

    def _results_of_decorated(self, names: Sequence[Identifier]) -> dict[Identifier, str]:
        """Return what the body returns, or "", for each name in the `def` of a decorated function.

        The name's own type is whatever the decorators make of the function. Only the note that an
        editor shows after its parameters tells of the function itself.
        """
        # Most questions are about no such `def`, and need no parse.
        names = [
            name
            for name in names
            if name.role == "binding" and _DEF.fullmatch(self._lines[name.line - 1], 0, name.column)
        ]
        last_lines = _decorated_functions(self._text) if names and "@" in self._text else {}
        names = [name for name in names if name.position in last_lines]
        notes = self._result_notes() if names else {}
        return {
            name: re.sub(
                r"\bSelf\b", name.owner or "Self", notes.get(last_lines[name.position], "")
            )
            for name in names
        }

    def _result_notes(self) -> dict[int, str]:
        """Return the inferred results that an editor would show in the open text, by their lines."""
        whole = {
            "start": protocol_position((1, 0)),
            "end": protocol_position((len(self._lines) + 1, 0)),
        }
        notes = self._showing().ask("textDocument/inlayHint", range=whole)
        if notes is Failure.FAILED:
            raise AnalyzerDiedError(_FAILED_ON_FILE)
        return {
            note["position"]["line"] + 1: "".join(part["value"] for part in note["label"][1:])
            for note in notes or ()
            if note["label"][0]["value"] == " -> "
        }

    def _locations(self, reply: Any) -> list[DefinitionLocation] | Failure:
        if reply is Failure.FAILED:
            return Failure.FAILED
        items = [reply] if isinstance(reply, dict) else reply or ()
        return list(map(self._location, items))

    def _location(self, item: dict[str, Any]) -> DefinitionLocation:
        file, module = self._file_and_module(item["uri"])
        if file is None:
            return DefinitionLocation.of_module(None, module)
        is_open = file == self._document
        if is_open and file != self._file:
            file, module = self._file, module_of(self._file, self._layout)
        location = location_of(item, file, module)
        lines = self._lines if is_open else self._saved_lines(file)
        if location.is_module or location.line > len(lines):
            return location
        units = lines[location.line - 1].encode("utf-16-le")[: 2 * location.column]
        return location._replace(column=len(units.decode("utf-16-le")))

    def _read_uri(self, uri: str) -> tuple[Path | None, str]:
        """Return the file and the module that a URI names. A namespace package has no file."""
        file = unedited(file_of(uri), self._home)
        return None if file.is_dir() else file, module_of(file, self._layout)

    def _in_utf16(self, positions: Sequence[Position]) -> Sequence[Position]:
        if self._text.isascii() or not _WIDE_CHARACTER.search(self._text):
            return positions
        return [
            (line, column + len(_WIDE_CHARACTER.findall(self._lines[line - 1], 0, column)))
            for line, column in positions
        ]


def _decorated_functions(text: str) -> dict[Position, int]:
    """Return the line on which each decorated function's parameters end, by its name's position."""
    parsed = ParsedFile(text)
    last_lines = {}
    for statement in parsed.statements():
        function = statement.child_by_field_name("definition")
        name = function and function.child_by_field_name("name")
        parameters = function and function.child_by_field_name("parameters")
        if name and parameters:
            last_lines[parsed.position(name)] = parsed.end_position(parameters)[0]
    return last_lines


def _lines_if_wide(file: Path) -> list[str]:
    """Return a file's lines if any has a wide character, and else none."""
    text = read_copy(file)
    return text.split("\n") if _WIDE_CHARACTER.search(text) else []


def _odd_names(module: str) -> tuple[tuple[str, str], ...]:
    """Return what pyrefly may call a module that cannot be imported, each with our name for that.

    It has no name, or its path or stem, like `my-tool`.
    """
    odd = [name for name in (module, module.rpartition(".")[2]) if name != as_words(name)]
    return tuple((f"{name}.", f"{as_words(module)}.") for name in ("__unknown__", *odd))


def _plain_form(text: str, renamed: Sequence[tuple[str, str]]) -> str:
    text = text.replace(f"{SCRIPT_MARK}.", ".")
    for odd, ours in renamed:
        text = text.replace(odd, ours)
    if constructor := _CONSTRUCTOR.match(text):
        text = f"builtins.type[{constructor['cls']}] & {text}"
    text = _UNSOLVED.sub("Unknown", text.replace("typing.Self@", ""))
    return _UNQUALIFIED_MODULE.sub("types.ModuleType", _UNQUALIFIED_DICT.sub(_DICT, text))


# For an object that is being called, as in `self.layer(x)`, pyrefly gives the signature of the call.


def may_be_of_the_call(raw_type: object, identifier: Identifier, text: str) -> bool:
    """Return whether a name's type may still be such a signature, or a class that was read from one."""
    if identifier.role == "binding" or not text.startswith("(", identifier.end):
        return False
    head, bracket, _ = str(raw_type).partition("(")
    is_function = head.endswith(f".{identifier.name}")
    return head.startswith("builtins.type[") or bool(bracket and not is_function)


@lru_cache(maxsize=2**14)
def is_of_an_instance(raw_type: object) -> bool:
    """Return whether a called name's type may be a method's signature, which is not its own."""
    text = str(raw_type)
    # In a union, the signatures have neither a name nor a `self`.
    return bool(_RUN_BY_INSTANCE.search(text)) or len(split_top_level(text, "|")) > 1


def _without_call(text: str | None, identifier: Identifier) -> str | None:
    """Return a name's type as `normalise_type` reads it, without the call that it may stand in."""
    if text is None:
        return None
    is_about_call = identifier.role == "callee"
    if text.startswith("builtins.type["):
        return split_top_level(text, "&")[-1 if is_about_call else 0]
    method = _CALL_METHOD.match(text)
    if method and identifier.name not in (method["name"], "__call__") and not is_about_call:
        # The method may be inherited, and only `self` has the instance's own class.
        own_class = split_top_level((method["rest"] or "").partition(") ->")[0], ",")[0]
        return own_class or method["owner"]
    # Only these, and no class of the user's that has their name, mean that there is no value.
    return NO_VALUE if text in ("typing.Never", "typing.NoReturn") else text
