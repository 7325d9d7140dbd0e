"""Count the names that come from packages which the analyzer cannot see.

A worker counts the names behind every import that it could not follow. `UnseenPackages` then keeps
those that a dependency could supply. That is decided outside the cache, as it depends on all the source.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from posixpath import basename, dirname

import stdlibs

from ..project.project import Project
from ..project.python_files import importable_names, module_stem
from ..syntax.parsed_file import Identifier
from .definition_index import Target

# Code for several versions still imports Python 2's modules. `panel` was one on IRIX, but is now
# the name of a well-known package.
_STANDARD_LIBRARY = (stdlibs.module_names | stdlibs.stdlib_module_names("2.7")) - {"panel"}
# These come from the interpreter and from type checkers, so they cannot be installed either.
_NOT_INSTALLABLE = _STANDARD_LIBRARY | {"__main__", "__pypy__", "_typeshed"}


def count_unfollowed_imports(
    identifiers: Iterable[Identifier], targets: Iterable[Target | None], text: str
) -> dict[str, int]:
    """Return how many identifiers end at an absolute import that was not followed, by top-level module.

    `targets` has the definition of each identifier. The names after such a name's dot count too,
    so `torch.nn.Linear` is three names of `torch`.
    """
    counts: Counter[str] = Counter()
    module, previous_end = "", 0
    for identifier, target in zip(identifiers, targets, strict=True):
        if target:
            module = _unfollowed_module(target)
        elif module and text[previous_end : identifier.start].strip() != ".":
            module = ""
        if module:
            counts[module] += 1
        previous_end = identifier.end
    return dict(counts)


def _unfollowed_module(target: Target) -> str:
    """Return the top-level module at which a trail was lost, or "" if it was not, or is relative."""
    # After `import a.b`, the name `a` is a module without a file.
    module = target.definition.imported_from if target.location.file else target.location.module
    return (module or "").partition(".")[0]


class UnseenPackages:
    """Tells which of a source's unfollowed imports are of packages that are missing."""

    def __init__(self, project: Project) -> None:
        self._project = project

    def among(self, unfollowed_imports: Mapping[str, int]) -> dict[str, int]:
        """Return the counts of the modules that are not Python's, the source's or a dependency's."""
        return {name: count for name, count in unfollowed_imports.items() if self._is_missing(name)}

    def _is_missing(self, name: str) -> bool:
        return name not in _NOT_INSTALLABLE and name not in self._present

    @cached_property
    def _present(self) -> set[str]:
        """The top-level names on the search path, and in any folder of the source.

        Of such a package, at most a part is out of sight, such as a compiled one.
        """
        paths = {file.path for file in self._project.files}
        packages = {dirname(path) for path in paths if basename(path) == "__init__.py"}
        stems = (module_stem(path) for path in paths)
        own = {
            basename(stem).removesuffix(".ipynb") for stem in stems if dirname(stem) not in packages
        }
        return own.union(*map(importable_names, self._project.layout.search_path))
