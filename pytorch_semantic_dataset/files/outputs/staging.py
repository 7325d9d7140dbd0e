"""The staging area, where the new files of a run wait until all of them are complete."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypedDict

from ...cache.scratch import SCRATCH, scratch_folder
from ...digests import file_digest
from ..location import Location, Url
from .storage import storage_at

_SHARD = re.compile(r"[a-z]+-\d{5,}-[0-9a-f]{16}\.(?:parquet|npy)")


class FileEntry(TypedDict):
    """What an output's record says about one of its files."""

    sha256: str
    bytes: int


class StagingArea:
    """The new files of a run. Write each at the path that `new_file` gives, and then `add` it.

    Attributes:
        folder: The local folder in which files are written.
        location: Where added files wait for the commit. This is `folder`, unless the output is a URL.
        files: The digest and size of each added file, by its name in the output.
    """

    def __init__(self, folder: Path, location: Location) -> None:
        self.folder = folder
        self.location = location
        self.files: dict[str, FileEntry] = {}

    def new_file(self, name: str) -> Path:
        """Return the path at which to write a file. Call `add` when it is complete."""
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return self.folder / name

    def add(self, path: Path, *, name_by_digest: bool = True) -> str:
        """Record a finished file, and return its name in the output.

        With `name_by_digest`, the start of the file's digest is added to its name. `datasets` caches
        by file name, so a shard with new content needs a new name.
        """
        digest = file_digest(path)
        if name_by_digest:
            path = path.rename(path.with_stem(f"{path.stem}-{digest[:16]}"))
        name = path.relative_to(self.folder).as_posix()
        self.files[name] = {"sha256": digest, "bytes": path.stat().st_size}
        if isinstance(self.location, Url):
            (self.location / name).upload(path)
            # Descriptions keep their local copy, because they are read again to be embedded.
            if not name.startswith("descriptions/"):
                path.unlink()
        return name

    def add_bytes(self, name: str, data: bytes) -> None:
        """Write and add a file under exactly this name."""
        path = self.new_file(name)
        path.write_bytes(data)
        self.add(path, name_by_digest=False)

    def add_text(self, name: str, text: str) -> None:
        self.add_bytes(name, text.encode())

    def discard(self, subfolder: str) -> None:
        """Remove a folder of intermediate files, to free its space before the commit."""
        storage_at(self.location).remove_tree(subfolder)


@contextmanager
def attach_staging_area(location: Location) -> Iterator[StagingArea]:
    """Yield a `StagingArea` that adds files to the staging folder at `location`.

    Several processes may attach at once. The one that commits must be told of the others' `files`.
    """
    if isinstance(location, Path):
        yield StagingArea(location, location)
    else:
        with scratch_folder(SCRATCH.folder()) as folder:
            yield StagingArea(folder, location)


def is_shard(name: str) -> bool:
    """Return whether a file is named as `StagingArea.add` names shards, whoever wrote it."""
    return bool(_SHARD.fullmatch(Path(name).name))
