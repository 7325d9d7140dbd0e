"""What git knows of a source that is a folder: its commit, and which of its files came with that.

Only lists of names are asked for. `git status` would run the filters that a repository configures.
"""

import hashlib
import os
from collections.abc import Collection
from pathlib import Path
from typing import TypedDict

from ..processes.git import GitError
from .read.entries import is_wanted
from .read.gitignore import ask_git, repository_above

_LINK, _SUBMODULE = "120000", "160000"


class WorkTree(TypedDict):
    """The state of a folder in its repository.

    Attributes:
        commit: The commit that was checked out, in full.
        modified: Whether a file of the kinds that a build reads was changed, added or removed since.
    """

    commit: str
    modified: bool


def work_tree_of(folder: Path, python_paths: Collection[str]) -> WorkTree | None:
    """Return the state of a folder with these Python files, or None if no commit holds any of it."""
    listing = _ask(folder, "ls-tree", "-r", "-z", "HEAD")
    if not listing:
        return None
    uncommitted, modified = set(python_paths), False
    for line in filter(None, listing.split("\0")):
        about, _, path = line.partition("\t")
        mode, _, digest = about.split()
        if mode == _SUBMODULE:
            inside = {one for one in uncommitted if one.startswith(f"{path}/")}
            state = (
                work_tree_of(folder / path, [one[len(path) + 1 :] for one in inside])
                if inside
                else None
            )
            modified |= bool(inside) and state != WorkTree(commit=digest, modified=False)
            uncommitted -= inside
        elif path in uncommitted or is_wanted(path):
            modified = modified or not _is_blob(folder / path, mode, digest)
            uncommitted.discard(path)
    return WorkTree(
        commit=_ask(folder, "rev-parse", "HEAD"), modified=modified or bool(uncommitted)
    )


def was_made_here(child: Path) -> bool:
    """Return whether git shows that this did not come with the code: it tracks only what lies beside."""
    paths = _ask(child.parent, "ls-files", "-z").split("\0")
    # Some file systems ignore case.
    tracked = {path.partition("/")[0].casefold() for path in paths if path}
    return bool(tracked) and child.name.casefold() not in tracked


def _ask(folder: Path, *command: str) -> str:
    """Return git's answer, which is empty without a repository, a commit, or git itself."""
    top = repository_above(folder)
    try:
        return ask_git(folder, top, top / ".git", *command) if top else ""
    except GitError:
        return ""


def _is_blob(file: Path, mode: str, digest: str) -> bool:
    """Return whether a file holds what git has under this digest, but for the line endings of Windows."""
    try:
        if mode == _LINK:
            data = os.fsencode(os.readlink(file))
        elif file.is_file() and not file.is_symlink():
            data = file.read_bytes()
        else:
            return False
    except OSError:
        return False
    algorithm = "sha1" if len(digest) == 40 else "sha256"
    return any(
        hashlib.new(algorithm, b"blob %d\0%b" % (len(blob), blob)).hexdigest() == digest
        for blob in (data, data.replace(b"\r\n", b"\n"))
    )
