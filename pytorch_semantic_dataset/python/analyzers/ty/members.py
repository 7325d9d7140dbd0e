"""List members with ty, and remember the lists from one file to the next.

ty works out the type and the docstring of every member that it lists, which takes some 30 ms for a
class like `torch.Tensor`. But the members of a class or module in another file are the same wherever
it is used, unless the open file has a part in them. That file ends at a cursor, so in this case a
list is neither taken from the others nor kept for them.
"""

import re
from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from ....errors import Failure
from ....processes.language_server import LanguageServer
from ...project.layout import Layout, read_copy
from ...project.python_files import module_stem, possible_files
from ...syntax.import_statements import Import, import_statements
from ...syntax.tree import Position
from ...syntax.type_names import classes_of
from ..editor import Editor, file_of
from ..resolver import LONGEST_MEMBER_LIST

_CACHED_FILES = 4096
_MODULE = re.compile(r"<module '([\w.]+)'>")
# An instance or the class itself. Any other type, such as a type variable, is not remembered.
_CLASS = re.compile(r"[\w.]+\*?|type\[[\w.]+\]|<class '[\w.]+'>")
# A type with one of these shares no list with the plain class, in case ty tells them apart.
_REFINEMENT = re.compile(r"Literal\w*|(?:Unknown|Any) &|& (?:Unknown|Any)")
_CLASS_LINE = re.compile(r"\s*class ")
_METACLASS = re.compile(r"^[ \t]*class \w+\(.*(?:\btype\b|Meta)", re.MULTILINE)
# Decorators, bases and conditions decide which members there are.
_DECIDING_CODE = re.compile(r"^[ \t]*(?:@.*|(?:class|if|elif)\b[^:]*)", re.MULTILINE)
_DOTTED_NAME = re.compile(r"\w[\w.]*")
# A definition or an assignment at the top of a module. A constant may also be in a block. Each
# module has its own `__all__` and the like.
_DEFINED_NAME = re.compile(
    r"^(?:def |class |(?=(?!__)\w+(?:: .*)? = )|[ \t]+(?=[A-Z_]{2,} = ))(\w+)", re.MULTILINE
)


class _Summary(NamedTuple):
    """What a search of a saved file's text tells of it.

    Attributes:
        imported: The names in its import statements.
        drawn_on: The names of other modules, and in them, that may decide which members it has.
        defined: The names that it defines for other modules.
        star_imported: The files that its `from ... import *` statements may mean.
        class_lines: The lines, from 0, on which a class statement begins.
        may_define_metaclass: Whether one of its classes looks like a metaclass.
    """

    imported: frozenset[str] = frozenset()
    drawn_on: frozenset[str] = frozenset()
    defined: frozenset[str] = frozenset()
    star_imported: tuple[Path, ...] = ()
    class_lines: frozenset[int] = frozenset()
    may_define_metaclass: bool = False


