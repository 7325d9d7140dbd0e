"""pyrefly on copies of the source and its libraries that have the inferred types written into them."""

import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from importlib.metadata import distribution
from pathlib import Path

from ....errors import Failure
from ...project.layout import Layout, read_copy
from ...syntax.parsed_file import Identifier
from ...syntax.tree import Position
from ..hints import Hints, Patch, PositionMap, apply_patches
from ..resolver import DefinitionLocation
from .resolver import PyreflyResolver


class HintedResolver:
    """Takes questions and gives answers in terms of the source itself, so the copies never show.

    A text that is opened must have the lines and columns of the saved one.
    """

    def __init__(self, layout: Layout, hints: Hints, home: Path) -> None:
        """Write the copies into the scratch folder `home`, and start pyrefly on them."""
        self._hints = hints
        self._patches = {layout.root / path: own for path, own in hints.patches.items()}
        self._patches |= {
            root / path: own
            for root in layout.libraries
            for path, own in hints.library_patches.items()
            if (root / path).is_file()
        }
        top = home / "hinted"
        if top.exists():
            shutil.rmtree(top)
        # The copy of each folder that has a file with patches.
        self._copies = {
            base: top / str(number)
            for number, base in enumerate([layout.base, *layout.library_bases])
            if any(file.is_relative_to(base) for file in self._patches)
        }
        for base, copy in self._copies.items():
            _write_copy(base, copy, self._patches)
        moved = layout.moved(lambda base: self._copies.get(base, base))
        stubs = _linked_stubs(hints.stub_packages, home / "stubs")
        self._pyrefly = PyreflyResolver(replace(moved, libraries=moved.libraries + stubs), home)
        self._position_map = lru_cache(256)(lambda file: PositionMap(self._patches.get(file, ())))
        self._open_map = PositionMap(())
        bases = {copy: base for base, copy in self._copies.items()}
        self._original_file = lru_cache(2**12)(lambda file: _moved(file, bases))

    def open(self, file: Path, text: str) -> None:
        self._open_map = self._position_map(file)
        patched = apply_patches(text, self._patches.get(file, ()))
        self._pyrefly.open(_moved(file, self._copies), patched)

    def qualified_types(self, positions: Sequence[Position]) -> list[str | None]:
        found = self._pyrefly.qualified_types(list(map(self._open_map.patched, positions)))
        return [text and self._hints.spelled_out(text) for text in found]

    def infer(self, identifiers: Sequence[Identifier]) -> list[str | Failure | None]:
        found = self._pyrefly.infer(list(map(self._patched, identifiers)))
        return [self._hints.as_shown(one) if isinstance(one, str) else one for one in found]

    def locate(self, identifiers: Sequence[Identifier]) -> list[list[DefinitionLocation] | Failure]:
        patched = list(map(self._patched, identifiers))
        found = self._pyrefly.locate(patched)
        answers = list(map(self._originals, found))
        # A name that only a patch defines may stand for a real class or function, as `db.Column` does.
        aliases = [index for index, answer in enumerate(answers) if found[index] and not answer]
        real = self._pyrefly.locate_types([patched[index] for index in aliases]) if aliases else []
        for index, answer in zip(aliases, map(self._originals, real), strict=True):
            if answer is not Failure.FAILED:
                answers[index] = [one for one in answer if _defines(one, patched[index].name)]
        return answers

    def close(self) -> None:
        self._pyrefly.close()

    def _patched(self, identifier: Identifier) -> Identifier:
        position = identifier.position
        # A variable has its inferred type only from the assignment that is put in for it.
        stand_in = self._open_map.stand_in(position) if identifier.role == "binding" else None
        line, column = stand_in or self._open_map.patched(position)
        name, start, _, _, role, scope, owner = identifier
        return Identifier(name, start, line, column, role, scope, owner)

    def _originals(
        self, found: list[DefinitionLocation] | Failure
    ) -> list[DefinitionLocation] | Failure:
        return found if found is Failure.FAILED else list(filter(None, map(self._original, found)))

    def _original(self, location: DefinitionLocation) -> DefinitionLocation | None:
        if location.file is None:
            return location
        file = self._original_file(location.file)
        if location.is_module:
            return location._replace(file=file)
        position = self._position_map(file).original(location.position)
        return DefinitionLocation(file, *position, location.module) if position else None


@lru_cache(maxsize=2**10)
def _defines(location: DefinitionLocation, name: str) -> bool:
    if location.file is None or location.is_module:
        return location.module.rpartition(".")[2] == name
    line = read_copy(location.file).split("\n")[location.line - 1]
    return bool(re.match(rf"{name}\b", line[location.column :]))


def _moved(file: Path, folders: Mapping[Path, Path]) -> Path:
    """Return a file's path after each of these folders has been moved to its value."""
    old = next((folder for folder in folders if file.is_relative_to(folder)), None)
    return folders[old] / file.relative_to(old) if old else file


def _write_copy(base: Path, copy: Path, patches: Mapping[Path, Sequence[Patch]]) -> None:
    """Copy a folder with these patches. Whatever holds no patched file is only a link."""
    files = [file for file in patches if file.is_relative_to(base)]
    folders = {folder for file in files for folder in file.parents if folder.is_relative_to(base)}
    for folder in sorted(folders):
        (copy / folder.relative_to(base)).mkdir(parents=True)
        for entry in folder.iterdir():
            new = copy / entry.relative_to(base)
            if entry in patches:
                text = apply_patches(read_copy(entry), patches[entry])
                new.write_text(text, encoding="utf-8", newline="")
            elif entry not in folders:
                new.symlink_to(entry)


def _linked_stubs(packages: Sequence[str], folder: Path) -> tuple[Path, ...]:
    """Return an import root for each installed stub package, which holds nothing else."""
    for name in packages:
        if not (folder / name).exists():
            (folder / name).mkdir(parents=True)
            (folder / name / name).symlink_to(str(distribution(name).locate_file(name)))
    return tuple(folder / name for name in packages)
