"""What a text says that can lead an analyzer to another module, found with patterns for speed.

Imports are only a part of that. Analyzers and the definition index also follow `package.sub.name`
where `sub` was never imported, and a few kinds of string. All of it errs on the side of too much.
"""

import re
from functools import cached_property
from posixpath import basename
from typing import NamedTuple

from ...cache.folder import Kind
from ...cache.tables import Table
from ..project.project import Project
from ..project.python_files import INIT_FILES
from ..syntax.import_statements import Import, import_statements

_COMMENT_OR_STRING = re.compile(
    r"""\#.*
    | \"\"\"(?:[^"\\]++|\\[\s\S]|"(?!""))*+\"\"\" | '''(?:[^'\\]++|\\[\s\S]|'(?!''))*+'''
    | "(?:[^"\\\n]++|\\[\s\S])*+" | '(?:[^'\\\n]++|\\[\s\S])*+'""",
    re.VERBOSE,
)
_F_PREFIX = re.compile(r"(?<!\w)(?:[fFtT][rR]?|[rR][fFtT])\Z")
_TYPE_COMMENT = re.compile(r"#\s*type:")
_CHAIN = re.compile(r"(?:\.[\s\\]*+)?\w++(?:[\s\\]*+\.[\s\\]*+\w++)*+")
_DOTTED_NAME = re.compile(r"\w++(?:\.\w++)++")
_SPACE = re.compile(r"[\s\\]+")
# Jedi imports the modules of the types in a docstring's fields.
_DOCSTRING_TYPE = re.compile(r"[:@](?:r?type\b[^:\n]*:\s*[^\n]*|param [^:\n]*)")
_IMPORT_CALL = re.compile(r"""import(?:_module|__)\(\s*(?:name\s*=\s*)?["']([\w.]+)""")
_PYTEST_PLUGINS = re.compile(r"pytest_plugins\b[^=\n]*=\s*([\[(][^\])]*|.*)")
_QUOTED_NAME = re.compile(r"""["']([\w.]+)["']""")
_GETATTR = re.compile(r"""getattr\([^"'\n]*["'](\w+)""")


class Mentions(NamedTuple):
    """What a text mentions. The lists are sorted.

    Attributes:
        imports: What it imports, also in ways other than a statement.
        chains: The plain and dotted names in its code. One whose first part cannot be a module
            lacks that part, and one whose value cannot be a module, as in a string, ends in a dot.
        members: Every name that follows a dot.
        may_use_fixtures: Whether it has tests or fixtures, whose parameters a conftest.py defines.
    """

    imports: list[Import]
    chains: list[str]
    members: list[str]
    may_use_fixtures: bool


IMPORTS = Kind("imports", "what each file imports")
_TABLE = Table(IMPORTS, "mentions", Mentions, code=[__name__])


class SavedMentions:
    """What the saved texts of a source's files mention. Each text is read once, and then cached."""

    def __init__(self, project: Project) -> None:
        self._layout = project.layout
        self._keys = {
            file.path: f"{file.text_digest}:{_is_package(file.path)}" for file in project.files
        }

    def lacks(self, path: str) -> bool:
        """Return whether this is a file of the source whose text is not in the cache."""
        return path in self._keys and self._keys[path] not in self._known

    def read(self) -> dict[str, Mentions]:
        """Return what each file mentions, by its path."""
        missing = {key: path for path, key in self._keys.items() if key not in self._known}
        new = {key: read_mentions(path, self._layout.read(path)) for key, path in missing.items()}
        _TABLE.open().put(new)
        self._known.update(new)
        return {path: self._known[key] for path, key in self._keys.items()}

    @cached_property
    def _known(self) -> dict[str, Mentions]:
        return _TABLE.open().get_many(self._keys.values())


def read_mentions(path: str, text: str) -> Mentions:
    """Return what a file mentions if it has this text."""
    is_package = _is_package(path)
    imports = _imports_in_strings(text)
    strings: list[str] = []

    def without_text(match: re.Match[str]) -> str:
        found, start = match[0], match.start()
        if found[0] == "#":
            return f";{found}" if _TYPE_COMMENT.match(found) else ""
        # An f-string holds code.
        if _F_PREFIX.search(text, max(start - 2, 0), start):
            return found
        if not found.startswith(('"""', "'''")):
            strings.append(found)
        return '""'

    code = _without_imports(_COMMENT_OR_STRING.sub(without_text, text))
    for statement in import_statements(text):
        imports.update(statement.imports)
    chains = {_SPACE.sub("", chain) for chain in set(_CHAIN.findall(code))}
    quoted = " ".join(strings)
    chains.update(f"{chain}." for chain in _DOTTED_NAME.findall(quoted))
    members = {name for chain in chains for name in chain.split(".")[1:]}
    members.update(_GETATTR.findall(text))

    if is_package:
        # These are the names of `__all__`, among others.
        chains.update(f"{name}." for name in _QUOTED_NAME.findall(quoted) if name != "__main__")
    bound = {found.bound for found in imports} - {""}
    if not is_package and "*" not in bound:
        chains = {chain if chain.split(".")[0] in bound else _tail(chain) for chain in chains}
    return Mentions(
        imports=sorted(imports),
        chains=sorted(chains - {""}),
        members=sorted(members - {""}),
        may_use_fixtures="fixture" in code or bool(re.search(r"def\s+test", code)),
    )


def _is_package(path: str) -> bool:
    return basename(path) in INIT_FILES


def _tail(chain: str) -> str:
    """Return a chain without its first part, or nothing if no `package.sub` could be left."""
    rest = chain.strip(".").split(".")[0 if chain.startswith(".") else 1 :]
    return f".{'.'.join(rest)}." if len(rest) > 1 else ""


def _without_imports(code: str) -> str:
    pieces, start = [], 0
    for statement in import_statements(code):
        pieces.append(code[start : statement.start])
        start = statement.end
    return ";".join([*pieces, code[start:]])


def _imports_in_strings(text: str) -> set[Import]:
    names = _IMPORT_CALL.findall(text)
    for plugins in _PYTEST_PLUGINS.findall(text):
        names += _QUOTED_NAME.findall(plugins)
    for field in _DOCSTRING_TYPE.findall(text):
        names += _DOTTED_NAME.findall(field)
    dotted = (tuple(filter(None, name.split("."))) for name in names)
    return {Import(0, parts, bound="", is_renamed=False) for parts in dotted if parts}
