"""Files that are being written, and their digests."""

import re
from pathlib import Path
from typing import Any

from ..digests import file_digest

CARD = "README.md"
DRAFT = ".draft"
_SHARD = re.compile(r"[a-z]+-\d{5,}-[0-9a-f]{16}\.(?:parquet|npy)")


class Draft:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files: dict[str, dict[str, Any]] = {}

    def new_file(self, name: str) -> Path:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return self.folder / name

    def add(self, path: Path, *, name_by_digest: bool = True) -> str:
        """Record a finished file. `datasets` caches by file name, so new content needs a new name."""
        digest = file_digest(path)
        if name_by_digest:
            path = path.rename(path.with_stem(f"{path.stem}-{digest[:16]}"))
        name = path.relative_to(self.folder).as_posix()
        self.files[name] = {"sha256": digest, "bytes": path.stat().st_size}
        return name

    def add_text(self, name: str, text: str) -> None:
        path = self.new_file(name)
        path.write_text(text, encoding="utf-8")
        self.add(path, name_by_digest=False)


def is_shard(name: str) -> bool:
    return bool(_SHARD.fullmatch(Path(name).name))
