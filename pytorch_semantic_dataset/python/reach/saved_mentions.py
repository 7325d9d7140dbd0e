"""What the files of a source mention, cached by their texts."""

from collections.abc import Iterator
from functools import cached_property
from posixpath import basename

import orjson

from ...cache.tables import Cache, local_cache
from ...version import code_digest
from ..project.project import Project
from ..project.python_files import INIT_FILES
from ..syntax.import_statements import Import
from ..syntax.mentions import Mentions, read_mentions


class SavedMentions:
    """What the saved texts of a source's files mention. Each text is read once, and then cached."""

    def __init__(self, project: Project) -> None:
        self._layout = project.layout
        self._keys = {
            file.path: f"{file.text_digest}:{_is_package(file.path)}".encode()
            for file in project.files
        }

    def lacks(self, path: str) -> bool:
        """Return whether this is a file of the source whose text is not in the cache."""
        return path in self._keys and self._keys[path] not in self._known

    def read(self) -> Iterator[tuple[str, Mentions]]:
        """Yield the path of each file, and what it mentions."""
        known, new = self._known, {}
        for path, key in self._keys.items():
            if key not in known:
                mentions = read_mentions(self._layout.read(path), is_package=_is_package(path))
                known[key] = new[key] = orjson.dumps(mentions, default=list)
        if new:
            self._cache.put(new)
        for path, key in self._keys.items():
            imports, *others = orjson.loads(known[key])
            typed = [Import(level, tuple(parts), *rest) for level, parts, *rest in imports]
            yield path, Mentions(typed, *others)

    @cached_property
    def _cache(self) -> Cache:
        return local_cache("imports", mentions_table_name())

    @cached_property
    def _known(self) -> dict[bytes, bytes]:
        return self._cache.get(self._keys.values())


def mentions_table_name() -> str:
    return code_digest("python")[:32]


def _is_package(path: str) -> bool:
    return basename(path) in INIT_FILES