class MemberLists:
    """Lists the members of values in the document that an editor has open."""

    def __init__(self, layout: Layout, server: LanguageServer, editor: Editor) -> None:
        self._layout = layout
        self._server = server
        self._editor = editor
        # A second document, which only imports a module.
        self._importer = Editor(server)
        # The open file, its text, and the last part of its module's name.
        self._file, self._text, self._name = Path(), "", ""
        # That name, and those that the open file defines as it is saved or as it is now.
        self._own_names: set[str] = set()
        self._remembered: dict[Hashable, list[str]] = {}
        # These are made here, so that each instance has caches of its own.
        self._summary = lru_cache(_CACHED_FILES)(self._summarise)
        self._file_of = lru_cache(_CACHED_FILES)(file_of)

    def open(self, file: Path, text: str) -> None:
        """Note what the editor has opened."""
        self._file, self._text = file, text
        self._name = Path(module_stem(str(file))).name

    def at(
        self, positions: Sequence[Position], receivers: Sequence[Position], types: Sequence[object]
    ) -> list[list[str] | Failure]:
        """Return the members at each position after a dot.

        `receivers` are the names before those dots, and `types` are what ty shows for them.
        """
        saved = self._summary(self._file).defined
        self._own_names = {self._name, *saved, *_DEFINED_NAME.findall(self._text)}
        origins = self._editor.ask_at("typeDefinition", receivers)
        # A request may lose its answer while ty unpacks a stub, which it does only once.
        if not all(origins):
            origins = self._editor.ask_at("typeDefinition", receivers)
        return list(map(self._members, positions, types, origins))

    def _members(self, position: Position, raw_type: object, origins: Any) -> list[str] | Failure:
        key = None
        if isinstance(raw_type, str) and isinstance(origins, list) and origins:
            if module := _MODULE.fullmatch(raw_type):
                names = self._of_module(module[1], origins[0]["uri"])
                if names is not None:
                    return names
            else:
                key = self._class_key(raw_type, origins)
        if key in self._remembered:
            return self._remembered[key]
        listed = self._editor.members_at([position])[0]
        if key and listed is not Failure.FAILED:
            self._remembered[key] = listed
        return listed

    # Classes.

    def _class_key(self, raw_type: str, origins: list[Any]) -> Hashable | None:
        """Return what decides a type's members, or None unless that lies in other files alone."""
        classes = classes_of(raw_type)
        known = [name for name in classes.split(" | ") if name != "Unknown"]
        # This file only holds ty's own forms, such as `Unknown`.
        origins = [origin for origin in origins if "/ty_extensions" not in origin["uri"]]
        if len(origins) < len(known) or not all(map(_CLASS.fullmatch, known)):
            return None
        # A class has the members of its metaclass too, which the lineage does not give.
        is_class_object = "<class" in classes or "type[" in classes
        if is_class_object and self._summary(self._file).may_define_metaclass:
            return None
        lineage = self._lineage(origins)
        return (classes, frozenset(_REFINEMENT.findall(raw_type)), lineage) if lineage else None

    def _lineage(self, origins: list[Any]) -> frozenset[tuple[str, int]] | None:
        """Return where some classes and all their bases are defined, if not by the open file.

        This is asked anew each time, since a base is not found while the cursor is above it.
        """
        lineage: set[tuple[str, int]] = set()
        places = [(origin["uri"], origin["range"]) for origin in origins]
        while places:
            questions = []
            for uri, name in places:
                file, line = self._file_of(uri), name["start"]["line"]
                if self._has_part_in(file):
                    return None
                # An alias or a call like `NewType(...)` has no bases to ask for.
                if line not in self._summary(file).class_lines:
                    return None
                # The bases of a class in the standard library are there too.
                if (uri, line) not in lineage and self._layout.holds(file):
                    item = {
                        "name": "",
                        "kind": 5,
                        "uri": uri,
                        "range": name,
                        "selectionRange": name,
                    }
                    questions.append({"item": item})
                lineage.add((uri, line))
            replies = self._server.ask("typeHierarchy/supertypes", questions)
            if Failure.FAILED in replies:
                return None
            places = [
                (base["uri"], base["selectionRange"]) for bases in replies for base in bases or ()
            ]
        return frozenset(lineage)

    # Modules.

    def _of_module(self, module: str, uri: str) -> list[str] | None:
        """Return a module's members, or None if it cannot be imported from just anywhere.

        Of its submodules, they hold those that it or the open text imports.
        """
        file = self._file_of(uri)
        names = self._remembered.get((module, uri))
        if names is None or not self._is_shared(file, names):
            names = self._list_on_its_own(module, uri)
            if names is None:
                return None
            if self._is_shared(file, names):
                self._remembered[module, uri] = names
        if len(names) >= LONGEST_MEMBER_LIST or file.stem != "__init__":
            return names
        prefix = f"{module}."
        below = (name for name in _modules_named_in(self._text) if name.startswith(prefix))
        return [*names, *(name.removeprefix(prefix).partition(".")[0] for name in below)]

    def _list_on_its_own(self, module: str, uri: str) -> list[str] | None:
        """Return a module's members as a document sees them that imports nothing else."""
        self._importer.open(self._layout.base / "__importer__.py", f"import {module}\n{module}.x\n")
        (origins,) = self._importer.ask_at("typeDefinition", [(2, len(module) - 1)])
        if not isinstance(origins, list) or [origin["uri"] for origin in origins] != [uri]:
            return None
        (reply,) = self._importer.ask_at("completion", [(2, len(module) + 1)])
        if not isinstance(reply, dict):
            return None
        items = reply["items"]
        if len(items) < LONGEST_MEMBER_LIST and self._file_of(uri) != self._file:
            # ty adds the submodules that some other files import, and one of those may be open.
            imported = self._summary(self._file_of(uri)).imported
            items = [
                item
                for item in items
                if item["label"] in imported
                or item.get("detail") != f"<module '{module}.{item['label']}'>"
            ]
        return [item["label"] for item in items]

    def _is_shared(self, file: Path, names: list[str]) -> bool:
        """Return whether the open file has no part in the list of the module in another file."""
        files, pending = {file}, [file]
        while pending:
            new = set(self._summary(pending.pop()).star_imported) - files
            files |= new
            pending += new
        # Where a list is cut, the types of the members help to decide which ones get in.
        is_cut = len(names) >= LONGEST_MEMBER_LIST
        is_imported = is_cut and any(self._name in self._summary(one).imported for one in files)
        return not is_imported and not any(map(self._has_part_in, files))

    # Files.

    def _has_part_in(self, file: Path) -> bool:
        """Return whether the open file may decide which members a file or its classes have."""
        return file == self._file or not self._own_names.isdisjoint(self._summary(file).drawn_on)

    def _summarise(self, file: Path) -> _Summary:
        if not file.is_file():
            return _Summary()
        text = read_copy(file)
        lines = enumerate(text.split("\n"))
        statements = [statement.imports for statement in import_statements(text)]
        stars = [found for imports in statements for found in imports if found.bound == "*"]
        star_imported = [
            Path(candidate)
            for star in (stars if self._layout.holds(file) else ())
            for folder in self._layout.searched_folders(file, star.level)
            for candidate in possible_files(folder.joinpath(*star.parts[:-1]))
        ]
        return _Summary(
            imported=_names_in(statements),
            drawn_on=_drawn_on(text, statements, has_star_import=bool(star_imported)),
            defined=frozenset(_DEFINED_NAME.findall(text)),
            star_imported=tuple(star_imported),
            class_lines=frozenset(row for row, line in lines if _CLASS_LINE.match(line)),
            may_define_metaclass=bool(_METACLASS.search(text)),
        )


def _drawn_on(
    text: str, statements: list[list[Import]], *, has_star_import: bool
) -> frozenset[str]:
    """Return the imported names in a text's deciding code, with all names of their import statements.

    Names are compared, and not files, because any number of modules may pass a name on.
    """
    code = " ".join(_DECIDING_CODE.findall(text))
    names = [name.split(".") for name in set(_DOTTED_NAME.findall(code))]
    firsts = {parts[0] for parts in names}
    imported = _names_in(one for one in statements if any(found.bound in firsts for found in one))
    return imported.union(*(parts for parts in names if has_star_import or parts[0] in imported))


def _names_in(statements: Iterable[list[Import]]) -> frozenset[str]:
    return frozenset(
        name for imports in statements for found in imports for name in (*found.parts, found.bound)
    )


@lru_cache(1)
def _modules_named_in(text: str) -> list[str]:
    """Return the dotted names that a text imports, or imports from."""
    return [
        statement.origin or ".".join(found.parts)
        for statement in import_statements(text)
        for found in (statement.imports[:1] if statement.origin else statement.imports)
    ]
