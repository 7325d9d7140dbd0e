"""pyrefly on a copy of the source that has the inferred types written into it."""

import os
import shutil
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from ....errors import Failure
from ...project.layout import Layout, read_copy
from ...syntax.parsed_file import Identifier
from ...syntax.tree import Position
from ..hints import Hints, Patch, PositionMap, apply_patches
from ..resolver import DefinitionLocation
from .resolver import PyreflyResolver


class HintedResolver:
    """Takes questions and gives answers in terms of the source itself, so the copy never shows.

    A text that is opened must have the lines and columns of the saved one.
    """

    def __init__(self, layout: Layout, hints: Hints, home: Path) -> None:
        """Write the copy into the scratch folder `home`, and start pyrefly on it."""
        self._layout = layout
        self._hints = hints
        self._base = home / "hinted"
        self._write_copy()
        copy = layout.moved(lambda folder: self._base if folder == layout.base else folder)
        self._pyrefly = PyreflyResolver(copy, home)
        self._position_map = lru_cache(256)(lambda file: PositionMap(self._patches(file)))
        self._open_map = PositionMap(())

    def open(self, file: Path, text: str) -> None:
        self._open_map = self._position_map(file)
        self._pyrefly.open(self._in_copy(file), apply_patches(text, self._patches(file)))

    def qualified_types(self, positions: Sequence[Position]) -> list[str | None]:
        found = self._pyrefly.qualified_types(list(map(self._open_map.patched, positions)))
        return [text and self._hints.spelled_out(text) for text in found]

    def infer(self, identifiers: Sequence[Identifier]) -> list[str | Failure | None]:
        found = self._pyrefly.infer(list(map(self._patched, identifiers)))
        return [self._hints.spelled_out(one) if isinstance(one, str) else one for one in found]

    def locate(self, identifiers: Sequence[Identifier]) -> list[list[DefinitionLocation] | Failure]:
        return [
            answer if answer is Failure.FAILED else list(filter(None, map(self._original, answer)))
            for answer in self._pyrefly.locate(list(map(self._patched, identifiers)))
        ]

    def close(self) -> None:
        self._pyrefly.close()

    def _write_copy(self) -> None:
        """Write the files that have patches. The others are only links."""
        if self._base.exists():
            shutil.rmtree(self._base)
        shutil.copytree(self._layout.base, self._base, copy_function=os.symlink)
        for path, patches in self._hints.patches.items():
            file = self._layout.root / path
            text = apply_patches(read_copy(file), patches)
            self._in_copy(file).unlink()
            self._in_copy(file).write_text(text, encoding="utf-8", newline="")

    def _patches(self, file: Path) -> Sequence[Patch]:
        return self._hints.patches.get(self._layout.relative_path(file) or "", ())

    def _in_copy(self, file: Path) -> Path:
        return self._base / file.relative_to(self._layout.base)

    def _patched(self, identifier: Identifier) -> Identifier:
        position = identifier.position
        # A parameter has its inferred type only from the assignment that is put in for it.
        stand_in = self._open_map.stand_in(position) if identifier.role == "binding" else None
        line, column = stand_in or self._open_map.patched(position)
        return identifier._replace(line=line, column=column)

    def _original(self, location: DefinitionLocation) -> DefinitionLocation | None:
        if location.file is None or not location.file.is_relative_to(self._base):
            return location
        file = self._layout.base / location.file.relative_to(self._base)
        if location.is_module:
            return location._replace(file=file)
        position = self._position_map(file).original(location.position)
        return DefinitionLocation(file, *position, location.module) if position else None
