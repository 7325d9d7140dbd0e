"""The search path for ty and pyrefly, on which a source cannot hide the modules that they need.

Their stubs import through the same path as the source. So a `typing.py` in an import root would take
the types of `str` and `list` with it.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from tempfile import mkdtemp

from ..project.layout import Layout
from ..project.python_files import importable_names, module_files
from ..syntax.import_statements import import_statements
from ..target import PRELOADED_MODULES, STANDARD_MODULES
from .editor import LINKS
from .typeshed import is_exported

# Python would let a source hide these, so it can still import its own names from them. Each has a
# second name of the same length for that.
_ALIASES = {"typing": "typin0", "collections": "collection0"}
_ALIAS = re.compile(rf"\b(?:{'|'.join(_ALIASES.values())})\b")
_REAL_NAMES = {alias: name for name, alias in _ALIASES.items()}
# The stubs of the built-in types rest on these.
_NEEDED = {
    *_ALIASES, *PRELOADED_MODULES, "_collections_abc", "_io", "_typeshed", "typing_extensions",
}  # fmt: skip


class SearchPath:
    """A layout's search path, as an analyzer is given it.

    If an import root has a needed module, all the roots move behind the standard library. A folder
    of links then takes their place, so that the source's other modules hide standard ones as before.

    Attributes:
        early: The folders to search before the standard library.
        late: Those to search after it.
    """

    def __init__(self, layout: Layout, home: Path) -> None:
        """`home` is a scratch folder for the links."""
        self.early, self.late = layout.import_roots, layout.late_roots
        modules: dict[str, set[Path]] = {}
        for root in reversed(layout.import_roots):
            modules |= _standard_named_modules(root)
        self._aliased = [name for name in _ALIASES if name in modules]
        if _NEEDED.isdisjoint(modules):
            return
        links = Path(mkdtemp(dir=home), LINKS)
        links.mkdir()
        for name in modules.keys() - (_NEEDED - _ALIASES.keys()):
            for path in modules[name]:
                (links / (_ALIASES.get(name, name) + path.suffix)).symlink_to(path)
        self.early, self.late = (links,), layout.search_path

    def with_aliases(self, text: str) -> str:
        """Return a text whose imports lead to the source's own `typing` or `collections` where they mean it.

        They do if they use only names that the standard module lacks. No name moves.
        """
        for name in self._aliased:
            for start, end, new in reversed(list(_aliased_imports(text, name))):
                text = text[:start] + new + text[end:]
        return text

    def without_aliases(self, type_text: str) -> str:
        """Return a type with the real names of its modules."""
        if not self._aliased:
            return type_text
        return _ALIAS.sub(lambda alias: _REAL_NAMES[alias[0]], type_text)


def _standard_named_modules(root: Path) -> dict[str, set[Path]]:
    """Return the files and packages in a folder that have the name of a standard module, by that name."""
    return {
        name: {file if file.parent == root else file.parent for file in files}
        for name in importable_names(root) & (STANDARD_MODULES | _NEEDED)
        if (files := module_files(root / name))
    }


def _aliased_imports(text: str, module: str) -> Iterator[tuple[int, int, str]]:
    """Yield the offsets and the new code of each import that means the source's own `module`."""
    alias = _ALIASES[module]
    for imports, _, start, end in import_statements(text):
        if not imports or any(one.level or one.parts[0] != module for one in imports):
            continue
        names = {one.parts[1] for one in imports if len(one.parts) > 1}
        bound = imports[0].bound
        used = names or set(re.findall(rf"(?<![\w.]){bound}\.(\w+)", text))
        if not used or any(is_exported(module, name) for name in used):
            continue
        code = re.sub(rf"\b{module}\b", alias, text[start:end], count=1)
        if bound == module and text[end : end + 1] in ("", "\n", "#"):
            yield start, end, f"{code}; import {alias} as {module}"
        elif bound != module:
            yield start, end, code
