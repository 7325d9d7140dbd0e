"""Find the entries of the cache, with their sizes and when they were last used. No link is followed."""

import os
import re
import stat
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path

from ..errors import SemanticDatasetError
from ..version import PACKAGE_FOLDER
from .disk_cache import is_disk_cache
from .folder import DIGEST, KINDS, Form, Kind, hugging_face_home
from .locks import LOCK_FILE
from .scratch import is_abandoned, is_scratch_wrapper
from .tables import TABLES

_IMPORTS_CACHE = re.compile(r"^from \.+(?:cache\.)?(?:folder|tables) import", re.MULTILINE)
_DECLARATION = re.compile(r"\b(?:Kind|Table)\(")
# What another version may have called a table. The last is `signatures/1-1.6.5`, before 0.7.0.
_ANY_TABLE = rf"(?:[a-z]+-)*{DIGEST}|1-\d[\w.+]*"
# A folder gets such a name before its files are removed, so that no build ever sees a part of it.
PRUNED_PREFIX = ".pruned-"
_PRUNED = re.compile(rf"{re.escape(PRUNED_PREFIX)}[0-9a-f]{{32}}")
# What `datasets` calls the builder's folder, with the owner in front if the script came from the Hub.
_DENSE_ROWS = ("pytorch_semantic_dataset", "*___pytorch_semantic_dataset")

Statuses = dict[str, os.stat_result]


@dataclass(frozen=True)
class Entry:
    """A file or folder that this package wrote, and that is removed as a whole.

    Attributes:
        companions: The files beside it that belong to it.
        size: That of all its files, in bytes.
        last_used: When it was last opened or written, in seconds since the epoch.
        is_outdated: Whether this installation can never use it again.
        is_temporary: Whether it is a scratch folder. One that is not outdated has a living owner.
    """

    kind: str
    path: Path
    companions: tuple[Path, ...]
    size: int
    last_used: float
    is_outdated: bool = False
    is_temporary: bool = False


@dataclass
class Survey:
    """What lies in the cache's folder.

    Attributes:
        kinds: All that are declared, by name.
        foreign: What this package did not write, and any entry that holds such a thing.
    """

    root: Path
    kinds: dict[str, Kind]
    entries: list[Entry] = field(default_factory=list)
    foreign: list[Path] = field(default_factory=list)


def declared_kinds() -> dict[str, Kind]:
    """Return every kind by its name, after importing the modules that declare a kind or a table."""
    for file in sorted(PACKAGE_FOLDER.rglob("*.py")):
        code = file.read_text(encoding="utf-8")
        if _IMPORTS_CACHE.search(code) and _DECLARATION.search(code):
            parts = file.relative_to(PACKAGE_FOLDER.parent).with_suffix("").parts
            import_module(".".join(parts).removesuffix(".__init__"))
    return dict(sorted(KINDS.items()))


def survey_cache(root: Path) -> Survey:
    """Return what the cache holds. Nothing is written, and a cache that is missing is empty.

    Raises:
        SemanticDatasetError: One of its folders cannot be listed.
    """
    survey = Survey(root, declared_kinds())
    for folder in _children(root):
        if folder.name in survey.kinds and folder.is_dir() and not folder.is_symlink():
            entries, foreign = _survey_kind(folder, survey.kinds[folder.name])
            survey.entries += entries
            survey.foreign += foreign
        elif folder.name != LOCK_FILE:
            survey.foreign.append(folder)
    return survey


def dense_rows() -> dict[Path, int]:
    """Return the size of each folder of our dense rows in the default cache of `datasets`."""
    # `datasets.config` knows the folder too, but takes a second to import.
    home = os.environ.get("HF_DATASETS_CACHE") or hugging_face_home() / "datasets"
    folders = [path for name in _DENSE_ROWS for path in Path(home).expanduser().glob(name)]
    sizes = {}
    for folder in sorted(folders):
        # A running build may rename its folder.
        with suppress(FileNotFoundError):
            sizes[folder] = sum(status.st_size for status in _files_in(folder).values())
    return sizes


