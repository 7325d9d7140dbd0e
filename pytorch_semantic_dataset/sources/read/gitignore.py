"""Ask git which files of a folder it ignores.

Only the folder and its repository decide. The user's and the system's settings are not read, and
the repository's settings can neither start a program nor reach the network.
"""

import os
import subprocess
from pathlib import Path

from ...cache.scratch import scratch_folder
from ...errors import SourceError

# The ignored files, and the folders that hold nothing else. None where no ignore file applies.
IgnoredPaths = frozenset[str] | None

_SETTINGS = (
    # This is the one program that git would start in order to list files.
    "core.fsmonitor=",
    f"core.excludesFile={os.devnull}",
    # git sets these two by the file system that it finds itself on.
    "core.ignoreCase=false",
    "core.precomposeUnicode=false",
)
_VARIABLES = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    # A partial clone would fetch the objects that it lacks.
    "GIT_ALLOW_PROTOCOL": "",
}
_LIST_IGNORED = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")


class _GitError(Exception):
    """git is missing, or has failed. The message says why."""


def repository_above(folder: Path) -> Path | None:
    """Return the top of the nearest repository that holds a folder, which may be the folder itself."""
    return next(filter(_is_repository, (folder, *folder.parents)), None)


def ignored_below(folder: Path, inherited: IgnoredPaths, *, is_source: bool) -> IgnoredPaths:
    """Return the ignored paths below a folder.

    Args:
        folder: A folder of a source, which is not ignored itself.
        inherited: The result for its parent. It stands unless the folder is a repository.
        is_source: Whether the folder is the whole source. A repository above it then counts too,
            unless that ignores all of it.

    Raises:
        SourceError: git is missing, or cannot read the repository.
    """
    try:
        if _is_repository(folder):
            return _list_ignored(folder, folder, folder / ".git")
        if is_source and (top := repository_above(folder)) and not _is_ignored(folder, top):
            ignored = _list_ignored(folder, top, top / ".git")
            if str(folder) not in ignored:
                return ignored
        if inherited is None and os.path.isfile(folder / ".gitignore"):
            with scratch_folder() as git_dir:
                _git(git_dir, "init", "--quiet", "--bare", "--template=")
                return _list_ignored(folder, folder, git_dir)
    except _GitError as error:
        raise SourceError(
            f"git cannot say which files of {folder} it ignores ({error}), and those may be private. "
            "Install git or mend the repository. To read every file, add --no-gitignore."
        ) from error
    return inherited


class IgnoredFiles:
    """Tells whether git ignores a file, wherever it lies. Each repository is asked once."""

    def __init__(self) -> None:
        self._below: dict[Path, IgnoredPaths] = {}

    def __contains__(self, file: Path) -> bool:
        """Take a real path. It may raise a SourceError, as `ignored_below` does."""
        ignored: IgnoredPaths = None
        for folder in reversed(file.parents):
            if folder not in self._below:
                self._below[folder] = ignored_below(folder, ignored, is_source=False)
            ignored = self._below[folder]
        return any(str(path) in (ignored or ()) for path in (file, *file.parents))


def _is_repository(folder: Path) -> bool:
    # In a submodule or a linked worktree, `.git` is a file that names the real folder.
    return os.path.isfile(folder / ".git/HEAD") or os.path.isfile(folder / ".git")


def _is_ignored(folder: Path, top: Path) -> bool:
    path = f"./{folder.relative_to(top)}"
    where = f"--git-dir={top / '.git'}", f"--work-tree={top}"
    return bool(_git(top, *where, "check-ignore", "--no-index", path))


def _list_ignored(folder: Path, top: Path, git_dir: Path) -> frozenset[str]:
    listing = _git(folder, f"--git-dir={git_dir}", f"--work-tree={top}", *_LIST_IGNORED)
    return frozenset(str(folder / os.fsdecode(path)) for path in listing.split(b"\0") if path)


def _git(folder: Path, *arguments: str) -> bytes:
    """Run git in a folder, and return its output."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    settings = [part for setting in _SETTINGS for part in ("-c", setting)]
    try:
        result = subprocess.run(
            ["git", *settings, *arguments],
            cwd=folder,
            env=environment | _VARIABLES,
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except FileNotFoundError as error:
        raise _GitError("it is not installed") from error
    # `check-ignore` says no with a status of 1 and no message.
    if result.returncode and result.stderr:
        raise _GitError(result.stderr.decode(errors="replace").strip().splitlines()[-1])
    return result.stdout