def _survey_kind(folder: Path, kind: Kind) -> tuple[list[Entry], list[Path]]:
    children = _children(folder)
    entries = []
    for path in children:
        # What cannot be read cannot be shown to be ours.
        with suppress(OSError, ValueError):
            if entry := _entry_at(path, kind):
                entries.append(entry)

    # The packed dataset has an empty lock file for its whole folder.
    ours = {folder / ".lock"} | {
        path for entry in entries for path in (entry.path, *entry.companions)
    }
    foreign = [path for path in children if path not in ours and os.path.lexists(path)]
    return entries, foreign


def _entry_at(path: Path, kind: Kind) -> Entry | None:
    """Return the entry at a path in a kind's folder, or None if this package did not write all of it."""
    if path.is_symlink():
        return None
    if _PRUNED.fullmatch(path.name):
        return replace(_measured(path, _files_in(path)), is_outdated=True, is_temporary=True)
    if is_scratch_wrapper(path):
        return _scratch_entry(path)
    if entry := _table_entry(path, kind):
        return entry
    return next(filter(None, (_entry_of_form(path, form) for form in kind.forms)), None)


def _table_entry(path: Path, kind: Kind) -> Entry | None:
    """Return a table's entry, which is outdated unless one of the kind's declarations reads it."""
    tables = [table for table in TABLES if table.kind is kind]
    names = "|".join([_ANY_TABLE, *(table.name for table in tables if table.name)])
    form = Form(
        rf"(?:{names})\.sqlite",
        lambda file, _: is_disk_cache(file),
        companions=("-journal", "-wal", "-shm"),
        is_folder=False,
    )
    entry = _entry_of_form(path, form)
    return entry and replace(entry, is_outdated=not any(table.reads(path) for table in tables))


def _entry_of_form(path: Path, form: Form) -> Entry | None:
    if not re.fullmatch(form.name, path.name) or path.is_dir() != form.is_folder:
        return None
    files = _files_in(path)
    allowed = {stat.S_IFREG, stat.S_IFLNK} if form.has_links else {stat.S_IFREG}
    types = {stat.S_IFMT(status.st_mode) for status in files.values()}
    is_ours = files and types <= allowed and form.has_our_content(path, files)
    return _measured(path, files, form.companions) if is_ours else None


def _scratch_entry(wrapper: Path) -> Entry | None:
    """Return a scratch folder's entry, or None if it is another user's or another machine's."""
    try:
        if not is_abandoned(wrapper):
            return None
    except BlockingIOError:
        # Its files come and go, so they are not measured.
        return replace(_measured(wrapper, {}), is_temporary=True)
    return replace(_measured(wrapper, _files_in(wrapper)), is_outdated=True, is_temporary=True)


def _measured(path: Path, files: Statuses, endings: tuple[str, ...] = ()) -> Entry:
    beside = [path.with_name(path.name + ending) for ending in endings]
    companions = tuple(file for file in beside if file.is_file() and not file.is_symlink())
    statuses = [*files.values(), *(file.lstat() for file in companions)]
    size = sum(status.st_size for status in statuses)
    last_used = max(status.st_mtime for status in (path.lstat(), *statuses))
    return Entry(path.parent.name, path, companions, size, last_used)


def _files_in(path: Path) -> Statuses:
    """Return the status of all but the folders below a path, by relative path. A file's own is ""."""
    if not path.is_dir():
        return {"": path.lstat()}
    files = {}
    folders = [""]
    while folders:
        prefix = folders.pop()
        with os.scandir(path / prefix) as children:
            for child in children:
                if child.is_dir(follow_symlinks=False):
                    folders.append(f"{prefix}{child.name}/")
                else:
                    files[prefix + child.name] = child.stat(follow_symlinks=False)
    return files


def _children(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except FileNotFoundError:
        return []
    except OSError as error:
        raise SemanticDatasetError(
            f"Cannot read the cache at {folder}: {error.strerror}. Check its permissions, and that "
            "SEMANTIC_DATASET_CACHE names a folder."
        ) from error
